"""Joining the best models of a search. A blend is judged on whole histories and on short ones together."""

from dataclasses import replace

from contextrec.core.progress import track
from contextrec.kernels.jit import Floats
from contextrec.models.base import Model, Scorer
from contextrec.models.blend import Blend, SumScorer, Tilt, TiltedScorer
from contextrec.models.content import Content
from contextrec.models.toppop import by_recent_fans
from contextrec.training.model_search import MANY_USERS, ModelSearch, Trial
from contextrec.training.search import coordinate_search, gain_lower_bound, rounded
from contextrec.training.validation import half_lives, typical_top

SHARES = (0.03, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 20.0)  # the size of an added model's scores, against the blend's
POWERS = (0.0, 0.15, 0.3, 0.5, 0.75, 1.0)  # of popularity and trend; any higher, and they would outweigh the history
SMOOTHINGS = (0.1, 0.02, 0.004)  # the lower, the further an item sinks once nobody picks it any more
ADDITION_ERRORS = 1.5  # standard errors that an addition to the blend must gain
MOST_SCORES = 2 * 10**10  # users x items, which take about half a minute
ALONE_ERRORS = 1  # by which the best model must beat the mean of its equals to stand alone
EQUAL_ERRORS = 2  # within which two models count as equally good


def best_blend(search: ModelSearch) -> Trial:
    """Return the best blend, or the best model if no blend gains on it. Its gains are those on whole histories."""
    blender = _Blender(search)
    first, *others = [leader.trial for leader in search.leaders]
    data = search.data
    # A blend with features in it scores every item for every list.
    if data.catalogue.labels and len(data.users) * len(data.items) <= MOST_SCORES:
        content = search.trial(Content(), seconds=0)
        if content:
            others.append(content)

    blend = blender.mean_of_equals(first, others)
    used = [model for model, _ in blend.model.terms()]
    for trial in track([trial for trial in others if trial.model not in used], "Blending"):
        blend = blender.with_part(blend, trial)

    popularity = _popularity_trials(search)
    if popularity:
        half_life = max(popularity, key=lambda half_life: popularity[half_life].gains.mean())
        # Popularity that does about as well as the best model needs less proof that it helps.
        errors = 0 if _is_as_good(popularity[half_life], first) else ADDITION_ERRORS
        blend = blender.with_tilt(blend, half_life, errors)
    validation = search.validation
    return blend._replace(gains=validation.gains(validation.pipelines(blend.scorers)))


def _popularity_trials(search: ModelSearch) -> dict[float | None, Trial]:
    """Popularity alone, by half-life."""
    candidates: list[float | None] = [None]
    if search.validation.by_time:
        candidates += half_lives(search.data)
    trials = {}
    for half_life in candidates:
        trial = search.trial(by_recent_fans(half_life), seconds=0)
        if trial:
            trials[half_life] = trial
    return trials


def _is_as_good(trial: Trial, best: Trial) -> bool:
    """Whether the data cannot tell a trial from the best."""
    return bool(trial.gains.any()) and gain_lower_bound(best.gains, trial.gains, EQUAL_ERRORS) <= 0


class _Blender:
    """The steps that build a blend. Each returns a trial with its gains on whole and short histories."""

    def __init__(self, search: ModelSearch) -> None:
        self._search = search
        self._whole = search.validation
        short = [fold.shortened(search.seed) for fold in self._whole.folds]
        self._whole_and_short = replace(self._whole, folds=self._whole.folds + short)

    def mean_of_equals(self, first: Trial, others: list[Trial]) -> Trial:
        """Where the data cannot tell models apart, their mean is a safer start than the lucky winner."""
        alone = self._measured(first.model, first.scorers)
        equals = [trial for trial in others if _is_as_good(trial, first)]
        if not equals:
            return alone
        models = [first.model] + [trial.model for trial in equals]
        weights = [1.0] + [rounded(self._unit(first, trial.scorers)) for trial in equals]
        by_fold = zip(alone.scorers, *(trial.scorers for trial in equals), strict=True)
        sums: list[Scorer] = [SumScorer(list(scorers), weights) for scorers in by_fold]
        mean = self._measured(Blend(tuple(zip(models, weights, strict=True))), sums)
        if len(self._search.data.users) >= MANY_USERS:
            return mean if gain_lower_bound(mean.gains, alone.gains, ADDITION_ERRORS) > 0 else alone
        return alone if gain_lower_bound(alone.gains, mean.gains, ALONE_ERRORS) > 0 else mean

    def with_part(self, base: Trial, added: Trial) -> Trial:
        """Add a model at its best weight, if it gains more than noise would."""
        scorers = self._whole.remembered(added.scorers)
        unit = self._unit(base, scorers)

        def summed(weight: float) -> list[Scorer]:
            return [SumScorer(list(pair), [1.0, weight]) for pair in zip(base.scorers, scorers, strict=True)]

        def measure(point: dict[str, float]) -> Floats | None:
            return self._gains_in_time(summed(rounded(unit * point["share"])))

        point, gains = coordinate_search({"share": 0.25}, {"share": SHARES}, measure)
        if gains is None or gain_lower_bound(gains, base.gains, ADDITION_ERRORS) <= 0:
            return base
        weight = rounded(unit * point["share"])
        model = Blend((*base.model.terms(), (added.model, weight)))
        return Trial(model, self._whole.remembered(summed(weight)), gains)

    def with_tilt(self, base: Trial, half_life: float | None, errors: float) -> Trial:
        """Multiply by popularity and trend at their best powers, if that gains so many standard errors."""

        def tilted(tilt: Tilt) -> list[Scorer]:
            by_fold = zip(base.scorers, self._whole.folds, strict=True)
            return [TiltedScorer(personal, tilt.factors(fold.train)) for personal, fold in by_fold]

        def measure(point: dict[str, float]) -> Floats | None:
            return self._gains_in_time(tilted(Tilt(**point, half_life=half_life)))

        start = {"popularity": 0.15} if half_life is None else {"trend": 0.5, "popularity": 0.15, "smoothing": 0.1}
        grid = {name: SMOOTHINGS if name == "smoothing" else POWERS for name in start}
        point, gains = coordinate_search(start, grid, measure)
        tilt = Tilt(**point, half_life=half_life)
        has_effect = tilt.popularity or tilt.trend
        if gains is None or not has_effect or gain_lower_bound(gains, base.gains, errors) <= 0:
            return base
        return Trial(Blend(base.model.terms(), tilt), tilted(tilt), gains)

    def _gains(self, scorers: list[Scorer]) -> Floats:
        # A fold's scorer answers its short histories too.
        return self._whole_and_short.gains(self._whole_and_short.pipelines(scorers + scorers))

    def _gains_in_time(self, scorers: list[Scorer]) -> Floats | None:
        last_fit = self._search.leaders[0].space.seconds
        if not self._search.clock.affords(self._whole.seconds, reserve=last_fit):
            return None
        return self._gains(scorers)

    def _measured(self, model: Model, scorers: list[Scorer]) -> Trial:
        remembered = self._whole.remembered(scorers)
        return Trial(model, remembered, self._gains(remembered))

    def _unit(self, base: Trial, added: list[Scorer]) -> float:
        """The weight at which the added scores are as large as the base's."""
        return typical_top(base.scorers[0], self._whole) / typical_top(added[0], self._whole)
