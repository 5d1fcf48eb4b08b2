"""The default model: choose, tune and blend for NDCG@10 on held-out data."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from contextrec.data.dataset import DAY, Dataset
from contextrec.errors import CapacityError, counted
from contextrec.kernels.jit import Floats
from contextrec.models.base import Model, Scorer
from contextrec.models.blend import Blend, Content, Sum
from contextrec.models.toppop import TopPop
from contextrec.progress import track
from contextrec.settings import Settings, setting
from contextrec.training.budget import GB, Clock, machine_memory
from contextrec.training.candidates import Family, families
from contextrec.training.climbing import climb, lead, rounded
from contextrec.training.validation import Validation, typical_top

USUAL_SECONDS, USUAL_MEMORY = 20.0, 4 * GB
CONTENDER = 0.88  # a family is tuned if it starts at this share of the best score, or more
BLEND_SHARES = (0.03, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 20.0)
SECONDS_PER_CELL = 6e-10
STEP_ERRORS = 0.7  # standard errors that a step must gain, so that noise does not walk the settings away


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
    days = float(data.time.max() - np.quantile(data.time, 0.02)) / DAY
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
    best = search.blend()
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

    def _trial(self, model: Model, seconds: float, validation: Validation | None = None) -> Trial | None:
        validation = validation or self.validation
        # Keep time back for the last fit on all data, and for blending and tuning the boost.
        reserve = seconds + 20 * SECONDS_PER_CELL * validation.cells * bool(self.best)
        if not self.clock.affords(seconds * len(validation.folds) + 2 * SECONDS_PER_CELL * validation.cells, reserve):
            return None
        scorers = [model.fit(fold.train, self.seed) for fold in validation.folds]
        return Trial(model, scorers, validation.gains(validation.rankers(scorers)))

    def try_families(self, options: list[Family]) -> bool:
        for family in track(options, "Trying models", len(options)):
            if trial := self._trial(family.model(**family.start), family.seconds):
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
            if model.memory(self.data) > self.memory / 3 or not (trial := self._trial(model, family.seconds)):
                return None
            if lead(trial.gains, best.gains, STEP_ERRORS) > 0:
                best = trial
            return trial.gains

        climb(family.start, family.ladders, measure, errors=STEP_ERRORS)
        return best

    def try_fading(self) -> None:
        """Whether older events should count less, judged by the best family."""
        (best, family), *others = self.best
        for half_life in half_lives(self.data)[1::2]:
            faded = replace(self.validation, folds=[fold.faded(half_life) for fold in self.validation.folds])
            if (trial := self._trial(best.model, family.seconds, faded)) and lead(trial.gains, best.gains, 1) > 0:
                best, self.validation, self.half_life = trial, faded, half_life
        if self.half_life:
            again = ((self._trial(trial.model, other.seconds), other) for trial, other in others)
            self.best = [(best, family), *((trial, other) for trial, other in again if trial)]

    def blend(self) -> Trial:
        """Add one model at a time at its best weight, if it gains more than noise would."""
        validation, best = self.validation, self.best[0][0]
        popular = [
            TopPop(True, half_life) for half_life in ([None, *half_lives(self.data)] if validation.by_time else [None])
        ]
        extras = [self._trial(model, 0) for model in popular]
        additions = [max(filter(None, extras), key=lambda trial: trial.gains.mean())] if any(extras) else []
        additions += [trial for trial, _ in self.best[1:]]
        if self.data.catalogue.labels and (content := self._trial(Content(), 0)):
            additions.append(content)
        # Where the data cannot tell models apart, their mean is a safer start than the lucky winner.
        equals = [trial for trial in additions if trial.gains.any() and lead(best.gains, trial.gains, 2) <= 0]
        parts = [(best.model, 1.0)]
        current = best._replace(scorers=validation.remembered(best.scorers))
        if equals:
            unit = typical_top(best.scorers[0], validation)
            parts += [(trial.model, rounded(unit / typical_top(trial.scorers[0], validation))) for trial in equals]
            by_fold = zip(best.scorers, *(trial.scorers for trial in equals), strict=True)
            scorers = validation.remembered([Sum(list(fold), [weight for _, weight in parts]) for fold in by_fold])
            mean = Trial(Blend(tuple(parts)), scorers, validation.gains(validation.rankers(scorers)))
            parts, current = (parts, mean) if lead(best.gains, mean.gains, 1) <= 0 else (parts[:1], current)
        for trial in track([trial for trial in additions if trial.model not in dict(parts)], "Blending"):
            weight, gains = self._weight(current, scorers := validation.remembered(trial.scorers))
            if gains is not None and lead(gains, current.gains, 1.5) > 0:
                parts.append((trial.model, weight))
                summed = [Sum([old, new], [1.0, weight]) for old, new in zip(current.scorers, scorers, strict=True)]
                current = Trial(Blend(tuple(parts)), validation.remembered(summed), gains)
        return current

    def _weight(self, base: Trial, scorers: list[Scorer]) -> tuple[float, Floats | None]:
        validation = self.validation
        unit = typical_top(base.scorers[0], validation) / typical_top(scorers[0], validation)

        def measure(point: dict[str, float]) -> Floats | None:
            if not self.clock.affords(2 * SECONDS_PER_CELL * validation.cells, self.best[0][1].seconds):
                return None
            weights = [1.0, rounded(unit * point["share"])]
            return validation.gains(
                validation.rankers([Sum(list(pair), weights) for pair in zip(base.scorers, scorers, strict=True)])
            )

        point, gains = climb({"share": 0.25}, {"share": BLEND_SHARES}, measure)
        return rounded(unit * point["share"]), gains
