"""The k largest values of a row. NaN is never chosen, and the lower index wins a tie.

A candidate is one int64, its key. The high half sorts as the value does, and the low half counts down with the
index, so one comparison of keys settles ties too.
"""

from typing import Any

import numpy as np

from contextrec.kernels.jit import Floats, Ints, allocating_subroutine, at, f32, kernel, subroutine
from contextrec.kernels.simd import count_bits, lowest_bit, raise_64, reaching_64
from contextrec.kernels.sparse import Sparse

# Two choices for `least`, the smallest value that may be chosen.
ANY = np.float32(-np.inf)
POSITIVE = np.finfo(np.float32).tiny

SAMPLED = 4096  # values behind the first bound, so that a long row is read from memory only once
SHORT_RUN = 16  # keys that insertion sorts faster than partitioning does
INDEX_MASK = 0xFFFFFFFF
SIGN_BIT = 0x80000000
MAGNITUDE_MASK = 0x7FFFFFFF


def strongest(scores: Floats, k: int) -> Sparse:
    """Keep the k largest positive values of each row of `scores`, largest first."""
    height, width = scores.shape
    k = min(k, width)
    columns, values = top_rows(scores, k, least=POSITIVE)
    padded = Sparse(
        indptr=np.arange(height + 1) * k, indices=columns.ravel().view(np.uint32), values=values.ravel(), width=width
    )
    return padded.where(columns.ravel() >= 0)


def top_rows(scores: Floats, k: int, least: np.float32 = ANY) -> tuple[Ints, Floats]:
    """Find the k largest values of each row.

    Args:
        scores: A dense matrix.
        k: The number of values for each row.
        least: The smallest value that may be chosen.

    Returns:
        The columns and the values, each as rows x k, largest first. A row with fewer ends in -1 and NaN.
    """
    columns = np.empty((len(scores), k), np.int32)
    values = np.empty((len(scores), k), np.float32)
    _top_rows(np.ascontiguousarray(scores, np.float32), least, columns, values)
    return columns, values


@kernel
def _top_rows(scores: Floats, least: np.float32, columns: Ints, values: Floats) -> None:
    k = columns.shape[1]
    keys, maxima = workspace(k)
    no_labels = np.empty(0, np.uint32)
    for row in range(len(scores)):
        found = select(scores[row], no_labels, k, least, keys, maxima)
        sort_keys(keys, found)
        for rank in range(k):
            columns[row, rank] = index_of(keys[rank]) if rank < found else -1
            values[row, rank] = value_of(keys[rank]) if rank < found else np.nan


