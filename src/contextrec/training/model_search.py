"""Trying models on held-out data within a budget, and tuning the settings of the best."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Any, NamedTuple

from contextrec.core.progress import track
from contextrec.data.dataset import Dataset
from contextrec.kernels.jit import Floats
from contextrec.models.base import Model, Scorer, SearchSpace
from contextrec.training.budget import Clock
from contextrec.training.search import coordinate_search, gain_lower_bound
from contextrec.training.validation import Validation, half_lives

CONTENDER = 0.88  # a model is tuned if it starts at this share of the best score, or more
# The share of the best score that it needs in the end, to be considered for the blend. A weak model that errs in
# other ways than the best one can still add several percent.
RUNNER_UP, RUNNER_UP_WITH_MANY_USERS = 0.5, 0.7
MANY_USERS = 100_000  # from which each part of a blend costs so much time that it must clearly gain
SLOW_SECONDS, SLOWER_BY, SLOW_ERRORS = 1.5, 10, 1  # a slow model's fit, and by how many errors it must beat a quick one
STEP_ERRORS = 0.7  # standard errors that a step must gain, so that noise does not walk the settings away
HALF_LIFE_ERRORS = 1  # the same, for a half-life
TUNING_SECONDS = 2e-5  # for each event, since little data cannot tell many settings apart
RESERVED_MEASUREMENTS = 10  # time that is kept back for blending and for tuning the re-ranker


class Trial(NamedTuple):
    """A model that was fitted on each fold and measured."""

    model: Model
    scorers: list[Scorer]
    gains: Floats
    """Each user's NDCG@10."""


class Leader(NamedTuple):
    """The best trial so far in one search space."""

    trial: Trial
    space: SearchSpace


class ModelSearch:
    """The state of a search. `memory` is the most bytes that one model may take.

    Attributes:
        leaders: The best trial of each model, the best first.
        half_life: The half-life of histories, which `validation` has too.
    """

    def __init__(self, data: Dataset, validation: Validation, clock: Clock, seed: int, memory: float) -> None:
        self.data = data
        self.validation = validation
        self.clock = clock
        self.seed = seed
        self.memory = memory
        self.half_life: float | None = None
        self.leaders: list[Leader] = []
        # Whoever sets a time budget wants it used.
        self._tuning_clock = Clock(inf if clock.strict else TUNING_SECONDS * len(data), strict=False)

    def trial(self, model: Model, seconds: float, validation: Validation | None = None) -> Trial | None:
        """Fit a model on each fold and measure it. Return None if there is no time for fits of so many `seconds`."""
        validation = validation or self.validation
        reserve = seconds  # for the last fit, on all data
        if self.leaders:
            reserve += RESERVED_MEASUREMENTS * validation.seconds
        if not self.clock.affords(self._trial_seconds(seconds), reserve):
            return None
        scorers = [model.fit(fold.train, self.seed) for fold in validation.folds]
        return Trial(model, scorers, validation.gains(validation.pipelines(scorers)))

    def try_models(self, spaces: Sequence[SearchSpace]) -> None:
        """Try the start of each space, and tune those that come near the best."""
        for space in track(spaces, "Trying models", len(spaces)):
            trial = self.trial(space.start, space.seconds)
            if trial:
                self.leaders.append(Leader(trial, space))
        self._sort()
        for place in track(range(len(self.leaders)), "Tuning", len(self.leaders)):
            trial, space = self.leaders[place]
            if self._is_worth_tuning(trial, space):
                self.leaders[place] = Leader(self._tuned(trial, space), space)
        self._sort()
        # A model that is far behind adds nothing to a blend, and would be fitted again for a half-life.
        least_share = RUNNER_UP if len(self.data.users) < MANY_USERS else RUNNER_UP_WITH_MANY_USERS
        self.leaders = [leader for leader in self.leaders if self._share_of_best(leader.trial) >= least_share]

    def try_half_lives(self) -> None:
        """Find out whether older events should count less, as judged by the best model."""
        best, space = self.leaders[0]
        for half_life in half_lives(self.data)[1::2]:  # every other one, since each costs a fit
            faded = replace(self.validation, folds=[fold.faded(half_life) for fold in self.validation.folds])
            trial = self.trial(best.model, space.seconds, faded)
            if trial and gain_lower_bound(trial.gains, best.gains, HALF_LIFE_ERRORS) > 0:
                best, self.validation, self.half_life = trial, faded, half_life
        if not self.half_life:
            return
        leaders = [Leader(best, space)]
        for other in self.leaders[1:]:
            refitted = self.trial(other.trial.model, other.space.seconds)
            if refitted:
                leaders.append(Leader(refitted, other.space))
        self.leaders = leaders

    def _trial_seconds(self, fit_seconds: float) -> float:
        return fit_seconds * len(self.validation.folds) + self.validation.seconds

    def _is_worth_tuning(self, trial: Trial, space: SearchSpace) -> bool:
        """A model must come near the best. A slow one must also clearly beat every quick one."""
        if self._share_of_best(trial) < CONTENDER:
            return False
        quick = [leader.trial for leader in self.leaders if leader.space.seconds * SLOWER_BY < space.seconds]
        if space.seconds < SLOW_SECONDS or not quick:
            return True
        return all(gain_lower_bound(trial.gains, other.gains, SLOW_ERRORS) > 0 for other in quick)

    def _share_of_best(self, trial: Trial) -> float:
        best = max(leader.trial.gains.mean() for leader in self.leaders)
        return float(trial.gains.mean() / best) if best else 1.0

    def _sort(self) -> None:
        self.leaders.sort(key=lambda leader: -leader.trial.gains.mean())

    def _tuned(self, first: Trial, space: SearchSpace) -> Trial:
        best = first

        def measure(point: dict[str, Any]) -> Floats | None:
            nonlocal best
            model = replace(space.start, **point)
            if model == first.model:
                return first.gains
            if model.memory(self.data) > self.memory:
                return None
            if not self._tuning_clock.affords(self._trial_seconds(space.seconds)):
                return None
            trial = self.trial(model, space.seconds)
            if trial is None:
                return None
            if gain_lower_bound(trial.gains, best.gains, STEP_ERRORS) > 0:
                best = trial
            return trial.gains

        start = {name: getattr(space.start, name) for name in space.grid}
        coordinate_search(start, space.grid, measure, errors=STEP_ERRORS)
        return best
