"""Inner splits of the training data, and each user's NDCG@10 on them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from contextrec.data import splits
from contextrec.data.dataset import Dataset
from contextrec.data.histories import Histories
from contextrec.data.query import Batch
from contextrec.data.splits import Split
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.select import top_rows
from contextrec.metrics.cases import Cases
from contextrec.metrics.ranks import hits, ndcg, rank
from contextrec.metrics.steps import random_entries
from contextrec.models.base import Scorer
from contextrec.models.cached import CachedScorer
from contextrec.models.toppop import BY_FANS
from contextrec.pipeline.new_items import NewItems
from contextrec.pipeline.novelty import Novelty
from contextrec.pipeline.pipeline import Pipeline

AT = 10
FOLDS, TIMED_FOLDS = 5, 3
TIME_SHARE = 0.1  # of the events, in each split by time
LEAST_TIMED_USERS = 50
SHORT_ITEMS, SHORT_EVERY = 3, 4  # every fourth query is asked again with a history of up to three items
ENOUGH_QUERIES = 4000  # after which no fold is added
LEAST_QUERIES, MOST_QUERIES = 1500, 6500  # the range of a sampled fold's size
MOST_HISTORY_ITEMS = 300_000  # over all its queries
REMEMBERED_CELLS = 3 * 10**7  # queries x items
SEARCH_CELLS = 30_000  # items that can be scored in the time that searching a larger catalogue takes
MOST_REFITTED_EVENTS = 1_000_000  # over all folds
MOST_RECOUNTED_EVENTS = 5_000_000  # the same where only popularity is fitted, which is quicker
SECONDS_PER_CELL = 1.2e-9  # to score and rank
HALF_LIFE_SHARES = (0.3, 0.1, 0.03, 0.01, 0.003)
SCALE_QUERIES = 100  # on which the size of a model's scores is judged


@dataclass(frozen=True)
class Fold:
    """Training events, and the held-out cases that a model of them is asked."""

    train: Dataset
    cases: Cases
    test: Dataset | None = None
    """The held-out events, if the cases are a sample of their known users."""

    @cached_property
    def plain(self) -> Pipeline:
        """The pipeline of popularity, whose scorer each candidate replaces."""
        popular = BY_FANS.fit(self.train, seed=0)
        return Pipeline(popular, popular, NewItems.of(self.train), Novelty.of(self.train), self.train.feedback.disliked)

    def lists(self, pipeline: Pipeline, novelty: float | None) -> Ints:
        """Return cases x places: the items of each case's list."""
        if not (pipeline.scorer.is_own_fallback and self.cases.new.all()):
            return rank(pipeline, self.cases, AT, novelty, as_served=True).items
        # Popularity gives all new users in one context the same list.
        one_a_context, context_of_case = self._contexts
        return np.asarray(rank(pipeline, one_a_context, AT, novelty, as_served=True).items[context_of_case])

    @cached_property
    def _contexts(self) -> tuple[Cases, Ints]:
        """One case of each context, and each case's place among those."""
        _, context_of_case = distinct_rows(self.cases.contexts)
        _, first = np.unique(context_of_case, return_index=True)
        return self.cases.take(first), context_of_case

    def faded(self, half_life: float | None) -> "Fold":
        """Return the fold with this half-life on its histories."""
        if half_life == self.train.half_life:
            return self
        train = replace(self.train, half_life=half_life)
        queries = self.cases.queries._replace(histories=train.histories.take(self.cases.user))
        return Fold(train, replace(self.cases, queries=queries), self.test)

    def enlarged(self, queries: int, seed: int) -> "Fold":
        """Return the fold with up to so many `queries`, if its sample left users out."""
        if self.test is None or len(self.train.users) <= len(self.cases):
            return self
        cases = Cases.of(Split(self.train, self.test), include_seen=self.cases.include_seen)
        return replace(self, cases=_sampled(cases, np.flatnonzero(~cases.new), seed, queries))

    def shortened(self, seed: int) -> "Fold":
        """Return some of the queries, each with one to three items of its history, drawn at random."""
        cases = self.cases.take(np.arange(0, len(self.cases), SHORT_EVERY))
        strengths, values = cases.queries.histories
        random = np.random.default_rng(seed)
        kept = random_entries(strengths, random.integers(1, SHORT_ITEMS, len(cases), endpoint=True), random)
        # These are not the stored histories, so the batch names no rows for a cache to answer from.
        short = Histories(strengths.where(kept), values[kept])
        queries = cases.queries._replace(histories=short, stored=None, event_source=None)
        return Fold(self.train, replace(cases, queries=queries))


