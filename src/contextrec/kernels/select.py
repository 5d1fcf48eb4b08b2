"""The k largest values of a row. NaN is never chosen, and the lower index wins a tie."""

from typing import Any

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints, at, f32, kernel
from contextrec.kernels.sparse import Sparse


def strongest(scores: Floats, k: int) -> Sparse:
    """Each row's k largest positive values, largest first."""
    return positive_rows(*top_rows(scores, min(k, scores.shape[1])), scores.shape[1])


def positive_rows(columns: Ints, values: Floats, width: int) -> Sparse:
    """From rows that are sorted, largest first."""
    return Sparse(*_positive_rows(columns, values), width)


@kernel
def _positive_rows(columns: Ints, values: Floats) -> tuple[Ints, Ints, Floats]:
    indptr = np.zeros(len(values) + 1, np.int64)
    for row in range(len(values)):
        count = 0
        while count < values.shape[1] and values[row, count] > 0:
            count += 1
        indptr[row + 1] = indptr[row] + count
    indices, kept = np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], np.float32)
    for row in range(len(values)):
        for place in range(indptr[row + 1] - indptr[row]):
            indices[at(indptr[row] + place)], kept[at(indptr[row] + place)] = columns[row, place], values[row, place]
    return indptr, indices, kept


@kernel
def top_rows(scores: Floats, k: int) -> tuple[Ints, Floats]:
    """Columns and values of each row's best, in order. Short rows end in -1 and NaN."""
    columns, values = np.empty((len(scores), k), np.int32), np.empty((len(scores), k), np.float32)
    heap, maxima = workspace(k)
    for row in range(len(scores)):
        found = select(scores[row], heap, maxima)
        for place in range(k):
            columns[row, place] = heap[place] if place < found else -1
            values[row, place] = scores[row, heap[place]] if place < found else np.nan
    return columns, values


@kernel
def workspace(k: int) -> tuple[Ints, Floats]:
    return np.empty(k, np.int64), np.empty((k // 32 + 1) * 64, np.float32)


@kernel
def select(values: Floats, heap: Ints, maxima: Floats) -> int:
    """Write the indices of the best `len(heap)` values to `heap`, best first, and return how many."""
    k, size = len(heap), 0
    floor = _lower_bound(values, k, maxima) if len(values) > k else f32(-np.inf)
    for start in range(0, len(values) if k else 0, 64):
        chunk = values[start : start + 64]
        passing = np.int32(0)
        for lane in range(len(chunk)):
            passing = np.int32(passing + (chunk[lane] >= floor))
        lane = 0
        while passing:
            while not chunk[at(lane)] >= floor:
                lane += 1
            # One integer holds the order of the value and then of the index.
            key = (_ordered(chunk[lane]) << 32) | (0xFFFFFFFF - start - lane)
            if size < k:
                _rise(heap, size, key)
                size += 1
            elif key > heap[0]:
                _sink(heap, k, key)
            lane, passing = lane + 1, np.int32(passing - 1)
        if size == k:  # later ties cannot win, so only larger values need a look
            floor = max(floor, _value((heap[0] >> 32) + 1))
    for last in range(size - 1, -1, -1):
        smallest = heap[0]
        _sink(heap, last, heap[last])
        heap[last] = 0xFFFFFFFF - (smallest & 0xFFFFFFFF)
    return size


@kernel
def _lower_bound(values: Floats, k: int, maxima: Floats) -> Any:
    """A value that at least k others reach: the k-th largest maximum of interleaved groups.

    It costs one vectorised pass, and spares the heap nearly all of its work.
    """
    groups = len(maxima)
    for group in range(groups):
        maxima[group] = -np.inf
    for start in range(0, len(values), groups):
        chunk = values[start : start + groups]
        for group in range(len(chunk)):
            maxima[group] = chunk[group] if chunk[group] > maxima[group] else maxima[group]
    low, high = _ordered(f32(-np.inf)), _ordered(f32(np.inf))
    for _ in range(20):
        middle, reached = (low + high) >> 1, np.int32(0)
        bound = _value(middle)
        for group in range(groups):
            reached = np.int32(reached + (maxima[group] >= bound))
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


@kernel
def _rise(heap: Ints, place: int, key: int) -> None:
    while place and heap[at((place - 1) >> 1)] > key:
        heap[at(place)] = heap[at((place - 1) >> 1)]
        place = (place - 1) >> 1
    heap[at(place)] = key


@kernel
def _sink(heap: Ints, size: int, key: int) -> None:
    """Replace the smallest key."""
    place, child = 0, 1
    while child < size:
        child += heap[at(min(child + 1, size - 1))] < heap[at(child)]
        if heap[at(child)] >= key:
            break
        heap[at(place)] = heap[at(child)]
        place, child = child, 2 * child + 1
    heap[at(place)] = key


@kernel
def two_largest(values: Floats, preferred: Flags) -> tuple[Ints, Floats]:
    """Each row's two largest positive columns, or -1, and the sum of its positive values.

    A column that is not `preferred` is given only where it is ten times any that is.
    A second under a tenth of the first is left out.
    """
    columns, totals = np.empty((len(values), 2), np.int64), np.zeros(len(values), np.float32)
    for row in range(len(values)):
        first = second = other = -1
        most = next_most = other_most = f32(0)
        for column in range(values.shape[1]):
            value = values[row, column]
            totals[row] += max(value, f32(0))
            if not preferred[column]:
                other, other_most = (column, value) if value > other_most else (other, other_most)
            elif value > most:
                first, most, second, next_most = column, value, first, most
            elif value > next_most:
                second, next_most = column, value
        weak = most < 0.1 * other_most or first < 0
        columns[row, 0] = other if weak else first
        columns[row, 1] = -1 if weak or next_most < 0.1 * most else second
    return columns, totals
