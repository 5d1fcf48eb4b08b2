"""Numbering distinct values, and distinct rows of a table of codes."""

import numpy as np

from contextrec.kernels.jit import Ints, at, kernel
from contextrec.kernels.sparse import offsets


def distinct_rows(table: Ints) -> tuple[Ints, Ints]:
    """Do as `np.unique(table, axis=0, return_inverse=True)` does, without sorting the rows.

    Args:
        table: Codes from -1 up.

    Returns:
        The distinct rows, in sorted order; and the position of each row of `table` among them.
    """
    if len(table) == 1:  # a single request
        return table, np.zeros(1, np.int32)
    # Each row becomes one integer, with a digit for each column, which sorts as the row does.
    keys: Ints = np.zeros(len(table), np.int64)
    key_limit = 1
    for column in table.T:
        radix = int(column.max(initial=0)) + 2
        if key_limit * radix > 2**62:  # another digit would overflow
            keys, key_limit = _dense_ranks(keys, key_limit)
        keys = keys * radix + (column + 1)
        key_limit *= radix
    inverse, count = _dense_ranks(keys, key_limit)
    representatives = np.empty(count, np.int64)
    representatives[inverse] = np.arange(len(table))
    return table[representatives], inverse.astype(np.int32)


def _dense_ranks(keys: Ints, key_limit: int) -> tuple[Ints, int]:
    """Return the rank of each key among the distinct keys, and the number of those."""
    if key_limit > 8 * len(keys) + 1024:  # sorting is cheaper than a table of every possible key
        distinct, inverse = np.unique(keys, return_inverse=True)
        return inverse, len(distinct)
    used = np.zeros(key_limit, np.bool_)
    used[keys] = True
    ranks = offsets(used)
    return ranks[keys], int(ranks[-1])


@kernel
def renumber(keys: Ints) -> Ints:
    """Replace each key, in place, by its rank among the distinct keys.

    Args:
        keys: Small integers from 0 up.

    Returns:
        How often each old key occurred.
    """
    largest = 0
    for key in keys:
        largest = max(largest, key)
    counts = np.zeros(largest + 1, np.int64)
    for key in keys:
        counts[at(key)] += 1
    ranks = np.empty(largest + 1, np.int32)
    rank = 0
    for key in range(largest + 1):
        ranks[key] = rank
        if counts[key] > 0:
            rank += 1
    for position in range(len(keys)):
        keys[position] = ranks[at(keys[position])]
    return counts
