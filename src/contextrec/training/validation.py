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
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.select import top_rows
from contextrec.metrics.cases import Cases
from contextrec.metrics.ranks import hits, ndcg, rank
from contextrec.models.base import Scorer
from contextrec.models.cached import CachedScorer
from contextrec.models.toppop import TopPop
from contextrec.pipeline.new_items import NewItems
from contextrec.pipeline.novelty import Novelty
from contextrec.pipeline.pipeline import Pipeline

AT = 10
FOLDS, TIME_SHARE, LEAST_TIMED_USERS = 5, 0.1, 50
SHORT_ITEMS, SHORT_EVERY = 3, 4  # every fourth query is asked again with a history of up to three items
ENOUGH_QUERIES, MOST_QUERIES, LEAST_QUERIES = 4000, 6500, 1500
MOST_CELLS, REMEMBERED_CELLS, MOST_REFITTED_EVENTS = 2 * 10**8, 3 * 10**7, 1_000_000


@dataclass(frozen=True)
class Fold:
    train: Dataset
    cases: Cases

    @cached_property
    def plain(self) -> Pipeline:
        """Popularity, as the frame that every candidate is put in."""
        popular = TopPop(positive=True, people=True).fit(self.train, 0)
        return Pipeline(popular, popular, NewItems.of(self.train), Novelty.of(self.train), self.train.feedback.disliked)

    def faded(self, half_life: float | None) -> "Fold":
        if half_life == self.train.half_life:
            return self
        train = replace(self.train, half_life=half_life)
        queries = self.cases.queries._replace(histories=train.histories.take(self.cases.user))
        return Fold(train, replace(self.cases, queries=queries))

    def shortened(self, seed: int) -> "Fold":
        """Some of the queries, each with one to three items of its history, drawn at random."""
        cases = self.cases.take(np.arange(0, len(self.cases), SHORT_EVERY))
        strengths, values = cases.queries.histories
        random, rows = np.random.default_rng(seed), strengths.rows()
        lengths = random.integers(1, SHORT_ITEMS, len(cases), endpoint=True)
        shuffled = np.argsort(rows + random.random(len(rows)))  # each row's entries stay together
        place_in_row = np.arange(len(rows)) - strengths.indptr.astype(np.int64)[rows]
        kept = np.zeros(len(rows), np.bool_)
        kept[shuffled] = place_in_row < lengths[rows]
        # These are not the stored histories, so the batch names no rows for a cache to answer from.
        short = Histories(strengths.where(kept), values[kept])
        return Fold(
            self.train, replace(cases, queries=cases.queries._replace(histories=short, stored=None, event_source=None))
        )


