"""Searching settings by steps that must gain more than noise would."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from contextrec.kernels.jit import Floats

Value = TypeVar("Value")


def rounded(weight: float) -> float:
    """Round to three digits, so that what is printed is what is used."""
    return float(f"{weight:.3g}")


def gain_lower_bound(gains: Floats, over: Floats, errors: float) -> float:
    """Return the mean of `gains - over`, less so many standard `errors`."""
    if len(gains) < 2:
        return -np.inf
    differences = gains - over
    return float(differences.mean() - errors * differences.std(ddof=1) / len(gains) ** 0.5)


def coordinate_search(
    start: dict[str, Value],
    grid: Mapping[str, Sequence[Value]],
    measure: Callable[[dict[str, Value]], Floats | None],
    errors: float = 0.0,
) -> tuple[dict[str, Value], Floats | None]:
    """Move each setting in turn along its values, for as long as a step gains.

    Args:
        start: The first point. Its values must be in the grid.
        grid: The values of each setting, in order.
        measure: Gives each user's result at a point, or None where there is no time for it.
        errors: The standard errors that a step must gain.

    Returns:
        The best point and its results, which are None if not even the start was measured.
    """
    best, best_gains = start, measure(start)
    if best_gains is None:
        return start, None
    for name, values in grid.items():
        place = values.index(best[name])
        for direction in (values[place + 1 :], values[:place][::-1]):
            for value in direction:
                point = best | {name: value}
                gains = measure(point)
                if gains is None or gain_lower_bound(gains, best_gains, errors) <= 0:
                    break
                best, best_gains = point, gains
            if best[name] != values[place]:
                break  # it gained on the way up, so the way down is not tried
    return best, best_gains
