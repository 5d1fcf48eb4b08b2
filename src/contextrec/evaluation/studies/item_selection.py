"""The slides' adaptive item selection. They give claims but no figures."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from contextrec.core.notes import Note, counted
from contextrec.core.progress import track
from contextrec.core.rows import Rows
from contextrec.data import splits
from contextrec.data.dataset import Dataset
from contextrec.evaluation.metric_table import COLUMNS, MetricTable, Setup, as_columns, interval
from contextrec.evaluation.report.charts import (
    HOW_TO_READ,
    Axis,
    Difference,
    DifferenceChart,
    LineChart,
    heights,
    outcome_of,
)
from contextrec.evaluation.report.page import Report, Section
from contextrec.evaluation.report.tables import Cell, Table, marked_cells
from contextrec.evaluation.result import Findings
from contextrec.evaluation.run import rating_errors
from contextrec.evaluation.studies.claims import Claim, Outcome, judged, listed
from contextrec.evaluation.studies.description import SLIDES, Description
from contextrec.evaluation.studies.movielens import data_name
from contextrec.evaluation.verdict import difference_text
from contextrec.io.reader import read
from contextrec.kernels.jit import Flags, Floats
from contextrec.metrics.estimates import Metric
from contextrec.metrics.lists import Key
from contextrec.models.userknn import UserKNN
from contextrec.training.fit import finish, fit_base

SOURCE = "Slide 37"
WEIGHTS = ("variance", "ipcc", "mutual-information", "genre")
CONTROL = "random"
SELECTIONS: tuple[Any, ...] = (*WEIGHTS, CONTROL)
ITEMS_KEPT = (5, 10, 20, 40, 80)
JUDGED_AT = 20
MOST_CASES = 20_000
MOST_HELD_OUT = 0.2
METRICS = {"mae": -1, "precision": 1, "recall": 1}
"""Each with the sign of an improvement."""
ALL_ITEMS = Setup("userknn", setting="all items")
SETTINGS = "Cosine of ratings less each user's mean, 6 items in common, 20 neighbours."
WHY_JUDGED_AT = f"Claims are judged at {JUDGED_AT} items kept, so that the best of many is not what gets tested."
TERMS = {
    "genre": "The weight that favours items which share more genres with the target item.",
    "ipcc": "The weight that favours items whose ratings correlate (Pearson) with the target item's.",
    "mutual-information": "The weight that favours items whose ratings say most about the target item's.",
    "precision": "Of the ratings that were predicted to be positive, the share that are.",
    "random": "The control: items are kept at random.",
    "recall": "Of the positive ratings, the share that were predicted to be.",
    "variance": "The weight that favours items on which users disagree.",
}


def _setup(selection: str, kept: int) -> Setup:
    return Setup("userknn", setting=f"selection={selection}, selected={kept}")


def _which_is_better(metric: str) -> str:
    return "higher is better" if METRICS[metric] > 0 else "lower is better"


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
        self._held_out = min(MOST_HELD_OUT, MOST_CASES / len(self._data))
        self._table = MetricTable(seed)
        self._description = self._describe(folder, repeats, seed)
        for split_seed in range(seed, seed + repeats):
            self._run_split(split_seed)

    def _run_split(self, seed: int) -> None:
        train, test = splits.probe(self._data, self._held_out, seed)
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
        verdict = [claim.note() for claim in [*self._claims(), self._control()]]
        return self._description.findings(columns, self._summary(), verdict)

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

    def report(self) -> Report:
        """Return what the HTML report says."""
        claims = list(self._claims())
        lists = [listed("From the slides", claims), listed("The control, which should not hold", [self._control()])]
        sections = [self._differences(), Section("Claims", WHY_JUDGED_AT, lists), self._curves(), self._tables()]
        return self._description.report(claims, sections, TERMS)

    def _describe(self, folder: Path, repeats: int, seed: int) -> Description:
        name = data_name(self._data, folder)
        split = (
            f"About {round(self._held_out * len(self._data)):,} ratings held out at random, in "
            f"{counted(repeats, 'split')}. Only cases that every weight answers count."
        )
        precision = "Precision and recall are of predictions that are positive ratings, against ratings that are."
        other_data = (
            "This ran on {data}. The slides name no data for this experiment, and used EachMovie for their other one, "
            "so an outcome here need not be the outcome there."
        )
        return Description(
            title="Adaptive item selection",
            source=SLIDES,
            task="Predict a rating, comparing users on only the shared items that weigh most for it.",
            data=f"{name}: {self._data!r}.",
            settings=f"{SETTINGS} Seed {seed}.",
            split=Note("split", "Split: {split}", split=split),
            method=[Note("study_method", text) for text in (SETTINGS, precision, WHY_JUDGED_AT)],
            cautions=[Note("other_data", other_data, data=name)],
        )

    def _judged(self, selection: str, metric: str) -> Claim:
        text = f"Selecting by {selection} improves {metric}"
        setup = _setup(selection, JUDGED_AT)
        return judged(text, SOURCE, self._table, setup=setup, key=Key(metric), rival=ALL_ITEMS, sign=METRICS[metric])

    def _control(self) -> Claim:
        claim = self._judged(CONTROL, "mae")
        return claim._replace(text=f"{claim.text} (the control)", source="")

    def _claims(self) -> Iterator[Claim]:
        for selection in WEIGHTS:
            yield self._judged(selection, "mae")
        yield self._judged("ipcc", "precision")
        yield self._judged("ipcc", "recall")
        best = {metric: self._best_weight(metric) for metric in METRICS}
        outcome = Outcome.HOLDS if len(set(best.values())) > 1 else Outcome.FAILS
        winners = ", ".join(f"{selection} for {metric}" for metric, selection in best.items())
        yield Claim("The best weight depends on the measure", SOURCE, outcome, f"It is {winners}.")

    def _best_weight(self, metric: str) -> str:
        sign = METRICS[metric]
        return max(WEIGHTS, key=lambda selection: sign * self._value(_setup(selection, JUDGED_AT), metric))

    def _differences(self) -> Section:
        groups = {}
        for metric, sign in METRICS.items():
            rows = []
            for selection in SELECTIONS:
                if difference := self._table.estimate(_setup(selection, JUDGED_AT), Key(metric), ALL_ITEMS):
                    outcome = outcome_of(difference, better=sign)
                    rows.append(Difference(selection, difference, difference_text(difference), outcome))
            groups[f"{metric}: {_which_is_better(metric)}"] = rows
        chart = DifferenceChart(f"Difference that keeping {JUDGED_AT} items makes", groups)
        return Section("Against all items", HOW_TO_READ, [chart])

    def _curves(self) -> Section:
        x = Axis(0, len(ITEMS_KEPT) - 1, {place: str(kept) for place, kept in enumerate(ITEMS_KEPT)})
        charts = []
        for metric in METRICS:
            values = {"all items": [self._value(ALL_ITEMS, metric)] * len(ITEMS_KEPT)}
            for selection in SELECTIONS:
                values[selection] = [self._value(_setup(selection, kept), metric) for kept in ITEMS_KEPT]
            series = {label: list(enumerate(line)) for label, line in values.items()}
            y = Axis.covering(heights(series.values()))
            better = _which_is_better(metric)
            charts.append(LineChart(metric, series, "items kept", better, x=x, y=y, has_reference=True))
        return Section("By number of items kept", "", charts)

    def _tables(self) -> Section:
        tables = []
        for metric, sign in METRICS.items():
            columns = {"weight": [Cell(selection) for selection in SELECTIONS]}
            for kept in ITEMS_KEPT:
                estimates = [self._table.estimate(_setup(selection, kept), Key(metric)) for selection in SELECTIONS]
                columns[f"{kept} items"] = marked_cells(estimates, better=sign)
            title = f"{metric}; with all items, {interval(self._table.estimate(ALL_ITEMS, Key(metric)))}"
            tables.append(Table(title, list(columns), list(zip(*columns.values(), strict=True))))
        return Section("Results", "Each value stands over its 95% interval. The best of each column is marked.", tables)
