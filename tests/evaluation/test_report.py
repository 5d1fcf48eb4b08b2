"""The HTML report of `evaluate`, in a browser."""

import re

import polars as pl
import pytest
from support import figure

import contextrec as cr
from contextrec.core.scenarios import SCENARIOS
from contextrec.evaluation.protocol import SPLITS
from contextrec.evaluation.report.charts import Axis, LineChart
from contextrec.io.synthetic import demo_tables

LONG = "Home & Garden > Kitchen & Dining > Cookware & Bakeware > </svg> "
A4_WIDTH = 688  # in pixels, within the margins
PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """Four models with two re-rankers, on data whose labels are long, begin alike and hold markup."""
    ratings, _, films = demo_tables()
    films = films.with_columns(
        title=pl.lit("<script>alert(1)</script>"), genre=pl.col("genre").str.replace_all(r"([^|]+)", LONG + "$1")
    )
    ratings = ratings.with_columns(companion="with_" * 20 + pl.col("companion"))
    data = cr.read(ratings, items=films, context="companion", features="genre")
    path = tmp_path_factory.mktemp("report") / "r.html"
    models = ["ease", "rp3beta", "toppop", "movieavg"]
    result = cr.evaluate(data, models, ["boost", "filter"], split="random", by="companion", seed=3, report=path)
    return data, result, path.as_uri()


def test_the_report_opens_with_what_was_evaluated_and_agrees_with_the_result(page, crowded):
    data, result, address = crowded
    page.goto(address)
    assert [part.get_attribute("id") for part in page.locator("#facts, section").all()[:3]] == [
        "facts",
        "headline",
        "against-the-baseline",
    ]
    for fact in (repr(data), "20% of each user's items", "ndcg@10", "seed 3", "toppop + filter"):
        assert fact in page.inner_text("#facts")
    assert page.inner_text("#verdict .card").split() == result.verdict.for_command_line().split()
    assert "<script>alert(1)</script>" in page.inner_text("#example-lists")
    assert "Cremonesi" in page.inner_text("#sources")

    alone = [row for row in result if (row.metric, row.segment, row.slice) == ("ndcg@10", "all", None)]
    best = max((row for row in alone if not row.versus and not row.setting), key=lambda row: row.value)
    winner = page.locator("#results tr:has(.badge:text-is('winner'))")
    assert winner.locator("th").inner_text().startswith(f"{best.model} + {best.rerank}")
    assert winner.locator("mark").first.inner_text() == f"{best.value:.4f}"
    assert f"{best.model} + {best.rerank}" in page.inner_text("#headline h2")

    terms = page.locator("#terms dt").all_inner_texts()
    assert {"ndcg@N", "hit_rate@N", "held-out", "lift", "shuffled context"} <= set(terms)
    assert "mrr@N" not in terms and len(terms) == len(set(terms))

    # A bar runs from the low end of its interval to the high end, on the scale of its dot's distance from zero.
    difference = figure(result, "ndcg@10", "ease", rerank="boost", versus="popularity")
    row = page.locator("#against-the-baseline .row:has(.label:text-is('ease + boost'))")
    bar, dot, zero = (row.locator(part).bounding_box() for part in (".bar", ".dot", ".zero"))
    scale = (dot["x"] + dot["width"] / 2 - zero["x"]) / difference.value
    ends = [bar["x"] - zero["x"], bar["x"] + bar["width"] - zero["x"]]
    assert ends == pytest.approx([scale * difference.low, scale * difference.high], abs=2)


def test_many_set_ups_and_long_labels_stay_legible_on_paper_and_on_a_phone(page, crowded):
    data, _, address = crowded
    page.goto(address)
    for chart in page.locator("#recall-at-n .canvas").all():
        colours = chart.locator("polyline").evaluate_all("lines => lines.map(line => getComputedStyle(line).stroke)")
        assert len(colours) == len(set(colours)) <= 4
    legends = page.inner_text("#recall-at-n")
    assert all(f"{model} + {rerank}" in legends for model in ("ease", "toppop") for rerank in ("boost", "filter"))
    assert page.locator(".heat_map .key li").all_inner_texts() == [value for _, value in data.catalogue.labels]
    assert page.locator(".heat_map tbody th").all_inner_texts() == [
        f"companion={value}" for value in data.context.keys[0].values
    ]

    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    page.emulate_media(media="print", color_scheme="dark")
    page.set_viewport_size({"width": A4_WIDTH, "height": 1000})
    right_edges = page.locator("th, td").evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().right)")
    assert max(right_edges) <= A4_WIDTH
    assert page.locator(".heat_map tbody td").first.bounding_box()["width"] > 20
    by_context = page.locator(".table:has(figcaption:text('by context')) thead th").all_inner_texts()
    assert len(set(by_context)) == 1 + 8 + 1  # the context, the set-ups and the baseline
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"