@allocating_subroutine
def workspace(k: int) -> tuple[Ints, Floats]:
    """Allocate the `keys` and `maxima` that `select` needs for up to k values."""
    keys = np.empty(3 * k + 128, np.int64)  # the spare room makes pruning rare
    maxima = np.empty((k // 32 + 1) * 64, np.float32)  # over 2k groups, in whole vectors of 64
    return keys, maxima


@subroutine
def select(values: Floats, labels: Ints, k: int, least: Any, keys: Ints, maxima: Floats) -> int:
    """Write the keys of the k largest values to the front of `keys`, in no order.

    Args:
        values: A contiguous float32 row.
        labels: The index of each value, as uint32. If it is empty, a value's index is its position.
        k: The most values to choose.
        least: The smallest value that may be chosen.
        keys: Room for the keys, from `workspace`.
        maxima: Scratch room, from `workspace`.

    Returns:
        The number of keys.
    """
    threshold = least
    if len(values) > len(maxima) > k:
        sample = values[: max(SAMPLED, 8 * len(maxima))]
        threshold = max(least, _lower_bound(sample, k, maxima))
    size = 0
    length = len(values) if k > 0 else 0
    for start in range(0, length, 64):
        # One bit for each of 64 values. Most chunks have no candidate, and cost a single branch.
        passing = np.uint64(0)
        if start + 64 <= len(values):
            passing = reaching_64(values, start, threshold)
        else:
            for lane in range(len(values) - start):
                passing |= np.uint64(values[at(start + lane)] >= threshold) << np.uint64(lane)
        while passing:
            position = at(start + lowest_bit(passing))
            index = np.int64(labels[position]) if len(labels) else np.int64(position)
            keys[at(size)] = key_of(values[position], index)
            size += 1
            passing &= passing - np.uint64(1)  # clears the lowest bit
        if size + 64 > len(keys):  # the next chunk might not fit
            size = keep_largest(keys, size, k)
            bound = keys[k - 1] >> 32
            if not len(labels):
                bound += 1  # indices rise, so a later tie cannot win
            threshold = _from_sortable(bound)
    return keep_largest(keys, size, k)


@subroutine
def key_of(value: float, index: Any) -> Any:
    """Return the key of a float32 value and its index."""
    return (_to_sortable(value) << 32) | (INDEX_MASK - index)


@subroutine
def index_of(key: int) -> int:
    """Return the index in a key."""
    return INDEX_MASK - (key & INDEX_MASK)


@subroutine
def value_of(key: int) -> Any:
    """Return the float32 value in a key."""
    return _from_sortable(key >> 32)


@allocating_subroutine
def sort_keys(keys: Ints, size: int) -> None:
    """Sort the first `size` keys in place, largest first, by quicksort with insertion sort for short runs."""
    # The ends of the runs that are still to sort. A short list needs none, and is spared the allocation.
    stack = np.empty(64, np.int64) if size > SHORT_RUN else keys[:0]
    depth = 0
    low = 0
    high = size
    while True:
        while high - low > SHORT_RUN and depth < len(stack):
            stack[depth] = high
            depth += 1
            high = _partition(keys, low, high)
        for position in range(low + 1, high):
            key = keys[at(position)]
            while position > low and keys[at(position - 1)] < key:
                keys[at(position)] = keys[at(position - 1)]
                position -= 1
            keys[at(position)] = key
        if depth == 0:
            return
        depth -= 1
        low = high + 1  # past the pivot, which is in its place
        high = stack[depth]


@subroutine
def keep_largest(keys: Ints, size: int, k: int) -> int:
    """Move the k largest keys to the front by quickselect, with the least of them last, and return their number."""
    low = 0
    high = size if size > k else 0  # with k keys or fewer, nothing has to move
    while high - low > 1:
        pivot = _partition(keys, low, high)
        # A pivot at k - 1 moves both ends, which ends the search.
        low = pivot + 1 if pivot <= k - 1 else low
        high = pivot if pivot >= k - 1 else high
    return min(size, k)


@subroutine
def _partition(keys: Ints, low: int, high: int) -> int:
    """Put the keys above a pivot before it, and return its position. No branch of the loop depends on a key."""
    # The pivot is the median of three keys, at the quartiles.
    quarter = (high - low) >> 2
    left = low + quarter
    middle = (low + high) >> 1
    right = high - 1 - quarter
    left_key = keys[at(left)]
    middle_key = keys[at(middle)]
    right_key = keys[at(right)]
    pivot = max(min(left_key, middle_key), min(max(left_key, middle_key), right_key))
    if pivot == left_key:
        origin = left
    elif pivot == middle_key:
        origin = middle
    else:
        origin = right
    keys[at(origin)] = keys[at(high - 1)]

    boundary = at(low)
    for position in range(at(low), at(high - 1)):
        # Always swap, and move the boundary only past a larger key.
        key = keys[position]
        keys[position] = keys[boundary]
        keys[boundary] = key
        boundary += at(key > pivot)
    keys[at(high - 1)] = keys[boundary]
    keys[boundary] = pivot
    return np.int64(boundary)  # type: ignore[return-value]


@subroutine
def _lower_bound(values: Floats, k: int, maxima: Floats) -> Any:
    """Return a value that at least k others reach: about the k-th largest maximum of interleaved groups.

    It costs one vectorised pass, and leaves few candidates beyond the k.
    """
    groups = len(maxima)
    for group in range(groups):
        maxima[group] = -np.inf
    group = 0
    for start in range(0, len(values) - 63, 64):
        raise_64(maxima, group, values, start)
        group = group + 64 if group + 64 < groups else 0
    # Bisect on the bits of the float. Twenty of the 32 are close enough for a bound.
    low = _to_sortable(f32(-np.inf))
    high = _to_sortable(f32(np.inf))
    for _ in range(20):
        middle = (low + high) >> 1
        reached = 0
        for group in range(0, groups, 64):
            reached += count_bits(reaching_64(maxima, group, _from_sortable(middle)))
        if reached >= k:
            low = middle
        else:
            high = middle
    return _from_sortable(low)


@subroutine
def _to_sortable(value: float) -> Any:
    """Return an integer that sorts as the float32 does. Both zeros become 0."""
    bits = np.int64(np.float32(value).view(np.int32))
    return bits if bits >= 0 else -(bits & MAGNITUDE_MASK)


@subroutine
def _from_sortable(sortable: int) -> Any:
    bits = sortable if sortable >= 0 else SIGN_BIT - sortable
    return np.uint32(bits).view(np.float32)
