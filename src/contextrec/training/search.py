"""Searching settings by steps that must gain more than noise would."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from contextrec.kernels.jit import Floats

Point = TypeVar("Point")


def rounded(weight: float) -> float:
    """To three digits, so that what is printed is what is used."""
    return float(f"{weight:.3g}")


def gain_lower_bound(gains: Floats, over: Floats, errors: float) -> float:
    """The mean paired gain, less that many standard errors."""
    if len(gains) < 2:
        return -np.inf
    differences = gains - over
    return float(differences.mean() - errors * differences.std(ddof=1) / len(gains) ** 0.5)


def coordinate_search(
    start: dict[str, Point],
    grid: dict[str, Sequence[Point]],
    measure: Callable[[dict[str, Point]], Floats | None],
    errors: float = 0.0,
) -> tuple[dict[str, Point], Floats | None]:
    """Walk each setting's ladder in turn for as long as a step leads by `errors`.

    `measure` gives None where there is no time for a point.
    """
    best, gains = start, measure(start)
    for name, ladder in grid.items() if gains is not None else ():
        for step in (1, -1):
            moved = False
            while 0 <= (place := ladder.index(best[name]) + step) < len(ladder):
                found = measure(point := best | {name: ladder[place]})
                if found is None or gains is None or gain_lower_bound(found, gains, errors) <= 0:
                    break
                best, gains, moved = point, found, True
            if moved:
                break
    return best, gains
