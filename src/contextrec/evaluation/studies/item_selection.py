"""The slides' adaptive item selection. They give claims but no figures."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from contextrec.core.progress import track
from contextrec.core.rows import Rows
from contextrec.data import splits
from contextrec.evaluation.metric_table import COLUMNS, MetricTable, Setup, as_columns, interval
from contextrec.evaluation.result import Findings
from contextrec.evaluation.run import rating_errors
from contextrec.evaluation.studies.claims import judged
from contextrec.io.reader import read
from contextrec.metrics.estimates import Metric
from contextrec.metrics.lists import Key
from contextrec.models.userknn import UserKNN
from contextrec.training.fit import Trainer

if TYPE_CHECKING:
    from contextrec.evaluation.report.page import Section

TITLE = "Adaptive item selection: the slides' claims on MovieLens"
WEIGHTS: tuple[Any, ...] = ("variance", "ipcc", "mutual-information", "genre", "random")
KEPT, JUDGED_AT, MOST_CASES = (5, 10, 20, 40, 80), 20, 20_000
METRICS = {"mae": -1, "precision": 1, "recall": 1}
"""Each with the sign of an improvement."""
ALL_ITEMS = Setup("userknn", setting="all items")


def selecting(weight: str, kept: int) -> Setup:
    return Setup("userknn", setting=f"selection={weight}, selected={kept}")


class Study:
    def __init__(self, folder: Path, repeats: int, seed: int) -> None:
        self.data, self.ledger, self.repeats = read(folder).without_time(), MetricTable(seed), repeats
        # Centring on each user's own mean leaves a few selected items enough to say something.
        base: dict[str, Any] = {"similarity": "cosine", "centered": True}
        models = {ALL_ITEMS: UserKNN(**base)} | {
            selecting(weight, kept): UserKNN(selection=weight, selected=kept, **base)
            for weight in WEIGHTS
            for kept in KEPT
        }
        for own in range(seed, seed + repeats):
            train, test = splits.probe(self.data, min(0.2, MOST_CASES / len(self.data)), own)
            errors = {
                setup: rating_errors(Trainer(train, model, own).fitted(None), test)
                for setup, model in track(models.items(), "Selections", len(models))
            }
            common = ~np.isnan(np.sum(list(errors.values()), axis=0))
            user, liked, users = test.user[common], test.positive[common], len(test.users)
            for setup, found in errors.items():
                promised = (found + test.value)[common] >= train.feedback.positive
                figures = {
                    "mae": Metric.over_cases(user, np.abs(found[common]), users),
                    "precision": Metric.over_cases(user[promised], liked[promised] * 1.0, users),
                    "recall": Metric.over_cases(user[liked], promised[liked] * 1.0, users),
                }
                self.ledger.add(setup, ((Key(metric), figure) for metric, figure in figures.items() if figure.cases))

    def _value(self, setup: Setup, metric: str) -> float:
        return found.value if (found := self.ledger.estimate(setup, Key(metric))) else np.nan

    def findings(self) -> Findings:
        ledger = self.ledger
        rows = [
            (*row, None)
            for setup in ledger.setups
            for rival in (None, ALL_ITEMS)
            if rival != setup
            for metric in METRICS
            for row in ledger.row(setup, Key(metric), rival)
        ]
        summary = {
            (
                f"{metric} by number of items kept; with all items, {interval(ledger.estimate(ALL_ITEMS, Key(metric)))}"
            ): Rows(
                {
                    "weight": WEIGHTS,
                    **{
                        str(kept): [f"{self._value(selecting(weight, kept), metric):.4f}" for weight in WEIGHTS]
                        for kept in KEPT
                    },
                }
            )
            for metric in METRICS
        }
        notes = [
            f"Data: {self.data!r}; up to {MOST_CASES:,} ratings held out, {self.repeats} time(s); "
            "only cases that all answer.",
            "Cosine of ratings less each user's mean, 6 items in common, 20 neighbours.",
            "Precision and recall are of predictions that are positive ratings, against ratings that are.",
            f"Claims are judged at {JUDGED_AT} items kept, so that the best of many is not what gets tested.",
        ]
        return Findings(as_columns(rows, (*COLUMNS, "published")), notes, summary, list(self._claims()))

    def _claims(self) -> Iterator[str]:
        for metric, sign in METRICS.items():
            for weight in WEIGHTS if metric == "mae" else WEIGHTS[1:2]:
                claim = f"Selecting by {weight} improves {metric}" + " (the control)" * (weight == "random")
                yield judged(claim, self.ledger, selecting(weight, JUDGED_AT), Key(metric), ALL_ITEMS, sign)
        best = {
            metric: max(WEIGHTS[:-1], key=lambda weight: sign * self._value(selecting(weight, JUDGED_AT), metric))
            for metric, sign in METRICS.items()
        }
        outcome = "holds" if len(set(best.values())) > 1 else "does not hold"
        yield (
            f"The best weight depends on the measure: {outcome} "
            f"({', '.join(f'{weight} for {metric}' for metric, weight in best.items())})."
        )

    def sections(self) -> list["Section"]:
        from contextrec.evaluation.report import charts
        from contextrec.evaluation.report.page import Section

        def series(metric: str) -> dict[tuple[str, str], list[float]]:
            curves = {
                (weight, ""): [self._value(selecting(weight, kept), metric) for kept in KEPT] for weight in WEIGHTS
            }
            return curves | {("all items", "no selection"): [self._value(ALL_ITEMS, metric)] * len(KEPT)}

        return [
            Section(
                "By number of items kept",
                charts=[
                    charts.lines(metric, list(map(str, KEPT)), series(metric), "items kept", metric)
                    for metric in METRICS
                ],
            )
        ]