def test_lines_that_would_hide_each_other_are_drawn_as_one():
    series = {"a": [(0, 0), (1, 0.5)], "b": [(0, 0), (1, 1)], "c": [(0, 0), (1, 0.501)]}
    chart = LineChart("", series, "", "", x=Axis.covering([0, 1]), y=Axis.covering([0, 1]))
    assert [line.labels for line in chart.lines] == [["a", "c"], ["b"]]


@pytest.mark.parametrize("values", [[0, 4e-12], [0, 0], [0.7371, 0.7374], [-0.06, 0.21], [0, 71_000]])
def test_an_axis_holds_its_values_with_a_few_short_ticks(values):
    axis = Axis.covering(values)
    assert all(0 <= axis.place(value) <= 100 for value in values)
    assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 7 and max(map(len, axis.ticks.values())) <= 6


@pytest.mark.parametrize(
    ("scenario", "split"), [*((scenario, "time") for scenario in SCENARIOS), *(("home", split) for split in SPLITS)]
)
def test_every_scenario_and_split_has_a_report(scenario, split, tmp_path):
    result = cr.evaluate(
        cr.datasets.shop(), "toppop", None, scenario=scenario, split=split, folds=2, report=tmp_path / "r.html"
    )
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert 'class="dot"' in text and not re.search(r"\b(nan|None|inf)\b", text)
    assert next(note for note in result.notes if note.code == "tested") in text


def test_the_novelty_that_was_asked_for_is_stated_and_used_in_the_examples(demo, tmp_path):
    def report(novelty):
        result = cr.evaluate(demo, "ease", None, split="random", novelty=novelty, report=tmp_path / "r.html")
        text = (tmp_path / "r.html").read_text(encoding="utf-8")
        return result, text, text.partition('id="example-lists"')[2].partition("</section>")[0]

    result, text, examples = report(0.9)
    assert "--novelty 0.9" in result.verdict.for_command_line()
    assert "--novelty 0.9" in text.partition('id="headline"')[0]
    assert examples != report(0)[2]


def test_another_tools_lists_have_a_report_under_the_papers_split(demo, fitted, tmp_path):
    cr.evaluate(demo, "toppop", None, split="probe", lists=fitted.recommend_all(), report=tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert ">lists<" in text and 'id="recall-at-n"' in text


@pytest.mark.parametrize(
    ("first", "start", "period"),
    [(0, 0, []), (-9 * 10**10, 1_600_000_000, ["From 2020-09-13 to 2020-09-13"])],
    ids=["sequence numbers", "a mistyped year"],
)
def test_the_period_of_the_data_goes_by_real_dates(first, start, period, tmp_path):
    row = pl.int_range(pl.len())
    ratings = demo_tables()[0].with_columns(timestamp=pl.when(row == 0).then(first).otherwise(start + row))
    cr.evaluate(cr.read(ratings), "toppop", None, split="random", report=tmp_path / "r.html")
    assert re.findall(r"From \S+ to [\d-]+", (tmp_path / "r.html").read_text(encoding="utf-8")) == period


def test_the_title_names_the_file_and_no_more_of_its_path(tmp_path):
    path = tmp_path / "private" / "shop" / "ratings.csv"
    path.parent.mkdir(parents=True)
    demo_tables()[0].write_csv(path)
    cr.evaluate(cr.read(path), "toppop", None, split="random", report=tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<h1>Home lists on shop/ratings.csv</h1>" in text and "private" not in text


def test_the_split_by_items_is_judged_on_its_new_items_against_the_best_baseline_there(demo, tmp_path):
    result = cr.evaluate(demo, "ease", None, split="items", report=tmp_path / "r.html")
    lines = [line for line in result.verdict.fields["lines"] if line.code == "on_new_items"]
    assert [line.fields["segment"] for line in lines] == ["new", "among-new"]
    for line in lines:
        segment, rival = line.fields["segment"], line.fields["rival"]
        baselines = ("popularity", "tf-idf neighbours")
        assert rival == max(baselines, key=lambda name: figure(result, "ndcg@10", name, segment=segment).value)
        assert f"{figure(result, 'ndcg@10', 'ease', segment=segment, versus=rival).value:+.4f}" in line
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert f"{lines[0].partition(':')[0]}.</h2>" in text and ", on lists of only new items</figcaption>" in text
