"""Ratings predicted from the most similar users, with or without a choice of items for each target."""

import numpy as np

from contextrec.kernels.jit import Floats, Ints, at, f32, kernel
from contextrec.kernels.select import ANY, POSITIVE, index_of, select, sort_keys, workspace
from contextrec.kernels.similarity import PRODUCT, Measure, finish
from contextrec.kernels.sparse import Sparse


@kernel
def neighbor_sums(weights: Floats, raters: Sparse, rows: Ints, items: Ints, k: int) -> Floats:
    """For each pair, over the k raters of the item with the largest positive weight in the pair's row:

    the sum of weight times value, the sum of the weights, and their number.
    """
    out, found = np.zeros((len(rows), 3), np.float32), np.empty(raters.width, np.float32)
    values = np.empty(raters.width, np.float32)
    keys, maxima = workspace(k)
    for pair in range(len(rows)):
        row, count = weights[rows[pair]], 0
        for entry in range(at(raters.indptr[items[pair]]), at(raters.indptr[items[pair] + 1])):
            found[at(count)], values[at(count)] = row[raters.indices[entry]], raters.values[entry]
            count += found[at(count)] > 0
        _sum_best(found[:count], values, k, keys, maxima, out[pair])
    return out


@kernel
def _sum_best(weights: Floats, values: Floats, k: int, keys: Ints, maxima: Floats, out: Floats) -> None:
    for key in keys[: select(weights, None, k, POSITIVE, keys, maxima)]:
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
    """`neighbor_sums` for one target item, where each similarity uses only the `kept` most important shared items."""
    first, size, lanes = raters.indptr[item], raters.indptr[item + 1] - raters.indptr[item], measure.form
    out, slots = np.zeros((len(rows), 3), np.float32), np.zeros(raters.width, np.uint32)
    for place in range(size):
        slots[raters.indices[first + place]] = place + 1  # slot 0 takes everyone else
    sums = np.zeros(lanes * size, np.float32)
    shared = np.empty(size + 1, np.int64)
    weights = np.empty(size, np.float32)
    keys, maxima = workspace(k)
    for pair in range(len(rows)):
        start, length = queries.indptr[rows[pair]], queries.indptr[rows[pair] + 1] - queries.indptr[rows[pair]]
        order, order_maxima = workspace(length)
        mine = np.empty(length, np.float32)
        for place in range(length):
            mine[place] = importance[queries.indices[start + place]]
        for slot in range(size + 1):
            shared[slot] = 0 if slot else kept
        ranked = select(mine, None, length, ANY, order, order_maxima)
        sort_keys(order, ranked)
        for key in order[:ranked]:
            own, x = queries.indices[start + index_of(key)], queries.values[start + index_of(key)]
            for entry in range(at(by_item.indptr[own]), at(by_item.indptr[own + 1])):
                slot = slots[by_item.indices[entry]]
                shared[slot] += 1
                if shared[slot] <= kept:
                    y = by_item.values[entry]
                    terms = (x * y, f32(1), x * x, y * y, x, y)
                    for lane in range(2 if lanes == PRODUCT else min(lanes, 6)):
                        sums[lanes * (slot - 1) + lane] += terms[lane]
        finish(sums, Measure(lanes, measure.shrinkage, 1), weights)
        for place in range(size):
            if not measure.min_overlap <= shared[place + 1] < lengths[raters.indices[first + place]]:
                weights[place] = 0
        _sum_best(weights, raters.values[first : first + size], k, keys, maxima, out[pair])
    return out


@kernel
def mutual_information(raters: Sparse, levels: Sparse, item: int, count: int) -> Floats:
    """Between one item and every item, over common raters. Both matrices hold levels from 0 to `count` - 1."""
    joint, out = np.zeros((levels.width, count, count), np.float32), np.zeros(levels.width, np.float32)
    for entry in range(raters.indptr[item], raters.indptr[item + 1]):
        user, level = raters.indices[entry], at(raters.values[entry])
        for other in range(at(levels.indptr[user]), at(levels.indptr[user + 1])):
            joint[levels.indices[other], level, at(levels.values[other])] += 1
    margins = np.empty((2, count), np.float32)
    for j in range(levels.width):
        total = 0.0
        for a in range(count):
            margins[0, a] = margins[1, a] = 0
        for a in range(count):
            for b in range(count):
                margins[0, a] += joint[j, a, b]
                margins[1, b] += joint[j, a, b]
                total += joint[j, a, b]
        for a in range(count):
            for b in range(count):
                if joint[j, a, b]:
                    out[j] += joint[j, a, b] / total * np.log(joint[j, a, b] * total / (margins[0, a] * margins[1, b]))
    return out
