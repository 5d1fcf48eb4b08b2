"""Which items of a history a reason cites, and the counts behind it."""

from typing import Any

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints, at, f32, kernel

NEGLIGIBLE = 0.1  # a contribution under this share of another is not worth citing beside it


@kernel
def two_largest(values: Floats, preferred: Flags) -> tuple[Ints, Floats]:
    """Find the two largest positive contributions in each row.

    A column that is not preferred is given, alone, only where it is ten times any that is.
    A second under a tenth of the first is left out.

    Args:
        values: The contributions, as listed items x history items.
        preferred: For each column, whether it makes a good reason, as a liked item does.

    Returns:
        Each row's two columns, with -1 for none; and the sum of each row's positive values.
    """
    columns = np.empty((len(values), 2), np.int64)
    totals = np.zeros(len(values), np.float32)
    for row in range(len(values)):
        first = second = other = -1  # `other` is the best column that is not preferred
        first_value = second_value = other_value = f32(0)
        for column in range(values.shape[1]):
            value = values[row, column]
            totals[row] += max(value, f32(0))
            if not preferred[column]:
                if value > other_value:
                    other, other_value = column, value
            elif value > first_value:
                second, second_value = first, first_value
                first, first_value = column, value
            elif value > second_value:
                second, second_value = column, value
        if first < 0 or first_value < NEGLIGIBLE * other_value:
            first = other
            second = -1
        elif second_value < NEGLIGIBLE * first_value:
            second = -1
        columns[row, 0] = first
        columns[row, 1] = second
    return columns, totals


@kernel
def sum_by_column(terms: Floats, weights: Floats, columns: Ints, width: int) -> Floats:
    """Return listed items x `width` columns, to which each row of `terms` adds itself, times its weight.

    Args:
        terms: Rows x listed items.
        weights: One for each row.
        columns: The column of the result that each row adds to.
        width: The number of columns.
    """
    sums = np.zeros((terms.shape[1], width), np.float32)
    for row in range(len(terms)):
        for item in range(terms.shape[1]):
            sums[item, columns[row]] += weights[row] * terms[row, item]
    return sums


@kernel
def count_followers(earlier: Ints, later: Ints, step_user: Ints, most_steps: int) -> int:
    """Count the users who have one of the steps `later` at most so many steps after one of the steps `earlier`.

    Both lists are sorted, and each user's steps are numbered in a row.
    """
    count = 0
    last_user = -1
    first = second = 0
    while first < len(earlier) and second < len(later):
        gap: Any = np.int64(later[at(second)]) - np.int64(earlier[at(first)])
        if at(gap - 1) < at(most_steps):  # one test, and a rare one: a gap under 1 wraps round
            user = step_user[earlier[at(first)]]
            if user != last_user and user == step_user[later[at(second)]]:
                count += 1
                last_user = user
        first += gap > 0
        second += gap <= 0
    return count