@dataclass(frozen=True)
class Validation:
    """Folds on which pipelines are compared, user by user."""

    folds: list[Fold]
    by_time: bool = False

    @classmethod
    def of_known_users(
        cls, data: Dataset, seed: int, *, by_time: bool, repeats: bool = False, queries: int | None = None
    ) -> "Validation":
        """Hold out events of users who keep a history. Little data gets several folds.

        Args:
            data: The events.
            seed: For the folds.
            by_time: Hold out the latest events, if enough known users act among them.
            repeats: Count a held-out item that is in the history too.
            queries: The most that a fold keeps.

        Returns:
            The folds, which may be none.
        """
        most = max(1, min(FOLDS, MOST_REFITTED_EVENTS // len(data)))
        if by_time:
            latest = islice(_backwards(data), min(most, TIMED_FOLDS))
            timed = cls(_folds(latest, seed, new=False, repeats=repeats, most=queries), by_time=True)
            if timed.users >= LEAST_TIMED_USERS:
                return timed
        at_random = islice(splits.folds(data, FOLDS, seed, repeats=repeats), most)
        return cls(_folds(at_random, seed, new=False, repeats=repeats, most=queries))

    @classmethod
    def of_last_steps(cls, data: Dataset, seed: int, *, queries: int) -> "Validation":
        """Hold out each user's last step, whose items may repeat. Keep up to so many `queries`."""
        split = splits.last_steps(data, (data.timeline.step_counts > 1).astype(np.int64))
        return cls(_folds([split], seed, new=False, repeats=True, most=queries))

    @classmethod
    def of_new_users(cls, data: Dataset, seed: int) -> "Validation":
        """Hold out whole users."""
        event_folds = (splits.user_places(data, seed) * FOLDS).astype(np.int32)
        most = max(1, min(FOLDS, MOST_RECOUNTED_EVENTS // len(data)))
        by_user = (splits.divide(data, event_folds == fold) for fold in range(most))
        return cls(_folds(by_user, seed, new=True))

    @classmethod
    def of_latest_events(cls, data: Dataset, seed: int) -> "Validation":
        """Hold out the latest events as if their users were new. If enough really are, only those count."""
        most = TIMED_FOLDS if len(data) < MOST_RECOUNTED_EVENTS else 1
        really_new = cls(_folds(islice(_backwards(data), most), seed, new=True), by_time=True)
        if really_new.users >= LEAST_TIMED_USERS:
            return really_new
        split = splits.by_time(data, TIME_SHARE)
        cases = Cases.of(split, include_seen=True)
        if not len(cases):
            return cls([], by_time=True)
        cases = replace(cases, queries=cases.queries.as_strangers())
        return cls([Fold(split.train, _sampled(cases, np.arange(len(cases)), seed))], by_time=True)

    @cached_property
    def _user(self) -> Ints:
        """Each query's user, numbered from 0."""
        users = np.concatenate([np.zeros(0, np.int32), *(fold.cases.user for fold in self.folds)])
        _, numbers = np.unique(users, return_inverse=True)
        return numbers

    @property
    def users(self) -> int:
        """The number of users with a case."""
        return int(self._user.max(initial=-1)) + 1

    @property
    def cells(self) -> int:
        """Queries x the items that a list costs, over all folds."""
        return sum(len(fold.cases) * min(len(fold.train.items), SEARCH_CELLS) for fold in self.folds)

    @property
    def seconds(self) -> float:
        """An estimate of the time that `gains` takes."""
        return SECONDS_PER_CELL * self.cells

    def popularity_gains(self) -> Floats:
        """Return each user's NDCG@10 under plain popularity."""
        return self.gains([fold.plain for fold in self.folds])

    def gains(self, pipelines: Sequence[Pipeline], novelty: float | None = None) -> Floats:
        """Return each user's NDCG@10, with one pipeline for each fold.

        Ties fall as they are served. If they went against the cases, any noise that broke them would be a gain.
        """
        gains: list[Floats] = [np.zeros(0)]
        for fold, pipeline in zip(self.folds, pipelines, strict=True):
            found = hits(fold.lists(pipeline, novelty), fold.cases.relevant)
            gains.append(ndcg(found, fold.cases.relevant.lengths(), AT))
        return np.bincount(self._user, np.concatenate(gains)) / np.bincount(self._user)

    def pipelines(self, scorers: Sequence[Scorer]) -> list[Pipeline]:
        """Return each fold's plain pipeline with its scorer put in."""
        return [replace(fold.plain, scorer=scorer) for fold, scorer in zip(self.folds, scorers, strict=True)]

    def remembered(self, scorers: Sequence[Scorer]) -> list[Scorer]:
        """Return the same scorers, which score each user only once where memory allows."""
        if sum(len(fold.cases) * len(fold.train.items) for fold in self.folds) > REMEMBERED_CELLS:
            return list(scorers)
        return [
            _remembered(scorer, fold) if scorer.personal else scorer
            for fold, scorer in zip(self.folds, scorers, strict=True)
        ]


def _remembered(scorer: Scorer, fold: Fold) -> Scorer:
    users, first = np.unique(fold.cases.user, return_index=True)
    scores = np.empty((len(users), len(fold.train.items)), np.float32)

    def block(queries: Batch, start: int) -> None:
        scores[start : start + queries.size] = scorer.score(queries)

    once_a_user = fold.cases if len(users) == len(fold.cases) else fold.cases.take(first)
    list(fold.plain.blocks(once_a_user.queries, block))
    return CachedScorer(scorer, users, scores, len(fold.train.users))


def _backwards(data: Dataset) -> Iterable[Split]:
    """The last tenth of the events, then the last tenth of what is left, and so on."""
    split = splits.by_time(data, TIME_SHARE)
    while len(split.test):
        yield split
        split = splits.by_time(split.train, TIME_SHARE)


def _folds(
    candidates: Iterable[Split], seed: int, *, new: bool, repeats: bool = False, most: int | None = None
) -> list[Fold]:
    """A fold of the known or the new users of each split, until there are enough queries."""
    enough = 2 * ENOUGH_QUERIES if new else ENOUGH_QUERIES
    folds: list[Fold] = []
    for split in candidates:
        if not len(split.train):
            continue
        cases = Cases.of(split, include_seen=repeats)
        if not len(cases):
            continue
        rows = np.flatnonzero(cases.new == new)
        if len(rows):
            sample = _sampled(cases, rows, seed, most)
            can_grow = not new and len(sample) < len(rows)
            folds.append(Fold(split.train, sample, split.test if can_grow else None))
        if sum(len(fold.cases) for fold in folds) >= enough:
            break
    return folds


def _sampled(cases: Cases, rows: Ints, seed: int, most: int | None = None) -> Cases:
    most = most or _usual_queries(cases)
    if len(rows) > most:
        # Users with many contexts give up queries first, since every user weighs the same.
        user = cases.user[rows]
        draws = np.random.default_rng(seed).random(len(rows)) * np.bincount(user)[user]
        rows = np.sort(rows[np.argsort(draws)[:most]])
    return cases if len(rows) == len(cases) else cases.take(rows)


def _usual_queries(cases: Cases) -> int:
    """In a large catalogue no scores are remembered, so every measurement pays for each item of each history."""
    if cases.relevant.width <= SEARCH_CELLS:
        return MOST_QUERIES
    mean_history = max(cases.queries.histories.strengths.lengths().mean(), 1)
    return int(np.clip(MOST_HISTORY_ITEMS / mean_history, LEAST_QUERIES, MOST_QUERIES))


def half_lives(data: Dataset) -> list[float]:
    """Return the half-lives to try, in days and the longest first. They follow the time that most events span."""
    return [float(f"{data.span_in_days * share:.2g}") for share in HALF_LIFE_SHARES]


def typical_top(scorer: Scorer, validation: Validation) -> float:
    """Return the size of a typical user's best scores, which puts models on one scale."""
    cases = validation.folds[0].cases
    sample = cases.take(np.arange(0, len(cases), max(1, len(cases) // SCALE_QUERIES)))
    _, scores = top_rows(scorer.score(sample.queries), min(AT, cases.relevant.width))
    sizes = np.abs(scores[np.abs(scores) > 1e-12])
    return float(np.median(sizes)) if len(sizes) else 1.0
