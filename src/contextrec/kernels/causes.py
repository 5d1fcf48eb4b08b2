"""Which items of a history a reason cites."""

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints, f32, kernel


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
