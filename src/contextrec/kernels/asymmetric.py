"""Stochastic gradient descent for asymmetric SVD, one user at a time."""

import numpy as np

from contextrec.kernels.jit import Floats, Ints, f32, summing_kernel
from contextrec.kernels.sparse import Sparse

LONG_HISTORY = 3000  # the summed gradient grows with the history; past this length a full step would overshoot


@summing_kernel
def epoch(residuals: Sparse, order: Ints, q: Floats, x: Floats, y: Floats, rate: float, regularization: float) -> None:
    """Train on every user once, in place, for the prediction `q_i . p_u` with `p_u = sum_j (r_uj x_j + y_j) / sqrt(n)`.

    For each user it forms p_u once, steps each q_i, and then steps each x_j and y_j once by the summed gradient.
    An epoch so costs ratings x factors. It runs on one thread, since its result depends on the order.

    Args:
        residuals: The ratings less their baseline, r, as users x items.
        order: The users, in the order of training.
        q: The factors of each item as a target.
        x: The factors of each item as an explicit rating in a history.
        y: The factors of each item as implicit feedback in a history.
        rate: The learning rate.
        regularization: The weight decay.
    """
    indptr, items, values, _ = residuals
    size = q.shape[1]
    decay = f32(1 - rate * regularization)
    rate = f32(rate)
    profile = np.empty(size, np.float32)
    gradient = np.empty(size, np.float32)
    for user in order:
        first = indptr[user]
        last = indptr[user + 1]
        norm = f32(1 / np.sqrt(max(last - first, 1)))
        profile.fill(0)
        gradient.fill(0)

        for entry in range(first, last):
            j = items[entry]
            residual = values[entry]
            for f in range(size):
                profile[f] += norm * (residual * x[j, f] + y[j, f])

        for entry in range(first, last):
            i = items[entry]
            error = values[entry]
            for f in range(size):
                error -= q[i, f] * profile[f]
            for f in range(size):
                gradient[f] += error * q[i, f]
                q[i, f] = decay * q[i, f] + rate * error * profile[f]

        for entry in range(first, last):
            j = items[entry]
            step = rate * norm * f32(min(1, LONG_HISTORY / (last - first)))
            weighted_step = step * values[entry]
            for f in range(size):
                x[j, f] = decay * x[j, f] + weighted_step * gradient[f]
            for f in range(size):
                y[j, f] = decay * y[j, f] + step * gradient[f]
