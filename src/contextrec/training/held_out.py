"""The held-out data of one fit, and what is tuned on it whatever the re-ranker."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.kernels.jit import Floats
from contextrec.models.base import Model, Scorer
from contextrec.models.toppop import BY_FANS, by_recent_fans
from contextrec.training.auto import Choice
from contextrec.training.search import coordinate_search, gain_lower_bound, rounded
from contextrec.training.validation import Validation, half_lives, typical_top

SOME_REPEATS = 0.1  # the share of events that must repeat an item before repeats get a weight
REPEAT_SHARES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
FALLBACK_ERRORS = 2  # standard errors that a shorter half-life must gain


@dataclass(frozen=True)
class HeldOut:
    """A selected model with the data to tune it on. Each split is made and fitted on first use, and only once."""

    data: Dataset
    model: Model
    seed: int
    choice: Choice | None = None
    """How the model was chosen, unless it was named."""

    @cached_property
    def known_users(self) -> Choice:
        """Folds of known users, with the model fitted on each. A selector has made them already."""
        if self.choice:
            return self.choice
        validation = Validation.of_known_users(self.data, self.seed, by_time=False)
        return Choice(self.model, validation, self._fit_on_folds(validation))

    @cached_property
    def repeat_weight(self) -> float:
        """The best weight of the user's own items, on a split that lets items repeat. 0 if none gains."""
        if self.data.repeat_share < SOME_REPEATS:
            return 0.0
        by_time = self.known_users.validation.by_time
        folds = Validation.of_known_users(self.data, self.seed, by_time=by_time, repeats=True).folds
        if not folds:
            return 0.0
        validation = Validation(folds[:1])
        (pipeline,) = validation.pipelines(self._fit_on_folds(validation))
        mean_square = float(np.mean(folds[0].train.histories.strengths.values ** 2))
        unit = typical_top(pipeline.scorer, validation) / mean_square

        def measure(point: dict[str, float]) -> Floats:
            return validation.gains([replace(pipeline, repeat_weight=rounded(unit * point["share"]))])

        point, gains = coordinate_search({"share": 1.0}, {"share": REPEAT_SHARES}, measure)
        if gains is None or gain_lower_bound(gains, validation.gains([pipeline]), errors=0) <= 0:
            return 0.0
        return rounded(unit * point["share"])

    @cached_property
    def fallback(self) -> Model:
        """The model for new users: what is popular, and how recently if the data is judged by time."""
        required = self.model.required_fallback()
        if required is not None:
            return required
        if not self.known_users.validation.by_time:
            return BY_FANS
        latest = Validation.of_latest_events(self.data, self.seed)
        if not latest.users:
            return BY_FANS
        best, best_gains = BY_FANS, latest.popularity_gains()
        for half_life in half_lives(self.data):
            model = by_recent_fans(half_life)
            pipelines = [replace(fold.plain, fallback=model.fit(fold.train, self.seed)) for fold in latest.folds]
            gains = latest.gains(pipelines)
            if gain_lower_bound(gains, best_gains, FALLBACK_ERRORS) > 0:
                best, best_gains = model, gains
        return best

    def affords(self, validation: Validation) -> bool:
        """Return whether there is time to measure once more. Only a budget that the user set cuts such cheap steps."""
        clock = self.known_users.clock
        if clock is None or not clock.strict:
            return True
        return clock.affords(validation.seconds)

    def release(self) -> None:
        """Free the folds of known users and the model's fits on them. Nothing can be tuned on those afterwards."""
        self.known_users.validation.folds.clear()
        self.known_users.scorers.clear()

    def scale_ratio(self, model: Model, scorer: Scorer) -> float:
        """Return how large a model's scores are when it is fitted on a fold, against those of `scorer`."""
        validation = self.known_users.validation
        on_fold = model.fit(validation.folds[0].train, self.seed)
        return typical_top(on_fold, validation) / typical_top(scorer, validation)

    def _fit_on_folds(self, validation: Validation) -> list[Scorer]:
        return validation.remembered([self.model.fit(fold.train, self.seed) for fold in validation.folds])
