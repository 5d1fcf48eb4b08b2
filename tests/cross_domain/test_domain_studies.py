"""The studies of the slides' cross-domain methods and item selection."""

import html
import re
from pathlib import Path

import pytest

import contextrec as cr
from contextrec.evaluation.studies.cross_domain.data import read_study_data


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
    assert "cannot be tested" not in result.verdict
    other_data, *lines = result.verdict.fields["lines"]
    assert "ratings in ml-100k" in other_data and "EachMovie" in other_data  # a sample, whatever its folder is called
    text = html.unescape((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert other_data in text.partition('id="headline"')[0] and "Ricci" in text.partition('id="sources"')[2]
    badges = re.findall(r'class="badge \w+">([^<]+)', text.partition('id="claims"')[2].partition("</section>")[0])
    assert badges == [line.fields["outcome"].removeprefix("is ") for line in lines if line.code == "claim"]


def test_plots_are_found_beside_the_folder_however_it_is_named(tmp_path, monkeypatch):
    folder = tmp_path / "ml-1m"
    folder.mkdir()
    (folder / "movies.dat").write_text("1::Heat (1995)::Action\n2::Babe (1995)::Comedy\n")
    (folder / "ratings.dat").write_text("1::1::5::978300760\n1::2::3::978300761\n2::1::4::978300762\n")
    assert "there is no ml-1m-plots" in read_study_data(folder).text_source

    (tmp_path / "ml-1m-plots").mkdir()
    lines = [f"{item}::{'x::' * 8}{plot}::poster\n" for item, plot in [(1, "A heist"), (2, "A pig")]]
    (tmp_path / "ml-1m-plots" / "movies_extrainfos.dat").write_text("".join(lines))
    monkeypatch.chdir(folder)
    for spelling in (folder, Path(), Path("../ml-1m")):
        assert list(read_study_data(spelling).ratings.catalogue.descriptions) == ["A heist", "A pig"]


def test_films_with_none_of_the_genres_are_refused(tmp_path):
    (tmp_path / "movies.dat").write_text("1::Shane (1953)::Western\n")
    (tmp_path / "ratings.dat").write_text("1::1::5::978300760\n2::1::3::978300761\n")
    with pytest.raises(cr.ContextRecError, match="no film in the genres"):
        cr.reproduce("cross-domain", tmp_path)


def test_plots_that_do_not_match_the_folder_are_not_called_missing(real):
    assert "only to MovieLens-1M's ids" in read_study_data(real / "ml-100k").text_source
