"""The results as rows, and as the tables that a terminal shows."""

from collections.abc import Iterator, Sequence
from typing import Any

from contextrec.core.rows import Rows
from contextrec.evaluation.metric_table import COLUMNS, Setup, as_columns
from contextrec.evaluation.studies.context_rules.experiment import Experiment, RuleComparison
from contextrec.evaluation.studies.context_rules.paper import TABLE_1, as_printed, as_share, filtered, published, recall

TABLE_1_TITLE = "Table 1: recall@3 in percent"
TABLE_2_TITLE = "Table 2: rules for ages 35-44, in percent"


def all_columns(experiment: Experiment) -> dict[str, Sequence[Any]]:
    """Return every recall and rule, with the published value where there is one."""
    rows = list(_recall_rows(experiment))
    for rule in experiment.rules:
        rows += rule.rows()
    return as_columns(rows, (*COLUMNS, "published"))


def summary(experiment: Experiment) -> dict[str, Rows]:
    """Return the paper's two tables beside ours, by title."""
    return {TABLE_1_TITLE: _table_1(experiment), TABLE_2_TITLE: _table_2(experiment.rules)}


def _recall_rows(experiment: Experiment) -> Iterator[tuple[Any, ...]]:
    percents = published()
    for setup in experiment.table.setups:
        rivals = [None] if setup.rerank == "none" else [None, Setup(setup.model)]
        for rival in rivals:
            for key in experiment.table.keys(setup):
                for row in experiment.table.row(setup, key, rival):
                    yield *row, as_share(percents.get((setup, key, rival)))


def _table_1(experiment: Experiment) -> Rows:
    rows = []
    for model, versions in TABLE_1.items():
        for version, setup in {"plain": Setup(model), "filter": filtered(model, 0)}.items():
            cells: list[str | None] = [model, version]
            for segment, paper in versions[version].items():
                cells += [experiment.percent(setup, recall(3, segment)), f"{paper:.2f}"]
            rows.append(tuple(cells))
    return Rows(as_columns(rows, ("model", "version", "all items", "paper, all", "tail", "paper, tail")))


def _table_2(rules: list[RuleComparison]) -> Rows:
    return Rows(
        {
            "gender": [rule.gender for rule in rules],
            "genre": [rule.genre for rule in rules],
            "support": [as_printed(rule.support) for rule in rules],
            "paper's support": [as_printed(rule.paper_support) for rule in rules],
            "confidence": [as_printed(rule.confidence) for rule in rules],
            "paper's confidence": [as_printed(rule.paper_confidence) for rule in rules],
        }
    )
