"""The report of `evaluate`."""

from functools import partial
from typing import Any

import numpy as np

from contextrec.context.rules import RuleSettings, mine
from contextrec.core.notes import counted
from contextrec.core.rows import Rows, as_text
from contextrec.data.dataset import Dataset
from contextrec.evaluation.measurements import CURVE_CUTOFFS, CURVE_SEGMENTS, NOVELTY_CUTOFF, Example, Measurements
from contextrec.evaluation.metric_table import MetricTable
from contextrec.evaluation.report import charts
from contextrec.evaluation.report.page import Section, write_page
from contextrec.evaluation.result import Evaluation
from contextrec.evaluation.scenarios import RULES, Scenario
from contextrec.io.files import StrPath
from contextrec.kernels.jit import Floats, Ints
from contextrec.metrics.lists import Key
from contextrec.recommender import Recommender

MAP_ROWS = 28
MAP_COLUMNS = 18
MIN_EXPECTED_EVENTS = 5
EXAMPLE_LENGTH = 5
EXAMPLE_COLUMNS = ("rank", "item", "title", "reason")


def write_report(path: StrPath, data: Dataset, measurements: Measurements, result: Evaluation) -> None:
    """Write the report of an evaluation that was measured `for_report`."""
    example, scenario = measurements.example, measurements.protocol.scenario
    sections = [_recall_curves(measurements.curves), _baselines(measurements), _head_and_tail(data), _lift_map(data)]
    if example is not None:  # there is none where only another tool's lists were measured
        sections.insert(2, _novelty(example))
        sections.append(_example_lists(example, scenario))
    sizes, _, _ = repr(data).partition(";")
    subject = "Evaluation of" if scenario.name == "home" else f"Evaluation of {scenario.name} lists on"
    write_page(path, f"{subject} {sizes}", result, sections)


def _baselines(measurements: Measurements) -> Section:
    names = [setup.model for setup in measurements.baselines]
    rules = Rows({"baseline": names, "ranks by": [RULES[name] for name in names]})
    return Section("Baselines", "Simple rules that a model should beat.", tables={"Nothing in them is tuned": rules})


def _recall_curves(curves: MetricTable) -> Section:
    plots = []
    for segment in CURVE_SEGMENTS:
        series = {}
        for setup in curves.setups:
            estimates = [curves.estimate(setup, Key("recall", segment, at=n)) for n in CURVE_CUTOFFS]
            values = [estimate.value for estimate in estimates if estimate is not None]
            if values:
                series[str(setup._replace(control="")), setup.control] = values
        if series:
            title = f"{segment.capitalize()} items"
            plots.append(charts.lines(title, CURVE_CUTOFFS, series, x_label="N", y_label="recall"))
    return Section("Recall at N", "The share of held-out items found in the first N places.", plots)


def _novelty(example: Example) -> Section:
    tail_share, ndcg = Key("tail_share", at=NOVELTY_CUTOFF), Key("ndcg", at=NOVELTY_CUTOFF)
    points = {
        f"{novelty:g}": (metrics[tail_share].value, metrics[ndcg].value)
        for novelty, metrics in example.by_novelty.items()
        if tail_share in metrics
    }
    plots = []
    if points:
        plots.append(charts.trade_off(points, x_label="share of the lists from the tail", y_label=ndcg.metric.upper()))
    default = example.pipeline.novelty.known
    text = f"The first set-up as the novelty dial goes from 0 to 1. Its default is {default:g}."
    return Section("The price of novelty", text, plots)


def _head_and_tail(data: Dataset) -> Section:
    counts = np.sort(data.item_audience[data.item_audience > 0])[::-1]
    text = "The head is the most popular items that together hold a third of all popularity."
    return Section("Head and tail", text, [charts.popularity(counts, head=int(data.head.sum()))])


def _lift_map(data: Dataset) -> Section:
    title = "Lift by context and feature"
    rules = mine(data, RuleSettings(min_support=0, min_confidence=0, min_lift=0, max_length=1))
    if not len(rules):
        return Section(title, "This needs both context and item features.")
    contexts = _commonest(rules.part_sizes, MAP_ROWS)
    labels = _commonest(rules.label_counts, MAP_COLUMNS)
    observed = rules.counts.take(contexts).dense()[:, labels]
    expected = np.outer(rules.part_sizes[contexts], rules.label_counts[labels]) / rules.total
    lifts = np.where(expected >= MIN_EXPECTED_EVENTS, observed / np.maximum(expected, 1), np.nan)

    rows = [as_text(data.context.named(codes)) for codes in rules.parts.conditions[contexts].tolist()]
    columns = [data.catalogue.labels[label][1] for label in labels]
    text = (
        "How many times as often as everyone a context likes a feature, in all the data. Red is more often. "
        f"The commonest values are shown; a cell is blank where under {MIN_EXPECTED_EVENTS} events were expected."
    )
    return Section(title, text, [charts.heat_map(lifts, rows, columns)])


def _commonest(counts: Ints | Floats, n: int) -> Ints:
    """The positions of the n largest counts, in their own order."""
    return np.sort(np.argsort(-counts, kind="stable")[:n])


def _example_lists(example: Example, scenario: Scenario) -> Section:
    """The captions name no user, since a report gets passed around."""
    fitted = example.fitted
    request: dict[str, Any] = {"n": EXAMPLE_LENGTH, "scenario": scenario.name, "include_seen": scenario.include_seen}
    text = "From the first set-up, fitted on the first split."
    if scenario.name == "cart":
        best_seller = fitted.catalogue.items.ids[int(np.nanargmax(fitted.pipeline.fallback.scores))]
        request["cart"] = [best_seller]
        text += f" Each cart holds the best seller, item {best_seller}."
    recommend = partial(Recommender(fitted).recommend, **request)
    lengths = fitted.histories.between(0, len(fitted.users)).strengths.lengths()
    by_length = np.argsort(lengths, kind="stable")
    by_length = by_length[lengths[by_length] > 0]
    if example.guests is not None and not example.guests[by_length].all():
        by_length = by_length[~example.guests[by_length]]
    quartiles = {"lighter": by_length[len(by_length) // 4], "heavier": by_length[3 * len(by_length) // 4]}

    tables = {}
    for kind, user in quartiles.items():
        caption = f"A {kind} user, with {counted(lengths[user], 'item')} in the history"
        tables[caption] = _shown(recommend(user=fitted.users.ids[user]))
    if scenario.name != "again":  # a new user has nothing to take again
        context = {key.name: key.values[len(key.values) // 2] for key in fitted.context.keys[:2] if key.values}
        caption = f"A new user, with {as_text(context)}" if context else "A new user"
        tables[caption] = _shown(recommend(context=context))
    return Section("Example lists", text, tables=tables)


def _shown(rows: Rows) -> Rows:
    return Rows({name: cells for name, cells in rows.columns.items() if name in EXAMPLE_COLUMNS})
