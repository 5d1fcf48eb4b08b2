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
    outcomes = [line.fields["outcome"] for line in result.verdict.fields["lines"]]
    assert outcomes == ["holds", "holds in part", *["does not hold"] * 4]


def test_on_other_data_the_study_says_so_and_does_not_judge_the_papers_figures(real, tmp_path):
    result = cr.reproduce("context-rules", real / "ml-100k", repeats=1, report=tmp_path / "r.html")
    other_data, *claims = result.verdict.fields["lines"]
    assert "MovieLens-100K" in other_data and "MovieLens-1M" in other_data
    assert [claim.fields["outcome"].startswith("cannot") for claim in claims] == [True, True, False, False, True, True]
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert other_data in text and "This data can test 2 of" in text and "Cremonesi" in text
