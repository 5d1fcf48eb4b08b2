"""The k largest values of a row. NaN is never chosen, and the lower index wins a tie.

A candidate is one integer, its key, which sorts by the value and then by the index.
"""

from typing import Any

import numpy as np

from contextrec.kernels.jit import Floats, Ints, at, f32, kernel
from contextrec.kernels.simd import count_bits, lowest_bit, raise_64, reaching_64
from contextrec.kernels.sparse import Sparse

ANY, POSITIVE = np.float32(-np.inf), np.finfo(np.float32).tiny
SAMPLED = 4096  # values behind the first bound, so that a long row is read from memory only once


def strongest(scores: Floats, k: int) -> Sparse:
    """Each row's k largest positive values, largest first."""
    columns, values = top_rows(scores, min(k, scores.shape[1]), POSITIVE)
    starts = np.arange(len(scores) + 1) * columns.shape[1]
    return Sparse(starts, columns.ravel().view(np.uint32), values.ravel(), scores.shape[1]).where(columns.ravel() >= 0)


def top_rows(scores: Floats, k: int, least: np.float32 = ANY) -> tuple[Ints, Floats]:
    """Columns and values of each row's best, in order. Short rows end in -1 and NaN."""
    columns, values = np.empty((len(scores), k), np.int32), np.empty((len(scores), k), np.float32)
    _top_rows(np.ascontiguousarray(scores, np.float32), least, columns, values)
    return columns, values


@kernel
def _top_rows(scores: Floats, least: np.float32, columns: Ints, values: Floats) -> None:
    k = columns.shape[1]
    keys, maxima = workspace(k)
    for row in range(len(scores)):
        found = select(scores[row], None, k, least, keys, maxima)
        sort_keys(keys, found)
        for place in range(k):
            columns[row, place] = index_of(keys[place]) if place < found else -1
            values[row, place] = value_of(keys[place]) if place < found else np.nan


@kernel
def workspace(k: int) -> tuple[Ints, Floats]:
    """The `keys` and `maxima` of `select`."""
    return np.empty(3 * k + 128, np.int64), np.empty((k // 32 + 1) * 64, np.float32)


@kernel
def select(values: Floats, labels: Ints | None, k: int, least: Any, keys: Ints, maxima: Floats) -> int:
    """Write the keys of the k best values that reach `least`, in no order, and return how many.

    A key's index is the value's place, or its label if there are any.
    """
    floor, size = least, 0
    if len(values) > len(maxima) > k:
        floor = max(least, _lower_bound(values[: max(SAMPLED, 8 * len(maxima))], k, maxima))
    for start in range(0, len(values) if k else 0, 64):
        passing = np.uint64(0)
        if start + 64 <= len(values):
            passing = reaching_64(values, start, floor)
        else:
            for lane in range(len(values) - start):
                passing |= np.uint64(values[at(start + lane)] >= floor) << np.uint64(lane)
        while passing:
            place = at(start + lowest_bit(passing))
            index = np.int64(place) if labels is None else np.int64(labels[place])
            keys[at(size)] = (_ordered(values[place]) << 32) | (0xFFFFFFFF - index)
            size += 1
            passing &= passing - np.uint64(1)
        if size + 64 > len(keys):
            size = _keep_largest(keys, size, k)
            # Where indices rise, a later tie cannot win, so only larger values need a look.
            floor = _value((keys[k - 1] >> 32) + (labels is None))
    return _keep_largest(keys, size, k)


@kernel
def index_of(key: int) -> int:
    return 0xFFFFFFFF - (key & 0xFFFFFFFF)


@kernel
def value_of(key: int) -> Any:
    return _value(key >> 32)


@kernel
def sort_keys(keys: Ints, size: int) -> None:
    """Largest first. Each round settles a short run at the front, whose end earlier pivots have marked."""
    ends = np.empty(64, np.int64) if size > 16 else keys[:0]
    low, high, depth = 0, size, 0
    while True:
        while high - low > 16 and depth < len(ends):
            ends[depth] = high
            high, depth = _partition(keys, low, high), depth + 1
        for place in range(low + 1, high):
            key = keys[at(place)]
            while place > low and keys[at(place - 1)] < key:
                keys[at(place)] = keys[at(place - 1)]
                place -= 1
            keys[at(place)] = key
        if not depth:
            return
        depth -= 1
        low, high = high + 1, ends[depth]


@kernel
def _keep_largest(keys: Ints, size: int, k: int) -> int:
    """Quickselect: move the k largest to the front, with the least of them last."""
    low, high = 0, size if size > k else 0
    while high - low > 1:
        pivot = _partition(keys, low, high)
        low, high = (pivot + 1 if pivot <= k - 1 else low), (pivot if pivot >= k - 1 else high)
    return min(size, k)


@kernel
def _partition(keys: Ints, low: int, high: int) -> int:
    """Put the keys above a pivot before it, and return its place. No branch depends on a key."""
    quarter = (high - low) >> 2
    a, b, c = low + quarter, (low + high) >> 1, high - 1 - quarter
    x, y, z = keys[at(a)], keys[at(b)], keys[at(c)]
    pivot = max(min(x, y), min(max(x, y), z))
    keys[at(a if pivot == x else b if pivot == y else c)] = keys[at(high - 1)]
    edge = at(low)
    for place in range(at(low), at(high - 1)):
        key = keys[place]
        keys[place] = keys[edge]
        keys[edge] = key
        edge += at(key > pivot)
    keys[at(high - 1)] = keys[edge]
    keys[edge] = pivot
    return np.int64(edge)  # type: ignore[return-value]


@kernel
def _lower_bound(values: Floats, k: int, maxima: Floats) -> Any:
    """A value that at least k others reach: the k-th largest maximum of interleaved groups.

    It costs one vectorised pass, and leaves few candidates beyond the k.
    """
    groups = len(maxima)
    for group in range(groups):
        maxima[group] = -np.inf
    group = 0
    for start in range(0, len(values) - 63, 64):
        raise_64(maxima, group, values, start)
        group = group + 64 if group + 64 < groups else 0
    low, high = _ordered(f32(-np.inf)), _ordered(f32(np.inf))
    for _ in range(20):
        middle, reached = (low + high) >> 1, 0
        for group in range(0, groups, 64):
            reached += count_bits(reaching_64(maxima, group, _value(middle)))
        low, high = (middle, high) if reached >= k else (low, middle)
    return _value(low)


@kernel
def _ordered(value: float) -> Any:
    """An integer that sorts as the float32 does."""
    bits = np.int64(np.float32(value).view(np.int32))
    return bits if bits >= 0 else -(bits & 0x7FFFFFFF)


@kernel
def _value(ordered: int) -> Any:
    return np.uint32(ordered if ordered >= 0 else 0x80000000 - ordered).view(np.float32)
