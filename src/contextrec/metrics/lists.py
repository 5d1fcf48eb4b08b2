"""The metrics of top-N lists and of predicted ratings, by segment."""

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
    """Which metric, on which cases."""

    name: str
    segment: str = "all"
    slice: str | None = None
    at: int | None = None
    """The cut-off of a list metric."""

    @property
    def metric(self) -> str:
        """The metric as users read it, such as `ndcg@10` or `mae`."""
        return self.name if self.at is None else f"{self.name}@{self.at}"


class Segment(NamedTuple):
    """Some queries, or some of the relevant items of every query."""

    name: str
    slice: str | None = None
    queries: Flags | None = None
    items: Flags | None = None

    def key(self, metric: str, at: int | None = None) -> Key:
        """Return the key of a metric on this segment."""
        return Key(metric, self.name, self.slice, at)

    def covers(self, query: Ints, item: Ints) -> Flags:
        """Return which pairs of a query and a held-out item are in the segment."""
        covered = np.ones(len(query), np.bool_)
        if self.queries is not None:
            covered &= self.queries[query]
        if self.items is not None:
            covered &= self.items[item]
        return covered


def accuracy(found: Flags, wanted: Ints, n: int) -> dict[str, Floats]:
    """Return each list's accuracy metrics, by name. The arguments are those of `ndcg`."""
    hit_count = found[:, :n].sum(axis=1)
    any_hit = hit_count > 0
    first_hit_rank = found.argmax(axis=1) + 1
    return {
        "ndcg": ndcg(found, wanted, n),
        "recall": hit_count / wanted,
        "precision": hit_count / n,
        "hit_rate": any_hit.astype(np.float64),
        "mrr": np.where(any_hit, 1 / first_hit_rank, 0.0),
    }


@dataclass(frozen=True)
class ListMetrics:
    """Measures the lists of one set-up for the cases of one split."""

    train: Dataset
    cases: Cases
    ranked: Ranked
    negatives: NegativePool

    @cached_property
    def found(self) -> Flags:
        """Queries x places: the hits."""
        return hits(self.ranked.items, self.cases.relevant)

    def measure(self, segment: Segment, at: Sequence[int], *, variety: bool = True) -> Iterator[tuple[Key, Metric]]:
        """Yield every metric of a segment, or nothing if it has no cases.

        Args:
            segment: The cases to measure on.
            at: The cut-offs.
            variety: Whether to include catalogue coverage, tail share and novelty.
        """
        relevant, lists = self.cases.relevant, self.ranked.items
        found, wanted = self.found, relevant.lengths()
        if segment.items is not None:
            found = found & segment.items[lists]
            wanted = relevant.row_sums(segment.items[relevant.indices]).astype(np.int64)
        rows = np.flatnonzero(wanted > 0 if segment.queries is None else segment.queries)
        if not len(rows):
            return

        user = self.cases.user[rows]
        for n in at:
            for name, values in accuracy(found[rows], wanted[rows], n).items():
                yield segment.key(name, n), Metric.over_users(user, values, len(self.train.users))
            if variety and segment.items is None:
                for name, metric in self._variety(user, lists[rows, :n]):
                    yield segment.key(name, n), metric
        yield from self.sampled_recall(segment, at)

    def sampled_recall(self, segment: Segment, at: Sequence[int]) -> Iterator[tuple[Key, Metric]]:
        """Yield the paper's recall, in which every held-out item weighs the same. It needs a full ranking."""
        if self.ranked.ahead is None:
            return
        query = self.cases.relevant.rows()
        is_chosen = segment.covers(query, self.cases.relevant.indices)
        if self.ranked.counted is not None:
            is_chosen &= self.ranked.counted[query]
        chosen = np.flatnonzero(is_chosen)
        if not len(chosen):
            return
        user = self.cases.user[query[chosen]]
        chances = sampled_hits(self.ranked.ahead[chosen], self.negatives.sizes[user], at)
        for n, chance in zip(at, chances.T, strict=True):
            yield segment.key("sampled_recall", n), Metric.over_cases(user, chance, len(self.train.users))

    def _variety(self, user: Ints, lists: Ints) -> Iterator[tuple[str, Metric]]:
        train = self.train
        users = len(train.users)
        rows, places = np.nonzero(lists >= 0)
        items = lists[rows, places]
        # Each item's one point is shared among the lists that hold it, which makes coverage a mean over lists.
        points = np.bincount(rows, weights=1 / np.bincount(items)[items], minlength=len(lists))
        yield "catalogue_coverage", Metric.over_cases(user, points * len(lists) / len(train.items), users)
        if not len(items):
            return

        in_tail = ~train.head[items]
        yield "tail_share", Metric.over_cases(user[rows], in_tail.astype(np.float64), users)
        pairs = train.pairs[0]
        share_of_users = (pairs.column_sums() + 1) / (np.count_nonzero(pairs.lengths()) + 1)
        yield "novelty", Metric.over_cases(user[rows], -np.log2(share_of_users[items]), users)


def error_figures(user: Ints, errors: Floats, users: int) -> dict[str, Metric]:
    """Return coverage, MAE and RMSE by name, as far as there are cases for them.

    Args:
        user: Each case's user.
        errors: Each case's prediction minus its rating, or NaN where the model gave none.
        users: How many users the data has.
    """
    if not len(user):
        return {}
    answered = ~np.isnan(errors)
    metrics = {"coverage": Metric.over_cases(user, answered.astype(np.float64), users)}
    if answered.any():
        known_errors = errors[answered].astype(np.float64)
        metrics["mae"] = Metric.over_cases(user[answered], np.abs(known_errors), users)
        metrics["rmse"] = Metric.over_cases(user[answered], known_errors**2, users, root=True)
    return metrics
