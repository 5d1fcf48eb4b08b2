"""The studies of the slides' cross-domain methods and item selection."""

import pytest

import contextrec as cr


@pytest.mark.parametrize(("study", "metric"), [("item-selection", "recall"), ("cross-domain", "bytes_per_user")])
def test_the_studies_judge_each_claim(real, study, metric, tmp_path):
    small = tmp_path / "ml-100k"
    small.mkdir()
    for name in ("u.item", "u.user"):
        (small / name).symlink_to(real / "ml-100k" / name)
    (small / "u.data").write_text(
        "".join(
            line
            for line in (real / "ml-100k/u.data").read_text().splitlines(keepends=True)
            if int(line.split()[0]) <= 250
        )
    )
    result = cr.reproduce(study, small, report=tmp_path / "r.html")
    assert any(row.metric == metric and row.value > 0 for row in result) and all(
        0.5 < row.value < 1.2 for row in result if row.metric == "mae" and not row.versus and not row.slice
    )
    assert "cannot be tested" not in result.verdict and (tmp_path / "r.html").read_text().count("<img") >= 3
