"""The default model: choose, tune and blend for NDCG@10 on held-out data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from contextrec.core.errors import CapacityError
from contextrec.core.notes import counted
from contextrec.core.progress import track
from contextrec.core.settings import Settings, setting
from contextrec.data.dataset import DAY, Dataset
from contextrec.kernels.jit import Floats
from contextrec.models.base import Model, Scorer
from contextrec.models.blend import Blend, Content, SumScorer, Tilt, TiltedScorer
from contextrec.models.toppop import TopPop
from contextrec.training.budget import GB, Clock, machine_memory
from contextrec.training.candidates import Family, families
from contextrec.training.search import coordinate_search, gain_lower_bound, rounded
from contextrec.training.validation import Validation, typical_top

USUAL_SECONDS, USUAL_MEMORY = 20.0, 4 * GB
CONTENDER = 0.88  # a family is tuned if it starts at this share of the best score, or more
BLEND_SHARES = (0.03, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 20.0)
POWERS = (0.0, 0.15, 0.3, 0.5, 0.75, 1.0)  # of popularity and trend; any higher, and they would outweigh the history
SMOOTHINGS = (0.1, 0.02, 0.004)  # the lower, the further an item sinks once nobody picks it any more
SECONDS_PER_CELL = 6e-10
STEP_ERRORS = 0.7  # standard errors that a step must gain, so that noise does not walk the settings away
BLEND_ERRORS = 1.5  # the same, for an addition to the blend


@dataclass(frozen=True)
class Auto(Settings):
    """Tries EASE, iALS, RP3beta, NNCosNgbr and PureSVD, tunes the best, and blends them with popularity."""

    validation: Literal["auto", "random"] = setting(
        "auto", "`auto` holds out the latest events and tunes recency, if there are timestamps"
    )
    time_budget: float | None = setting(
        None, "seconds to aim for; none means a fixed effort for the data's size", above=True
    )
    memory_budget: float | None = setting(None, "GB for the models; none means 4, or half of the machine's", above=True)

    def uses_outside_data(self) -> bool:
        """See `Model.uses_outside_data`."""
        return False

    def without_remotes(self) -> None:
        """See `Model.without_remotes`."""

    def __str__(self) -> str:
        return f"auto({changes})" if (changes := self.changes()) else "auto"


class Choice(NamedTuple):
    model: Model
    validation: Validation
    scorers: list[Scorer]
    """The model fitted on each fold."""
    half_life: float | None = None
    notes: tuple[str, ...] = ()
    clock: Clock | None = None


class Trial(NamedTuple):
    model: Model
    scorers: list[Scorer]
    gains: Floats


def half_lives(data: Dataset) -> list[float]:
    """In days, as shares of the time that most events span; the longest first."""
    assert data.time is not None
    first, last = np.quantile(data.time, [0.02, 0.98])  # a few wrong dates at either end have no say
    days = float(last - first) / DAY
    return [float(f"{max(days, 1e-9) * share:.2g}") for share in (0.3, 0.1, 0.03, 0.01, 0.003)]


def choose(data: Dataset, settings: Auto, seed: int) -> Choice:
    memory = min(USUAL_MEMORY, machine_memory() / 2) if settings.memory_budget is None else settings.memory_budget * GB
    if not (options := families(data, memory)):
        raise CapacityError(f"No model of {len(data.items):,} items fits in {memory / GB:.2g} GB. Raise memory_budget.")
    usual = max(USUAL_SECONDS, 5 * min(family.seconds for family in options[:2]))
    clock = Clock(settings.time_budget or usual, strict=settings.time_budget is not None)
    by_time = settings.validation == "auto" and data.clock() is not None
    validation = Validation.of_known_users(data, seed, by_time)
    search = Search(data, validation, clock, seed, memory)
    if validation.users < 5 or not search.try_families(options):
        family = options[0] if validation.users < 5 else min(options, key=lambda family: family.seconds)
        model = family.model(**family.start)
        lack = "too little data" if validation.users < 5 else "too little time"
        return Choice(
            model,
            Validation([]),
            [],
            notes=(f"Chose {model}, untuned: there is {lack} to compare models.",),
            clock=clock,
        )
    if validation.by_time:
        search.try_fading()
    best = Blending(search).best()
    popular = search.validation.gains([fold.plain for fold in search.validation.folds]).mean()
    held_out = "the latest events" if validation.by_time else "a random fifth of each user's items"
    notes = [
        f"Chose {best.model}"
        + (f", on histories with a half-life of {search.half_life:g} days." if search.half_life else "."),
        f"NDCG@10 is {best.gains.mean():.3f} against {popular:.3f} for popularity, on {held_out} "
        f"({counted(validation.users, 'user')}). The choice was made on these, so use evaluate for a fair figure.",
    ]
    if clock.refused and settings.time_budget:
        notes.append(f"The time budget cut the search short by {counted(clock.refused, 'step')}.")
    return Choice(best.model, search.validation, best.scorers, search.half_life, tuple(notes), clock)


class Search:
    def __init__(self, data: Dataset, validation: Validation, clock: Clock, seed: int, memory: float) -> None:
        self.data, self.validation, self.clock, self.seed, self.memory = data, validation, clock, seed, memory
        self.half_life: float | None = None
        self.best: list[tuple[Trial, Family]] = []
        """The best trial of each family."""

    def trial(self, model: Model, seconds: float, validation: Validation | None = None) -> Trial | None:
        """Fit a model on each fold and measure it, if there is time for fits of so many `seconds`."""
        validation = validation or self.validation
        # Keep time back for the last fit on all data, and for blending and tuning the boost.
        reserve = seconds + 20 * SECONDS_PER_CELL * validation.cells * bool(self.best)
        if not self.clock.affords(seconds * len(validation.folds) + 2 * SECONDS_PER_CELL * validation.cells, reserve):
            return None
        scorers = [model.fit(fold.train, self.seed) for fold in validation.folds]
        return Trial(model, scorers, validation.gains(validation.pipelines(scorers)))

    def try_families(self, options: list[Family]) -> bool:
        for family in track(options, "Trying models", len(options)):
            if trial := self.trial(family.model(**family.start), family.seconds):
                self.best.append((trial, family))
        self._sort()
        for place in track(range(len(self.best)), "Tuning", len(self.best)):
            trial, family = self.best[place]
            if trial.gains.mean() >= CONTENDER * max(trial.gains.mean() for trial, _ in self.best):
                self.best[place] = self._tuned(trial, family), family
        self._sort()
        return bool(self.best)

    def _sort(self) -> None:
        self.best.sort(key=lambda entry: -entry[0].gains.mean())

    def _tuned(self, first: Trial, family: Family) -> Trial:
        best = first

        def measure(point: dict[str, Any]) -> Floats | None:
            nonlocal best
            model = family.model(**point)
            if model == first.model:
                return first.gains
            if model.memory(self.data) > self.memory / 3 or not (trial := self.trial(model, family.seconds)):
                return None
            if gain_lower_bound(trial.gains, best.gains, STEP_ERRORS) > 0:
                best = trial
            return trial.gains

        coordinate_search(family.start, family.grid, measure, errors=STEP_ERRORS)
        return best

    def try_fading(self) -> None:
        """Whether older events should count less, judged by the best family."""
        (best, family), *others = self.best
        for half_life in half_lives(self.data)[1::2]:
            faded = replace(self.validation, folds=[fold.faded(half_life) for fold in self.validation.folds])
            if (trial := self.trial(best.model, family.seconds, faded)) and gain_lower_bound(
                trial.gains, best.gains, 1
            ) > 0:
                best, self.validation, self.half_life = trial, faded, half_life
        if self.half_life:
            again = ((self.trial(trial.model, other.seconds), other) for trial, other in others)
            self.best = [(best, family), *((trial, other) for trial, other in again if trial)]


class Blending:
    """Joins the best models of a search. A blend is judged on whole histories and on short ones together."""

    def __init__(self, search: Search) -> None:
        self._search, self._whole = search, search.validation
        short = [fold.shortened(search.seed) for fold in self._whole.folds]
        self._both = replace(self._whole, folds=self._whole.folds + short)

    def best(self) -> Trial:
        """The best blend, or the best model if no blend gains on it. Its gains are those on whole histories."""
        search = self._search
        first, *others = (trial for trial, _ in search.best)
        if search.data.catalogue.labels and (content := search.trial(Content(), 0)):
            others.append(content)
        current = self._start(first, others)
        for trial in track([trial for trial in others if trial.model not in dict(_parts(current.model))], "Blending"):
            current = self._with_part(current, trial)
        if popular := self._popularity():
            # Popularity that does about as well as the best model needs less proof that it helps.
            current = self._with_tilt(current, popular, errors=0 if _as_good(popular, first) else BLEND_ERRORS)
        return current._replace(gains=self._whole.gains(self._whole.pipelines(current.scorers)))

    def _gains(self, scorers: list[Scorer]) -> Floats:
        # A fold's scorer answers its short histories too.
        return self._both.gains(self._both.pipelines(scorers + scorers))

    def _gains_in_time(self, scorers: list[Scorer]) -> Floats | None:
        _, family = self._search.best[0]
        if not self._search.clock.affords(2 * SECONDS_PER_CELL * self._whole.cells, family.seconds):
            return None
        return self._gains(scorers)

    def _measured(self, model: Model, scorers: list[Scorer]) -> Trial:
        remembered = self._whole.remembered(scorers)
        return Trial(model, remembered, self._gains(remembered))

    def _unit(self, base: Trial, added: list[Scorer]) -> float:
        """The weight at which the added scores are as large as the base's."""
        return typical_top(base.scorers[0], self._whole) / typical_top(added[0], self._whole)

    def _start(self, first: Trial, others: list[Trial]) -> Trial:
        """Where the data cannot tell models apart, their mean is a safer start than the lucky winner."""
        alone = self._measured(first.model, first.scorers)
        equals = [trial for trial in others if _as_good(trial, first)]
        if not equals:
            return alone
        parts = ((first.model, 1.0), *((trial.model, rounded(self._unit(first, trial.scorers))) for trial in equals))
        by_fold = zip(alone.scorers, *(trial.scorers for trial in equals), strict=True)
        mean = self._measured(
            Blend(parts), [SumScorer(list(fold), [weight for _, weight in parts]) for fold in by_fold]
        )
        return mean if gain_lower_bound(alone.gains, mean.gains, 1) <= 0 else alone

    def _with_part(self, base: Trial, added: Trial) -> Trial:
        """Add a model at its best weight, if it gains more than noise would."""
        scorers = self._whole.remembered(added.scorers)
        unit = self._unit(base, scorers)

        def summed(share: float) -> list[Scorer]:
            return [
                SumScorer(list(pair), [1.0, rounded(unit * share)]) for pair in zip(base.scorers, scorers, strict=True)
            ]

        point, gains = coordinate_search(
            {"share": 0.25}, {"share": BLEND_SHARES}, lambda point: self._gains_in_time(summed(point["share"]))
        )
        if gains is None or gain_lower_bound(gains, base.gains, BLEND_ERRORS) <= 0:
            return base
        model = Blend((*_parts(base.model), (added.model, rounded(unit * point["share"]))))
        return Trial(model, self._whole.remembered(summed(point["share"])), gains)

    def _popularity(self) -> Trial | None:
        """Popularity at the half-life with which it does best alone."""
        models = [TopPop(positive=True, people=True)]
        if self._whole.by_time:
            models += [TopPop(positive=True, half_life=half_life) for half_life in half_lives(self._search.data)]
        trials = [trial for model in models if (trial := self._search.trial(model, 0))]
        return max(trials, key=lambda trial: trial.gains.mean(), default=None)

    def _with_tilt(self, base: Trial, popular: Trial, errors: float) -> Trial:
        """Multiply by popularity and trend at their best powers, if that gains so many standard errors."""
        half_life = cast(TopPop, popular.model).half_life

        def tilted(tilt: Tilt) -> list[Scorer]:
            by_fold = zip(base.scorers, self._whole.folds, strict=True)
            return [TiltedScorer(personal, tilt.factors(fold.train)) for personal, fold in by_fold]

        def measure(point: dict[str, float]) -> Floats | None:
            return self._gains_in_time(tilted(Tilt(**point, half_life=half_life)))

        start = {"popularity": 0.15} if half_life is None else {"trend": 0.5, "popularity": 0.15, "smoothing": 0.1}
        grid: dict[str, Sequence[float]] = {name: SMOOTHINGS if name == "smoothing" else POWERS for name in start}
        point, gains = coordinate_search(start, grid, measure)
        tilt = Tilt(**point, half_life=half_life)
        if gains is None or not (tilt.popularity or tilt.trend) or gain_lower_bound(gains, base.gains, errors) <= 0:
            return base
        return Trial(Blend(_parts(base.model), tilt), tilted(tilt), gains)


def _parts(model: Model) -> tuple[tuple[Model, float], ...]:
    return model.parts if isinstance(model, Blend) else ((model, 1.0),)


def _as_good(trial: Trial, best: Trial) -> bool:
    """Whether the data cannot tell a trial from the best."""
    return bool(trial.gains.any()) and gain_lower_bound(best.gains, trial.gains, 2) <= 0
