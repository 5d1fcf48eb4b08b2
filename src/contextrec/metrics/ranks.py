"""One ranking pass over held-out cases, through the path that serves lists."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from contextrec.data.query import Batch
from contextrec.data.splits import Split
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.scores import count_ahead, lose_ties
from contextrec.kernels.sparse import Sparse, count_pairs, find
from contextrec.metrics.cases import Cases
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.page import page
from contextrec.pipeline.pipeline import Pipeline

SAMPLE = 1000


class NegativePool(NamedTuple):
    """What the paper samples from: `items` that the user has not `rated`, in training or in test."""

    items: Flags
    rated: Sparse
    counts: Ints
    """For each user."""

    @classmethod
    def of(cls, split: Split) -> "NegativePool":
        train, test = split
        rated, _ = count_pairs(
            np.append(train.user, test.user), np.append(train.item, test.item), len(train.users), len(train.items)
        )
        items = rated.column_sums() > 0
        return cls(items, rated, items.sum() - rated.lengths())


class Ranked(NamedTuple):
    items: Ints
    """Queries x n, with -1 past the end of a list."""
    ahead: Ints | None = None
    """For each relevant item, the rivals that rank before it; -1 if it cannot be listed at all."""


def rank(
    pipeline: Pipeline,
    cases: Cases,
    n: int,
    novelty: float | None = None,
    rivals: NegativePool | None = None,
    as_served: bool = False,
) -> Ranked:
    """Ties go against the held-out items, unless they are to fall `as_served`."""
    # Counting rivals needs every item scored, so that asks for a list of all of them.
    request = ListOptions(n if rivals is None else cases.relevant.width, novelty, include_seen=cases.include_seen)

    def block(queries: Batch, start: int) -> Ranked:
        stop = start + queries.size
        scored, relevant = pipeline.scores(queries, request), cases.relevant.between(start, stop)
        ahead = None
        if rivals is not None:
            ahead = count_ahead(scored.scores, relevant, rivals.rated.take(cases.user[start:stop]), rivals.items)
        if not as_served:
            lose_ties(scored.scores, relevant)
        return Ranked(page(scored, queries, n, personal=pipeline.scorer.personal).items, ahead)

    items, ahead = zip(*pipeline.blocks(cases.queries, block), strict=True)
    return Ranked(np.concatenate(items), None if rivals is None else np.concatenate(ahead))


def hits(items: Ints, relevant: Sparse) -> Flags:
    """Which places of the lists hold a relevant item."""
    rows = np.repeat(np.arange(len(items), dtype=np.int32), items.shape[1])
    return find(relevant, rows, items.ravel()).reshape(items.shape) >= 0


def ndcg(found: Flags, wanted: Ints, n: int) -> Floats:
    """Binary NDCG at n for each list, where `wanted` is its number of relevant items (1 or more)."""
    discounts = 1 / np.log2(np.arange(2, n + 2))
    return np.asarray(
        (found[:, :n] * discounts[: found.shape[1]]).sum(axis=1) / np.cumsum(discounts)[np.minimum(wanted, n) - 1]
    )


def sampled_hits(ahead: Ints, rivals: Ints, at: Sequence[int]) -> Floats:
    """Cases x `at`: the chance to be among the first n of the case and 1,000 rivals drawn at random.

    The number of drawn rivals that rank before the case is hypergeometric, so no sampling is needed.
    """
    from scipy.special import gammaln

    log_factorial = gammaln(np.arange(1, int(rivals.max(initial=0)) + 2))

    def log_choose(total: Ints, chosen: Ints) -> Floats:
        possible = (chosen >= 0) & (chosen <= total)
        chosen = np.clip(chosen, 0, total)
        return np.where(possible, log_factorial[total] - log_factorial[chosen] - log_factorial[total - chosen], -np.inf)

    before, drawn = np.maximum(ahead, 0), np.minimum(rivals, SAMPLE)
    samples, chance, chances = log_choose(rivals, drawn), np.zeros(len(ahead)), {}
    for among in range(max(at)):
        if among <= SAMPLE:
            chance = chance + np.exp(
                log_choose(before, np.full_like(before, among)) + log_choose(rivals - before, drawn - among) - samples
            )
        if among + 1 in at:
            chances[among + 1] = chance
    return np.minimum(np.stack([chances[n] for n in at], axis=1), 1) * (ahead >= 0)[:, None]
