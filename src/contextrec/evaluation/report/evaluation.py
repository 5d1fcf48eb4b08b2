"""The report of `evaluate`."""

from collections.abc import Iterator

import numpy as np

from contextrec.context.rules import RuleSettings, mine
from contextrec.core.notes import counted
from contextrec.core.rows import Rows, as_text
from contextrec.data.dataset import Dataset
from contextrec.evaluation.metric_table import Setup
from contextrec.evaluation.report import charts
from contextrec.evaluation.report.page import Section, write_page
from contextrec.evaluation.result import Evaluation
from contextrec.evaluation.run import CURVE, DIAL, Run
from contextrec.io.files import StrPath
from contextrec.metrics.lists import Key
from contextrec.pipeline.fitted import FittedModel
from contextrec.recommender import Recommender

MAP_ROWS, MAP_COLUMNS, LEAST_EXPECTED = 28, 18, 5


def write_report(path: StrPath, data: Dataset, run: Run, result: Evaluation) -> None:
    counts = np.sort(data.item_audience[data.item_audience > 0])[::-1]
    sections = [
        Section("Recall at N", "The share of held-out items found in the first N places.", list(_recall_curves(run))),
        Section(
            "Head and tail",
            "The head is the most popular items that together hold a third of all popularity.",
            [charts.popularity(counts, int(data.head.sum()))],
        ),
        _lift_map(data),
    ]
    if run.example is not None:
        sections[1:1] = [_novelty(run, run.example)]
        sections.append(
            Section(
                "Example lists",
                "From the first set-up, fitted on the first split.",
                tables=dict(_examples(run.example)),
            )
        )
    write_page(path, f"Evaluation of {data!r}".partition(";")[0], result, sections)


def _recall_curves(run: Run) -> Iterator[str]:
    for segment in ("all", "tail"):
        series = {}
        for setup in run.curves.setups:
            found = [run.curves.estimate(setup, Key(f"recall@{n}", segment)) for n in CURVE]
            if all(found):
                series[str(setup._replace(control="")), setup.control] = [one.value for one in found if one]
        if series:
            yield charts.lines(f"{segment.capitalize()} items", CURVE, series, "N", "recall")


def _novelty(run: Run, fitted: FittedModel) -> Section:
    points = {}
    for amount in DIAL:
        tail, gain = (
            run.curves.estimate(Setup("dial", setting=str(amount)), Key(name)) for name in ("tail_share@10", "ndcg@10")
        )
        if tail and gain:
            points[f"{amount:g}"] = tail.value, gain.value
    text = f"The first set-up as the novelty dial goes from 0 to 1. Its default is {fitted.pipeline.novelty.known:g}."
    return Section(
        "The price of novelty",
        text,
        [charts.trade_off(points, "share of the lists from the tail", "NDCG@10")] if points else [],
    )


def _lift_map(data: Dataset) -> Section:
    title, rules = "Lift by context and feature", mine(data, RuleSettings(0, 0, 0, 1))
    if not len(rules):
        return Section(title, "This needs both context (--context) and item features (--features).")
    parts, labels = (
        np.sort(np.argsort(-sizes, kind="stable")[:most])
        for sizes, most in ((rules.part_sizes, MAP_ROWS), (rules.label_counts, MAP_COLUMNS))
    )
    expected = np.outer(rules.part_sizes[parts], rules.label_counts[labels]) / rules.total
    lifts = np.where(
        expected >= LEAST_EXPECTED, rules.counts.take(parts).dense()[:, labels] / np.maximum(expected, 1), np.nan
    )
    rows = [as_text(data.context.named(codes)) for codes in rules.parts.conditions[parts].tolist()]
    text = (
        "How many times as often as everyone a context likes a feature, in all the data. Red is more often. "
        f"The commonest values are shown; a cell is blank where under {LEAST_EXPECTED} events were expected."
    )
    return Section(title, text, [charts.heat_map(lifts, rows, [data.catalogue.labels[label][1] for label in labels])])


def _examples(fitted: FittedModel) -> Iterator[tuple[str, Rows]]:
    recommender = Recommender(fitted)
    lengths = fitted.histories.between(0, len(fitted.users)).strengths.lengths()
    by_length = np.argsort(lengths, kind="stable")[-np.count_nonzero(lengths) :]
    context = {key.name: key.values[len(key.values) // 2] for key in fitted.context.keys[:2] if key.values}
    lists = {  # with no ids, since a report gets passed around
        f"A {kind} user, with {counted(lengths[user], 'item')} in the history": recommender.recommend(
            fitted.users.ids[user], n=5
        )
        for kind, user in {
            "lighter": by_length[len(by_length) // 4],
            "heavier": by_length[3 * len(by_length) // 4],
        }.items()
    }
    lists["A new user" + (f", with {as_text(context)}" if context else "")] = recommender.recommend(
        context=context, n=5
    )
    for caption, rows in lists.items():
        yield (
            caption,
            Rows({name: cells for name, cells in rows.columns.items() if name in ("rank", "item", "title", "reason")}),
        )
