"""The HTML report, in a browser."""

import polars as pl

import contextrec as cr
from contextrec.io.synthetic import demo_tables


def test_the_report_opens_offline_and_keeps_text_as_text(page, tmp_path):
    ratings, _, films = demo_tables()
    films = films.with_columns(title=pl.lit("<script>alert(1)</script>"), genre=pl.col("genre") + "</svg> $x^$")
    result = cr.evaluate(
        cr.read(ratings, items=films, context="companion", features="genre"),
        "ease",
        split="random",
        report=tmp_path / "r.html",
    )
    page.goto((tmp_path / "r.html").as_uri())
    assert page.inner_text("#verdict").split() == result.verdict.for_command_line().split()
    assert "--split users" in page.inner_text("#verdict")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    assert "<script>alert(1)</script>" in page.inner_text("body")
