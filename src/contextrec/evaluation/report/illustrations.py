"""What the report of `evaluate` shows beside its results: curves, the data's shape, and example lists."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from contextrec.context.rules import RuleSettings, mine
from contextrec.core.notes import counted
from contextrec.core.rows import Rows, as_text
from contextrec.data.dataset import Dataset
from contextrec.evaluation.measurements import CURVE_CUTOFFS, CURVE_SEGMENTS, NOVELTY_CUTOFF, Example
from contextrec.evaluation.metric_table import NO_CONTEXT, NO_REMOTES, MetricTable, Setup
from contextrec.evaluation.report.charts import MAX_LINES, Axis, HeatMap, LineChart, Point, heights
from contextrec.evaluation.report.page import Section
from contextrec.evaluation.report.tables import Table
from contextrec.evaluation.scenarios import Scenario
from contextrec.evaluation.verdict import segment_name
from contextrec.kernels.jit import Floats, Ints
from contextrec.metrics.lists import Key
from contextrec.recommender import Recommender

CUTOFF_TICKS = (1, 5, 10, 15, 20)
LINES_IN_A_PANEL = 4  # with the baseline; more than this are hard to follow
POPULARITY_POINTS = 200
MAP_ROWS = 28
MAP_COLUMNS = 18
MIN_EXPECTED_EVENTS = 5
EXAMPLE_LENGTH = 5
EXAMPLE_COLUMNS = ("rank", "item", "title", "reason")


def recall_curves(curves: MetricTable, candidates: Sequence[Setup], baseline: Setup) -> Section:
    """Return recall by the length of the list, in panels of a few lines that share their axes."""
    # Under the paper's recall, another tool's lists have no curve.
    panels = _panels([setup for setup in candidates if setup in curves.setups])
    charts = []
    for segment in CURVE_SEGMENTS:
        series = {setup: _curve(curves, setup, segment) for setup in curves.setups}
        points = heights(series.values())
        if not points:
            continue
        y = Axis.covering([0, *points])
        for setups in panels:
            subject = segment_name(segment).capitalize()
            title = subject if len(panels) == 1 else f"{subject}: {setups[0].model}"
            shown = {str(setup): series[setup] for setup in [baseline, *setups]}
            charts.append(LineChart(title, shown, "N", "recall@N", x=Axis.at(CUTOFF_TICKS), y=y, has_reference=True))
    text = "How recall grows with the length of the list. Lines that would hide each other are drawn as one."
    return Section("Recall at N", text, charts)


def _panels(candidates: Sequence[Setup]) -> list[list[Setup]]:
    """Each model's set-ups and one of their controls. Those of all models share a panel if they are few."""
    by_model: dict[str, list[Setup]] = {}
    for setup in sorted(candidates, key=lambda setup: setup.rerank):  # so that a re-ranker keeps its colour
        by_model.setdefault(setup.model, []).append(setup)
    for setups in by_model.values():
        first = setups[0]
        if control := first.control_of_kind(NO_CONTEXT) or first.control_of_kind(NO_REMOTES):
            setups.append(control)

    together = [setup for setups in by_model.values() for setup in setups]
    if len(together) < MAX_LINES:
        return [together]
    room = LINES_IN_A_PANEL - 1
    return [setups[start : start + room] for setups in by_model.values() for start in range(0, len(setups), room)]


def _curve(curves: MetricTable, setup: Setup, segment: str) -> list[Point]:
    points: list[Point] = []
    for n in CURVE_CUTOFFS:
        if estimate := curves.estimate(setup, Key("recall", segment, at=n)):
            points.append((n, estimate.value))
    return points


def novelty_and_popularity(data: Dataset, example: Example | None, setup: Setup, novelty: float | None) -> Section:
    """Return the long tail of the data, and what it costs the first set-up to reach into it."""
    charts = [_popularity(data)]
    text = "How attention is spread over the items."
    if example is not None and (trade_off := _trade_off(example, setup, novelty)):
        charts.append(trade_off)
        text += " The second chart turns the novelty dial from 0 to 1, on the first split."
        defaults = example.pipeline.novelty
        if novelty is None:
            text += f" The results above are at its defaults: {defaults.known:g}, and {defaults.new:g} for new users."
        else:
            text += f" The results above are at {novelty:g}."
    return Section("Popularity and novelty", text, charts)


def _popularity(data: Dataset) -> LineChart:
    counts = np.sort(data.item_audience[data.item_audience > 0])[::-1]
    head = int(data.head.sum())
    spans = {
        f"popular items: {head:,}": (1, head),
        f"unpopular items: {len(counts) - head:,}": (head, len(counts)),  # from `head`, to leave no gap
    }
    series = {}
    for label, (first_rank, last_rank) in spans.items():
        ranks = np.unique(np.geomspace(first_rank, last_rank, num=POPULARITY_POINTS).round().astype(np.int64))
        series[label] = [(float(rank), float(counts[rank - 1])) for rank in ranks]
    x, y = Axis.covering([0, len(counts)]), Axis.covering([0, float(counts[0])])
    return LineChart("The long tail", series, "items, most popular first", "people", x=x, y=y, filled=True)


