"""One side of implicit alternating least squares, by preconditioned conjugate gradients."""

import numpy as np

from contextrec.kernels.blas import blas_threads
from contextrec.kernels.jit import Floats, Ints, f32, summing_kernel
from contextrec.kernels.simd import weighted_rows_16, weighted_rows_64
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import over_rows, run, spans

BLOCK_ROWS = 2048
TOLERANCE = 1e-11  # on the squared, preconditioned residual, relative to its start


def rotate(fixed: Floats, other: Floats, factors: int) -> Floats:
    """Turn both sides in place so that the Gram matrix of `fixed` is diagonal, and return that diagonal."""
    blocks = [fixed[start:stop] for start, stop in spans(len(fixed), BLOCK_ROWS)]
    axes, diagonal = np.eye(fixed.shape[1], dtype=np.float32), np.zeros(fixed.shape[1], np.float32)
    with blas_threads(1):
        gram = np.array(run(lambda block: block.T @ block, blocks), np.float64).sum(axis=0)
        diagonal[:factors], axes[:factors, :factors] = np.linalg.eigh(gram[:factors, :factors])
        blocks += [other[start:stop] for start, stop in spans(len(other), BLOCK_ROWS)]
        run(lambda block: np.copyto(block, block @ axes), blocks)
    return np.maximum(diagonal, 0)


def solve_rows(confidences: Sparse, fixed: Floats, diagonal: Floats, steps: int, rows: Floats) -> None:
    """Move each of `rows` towards the x that solves `(D + sum_j c_j y_j y_j') x = sum_j c_j y_j`.

    The caller rotates the factors y so that their Gram matrix plus the penalty is the `diagonal` D, which then is
    both free to apply and a good preconditioner. Rows are `aligned`, with zeros in the spare columns.
    """
    over_rows(_solve_rows, confidences.indptr, confidences, fixed, diagonal, steps, rows, cost=fixed.shape[1] * steps)


@summing_kernel
def _solve_rows(
    start: int, stop: int, confidences: Sparse, fixed: Floats, diagonal: Floats, steps: int, rows: Floats
) -> None:
    size, longest = fixed.shape[1], 0
    for row in range(start, stop):
        longest = max(longest, confidences.indptr[row + 1] - confidences.indptr[row])
    weights = np.empty(longest + 3, np.float32)
    residual = np.empty(size, np.float32)
    direction = np.empty(size, np.float32)
    image = np.empty(size, np.float32)
    for row in range(start, stop):
        x = rows[row]
        indices = confidences.indices[confidences.indptr[row] : confidences.indptr[row + 1]]
        values = confidences.values[confidences.indptr[row] : confidences.indptr[row + 1]]
        _dot_rows(weights, fixed, indices, x)
        for j in range(len(indices)):
            weights[j] = values[j] - values[j] * weights[j]
        _combine(residual, fixed, indices, weights)
        error = f32(0)
        for f in range(size):
            residual[f] -= diagonal[f] * x[f]
            direction[f] = residual[f] / diagonal[f]
            error += residual[f] * direction[f]
        enough = max(TOLERANCE * float(error), 1e-25)
        for _ in range(steps):
            if error <= enough:
                break
            _dot_rows(weights, fixed, indices, direction)
            for j in range(len(indices)):
                weights[j] *= values[j]
            _combine(image, fixed, indices, weights)
            curvature, previous, error = f32(0), error, f32(0)
            for f in range(size):
                image[f] += diagonal[f] * direction[f]
                curvature += direction[f] * image[f]
            step = previous / curvature
            for f in range(size):
                x[f] += step * direction[f]
                residual[f] -= step * image[f]
                image[f] = residual[f] / diagonal[f]
                error += residual[f] * image[f]
            for f in range(size):
                direction[f] = image[f] + error / previous * direction[f]


@summing_kernel
def _combine(out: Floats, fixed: Floats, indices: Ints, weights: Floats) -> None:
    wide = len(out) // 64 * 64
    for column in range(0, wide, 64):
        weighted_rows_64(out, column, fixed, column, indices, weights, (0, len(indices)))
    for column in range(wide, len(out), 16):
        weighted_rows_16(out, column, fixed, column, indices, weights, (0, len(indices)))


@summing_kernel
def _dot_rows(out: Floats, fixed: Floats, indices: Ints, x: Floats) -> None:
    # Four rows at a time share the loads of x and hide the latency of the horizontal sums.
    last = len(indices) - 1
    for j in range(0, len(indices), 4):
        a, b, c, d = (indices[j], indices[min(j + 1, last)], indices[min(j + 2, last)], indices[min(j + 3, last)])
        first = second = third = fourth = f32(0)
        for f in range(len(x)):
            first += fixed[a, f] * x[f]
            second += fixed[b, f] * x[f]
            third += fixed[c, f] * x[f]
            fourth += fixed[d, f] * x[f]
        out[j], out[j + 1], out[j + 2], out[j + 3] = first, second, third, fourth
