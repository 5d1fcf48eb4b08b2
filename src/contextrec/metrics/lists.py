"""The figures of top-N lists, by segment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.metrics.cases import Cases
from contextrec.metrics.estimates import Metric
from contextrec.metrics.ranks import NegativePool, Ranked, hits, ndcg, sampled_hits


class Key(NamedTuple):
    metric: str
    segment: str = "all"
    slice: str | None = None


class Segment(NamedTuple):
    """Some queries, or some of the relevant items of every query."""

    name: str
    slice: str | None = None
    queries: Flags | None = None
    items: Flags | None = None


def accuracy(found: Flags, wanted: Ints, n: int) -> dict[str, Floats]:
    """For each list, from which of its places are hits and how many relevant items it could find."""
    count = found[:, :n].sum(axis=1)
    return {
        f"ndcg@{n}": ndcg(found, wanted, n),
        f"recall@{n}": count / wanted,
        f"precision@{n}": count / n,
        f"hit_rate@{n}": (count > 0).astype(np.float64),
        f"mrr@{n}": (count > 0) / (found.argmax(axis=1) + 1),
    }


@dataclass(frozen=True)
class ListMetrics:
    """The lists of one set-up for the cases of one split."""

    train: Dataset
    cases: Cases
    ranked: Ranked
    rivals: NegativePool

    @cached_property
    def found(self) -> Flags:
        return hits(self.ranked.items, self.cases.relevant)

    def figures(self, segment: Segment, at: Sequence[int], variety: bool = True) -> Iterator[tuple[Key, Metric]]:
        cases, items, users = self.cases, self.ranked.items, len(self.train.users)
        found, wanted = self.found, cases.relevant.lengths()
        if segment.items is not None:
            found = found & segment.items[items]
            wanted = cases.relevant.row_sums(segment.items[cases.relevant.indices]).astype(np.int64)
        rows = np.flatnonzero(wanted > 0 if segment.queries is None else segment.queries)
        for n in at if len(rows) else ():
            for metric, values in accuracy(found[rows], wanted[rows], n).items():
                yield Key(metric, *segment[:2]), Metric.over_users(cases.user[rows], values, users)
            if variety and segment.items is None:
                for metric, figure in self._variety(cases.user[rows], items[rows, :n]):
                    yield Key(f"{metric}@{n}", *segment[:2]), figure
        yield from self.sampled(segment, at)

    def sampled(self, segment: Segment, at: Sequence[int]) -> Iterator[tuple[Key, Metric]]:
        """The paper's recall, where every held-out item weighs the same."""
        if self.ranked.ahead is None:
            return
        rows, items = self.cases.relevant.rows(), self.cases.relevant.indices
        asked = np.ones(len(rows), np.bool_) if segment.queries is None else segment.queries[rows]
        chosen = np.flatnonzero(asked if segment.items is None else asked & segment.items[items])
        if len(chosen):
            user = self.cases.user[rows[chosen]]
            chances = sampled_hits(self.ranked.ahead[chosen], self.rivals.counts[user], at)
            for n, chance in zip(at, chances.T, strict=True):
                yield (Key(f"sampled_recall@{n}", *segment[:2]), Metric.over_cases(user, chance, len(self.train.users)))

    def _variety(self, user: Ints, lists: Ints) -> Iterator[tuple[str, Metric]]:
        train, (rows, places) = self.train, np.nonzero(lists >= 0)
        items, users = lists[rows, places], len(train.users)
        # Each item's one point is shared among the lists that hold it, which makes coverage a mean over lists.
        points = np.bincount(rows, 1 / np.bincount(items)[items], len(lists))
        yield "catalogue_coverage", Metric.over_cases(user, points * len(lists) / len(train.items), users)
        if len(items):
            yield "tail_share", Metric.over_cases(user[rows], (~train.head[items]).astype(np.float64), users)
            shares = (train.pairs[0].column_sums() + 1) / (np.count_nonzero(train.pairs[0].lengths()) + 1)
            yield "novelty", Metric.over_cases(user[rows], -np.log2(shares[items]), users)


def error_figures(user: Ints, errors: Floats, users: int) -> dict[str, Metric]:
    """From prediction minus rating, with NaN where the model gave none."""
    answered = ~np.isnan(errors)
    figures = {"coverage": Metric.over_cases(user, answered.astype(np.float64), users)} if len(user) else {}
    if answered.any():
        user, errors = user[answered], errors[answered].astype(np.float64)
        figures["mae"] = Metric.over_cases(user, np.abs(errors), users)
        figures["rmse"] = Metric.over_cases(user, errors**2, users, root=True)
    return figures