def _trade_off(example: Example, setup: Setup, novelty: float | None) -> LineChart | None:
    tail_share, ndcg = Key("tail_share", at=NOVELTY_CUTOFF), Key("ndcg", at=NOVELTY_CUTOFF)
    points = {}
    for amount, metrics in example.by_novelty.items():
        if tail_share in metrics:
            points[amount] = (metrics[tail_share].value, metrics[ndcg].value)
    if not points:
        return None
    labelled = sorted(points, key=lambda amount: amount != novelty)  # the one that was used is never left out
    path = list(points.values())
    return LineChart(
        "The price of novelty",
        {str(setup): path},
        tail_share.metric,
        ndcg.metric,
        x=Axis.covering(share for share, _ in path),
        y=Axis.covering([0, *heights([path])]),
        point_labels={f"{amount:g}": points[amount] for amount in labelled},
    )


def lift_map(data: Dataset) -> Section:
    """Return which features each context favours. It has no chart where the data lacks either."""
    title = "What each context likes"
    rules = mine(data, RuleSettings(min_support=0, min_confidence=0, min_lift=0, max_length=1))
    if not len(rules):
        return Section(title, "", [])
    contexts = _commonest(rules.part_sizes, MAP_ROWS)
    labels = _commonest(rules.label_counts, MAP_COLUMNS)
    observed = rules.counts.take(contexts).dense()[:, labels]
    expected = np.outer(rules.part_sizes[contexts], rules.label_counts[labels]) / rules.total
    lifts = np.where(expected >= MIN_EXPECTED_EVENTS, observed / np.maximum(expected, 1), np.nan)

    rows = [as_text(data.context.named(codes)) for codes in rules.parts.conditions[contexts].tolist()]
    pairs = [data.catalogue.labels[label] for label in labels]
    features = dict.fromkeys(feature for feature, _ in pairs)
    columns = [value if len(features) == 1 else f"{feature}={value}" for feature, value in pairs]
    text = (
        "Orange is more often than everyone, and blue is less often, in all the data. The commonest values are shown. "
        f"A cell is blank where under {MIN_EXPECTED_EVENTS} events were expected."
    )
    return Section(title, text, [HeatMap(f"Lift by context and {', '.join(features)}", lifts, rows, columns)])


def _commonest(counts: Ints | Floats, n: int) -> Ints:
    """The positions of the n largest counts, in their own order."""
    return np.sort(np.argsort(-counts, kind="stable")[:n])


def example_lists(example: Example, setup: Setup, scenario: Scenario, novelty: float | None) -> Section:
    """Return a few lists of the first set-up. The captions name no user, since a report gets passed around."""
    fitted = example.fitted
    request: dict[str, Any] = {"scenario": scenario.name, "include_seen": scenario.include_seen, "novelty": novelty}
    text = f"From {setup}, fitted on the first split."
    if scenario.name == "cart":
        best_seller = fitted.catalogue.items.ids[int(np.nanargmax(fitted.pipeline.fallback.scores))]
        request["cart"] = [best_seller]
        text += f" Each cart holds the best seller, item {best_seller}."
    recommend = partial(Recommender(fitted).recommend, n=EXAMPLE_LENGTH, **request)
    lengths = fitted.histories.between(0, len(fitted.users)).strengths.lengths()
    by_length = np.argsort(lengths, kind="stable")
    by_length = by_length[lengths[by_length] > 0]
    if example.guests is not None and not example.guests[by_length].all():
        by_length = by_length[~example.guests[by_length]]
    quartiles = {"lighter": by_length[len(by_length) // 4], "heavier": by_length[3 * len(by_length) // 4]}

    tables = []
    for kind, user in quartiles.items():
        caption = f"A {kind} user, with {counted(lengths[user], 'item')} in the history"
        tables.append(_list_table(caption, recommend(user=fitted.users.ids[user])))
    if scenario.name != "again":  # a new user has nothing to take again
        context = {key.name: key.values[len(key.values) // 2] for key in fitted.context.keys[:2] if key.values}
        caption = f"A new user, with {as_text(context)}" if context else "A new user"
        tables.append(_list_table(caption, recommend(context=context)))
    return Section("Example lists", text, tables)


def _list_table(caption: str, rows: Rows) -> Table:
    columns = {name: cells for name, cells in rows.columns.items() if name in EXAMPLE_COLUMNS}
    if not any(columns.get("title", ())):
        columns.pop("title", None)
    return Table.of(caption, Rows(columns), is_prose=True)
