"""In-place passes over a block of scores, one query a row. NaN marks an item that cannot be listed.

`x == x` is false for NaN alone. The inner loops test it in conditional expressions, which compile to vector code.
"""

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints, at, f32, kernel
from contextrec.kernels.simd import count_bits, reaching_64
from contextrec.kernels.sparse import Sparse

COUNTED_AT_ONCE = 256  # scores
FLOAT32_EPSILON = 1.2e-7
SMALLEST_STEP = 1e-37  # about the least normal float32
ROUNDING_MARGIN = 1.001
WORD_BITS = 64
CACHED_WORDS = 64  # the scores of so many words of items stay in the processor's first cache


@kernel
def add_scaled(total: Floats, weight: float, scores: Floats) -> None:
    """Add `weight * scores` to `total`, where NaN on one side counts as nothing. A single row is added to all."""
    weight = f32(weight)
    for row in range(len(total)):
        sums, added = total[row], scores[row % len(scores)]
        for item in range(len(sums)):
            old, new = sums[item], weight * added[item]
            both = old if new != new else old + new
            sums[item] = new if old != old else both


@kernel
def widen(narrow: Floats, items: Ints, scores: Floats) -> None:
    """Scatter `narrow`, which has a column for each of `items`, into `scores`. The other items get NaN."""
    for row in range(len(scores)):
        values = scores[row]
        for item in range(len(values)):
            values[item] = np.nan
        for place in range(len(items)):
            values[at(items[place])] = narrow[row, place]


@kernel
def adjust(scores: Floats, factors: Floats, factor_rows: Ints) -> None:
    """Multiply positive scores by a factor and divide negative ones, so that a factor above 1 always raises."""
    for row in range(len(scores)):
        factor = factors[factor_rows[row]]
        for item in range(scores.shape[1]):
            score = scores[row, item]
            scores[row, item] = score * factor[item] if score >= 0 else score / factor[item]


@kernel
def add_repeats(scores: Floats, histories: Sparse, weight: float) -> None:
    """Raise each item of a row's own history by `weight` times its squared strength."""
    for row in range(len(scores)):
        for entry in range(histories.indptr[row], histories.indptr[row + 1]):
            item = histories.indices[entry]
            old = scores[row, item]
            term = weight * histories.values[entry] ** 2
            scores[row, item] = old + term if old == old else term


@kernel
def drop_if_all_disliked(scores: Floats, indptr: Ints, values: Floats, disliked: float) -> None:
    """Remove the whole of each row whose history has no value above `disliked`."""
    for row in range(len(scores)):
        entry = indptr[row]
        while entry < indptr[row + 1] and values[entry] <= disliked:
            entry += 1
        has_history = indptr[row] < indptr[row + 1]
        if has_history and entry == indptr[row + 1]:
            for item in range(scores.shape[1]):
                scores[row, item] = np.nan


@kernel
def mask_items(scores: Floats, allowed: Flags) -> None:
    """Remove from every row the items that are not `allowed`."""
    for row in range(len(scores)):
        values = scores[row]
        for item in range(len(values)):
            values[item] = values[item] if allowed[item] else f32(np.nan)


@kernel
def mask_seen(scores: Floats, indptr: Ints, items: Ints) -> None:
    """Remove each row's own `items`, which `indptr` divides among the rows."""
    for row in range(len(scores)):
        for entry in range(at(indptr[row]), at(indptr[row + 1])):
            scores[row, items[entry]] = np.nan


@kernel
def drop_if_no_history(scores: Floats, indptr: Ints) -> None:
    """Remove the whole of each row whose history is empty."""
    for row in range(len(scores)):
        if indptr[row] == indptr[row + 1]:
            for item in range(scores.shape[1]):
                scores[row, item] = np.nan


@kernel
def short_rows(scores: Floats, allowed: Flags, n: int) -> Ints:
    """Return the rows with fewer than n scores that are `allowed`.

    That has the shape of the scores, or one row for all of them. With no rows, every score counts.
    """
    short = np.empty(len(scores), np.int64)
    count = 0
    for row in range(len(scores)):
        scored = 0
        # Counting stops once there are enough, and does not start if there cannot be.
        stop = scores.shape[1] if n <= scores.shape[1] else 0
        for start in range(0, stop, COUNTED_AT_ONCE):
            chunk = scores[row, start : start + COUNTED_AT_ONCE]
            if len(allowed):
                flags = allowed[row % len(allowed), start : start + COUNTED_AT_ONCE]
                for item in range(len(chunk)):
                    scored += (chunk[item] == chunk[item]) & flags[item]
            else:
                for item in range(len(chunk)):
                    scored += chunk[item] == chunk[item]
            if scored >= n:
                break
        if scored < n:
            short[count] = row
            count += 1
    return short[:count]


