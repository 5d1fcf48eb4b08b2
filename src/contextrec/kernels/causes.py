"""Which items of a history a reason cites."""

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints, f32, kernel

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
