"""In-place passes over a block of scores, one query a row. NaN marks an item that cannot be listed."""

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints, at, f32, kernel
from contextrec.kernels.simd import count_bits, reaching_64
from contextrec.kernels.sparse import Sparse


@kernel
def add_scaled(total: Floats, weight: float, scores: Floats) -> None:
    """`total += weight * scores`, where NaN on one side counts as nothing. One row of `scores` serves all."""
    weight = f32(weight)
    for row in range(len(total)):
        sums, added = total[row], scores[row % len(scores)]
        for item in range(len(sums)):
            old, new = sums[item], weight * added[item]
            sums[item] = new if old != old else old if new != new else old + new


@kernel
def widen(narrow: Floats, items: Ints, scores: Floats) -> None:
    """Lay the scores of some `items` out over all of them."""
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
            old, term = scores[row, histories.indices[entry]], weight * histories.values[entry] ** 2
            scores[row, histories.indices[entry]] = old + term if old == old else term


@kernel
def drop_if_all_disliked(scores: Floats, indptr: Ints, values: Floats, disliked: float) -> None:
    """Remove the whole of each row whose history has no value above `disliked`."""
    for row in range(len(scores)):
        entry = indptr[row]
        while entry < indptr[row + 1] and values[entry] <= disliked:
            entry += 1
        for item in range(scores.shape[1] if indptr[row] < entry == indptr[row + 1] else 0):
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
def short_rows(scores: Floats, history_indptr: Ints, needs_history: bool, n: int) -> Ints:
    """Return the rows with fewer than n scores. With `needs_history`, first remove those of an empty history."""
    short = np.empty(len(scores), np.int64)
    count = 0
    for row in range(len(scores)):
        values = scores[row]
        if needs_history and history_indptr[row] == history_indptr[row + 1]:
            for item in range(len(values)):
                values[item] = np.nan
        scored = 0
        # Counting stops once there are enough. A list of all items always counts as short.
        for start in range(0, len(values) if n < len(values) else 0, 256):
            chunk = values[start : start + 256]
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
    """Put `spare` scores (0 or more) in the gaps of these rows; where a row has scores of its own, below them.

    Returns each row's line between the two. It is infinite where the row had no score of its own.
    """
    lines = np.empty(len(scores), np.float32)
    for row in range(len(scores)):
        lines[row] = -np.inf
    for row in rows:
        values, fallback = scores[row], spare[spare_rows[row]]
        bits, own = np.uint32(0), False  # the lowest negative number has the largest bits, and integers vectorise
        for item in range(len(values)):
            bits = max(bits, np.float32(values[item] if values[item] < 0 else f32(0)).view(np.uint32))
            own |= values[item] == values[item]
        line = f32(1.001 * np.uint32(bits).view(np.float32) - 0.5)
        lines[row] = line if own else np.inf
        for item in range(len(values)):
            below = line * (1 + f32(1) / (1 + fallback[item])) * f32(1.001)
            values[item] = values[item] if values[item] == values[item] else below if own else fallback[item]
    return lines


@kernel
def impute(scores: Floats, items: Ints, neighbors: Sparse, weight: float) -> None:
    """Score each of `items` by the weighted sum of its lenders' scores."""
    for row in range(len(scores)):
        for place in range(len(items)):
            total, answered = f32(0), False
            for entry in range(at(neighbors.indptr[place]), at(neighbors.indptr[place + 1])):
                score = scores[row, neighbors.indices[entry]]
                total += neighbors.values[entry] * score if score == score else f32(0)
                answered |= score == score
            scores[row, items[place]] = (total * weight if total >= 0 else total / weight) if answered else np.nan


@kernel
def lose_ties(scores: Floats, cases: Sparse) -> None:
    """Lower each case by the least step, so that it ranks behind every item that it ties with."""
    for row in range(len(scores)):
        for entry in range(cases.indptr[row], cases.indptr[row + 1]):
            score = scores[row, cases.indices[entry]]
            scores[row, cases.indices[entry]] = score - max(abs(score) * f32(1.2e-7), f32(1e-37))


def count_ahead(scores: Floats, cases: Sparse, rated: Sparse, rivals: Flags) -> Ints:
    """For each case, how many `rivals` outside the row's `rated` items score at least as high; -1 if unscored."""
    words = np.packbits(rivals[: len(rivals) // 64 * 64], bitorder="little").view("<u8")
    return _count_ahead(scores, cases, rated, rivals, words)


@kernel
def _count_ahead(scores: Floats, cases: Sparse, rated: Sparse, rivals: Flags, words: Ints) -> Ints:
    ahead = np.zeros(len(cases.indices), np.int64)
    for row in range(len(scores)):
        values = scores[row]
        for first in range(0, len(words), 64):  # a stretch of the row stays in the cache for all its cases
            for entry in range(cases.indptr[row], cases.indptr[row + 1]):
                score, count = values[cases.indices[entry]], 0
                for word in range(first, min(first + 64, len(words))):
                    count += count_bits(reaching_64(values, 64 * word, score) & words[at(word)])
                ahead[entry] += count
        for entry in range(cases.indptr[row], cases.indptr[row + 1]):
            score, count = values[cases.indices[entry]], ahead[entry]
            for item in range(64 * len(words), len(values)):
                count += rivals[at(item)] & (values[at(item)] >= score)
            for other in range(at(rated.indptr[row]), at(rated.indptr[row + 1])):
                count -= rivals[rated.indices[other]] & (values[rated.indices[other]] >= score)
            ahead[entry] = count if score == score else -1
    return ahead
