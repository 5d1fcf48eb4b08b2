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
from contextrec.models.retrieval import LEAST_ITEMS
from contextrec.pipeline.candidates import ALL_ITEMS
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.page import Scored, page
from contextrec.pipeline.pipeline import Pipeline

SAMPLED_NEGATIVES = 1000
MOST_COUNTED_SCORES = 2_000_000_000  # queries times items, which take a few seconds
LEAST_COUNTED_QUERIES = 5000


class NegativePool(NamedTuple):
    """What the paper samples negatives from: the items that a user has not rated, in training or in test."""

    items: Flags
    """The items that anyone has rated."""
    rated: Sparse
    """Users x items."""
    sizes: Ints
    """How many negatives each user has."""

    @classmethod
    def of(cls, split: Split) -> "NegativePool":
        """Return the pool of a split."""
        train, test = split
        user = np.append(train.user, test.user)
        item = np.append(train.item, test.item)
        rated, _ = count_pairs(user, item, len(train.users), len(train.items))
        items = rated.column_sums() > 0
        return cls(items, rated, sizes=items.sum() - rated.lengths())


class Ranked(NamedTuple):
    """The lists for some cases."""

    items: Ints
    """Queries x n, with -1 past the end of a list."""
    ahead: Ints | None = None
    """For each relevant item, how many negatives rank before it; -1 if it cannot be listed at all."""
    counted: Flags | None = None
    """The queries for whose items `ahead` is known. None means all."""


def rank(
    pipeline: Pipeline,
    cases: Cases,
    n: int,
    novelty: float | None = None,
    negatives: NegativePool | None = None,
    *,
    as_served: bool = False,
) -> Ranked:
    """Make a list for each case.

    Args:
        pipeline: The fitted model.
        cases: The queries and their relevant items.
        n: The length of a list.
        novelty: The novelty dial. None means the model's default.
        negatives: With these, the result also says how many of them rank before each relevant item. That takes
            a score for every item, so with many cases and items it is said only for a fixed sample of the cases.
        as_served: Break ties as serving does. By default they go against the relevant items.
    """
    counted = None if negatives is None else _sample_to_count(cases)
    if counted is not None:
        # The lists of all cases come from the search. Only the sample has every item scored.
        of_all = rank(pipeline, cases, n, novelty, negatives=None, as_served=as_served)
        sample = cases.take(np.flatnonzero(counted))
        of_sample = rank(pipeline, sample, n, novelty, negatives=negatives)
        assert of_sample.ahead is not None
        is_in_sample = counted[cases.relevant.rows()]
        ahead = np.full(len(is_in_sample), -1, np.int64)
        ahead[is_in_sample] = of_sample.ahead
        return Ranked(of_all.items, ahead, counted)

    options = ListOptions(n, novelty, include_seen=cases.include_seen)

    def rank_block(queries: Batch, start: int) -> Ranked:
        stop = start + queries.size
        relevant = cases.relevant.between(start, stop)
        ahead = None
        if negatives is not None:
            # Counting negatives needs every item scored, so this asks for a list of all of them.
            scored = pipeline.scores(queries, options._replace(n=relevant.width))
            scored = Scored(scored.candidates.for_all_items(scored.scores, relevant.width), ALL_ITEMS, None)
            rated = negatives.rated.take(cases.user[start:stop])
            ahead = count_ahead(scored.scores, relevant, rated, negatives.items)
        else:
            scored = _scores_past_ties(pipeline, queries, options, relevant)
        if not as_served:
            lose_ties(scored.scores, scored.candidates.matrix_in_columns(relevant))
        return Ranked(page(scored, queries, options, personal=pipeline.scorer.personal).items, ahead)

    items, counts, _ = zip(*pipeline.blocks(cases.queries, rank_block), strict=True)
    return Ranked(np.concatenate(items), None if negatives is None else np.concatenate(counts))


def _sample_to_count(cases: Cases) -> Flags | None:
    """The cases for which every item is scored, or None for all. Every model gets the same ones."""
    items = cases.relevant.width
    affordable = max(MOST_COUNTED_SCORES // items, LEAST_COUNTED_QUERIES)
    if items < LEAST_ITEMS or len(cases) <= affordable:  # the lists of a small catalogue score every item anyway
        return None
    return np.random.default_rng(0).permutation(len(cases)) < affordable


def _scores_past_ties(pipeline: Pipeline, queries: Batch, options: ListOptions, relevant: Sparse) -> Scored:
    """Scores whose candidates hold each query's best n items that are not relevant, which win any tie."""
    spare = options.n
    while True:
        scored = pipeline.scores(queries, options._replace(n=options.n + spare))
        if scored.candidates.items is None:
            return scored
        most_relevant = int(scored.candidates.matrix_in_columns(relevant).lengths().max())
        if most_relevant <= spare:
            return scored
        spare = 2 * most_relevant


def hits(items: Ints, relevant: Sparse) -> Flags:
    """Return which places of the lists hold a relevant item."""
    rows = np.repeat(np.arange(len(items), dtype=np.int32), items.shape[1])
    return find(relevant, rows, items.ravel()).reshape(items.shape) >= 0


def ndcg(found: Flags, wanted: Ints, n: int) -> Floats:
    """Return binary NDCG for each list.

    Args:
        found: Lists x places: the hits.
        wanted: Each list's number of relevant items, which is 1 or more.
        n: The cut-off.
    """
    discounts = 1 / np.log2(np.arange(2, n + 2))
    gain = (found[:, :n] * discounts[: found.shape[1]]).sum(axis=1)
    ideal_gain = np.cumsum(discounts)[np.minimum(wanted, n) - 1]
    return np.asarray(gain / ideal_gain)


def sampled_hits(ahead: Ints, rivals: Ints, at: Sequence[int]) -> Floats:
    """Return each held-out item's chance to be in the first n, among itself and 1,000 random negatives.

    The number of drawn negatives that rank before the item is hypergeometric, so no sampling is needed.

    Args:
        ahead: For each item, how many of all its negatives rank before it; -1 if it cannot be listed.
        rivals: For each item, how many negatives there are.
        at: The cut-offs.

    Returns:
        Items x cut-offs.
    """
    from scipy.special import gammaln

    log_factorial = gammaln(np.arange(1, int(rivals.max(initial=0)) + 2))

    def log_choose(total: Ints, chosen: Ints) -> Floats:
        possible = (chosen >= 0) & (chosen <= total)
        chosen = np.clip(chosen, 0, total)
        return np.where(possible, log_factorial[total] - log_factorial[chosen] - log_factorial[total - chosen], -np.inf)

    before = np.maximum(ahead, 0)
    drawn = np.minimum(rivals, SAMPLED_NEGATIVES)
    log_samples = log_choose(rivals, drawn)
    chance = np.zeros(len(ahead))
    chance_at = {}
    for drawn_before in range(max(at)):
        if drawn_before <= SAMPLED_NEGATIVES:
            log_ways_before = log_choose(before, np.full_like(before, drawn_before))
            log_ways_after = log_choose(rivals - before, drawn - drawn_before)
            chance = chance + np.exp(log_ways_before + log_ways_after - log_samples)
        if drawn_before + 1 in at:
            chance_at[drawn_before + 1] = chance
    chances = np.minimum(np.stack([chance_at[n] for n in at], axis=1), 1)
    chances[ahead < 0] = 0
    return np.asarray(chances)
