"""Training one scenario's lists: tune the plain blend, grow the trees, and keep them only if they clearly win."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from contextrec.kernels.jit import Flags, Floats
from contextrec.ranker.features import FeatureSet
from contextrec.ranker.forest import Forest
from contextrec.ranker.ranker import scores_of
from contextrec.training.boosting import Growth, grow_forest
from contextrec.training.examples import Examples
from contextrec.training.search import coordinate_search, gain_lower_bound
from contextrec.training.sources import SourcePlan
from contextrec.training.tuning import harmless_novelty
from contextrec.training.validation import Fold, Validation
from contextrec.training.variations import varied

LEAST_CASES, LEAST_EVENTS = 1500, 30_000  # below either, trees learn more noise than signal
JUDGING_SHARE, MOST_JUDGING_CASES = 0.25, 4000
TRAINING_CANDIDATES = 600_000
WEIGHTS = (0.0, 0.03, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0)
WEIGHT_ERRORS = 1.0  # standard errors that a step of a weight must gain
POWERS, POWER_ERRORS = (0.0, 0.25, 0.5, 1.0, 2.0), 1.5
WIN_ERRORS = 1.5  # by which the trees must beat the plain lists
ROUNDS_TO_CATCH_UP = 2  # after which trees that are still behind the plain lists are given up
PRUNING_ERRORS = 0.5  # by which fewer trees must be better, since the best of several noisy results is lucky


class FoldFeatures(NamedTuple):
    """A fold with its sources."""

    fold: Fold
    features: FeatureSet


class Trees(NamedTuple):
    """A forest with its results on the judge's cases."""

    forest: Forest
    scores: Floats
    """For each candidate."""
    gains: Floats
    """For each user."""


def is_enough_for_trees(folds: Sequence[Fold]) -> bool:
    """Return whether these folds hold enough evidence to grow trees on."""
    return sum(len(fold.cases) for fold in folds) >= LEAST_CASES and len(folds[0].train) >= LEAST_EVENTS


class Judge:
    """The cases of some users, on which the trees are not grown. Every choice about a scenario is made on them.

    Attributes:
        judging: Those cases.
        examples: Their candidates.
        training: The other cases, which are none if no trees are to be grown.
    """

    def __init__(self, folds: Sequence[FoldFeatures], seed: int, *, grows_trees: bool) -> None:
        cases = sum(len(part.fold.cases) for part in folds)
        share = min(JUDGING_SHARE if grows_trees else 1.0, MOST_JUDGING_CASES / cases)
        judges = np.random.default_rng([seed, 1]).random(len(folds[0].fold.train.users)) < share
        if not any(judges[part.fold.cases.user].any() for part in folds):  # a few users have all the cases
            judges[:] = True
        self.judging, self.training = _of_users(folds, judges), _of_users(folds, ~judges)
        self.validation = Validation([part.fold for part in self.judging])
        parts = [Examples.of(features, fold.cases, for_trees=grows_trees) for fold, features in self.judging]
        self.examples = Examples.joined(parts)
        self._novelty = self.judging[0].fold.plain.novelty
        self._seed = seed

    def drop_folds(self) -> None:
        """Let go of the folds and their sources. `trees` and `novelty` need only the examples."""
        self.judging, self.training, self.validation = [], [], Validation([])

    def blend_weights(self, plans: Sequence[SourcePlan]) -> dict[str, float]:
        """Tune each source's weight in the plain blend, starting from the plan's."""

        def measure(weights: dict[str, float]) -> Floats | None:
            if not any(weights.values()):
                return None
            return self.examples.gains(self.examples.blend(weights))

        start = {plan.name: plan.weight for plan in plans if plan.quota}
        weights, _ = coordinate_search(start, dict.fromkeys(start, WEIGHTS), measure, errors=WEIGHT_ERRORS)
        return weights

    def context_powers(self, scores: Floats) -> dict[str, float]:
        """Tune the power of each of the re-ranker's terms, as factors on these scores. All are 0 unless they gain."""
        start = dict.fromkeys(self.judging[0].features.lifts, 0.0)

        def measure(powers: dict[str, float]) -> Floats:
            return self.examples.gains(scores * self.examples.context_factors(powers))

        powers, _ = coordinate_search(start, dict.fromkeys(start, POWERS), measure, errors=POWER_ERRORS)
        return powers

    def trees(self, examples: Examples, growth: Growth, rival_gains: Floats) -> Trees | None:
        """Grow trees on the training cases, and return as many as do best here.

        Args:
            examples: The result of `training_examples`.
            growth: The loss and the size of the trees.
            rival_gains: Each user's NDCG@10 under the plain lists.

        Returns:
            The trees, or None if there is nothing to grow them on.
        """
        if not examples.relevant.any():
            return None
        features = self.examples.matrix(examples.names)
        rounds: list[Forest] = []
        stages: list[Trees] = []
        sums = np.zeros(features.shape[1], np.float32)
        for trees in grow_forest(examples, growth, self._seed):
            rounds.append(trees)
            sums += trees.sums(features)
            stages.append(Trees(Forest.joined(rounds), scores_of(sums), self.examples.gains(sums)))
            if len(rounds) == ROUNDS_TO_CATCH_UP and gain_lower_bound(rival_gains, stages[-1].gains, errors=1) > 0:
                break

        best = None
        for stage in reversed(stages):
            if best is None or gain_lower_bound(stage.gains, best.gains, PRUNING_ERRORS) > 0:
                best = stage
        return best

    def training_examples(self) -> Examples | None:
        """Return the training cases with about `TRAINING_CANDIDATES` of their candidates, or None if there are none."""
        cases = sum(len(part.fold.cases) for part in self.training)
        expected_candidates = self.examples.useful_candidates * cases / len(self.examples.user)
        if not expected_candidates:
            return None
        negatives = TRAINING_CANDIDATES / expected_candidates
        parts = []
        for fold, features in self.training:
            varied_cases = varied(fold.cases, fold.train, self._seed)
            parts.append(Examples.of(features, varied_cases, negatives=negatives, seed=self._seed))
        return Examples.joined(parts)

    def novelty(self, scores: Floats) -> float:
        """Return the most novelty that costs these scores of the candidates next to nothing."""
        items = self.examples.candidates.indices

        def measure(amount: float) -> Floats:
            return self.examples.gains(scores * self._novelty.factors(amount)[items])

        return harmless_novelty(measure, self.examples.gains(scores))


def _of_users(folds: Sequence[FoldFeatures], users: Flags) -> list[FoldFeatures]:
    parts = []
    for fold, features in folds:
        rows = np.flatnonzero(users[fold.cases.user])
        if len(rows):
            parts.append(FoldFeatures(replace(fold, cases=fold.cases.take(rows)), features))
    return parts
