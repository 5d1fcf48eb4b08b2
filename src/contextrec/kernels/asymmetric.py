"""Stochastic gradient descent for asymmetric SVD, one user at a time."""

import numpy as np

from contextrec.kernels.jit import Floats, Ints, f32, summing_kernel
from contextrec.kernels.sparse import Sparse


@summing_kernel
def epoch(residuals: Sparse, order: Ints, q: Floats, x: Floats, y: Floats, rate: float, regularization: float) -> None:
    """Form p_u once, step each q_i, then step each x_j and y_j once by the summed gradient.

    An epoch so costs ratings x factors. It runs on one thread, since its result depends on the order.
    """
    indptr, items, values, _ = residuals
    size = q.shape[1]
    rate, keep = f32(rate), f32(1 - rate * regularization)
    profile, gradient = np.empty(size, np.float32), np.empty(size, np.float32)
    for user in order:
        first, last = indptr[user], indptr[user + 1]
        norm = f32(1 / np.sqrt(max(last - first, 1)))
        for f in range(size):
            profile[f] = gradient[f] = 0
        for entry in range(first, last):
            j, residual = items[entry], values[entry]
            for f in range(size):
                profile[f] += norm * (residual * x[j, f] + y[j, f])
        for entry in range(first, last):
            i, error = items[entry], values[entry]
            for f in range(size):
                error -= q[i, f] * profile[f]
            for f in range(size):
                gradient[f] += error * q[i, f]
                q[i, f] = keep * q[i, f] + rate * error * profile[f]
        for entry in range(first, last):
            # The summed gradient grows with the history; past this length a full step would overshoot.
            j, step = items[entry], rate * norm * f32(min(1, 3000 / (last - first)))
            weighted = step * values[entry]
            for f in range(size):
                x[j, f] = keep * x[j, f] + weighted * gradient[f]
            for f in range(size):
                y[j, f] = keep * y[j, f] + step * gradient[f]