@kernel
def fill(scores: Floats, rows: Ints, spare: Floats, spare_rows: Ints) -> Floats:
    """Fill the gaps of some rows with fallback scores, which rank below any scores of the row's own.

    Args:
        scores: Queries x items.
        rows: The rows to fill.
        spare: Rows of fallback scores, each 0 or more.
        spare_rows: For each row of `scores`, its row of `spare`.

    Returns:
        For each row, the threshold between its own scores and the fallback. It is infinity where the row had no
        score of its own, and minus infinity where it was not filled.
    """
    thresholds = np.empty(len(scores), np.float32)
    for row in range(len(scores)):
        thresholds[row] = -np.inf
    for row in rows:
        values, fallback = scores[row], spare[spare_rows[row]]
        # The lowest negative number has the largest bits, and a maximum of integers compiles to vector code.
        lowest_bits = np.uint32(0)
        has_scores = False
        for item in range(len(values)):
            negative = np.float32(values[item] if values[item] < 0 else f32(0))
            lowest_bits = max(lowest_bits, negative.view(np.uint32))
            has_scores |= values[item] == values[item]
        lowest = np.uint32(lowest_bits).view(np.float32)
        threshold = f32(ROUNDING_MARGIN * lowest - 0.5)
        thresholds[row] = threshold if has_scores else np.inf
        for item in range(len(values)):
            # The threshold is negative, so this keeps the fallback's order and stays below it.
            lowered = threshold * (1 + f32(1) / (1 + fallback[item])) * f32(ROUNDING_MARGIN)
            filler = lowered if has_scores else fallback[item]
            values[item] = values[item] if values[item] == values[item] else filler
    return thresholds


@kernel
def lose_ties(scores: Floats, cases: Sparse) -> None:
    """Lower each case by the least step, so that it ranks behind every item that it ties with."""
    for row in range(len(scores)):
        for entry in range(cases.indptr[row], cases.indptr[row + 1]):
            score = scores[row, cases.indices[entry]]
            scores[row, cases.indices[entry]] = score - max(abs(score) * f32(FLOAT32_EPSILON), f32(SMALLEST_STEP))


def count_ahead(scores: Floats, cases: Sparse, rated: Sparse, rivals: Flags) -> Ints:
    """Return for each test case how many negatives score at least as high, or -1 if it has no score.

    Args:
        scores: Queries x items.
        cases: Queries x items, with an entry for each test case.
        rated: Queries x items: those that are no negatives for that query.
        rivals: The items that may be negatives.
    """
    words = np.packbits(rivals[: len(rivals) // WORD_BITS * WORD_BITS], bitorder="little").view("<u8")
    return _count_ahead(scores, cases, rated, rivals, words)


@kernel
def _count_ahead(scores: Floats, cases: Sparse, rated: Sparse, rivals: Flags, words: Ints) -> Ints:
    ahead = np.zeros(len(cases.indices), np.int64)
    for row in range(len(scores)):
        values = scores[row]
        for first in range(0, len(words), CACHED_WORDS):
            for entry in range(cases.indptr[row], cases.indptr[row + 1]):
                score, count = values[cases.indices[entry]], 0
                for word in range(first, min(first + CACHED_WORDS, len(words))):
                    count += count_bits(reaching_64(values, WORD_BITS * word, score) & words[at(word)])
                ahead[entry] += count
        # Add the items past the last whole word, and take the rated ones off again.
        for entry in range(cases.indptr[row], cases.indptr[row + 1]):
            score, count = values[cases.indices[entry]], ahead[entry]
            for item in range(WORD_BITS * len(words), len(values)):
                count += rivals[at(item)] & (values[at(item)] >= score)
            for other in range(at(rated.indptr[row]), at(rated.indptr[row + 1])):
                count -= rivals[rated.indices[other]] & (values[rated.indices[other]] >= score)
            ahead[entry] = count if score == score else -1
    return ahead
