"""The loop of an evaluation: on every split, fit every set-up once and measure it beside the baselines."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.errors import DataError
from contextrec.core.notes import Note, counted
from contextrec.core.progress import track
from contextrec.data.dataset import Dataset
from contextrec.data.splits import Split
from contextrec.evaluation.given_lists import GivenLists
from contextrec.evaluation.measurements import HeldOut, Measurements
from contextrec.evaluation.metric_table import NO_CONTEXT, SHUFFLED, Setup
from contextrec.evaluation.protocol import Protocol
from contextrec.evaluation.scenarios import POPULARITY, RULES
from contextrec.evaluation.setups import SetupGrid
from contextrec.io.tables import Source
from contextrec.kernels.jit import Floats
from contextrec.metrics.cases import Cases
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.predictions import predict


@dataclass(frozen=True)
class Run:
    """An evaluation that is ready to start."""

    protocol: Protocol
    grid: SetupGrid
    measurements: Measurements
    lists: Source | None = None

    def measure(self, data: Dataset, seed: int) -> list[Note]:
        """Fill in the measurements.

        Returns:
            The notes of the first split that could be tested, and how many could not.

        Raises:
            DataError: No split could be tested.
        """
        notes: list[Note] = []
        failures = []
        is_first = True
        for split, split_seed in track(self.protocol.splits(data, seed), "Evaluating", self.protocol.runs):
            split_notes = notes if is_first else []
            try:
                testable, cases = self.protocol.testable(split, split_seed, split_notes)
            except DataError as error:
                failures.append(error)
                continue
            self._measure_split(testable, cases, split_seed, split_notes)
            is_first = False

        if len(failures) == self.protocol.runs:
            raise failures[0]
        if failures:
            text = "Skipped {splits} with nothing to test."
            notes.append(Note("splits_skipped", text, splits=counted(len(failures), "split")))
        return notes

    def _measure_split(self, split: Split, cases: Cases, seed: int, notes: list[Note]) -> None:
        train, test = split
        results, scenario = self.measurements, self.protocol.scenario
        held_out = results.held_out(split, cases)
        notes.append(self._tested_note(test, held_out))

        errors = {}
        for candidate in self.grid.fit(train, scenario, seed, notes):
            results.add_model(candidate, held_out)
            setup, fitted, _ = candidate
            if scenario.name == "home" and train.feedback.rated and _has_own_predictions(setup, fitted):
                errors[setup] = rating_errors(fitted, test)

        for baseline in scenario.baselines(train, for_new_items=self.protocol.kind.whole_items):
            results.add_baseline(baseline, held_out)
            if baseline.name != POPULARITY:
                notes.append(
                    Note("baseline", "Baseline {name}: {rule}.", name=baseline.name, rule=RULES[baseline.name])
                )

        if self.lists is not None:
            results.add_given_lists(GivenLists(self.lists, train, notes), held_out)
            text = "The given lists have no recall among sampled items, which needs a full ranking."
            notes.append(Note("no_sampled_recall", text))

        if scenario.name != "home":
            return
        if errors:
            results.add_rating_errors(split, errors)
        elif train.feedback.rated:
            notes.append(Note("no_rating_errors", "Skipped MAE and RMSE: no model here predicts ratings."))
        else:
            notes.append(Note("no_rating_errors", "Skipped MAE and RMSE: the data has no ratings."))

    def _tested_note(self, test: Dataset, held_out: HeldOut) -> Note:
        tested = len(np.unique(held_out.cases.user))
        if self.protocol.kind.whole_users:
            candidates = len(np.unique(test.user))
        else:
            candidates = int(np.count_nonzero(held_out.negatives.rated.lengths()))
        return Note(
            "tested",
            "{opening} {users} on {items}; skipped {skipped} with no relevant test item.",
            opening="In the first split, tested" if self.protocol.runs > 1 else "Tested",
            users=counted(tested, "user"),
            items=counted(len(held_out.cases.relevant.indices), "held-out item"),
            skipped=counted(candidates - tested, "user"),
        )


def _has_own_predictions(setup: Setup, fitted: FittedModel) -> bool:
    """A re-ranker changes no prediction, so the controls of context would only repeat their set-up's errors."""
    return fitted.model.predicts and setup.control not in (NO_CONTEXT, SHUFFLED)


def rating_errors(fitted: FittedModel, test: Dataset) -> Floats:
    """Return prediction minus rating for each test event, or NaN where either is lacking."""
    users, rows = np.unique(test.user, return_inverse=True)
    return predict(fitted, fitted.queries(users), rows, test.item) - test.value
