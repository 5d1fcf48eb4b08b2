"""The paper's experiment, on its own data."""

import pytest
from support import figure

import contextrec as cr


def test_the_papers_plain_models_and_table_2_reproduce(real):
    result = cr.reproduce("context-rules", real / "ml-1m")
    expected = {
        "toppop": (14.4, 0),
        "movieavg": (0.4, 0.2),
        "corngbr": (7.3, 3.4),
        "nncosngbr": (26.6, 6.7),
        "asysvd": (13.6, 4.6),
        "puresvd": (33.8, 17),
    }
    for model, shares in expected.items():
        found = [100 * figure(result, "recall@3", model, segment=segment).value for segment in ("all", "tail")]
        assert found == pytest.approx(shares, abs=1.5)
    rules = [row for row in result if row.model == "rules"]
    assert len(rules) == 2 * 18 and all(round(row.value, 4) == row.published for row in rules)
