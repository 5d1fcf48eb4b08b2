"""Numbering distinct values, and distinct rows of a table of codes."""

import numpy as np

from contextrec.kernels.jit import Ints, at, kernel
from contextrec.kernels.sparse import offsets


def distinct_rows(table: Ints) -> tuple[Ints, Ints]:
    """The distinct rows of a table of codes from -1 up, in sorted order; and which one each row is."""
    which: Ints = np.zeros(len(table), np.int64)
    size = 1
    for column in table.T:
        radix = int(column.max(initial=0)) + 2
        if size * radix > 2**62:
            which, size = _renumbered(which, size)
        which, size = which * radix + (column + 1), size * radix
    which, size = _renumbered(which, size)
    example = np.empty(size, np.int64)
    example[which] = np.arange(len(table))
    return table[example], which.astype(np.int32)


def _renumbered(keys: Ints, size: int) -> tuple[Ints, int]:
    if size > 8 * len(keys) + 1024:
        distinct, which = np.unique(keys, return_inverse=True)
        return which, len(distinct)
    used = np.zeros(size, np.bool_)
    used[keys] = True
    numbers = offsets(used)
    return numbers[keys], int(numbers[-1])


@kernel
def renumber(keys: Ints) -> Ints:
    """In place: each key becomes its rank among the distinct keys. Returns how often each old key occurred."""
    top = 0
    for key in keys:
        top = max(top, key)
    counts, ranks, rank = np.zeros(top + 1, np.int64), np.empty(top + 1, np.int32), 0
    for key in keys:
        counts[at(key)] += 1
    for key in range(top + 1):
        ranks[key] = rank
        rank += counts[key] > 0
    for place in range(len(keys)):
        keys[place] = ranks[at(keys[place])]
    return counts
