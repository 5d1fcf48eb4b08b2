"""Ratings predicted from the most similar users, with or without a choice of items for each target."""

import numpy as np

from contextrec.kernels.jit import Floats, Ints, at, f32, kernel, subroutine
from contextrec.kernels.select import ANY, POSITIVE, index_of, select, sort_keys, workspace
from contextrec.kernels.similarity import Measure, finish
from contextrec.kernels.sparse import Sparse


@kernel
def neighbor_sums(weights: Floats, raters: Sparse, rows: Ints, items: Ints, k: int) -> Floats:
    """Sum, for each (query, item) pair, over the item's k raters with the largest positive weight.

    Args:
        weights: The similarities, as queries x users.
        raters: The values to average, as items x users.
        rows: Each pair's query.
        items: Each pair's item.
        k: The most neighbours for a pair.

    Returns:
        A row for each pair: the sum of weight times value, the sum of the weights, and the number of neighbours.
    """
    out = np.zeros((len(rows), 3), np.float32)
    rater_weights = np.empty(raters.width, np.float32)
    rater_values = np.empty(raters.width, np.float32)
    keys, maxima = workspace(k)
    no_labels = np.empty(0, np.uint32)
    for pair in range(len(rows)):
        query_weights = weights[rows[pair]]
        item = items[pair]
        count = 0
        for entry in range(at(raters.indptr[item]), at(raters.indptr[item + 1])):
            # Write every rater, and move on only past a positive one: a branch would be mispredicted.
            weight = query_weights[raters.indices[entry]]
            value = raters.values[entry]
            rater_weights[at(count)] = weight
            rater_values[at(count)] = value
            count += weight > 0
        _sum_best(rater_weights[:count], rater_values, no_labels, k, keys, maxima, out[pair])
    return out


@subroutine
def _sum_best(
    weights: Floats, values: Floats, no_labels: Ints, k: int, keys: Ints, maxima: Floats, out: Floats
) -> None:
    """Add the three sums of `neighbor_sums` to `out`, over the k largest positive weights."""
    count = select(weights, no_labels, k, POSITIVE, keys, maxima)
    for key in keys[:count]:
        chosen = index_of(key)
        out[0] += weights[chosen] * values[chosen]
        out[1] += weights[chosen]
        out[2] += 1


@kernel
def selective_sums(
    queries: Sparse,
    by_item: Sparse,
    raters: Sparse,
    rows: Ints,
    item: int,
    importance: Floats,
    kept: int,
    k: int,
    measure: Measure,
    lengths: Floats,
) -> Floats:
    """Compute `neighbor_sums` for one target item, where a similarity uses only the most important shared items.

    Args:
        queries: The vectors to compare, as queries x items.
        by_item: The vectors to compare them with, as items x users.
        raters: The values to average, as items x users.
        rows: The queries that ask about the target.
        item: The target.
        importance: The importance of each item to the target.
        kept: The most shared items in one similarity.
        k: The most neighbours for a query.
        measure: The similarity. Its `min_overlap` counts all shared items, kept or not.
        lengths: Each user's number of items. A user who shares all of them with a query is no neighbour of it.

    Returns:
        The three sums of `neighbor_sums` for each of `rows`.
    """
    first = raters.indptr[item]
    rater_count = raters.indptr[item + 1] - first
    lanes = measure.form
    # The target's raters get slots from 1. All other users share slot 0, which saves a branch for each entry.
    slots = np.zeros(raters.width, np.uint32)
    for rater in range(rater_count):
        slots[raters.indices[first + rater]] = rater + 1
    out = np.zeros((len(rows), 3), np.float32)
    sums = np.zeros(lanes * rater_count, np.float32)
    overlaps = np.empty(rater_count + 1, np.int64)
    weights = np.empty(rater_count, np.float32)
    keys, maxima = workspace(k)
    no_labels = np.empty(0, np.uint32)
    for pair in range(len(rows)):
        overlaps[0] = kept  # slot 0 starts full, so nothing is ever summed for it
        for slot in range(1, rater_count + 1):
            overlaps[slot] = 0
        start = queries.indptr[rows[pair]]
        for key in _by_importance(queries.indices[start : queries.indptr[rows[pair] + 1]], importance):
            shared_item = queries.indices[start + index_of(key)]
            x = queries.values[start + index_of(key)]
            for entry in range(at(by_item.indptr[shared_item]), at(by_item.indptr[shared_item + 1])):
                slot = slots[by_item.indices[entry]]
                overlaps[slot] += 1
                if overlaps[slot] <= kept:
                    y = by_item.values[entry]
                    terms = (x * y, f32(1), x * x, y * y, x, y)  # as in `similarity.accumulate`
                    for lane in range(min(lanes, len(terms))):
                        sums[lanes * (slot - 1) + lane] += terms[lane]
        finish(sums, Measure(lanes, measure.shrinkage, 1), weights)
        for rater in range(rater_count):
            if not measure.min_overlap <= overlaps[rater + 1] < lengths[raters.indices[first + rater]]:
                weights[rater] = 0
        _sum_best(weights, raters.values[first : first + rater_count], no_labels, k, keys, maxima, out[pair])
    return out


@kernel
def _by_importance(items: Ints, importance: Floats) -> Ints:
    """Return the keys of `select` for the positions in `items`, the most important first."""
    values = np.empty(len(items), np.float32)
    for position in range(len(items)):
        values[position] = importance[items[position]]
    keys, maxima = workspace(len(items))
    count = select(values, np.empty(0, np.uint32), len(items), ANY, keys, maxima)
    sort_keys(keys, count)
    return keys[:count]


@kernel
def mutual_information(raters: Sparse, levels: Sparse, item: int, count: int) -> Floats:
    """Compute the mutual information between the ratings of one item and of every item, over their common raters.

    Args:
        raters: The rating levels, from 0 to `count` - 1, as items x users.
        levels: The same, as users x items.
        item: The one item.
        count: The number of levels.

    Returns:
        A value for each item, in nats.
    """
    joint = _joint_counts(raters, levels, item, count)
    out = np.zeros(levels.width, np.float32)
    row_totals = np.empty(count, np.float32)
    column_totals = np.empty(count, np.float32)
    for other in range(levels.width):
        total = 0.0
        for a in range(count):
            row_totals[a] = 0
            column_totals[a] = 0
        for a in range(count):
            for b in range(count):
                cell = joint[other, a, b]
                row_totals[a] += cell
                column_totals[b] += cell
                total += cell
        for a in range(count):
            for b in range(count):
                cell = joint[other, a, b]
                if cell:
                    out[other] += cell / total * np.log(cell * total / (row_totals[a] * column_totals[b]))
    return out


@kernel
def _joint_counts(raters: Sparse, levels: Sparse, item: int, count: int) -> Floats:
    """Count the users for each (other item, level given to `item`, level given to the other item)."""
    joint = np.zeros((levels.width, count, count), np.float32)
    for entry in range(raters.indptr[item], raters.indptr[item + 1]):
        user = raters.indices[entry]
        level = at(raters.values[entry])
        for other in range(at(levels.indptr[user]), at(levels.indptr[user + 1])):
            joint[levels.indices[other], level, at(levels.values[other])] += 1
    return joint
