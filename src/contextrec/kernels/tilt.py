"""Weighing a block of scores by one factor an item."""

import numpy as np

from contextrec.kernels.jit import Floats, f32, kernel


@kernel
def tilt(scores: Floats, factors: Floats) -> None:
    """In place: multiply positive scores by their item's factor and divide negative ones, so that more is better.

    A score of exactly 0 says nothing of its item and no factor can move it, so it becomes NaN.
    """
    for row in range(len(scores)):
        values = scores[row]
        for item in range(len(values)):
            score = values[item]
            moved = score * factors[item] if score > 0 else score / factors[item]
            values[item] = f32(np.nan) if score == 0 else moved
