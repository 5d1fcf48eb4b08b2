"""The slides' adaptive item selection. They give claims but no figures."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from contextrec.core.notes import Note, counted
from contextrec.core.progress import track
from contextrec.core.rows import Rows
from contextrec.data import splits
from contextrec.data.dataset import Dataset
from contextrec.evaluation.metric_table import COLUMNS, MetricTable, Setup, as_columns, interval
from contextrec.evaluation.result import Findings
from contextrec.evaluation.run import rating_errors
from contextrec.evaluation.studies.claims import judged
from contextrec.io.reader import read
from contextrec.kernels.jit import Flags, Floats
from contextrec.metrics.estimates import Metric
from contextrec.metrics.lists import Key
from contextrec.models.userknn import UserKNN
from contextrec.training.fit import finish, fit_base

if TYPE_CHECKING:
    from contextrec.evaluation.report.page import Section

TITLE = "Adaptive item selection: the slides' claims on MovieLens"
SELECTIONS: tuple[Any, ...] = ("variance", "ipcc", "mutual-information", "genre", "random")
CONTROL = "random"
ITEMS_KEPT = (5, 10, 20, 40, 80)
JUDGED_AT = 20
MOST_CASES = 20_000
MOST_HELD_OUT = 0.2
METRICS = {"mae": -1, "precision": 1, "recall": 1}
"""Each with the sign of an improvement."""
ALL_ITEMS = Setup("userknn", setting="all items")


def _setup(selection: str, kept: int) -> Setup:
    return Setup("userknn", setting=f"selection={selection}, selected={kept}")


def _models() -> dict[Setup, UserKNN]:
    # Centring on each user's own mean leaves a few selected items enough to say something.
    models = {ALL_ITEMS: UserKNN("cosine", centered=True)}
    for selection in SELECTIONS:
        for kept in ITEMS_KEPT:
            models[_setup(selection, kept)] = UserKNN("cosine", centered=True, selection=selection, selected=kept)
    return models


def _metrics(test: Dataset, errors: Floats, cases: Flags, least_positive: float) -> dict[str, Metric]:
    """The metrics of one model on some of the ratings of `test`."""
    users, user_count = test.user[cases], len(test.users)
    liked = test.positive[cases]
    predicted_liked = (errors + test.value)[cases] >= least_positive
    return {
        "mae": Metric.over_cases(users, np.abs(errors[cases]), user_count),
        "precision": Metric.over_cases(users[predicted_liked], liked[predicted_liked].astype(float), user_count),
        "recall": Metric.over_cases(users[liked], predicted_liked[liked].astype(float), user_count),
    }


class Study:
    """Runs the experiment on the MovieLens data in `folder`, on `repeats` splits from `seed` on."""

    def __init__(self, folder: Path, repeats: int, seed: int) -> None:
        self._data = read(folder).without_time()
        self._table = MetricTable(seed)
        self._repeats = repeats
        for split_seed in range(seed, seed + repeats):
            self._run_split(split_seed)

    def _run_split(self, seed: int) -> None:
        train, test = splits.probe(self._data, min(MOST_HELD_OUT, MOST_CASES / len(self._data)), seed)
        models = _models()
        errors = {}
        for setup, model in track(models.items(), "Selections", len(models)):
            errors[setup] = rating_errors(finish(fit_base(train, model, seed, scenarios=["home"]), None), test)
        answered_by_all = ~np.isnan(np.sum(list(errors.values()), axis=0))
        for setup in models:
            metrics = _metrics(test, errors[setup], answered_by_all, train.feedback.positive)
            self._table.add(setup, [(Key(name), metric) for name, metric in metrics.items() if metric.cases])

    def _value(self, setup: Setup, metric: str) -> float:
        estimate = self._table.estimate(setup, Key(metric))
        return estimate.value if estimate else np.nan

    def findings(self) -> Findings:
        """Return the metrics, their summary and the verdict on each claim."""
        rows = []
        for setup in self._table.setups:
            rivals = [None] if setup == ALL_ITEMS else [None, ALL_ITEMS]
            for rival in rivals:
                for metric in METRICS:
                    rows += [(*row, None) for row in self._table.row(setup, Key(metric), rival)]
        columns = as_columns(rows, (*COLUMNS, "published"))
        return Findings(columns, self._notes(), self._summary(), list(self._claims()))

    def _summary(self) -> dict[str, Rows]:
        tables = {}
        for metric in METRICS:
            columns: dict[str, Any] = {"weight": SELECTIONS}
            for kept in ITEMS_KEPT:
                values = [self._value(_setup(selection, kept), metric) for selection in SELECTIONS]
                columns[str(kept)] = [f"{value:.4f}" for value in values]
            with_all_items = interval(self._table.estimate(ALL_ITEMS, Key(metric)))
            tables[f"{metric} by number of items kept; with all items, {with_all_items}"] = Rows(columns)
        return tables

    def _notes(self) -> list[Note]:
        return [
            Note(
                "study_data",
                "Data: {data}; up to {cases:,} ratings held out, {repeats}; only cases that all answer.",
                data=repr(self._data),
                cases=MOST_CASES,
                repeats=counted(self._repeats, "time"),
            ),
            Note("study_method", "Cosine of ratings less each user's mean, 6 items in common, 20 neighbours."),
            Note(
                "study_method",
                "Precision and recall are of predictions that are positive ratings, against ratings that are.",
            ),
            Note(
                "study_method",
                "Claims are judged at {kept} items kept, so that the best of many is not what gets tested.",
                kept=JUDGED_AT,
            ),
        ]

    def _claims(self) -> Iterator[Note]:
        for metric, sign in METRICS.items():
            selections = SELECTIONS if metric == "mae" else ["ipcc"]
            for selection in selections:
                claim = f"Selecting by {selection} improves {metric}"
                if selection == CONTROL:
                    claim += " (the control)"
                yield judged(claim, self._table, _setup(selection, JUDGED_AT), Key(metric), ALL_ITEMS, sign=sign)
        best = {metric: self._best_selection(metric) for metric in METRICS}
        outcome = "holds" if len(set(best.values())) > 1 else "does not hold"
        winners = ", ".join(f"{selection} for {metric}" for metric, selection in best.items())
        text = "The best weight depends on the measure: {outcome} ({winners})."
        yield Note("claim", text, outcome=outcome, winners=winners)

    def _best_selection(self, metric: str) -> str:
        candidates: list[str] = [selection for selection in SELECTIONS if selection != CONTROL]
        sign = METRICS[metric]
        return max(candidates, key=lambda selection: sign * self._value(_setup(selection, JUDGED_AT), metric))

    def sections(self) -> list["Section"]:
        """Return the charts of the report."""
        from contextrec.evaluation.report import charts
        from contextrec.evaluation.report.page import Section

        labels = [str(kept) for kept in ITEMS_KEPT]
        drawn = [charts.lines(metric, labels, self._curves(metric), "items kept", metric) for metric in METRICS]
        return [Section("By number of items kept", charts=drawn)]

    def _curves(self, metric: str) -> dict[tuple[str, str], list[float]]:
        curves = {}
        for selection in SELECTIONS:
            curves[selection, ""] = [self._value(_setup(selection, kept), metric) for kept in ITEMS_KEPT]
        curves["all items", "no selection"] = [self._value(ALL_ITEMS, metric)] * len(ITEMS_KEPT)
        return curves
