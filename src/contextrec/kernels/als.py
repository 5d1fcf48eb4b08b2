"""One side of implicit alternating least squares, by preconditioned conjugate gradients."""

import numpy as np

from contextrec.kernels.blas import blas_threads
from contextrec.kernels.jit import Floats, Ints, f32, subroutine, summing_kernel, summing_subroutine
from contextrec.kernels.simd import weighted_rows_16, weighted_rows_64
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import over_rows, parallel_map, spans

BLOCK_ROWS = 2048
TOLERANCE = 1e-11  # on the squared, preconditioned residual, relative to its start


def rotate(fixed: Floats, other: Floats, factors: int) -> Floats:
    """Rotate both factor matrices in place so that the Gram matrix of `fixed` is diagonal. Scores do not change.

    Args:
        fixed: The factors that the next step holds fixed, one vector a row.
        other: The factors that it solves for.
        factors: The number of columns in use. The rest are padding.

    Returns:
        The diagonal of that Gram matrix, with 0 for the padding.
    """
    width = fixed.shape[1]
    eigenvalues = np.zeros(width, np.float32)
    eigenvectors = np.eye(width, dtype=np.float32)
    with blas_threads(1):
        partial_grams = parallel_map(lambda block: block.T @ block, _row_blocks(fixed))
        gram = np.array(partial_grams, np.float64).sum(axis=0)
        eigenvalues[:factors], eigenvectors[:factors, :factors] = np.linalg.eigh(gram[:factors, :factors])
        parallel_map(lambda block: np.copyto(block, block @ eigenvectors), _row_blocks(fixed) + _row_blocks(other))
    return np.maximum(eigenvalues, 0)  # rounding can leave one just below 0


def _row_blocks(matrix: Floats) -> list[Floats]:
    # The size is fixed, so that sums do not depend on the number of threads.
    return [matrix[start:stop] for start, stop in spans(len(matrix), BLOCK_ROWS)]


def solve_rows(confidences: Sparse, fixed: Floats, diagonal: Floats, steps: int, rows: Floats) -> None:
    """Move each of `rows` towards the x that solves `(D + sum_j c_j y_j y_j') x = sum_j c_j y_j`.

    Args:
        confidences: The weights c, with one row for each of `rows`.
        fixed: The factors y, after `rotate`. They are `aligned`, with zeros in the spare columns.
        diagonal: D, the Gram matrix of y plus the penalty. It is both cheap to apply and a good preconditioner.
        steps: The most steps of conjugate gradients for a row.
        rows: The starting points, as wide as `fixed`. They are updated in place.
    """
    over_rows(_solve_rows, confidences.indptr, confidences, fixed, diagonal, steps, rows, cost=fixed.shape[1] * steps)


@summing_kernel
def _solve_rows(
    start: int, stop: int, confidences: Sparse, fixed: Floats, diagonal: Floats, steps: int, rows: Floats
) -> None:
    size = fixed.shape[1]
    longest = _longest_row(confidences.indptr[start : stop + 1])
    weights = np.empty(longest + 3, np.float32)  # `_dot_rows` writes four at a time
    residual = np.empty(size, np.float32)
    direction = np.empty(size, np.float32)
    product = np.empty(size, np.float32)
    for row in range(start, stop):
        x = rows[row]
        indices = confidences.indices[confidences.indptr[row] : confidences.indptr[row + 1]]
        values = confidences.values[confidences.indptr[row] : confidences.indptr[row + 1]]

        # The residual is `sum_j c_j (1 - y_j . x) y_j - D x`.
        _dot_rows(weights, fixed, indices, x)
        for j in range(len(indices)):
            weights[j] = values[j] - values[j] * weights[j]
        _weighted_sum(residual, fixed, indices, weights)
        error = f32(0)
        for f in range(size):
            residual[f] -= diagonal[f] * x[f]
            direction[f] = residual[f] / diagonal[f]
            error += residual[f] * direction[f]

        target_error = max(TOLERANCE * float(error), 1e-25)
        for _ in range(steps):
            if error <= target_error:
                break
            # The system's matrix times the direction, without forming that matrix.
            _dot_rows(weights, fixed, indices, direction)
            for j in range(len(indices)):
                weights[j] *= values[j]
            _weighted_sum(product, fixed, indices, weights)
            curvature = f32(0)
            for f in range(size):
                product[f] += diagonal[f] * direction[f]
                curvature += direction[f] * product[f]

            previous_error = error
            error = f32(0)
            step = previous_error / curvature
            for f in range(size):
                x[f] += step * direction[f]
                residual[f] -= step * product[f]
                product[f] = residual[f] / diagonal[f]  # its room now holds the preconditioned residual
                error += residual[f] * product[f]
            for f in range(size):
                direction[f] = product[f] + error / previous_error * direction[f]


@subroutine
def _longest_row(indptr: Ints) -> int:
    longest = 0
    for row in range(len(indptr) - 1):
        longest = max(longest, indptr[row + 1] - indptr[row])
    return longest


@summing_subroutine
def _weighted_sum(out: Floats, fixed: Floats, indices: Ints, weights: Floats) -> None:
    """Set `out = weights @ fixed[indices]`, in strips of 64 columns and then of 16."""
    wide_end = len(out) // 64 * 64
    for column in range(0, wide_end, 64):
        weighted_rows_64(out, column, fixed, column, indices, weights, (0, len(indices)))
    for column in range(wide_end, len(out), 16):
        weighted_rows_16(out, column, fixed, column, indices, weights, (0, len(indices)))


@summing_subroutine
def _dot_rows(out: Floats, fixed: Floats, indices: Ints, x: Floats) -> None:
    """Set `out = fixed[indices] @ x`. Up to three more cells of `out` are overwritten."""
    # Four rows at a time share the loads of x and hide the latency of the horizontal sums.
    last = len(indices) - 1
    for j in range(0, len(indices), 4):
        row_0 = indices[j]
        row_1 = indices[min(j + 1, last)]
        row_2 = indices[min(j + 2, last)]
        row_3 = indices[min(j + 3, last)]
        dot_0 = dot_1 = dot_2 = dot_3 = f32(0)
        for f in range(len(x)):
            dot_0 += fixed[row_0, f] * x[f]
            dot_1 += fixed[row_1, f] * x[f]
            dot_2 += fixed[row_2, f] * x[f]
            dot_3 += fixed[row_3, f] * x[f]
        out[j] = dot_0
        out[j + 1] = dot_1
        out[j + 2] = dot_2
        out[j + 3] = dot_3