@dataclass(frozen=True)
class Validation:
    folds: list[Fold]
    by_time: bool = False

    @classmethod
    def of_known_users(cls, data: Dataset, seed: int, by_time: bool, repeats: bool = False) -> "Validation":
        """By time if asked, and if enough known users act after the cut-off. Little data gets several folds."""
        most = max(1, min(FOLDS, MOST_REFITTED_EVENTS // len(data)))
        if by_time:
            timed = cls(_folds(islice(_backwards(data), min(most, 3)), seed, False, repeats), by_time=True)
            if timed.users >= LEAST_TIMED_USERS:
                return timed
        return cls(_folds(islice(splits.folds(data, FOLDS, seed, repeats), most), seed, False, repeats))

    @classmethod
    def of_new_users(cls, data: Dataset, seed: int) -> "Validation":
        places = splits.user_places(data, seed)
        most = max(1, min(FOLDS, 5 * MOST_REFITTED_EVENTS // len(data)))
        parts = (splits.divide(data, (places * FOLDS).astype(np.int32) == fold) for fold in range(most))
        return cls(_folds(parts, seed, True, False))

    @classmethod
    def of_latest_events(cls, data: Dataset, seed: int) -> "Validation":
        """The latest events as if their users were new. Users who really are count alone, if there are enough."""
        new = cls(
            _folds(islice(_backwards(data), 3 if len(data) < 5 * MOST_REFITTED_EVENTS else 1), seed, True, False),
            by_time=True,
        )
        if new.users >= LEAST_TIMED_USERS:
            return new
        split = splits.by_time(data, TIME_SHARE)
        cases = Cases.of(split, include_seen=True)
        cases = replace(cases, queries=cases.queries.as_strangers())
        return cls([Fold(split.train, _sampled(cases, np.arange(len(cases)), seed))] * bool(len(cases)), by_time=True)

    @cached_property
    def _user(self) -> Ints:
        """Each query's user, numbered from 0."""
        return np.unique(
            np.concatenate([np.zeros(0, np.int32), *(fold.cases.user for fold in self.folds)]), return_inverse=True
        )[1]

    @property
    def users(self) -> int:
        return int(self._user.max(initial=-1)) + 1

    @property
    def cells(self) -> int:
        return sum(len(fold.cases) * len(fold.train.items) for fold in self.folds)

    def gains(self, pipelines: Sequence[Pipeline], novelty: float | None = None) -> Floats:
        """Each user's NDCG@10, with one ranker for each fold.

        Ties fall as they are served. If they went against the cases, any noise that broke them would be a gain.
        """
        gains: list[Floats] = [np.zeros(0)]
        for fold, pipeline in zip(self.folds, pipelines, strict=True):
            found = hits(rank(pipeline, fold.cases, AT, novelty, as_served=True).items, fold.cases.relevant)
            gains.append(ndcg(found, fold.cases.relevant.lengths(), AT))
        return np.bincount(self._user, np.concatenate(gains)) / np.bincount(self._user)

    def pipelines(self, scorers: Sequence[Scorer]) -> list[Pipeline]:
        return [replace(fold.plain, scorer=scorer) for fold, scorer in zip(self.folds, scorers, strict=True)]

    def remembered(self, scorers: Sequence[Scorer]) -> list[Scorer]:
        """The same scorers, which score each user only once where memory allows."""
        if self.cells > REMEMBERED_CELLS:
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

    list(fold.plain.blocks((fold.cases if len(users) == len(fold.cases) else fold.cases.take(first)).queries, block))
    return CachedScorer(scorer, users, scores, len(fold.train.users))


def _backwards(data: Dataset) -> Iterable[Split]:
    """The last tenth of the events, then the last tenth of what is left, and so on."""
    while len((split := splits.by_time(data, TIME_SHARE)).test):
        yield split
        data = split.train


def _folds(parts: Iterable[Split], seed: int, new: bool, repeats: bool) -> list[Fold]:
    folds: list[Fold] = []
    for split in parts:
        if len(split.train) and len(cases := Cases.of(split, include_seen=repeats)):
            if len(rows := np.flatnonzero(cases.new == new)):
                folds.append(Fold(split.train, _sampled(cases, rows, seed)))
            queries = sum(len(fold.cases) for fold in folds)
            if queries * len(split.train.items) >= MOST_CELLS or queries >= (2 if new else 1) * ENOUGH_QUERIES:
                break
    return folds


def _sampled(cases: Cases, rows: Ints, seed: int) -> Cases:
    most = max(LEAST_QUERIES, min(MOST_QUERIES, MOST_CELLS // cases.relevant.width))
    if len(rows) > most:
        # Users with many contexts give up queries first, since every user weighs the same.
        user = cases.user[rows]
        rows = np.sort(rows[np.argsort(np.random.default_rng(seed).random(len(rows)) * np.bincount(user)[user])[:most]])
    return cases if len(rows) == len(cases) else cases.take(rows)


def typical_top(scorer: Scorer, validation: Validation) -> float:
    """The size of a typical user's best scores, which puts models on one scale."""
    cases = validation.folds[0].cases
    sample = cases.take(np.arange(0, len(cases), max(1, len(cases) // 100)))
    _, scores = top_rows(scorer.score(sample.queries), min(AT, cases.relevant.width))
    sizes = np.abs(scores[np.abs(scores) > 1e-12])
    return float(np.median(sizes)) if len(sizes) else 1.0
