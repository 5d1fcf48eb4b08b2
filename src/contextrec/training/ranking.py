"""Training one scenario's lists: tune the plain blend, grow the trees, and keep them only if they clearly win."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from contextrec.kernels.jit import Flags, Floats
from contextrec.ranker.features import FeatureSet
from contextrec.ranker.forest import Forest
from contextrec.ranker.ranker import odds
from contextrec.training.boosting import Objective, grow_forest
from contextrec.training.examples import Examples
from contextrec.training.search import coordinate_search, gain_lower_bound
from contextrec.training.sources import SourcePlan
from contextrec.training.tuning import harmless_novelty
from contextrec.training.validation import Fold, Validation
from contextrec.training.variations import varied

LEAST_CASES = 1500  # below which trees learn more noise than signal
JUDGING_SHARE, MOST_JUDGING_CASES = 0.25, 4000
TRAINING_CANDIDATES = 500_000
WEIGHTS = (0.0, 0.03, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0)
WEIGHT_ERRORS = 1.0  # standard errors that a step of a weight must gain
WIN_ERRORS = 1.5  # by which the trees must beat the plain lists
TREES_A_STEP = 20


class Lesson(NamedTuple):
    """A fold with its sources."""

    fold: Fold
    features: FeatureSet


class Judge:
    """The cases of some users, on which the trees are not grown. Every choice about a scenario is made on them.

    Attributes:
        examples: Their candidates.
        training: The other cases, which are none where there are too few to grow trees on.
    """

    def __init__(self, lessons: Sequence[Lesson], seed: int) -> None:
        cases = sum(len(lesson.fold.cases) for lesson in lessons)
        share = 1.0 if cases < LEAST_CASES else min(JUDGING_SHARE, MOST_JUDGING_CASES / cases)
        judges = np.random.default_rng([seed, 1]).random(len(lessons[0].fold.train.users)) < share
        if not any(judges[lesson.fold.cases.user].any() for lesson in lessons):  # a few users have all the cases
            judges[:] = True
        self.judging, self.training = _of_users(lessons, judges), _of_users(lessons, ~judges)
        self.validation = Validation([lesson.fold for lesson in self.judging])
        self.examples = Examples.joined([Examples.of(features, fold.cases) for fold, features in self.judging])
        self._seed = seed

    def blend_weights(self, plans: Sequence[SourcePlan]) -> dict[str, float]:
        """Tune each source's weight in the plain blend, starting from the plan's."""

        def measure(weights: dict[str, float]) -> Floats | None:
            if not any(weights.values()):
                return None
            return self.examples.gains(self.examples.blend(weights))

        start = {plan.name: plan.weight for plan in plans}
        weights, _ = coordinate_search(start, dict.fromkeys(start, WEIGHTS), measure, errors=WEIGHT_ERRORS)
        return weights

    def forest(self, objective: Objective) -> tuple[Forest, Floats] | None:
        """Grow trees on the training cases. Return as many as do best here with their scores, or None if none grow."""
        cases = sum(len(lesson.fold.cases) for lesson in self.training)
        expected_candidates = self.examples.useful_candidates * cases / len(self.examples.user)
        if not expected_candidates:
            return None
        negatives = TRAINING_CANDIDATES / expected_candidates
        parts = []
        for fold, features in self.training:
            varied_cases = varied(fold.cases, fold.train, self._seed)
            parts.append(Examples.of(features, varied_cases, negatives=negatives, seed=self._seed))
        examples = Examples.joined(parts)
        del parts
        if not examples.relevant.any():
            return None
        return self._pruned(grow_forest(examples, objective, self._seed))

    def _pruned(self, forest: Forest) -> tuple[Forest, Floats]:
        features = self.examples.matrix(forest.feature_names)
        starts = range(0, len(forest), TREES_A_STEP)
        sums = np.cumsum([forest.between(start, start + TREES_A_STEP).sums(features) for start in starts], axis=0)
        gains = [self.examples.gains(step) for step in sums]
        best = len(gains) - 1  # fewer trees must prove themselves, since the best of several noisy results is lucky
        for step in reversed(range(best)):
            if gain_lower_bound(gains[step], gains[best], errors=0.5) > 0:
                best = step
        return forest.between(0, (best + 1) * TREES_A_STEP), odds(sums[best])

    def novelty(self, scores: Floats) -> float:
        """Return the most novelty that costs these scores of the candidates next to nothing."""
        plain, items = self.judging[0].fold.plain, self.examples.candidates.indices

        def measure(amount: float) -> Floats:
            return self.examples.gains(scores * plain.novelty.factors(amount, plain.new_items)[items])

        return harmless_novelty(measure, self.examples.gains(scores))


def _of_users(lessons: Sequence[Lesson], users: Flags) -> list[Lesson]:
    parts = []
    for fold, features in lessons:
        rows = np.flatnonzero(users[fold.cases.user])
        if len(rows):
            parts.append(Lesson(replace(fold, cases=fold.cases.take(rows)), features))
    return parts
