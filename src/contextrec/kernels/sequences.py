"""Sums over pairs of steps that lie close together in one user's sequence.

A step is one event, or one order with all its items. `steps` is steps x items, with each user's steps in order.
"""

import math

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints, at, f32, kernel
from contextrec.kernels.select import POSITIVE, index_of, select, sort_keys, value_of, workspace
from contextrec.kernels.sparse import Sparse, stacked
from contextrec.kernels.threads import even_spans, parallel_map


@kernel
def latest_steps(indptr: Ints, items: Ints, starts_step: Flags, decay: Floats, most: int) -> tuple[Ints, Ints, Floats]:
    """Return the `indptr`, items and weights of each row's latest events, oldest first.

    Args:
        indptr: Where each row's events start, and then their end.
        items: Each event's item.
        starts_step: Whether each event is the first of its step.
        decay: The weight of the last step, of the one before it, and so on. The n items of a step share it as `n^-1/2`.
        most: The most events of a row.
    """
    rows = len(indptr) - 1
    capacity = min(rows * most, len(items))
    starts = np.empty(rows + 1, np.int64)
    chosen, weights = np.empty(capacity, np.uint32), np.empty(capacity, np.float32)
    # The events are met latest first, so the result fills from its end.
    place = starts[rows] = capacity
    for row in range(rows - 1, -1, -1):
        stop, earliest = indptr[row + 1], max(indptr[row], indptr[row + 1] - most)
        for weight in decay:
            if stop <= earliest:
                break
            start = stop - 1
            while not starts_step[start]:
                start -= 1
            for event in range(stop - 1, max(start, earliest) - 1, -1):
                place -= 1
                chosen[place], weights[place] = items[event], weight / math.sqrt(stop - start)
            stop = start
        starts[row] = place
    for row in range(rows + 1):
        starts[row] -= place
    return starts, chosen[place:], weights[place:]


def window_neighbors(steps: Sparse, user: Ints, distances: Ints, weights: Floats, *, scale: Floats, k: int) -> Sparse:
    """Return, for each item j, the k items i with the largest `scale_i sum_d weight_d sum_s T_sj T_(s+d)i`.

    Args:
        steps: T, as steps x items.
        user: Each step's user. Steps of different users are never paired.
        distances: How many steps later i comes than j. 0 is the same step, and a negative one is earlier.
        weights: One for each distance.
        scale: A factor on each target item i.
        k: The most neighbours that an item keeps. An item is not its own.
    """
    by_item = steps.transposed()
    k = min(k, steps.width)
    pairs_per_entry = len(distances) * max(len(steps.indices) // max(steps.height, 1), 1)
    load = by_item.indptr * 4 * pairs_per_entry + np.arange(by_item.height + 1) * 200

    def neighbors(span: tuple[int, int]) -> Sparse:
        indptr, indices, values = _window_neighbors(*span, by_item, steps, user, distances, weights, scale, k)
        return Sparse(indptr, indices, values, steps.width)

    return stacked(parallel_map(neighbors, even_spans(load)))


@kernel
def _window_neighbors(
    start: int,
    stop: int,
    by_item: Sparse,
    steps: Sparse,
    user: Ints,
    distances: Ints,
    weights: Floats,
    scale: Floats,
    k: int,
) -> tuple[Ints, Ints, Floats]:
    sums = np.zeros(steps.width, np.float32)
    touched = np.empty(steps.width + 1, np.uint32)
    scaled = np.empty(steps.width, np.float32)
    keys, maxima = workspace(k)
    indptr = np.zeros(stop - start + 1, np.int64)
    indices, values = np.empty(1024 + k, np.uint32), np.empty(1024 + k, np.float32)
    size = 0
    for item in range(start, stop):
        count = 0
        for entry in range(at(by_item.indptr[item]), at(by_item.indptr[item + 1])):
            step = np.int64(by_item.indices[entry])
            for place in range(len(distances)):
                other = step + distances[place]
                if other < 0 or other >= len(user) or user[at(other)] != user[at(step)]:
                    continue
                weight = weights[place] * by_item.values[entry]
                for target_entry in range(at(steps.indptr[at(other)]), at(steps.indptr[at(other + 1)])):
                    target = steps.indices[target_entry]
                    touched[at(count)] = target
                    count += sums[target] == 0
                    sums[target] += weight * steps.values[target_entry]
        sums[item] = 0
        for place in range(count):
            scaled[place] = sums[touched[place]] * scale[touched[place]]
            sums[touched[place]] = 0
        found = select(scaled[:count], touched, k, POSITIVE, keys, maxima)
        sort_keys(keys, found)
        if size + found > len(indices):
            indices, values = np.concatenate((indices, indices)), np.concatenate((values, values))
        for rank in range(found):
            indices[size + rank], values[size + rank] = index_of(keys[rank]), value_of(keys[rank])
        size += found
        indptr[item - start + 1] = size
    return indptr, indices[:size].copy(), values[:size].copy()


def prefix_products(steps: Sparse, user: Ints, decay: Floats) -> Floats:
    """Return S'S and S'T, stacked, for the regression of each step on the steps before it.

    Row s of T is step s. Row s of S is `sum_d decay_d T_(s-1-d)` over the same user's steps. S is never built.
    """
    window = len(decay)
    # Two steps that lie `gap` apart meet in one row of S for each of the `later` steps after the second of them.
    padded = np.append(decay, np.zeros(window, np.float32))
    meetings = np.array([np.cumsum(decay * padded[gap : gap + window]) for gap in range(window)], np.float32)
    last_of_user = np.searchsorted(user, user, side="right") - 1
    steps_left = np.minimum(last_of_user - np.arange(len(user)), window)
    by_item = steps.transposed()
    products = np.zeros((2, steps.width, steps.width), np.float32)
    load = by_item.indptr * 8 * window + np.arange(by_item.height + 1)
    parallel_map(
        lambda span: _prefix_products(*span, by_item, steps, steps_left, decay, meetings, products), even_spans(load)
    )
    products[0] += products[0].T.copy()
    return products


@kernel
def _prefix_products(
    start: int,
    stop: int,
    by_item: Sparse,
    steps: Sparse,
    steps_left: Ints,
    decay: Floats,
    meetings: Floats,
    out: Floats,
) -> None:
    """Half of S'S, to which the caller adds its transpose, and all of S'T."""
    window = len(decay)
    # A popular item has millions of terms, which single precision would round away.
    gram, targets = np.empty(steps.width, np.float64), np.empty(steps.width, np.float64)
    for item in range(start, stop):
        gram[:] = 0
        targets[:] = 0
        for entry in range(at(by_item.indptr[item]), at(by_item.indptr[item + 1])):
            step, value = np.int64(by_item.indices[entry]), by_item.values[entry]
            for gap in range(steps_left[step] + 1):
                other = step + gap
                to_gram = to_targets = f32(0)
                if gap < window and steps_left[other] > 0:
                    to_gram = value * meetings[gap, steps_left[other] - 1] * f32(0.5 if gap == 0 else 1)
                if gap > 0:
                    to_targets = value * decay[gap - 1]
                for other_entry in range(at(steps.indptr[other]), at(steps.indptr[other + 1])):
                    gram[steps.indices[other_entry]] += to_gram * steps.values[other_entry]
                    targets[steps.indices[other_entry]] += to_targets * steps.values[other_entry]
        for column in range(steps.width):
            out[0, item, column] = gram[column]
            out[1, item, column] = targets[column]
