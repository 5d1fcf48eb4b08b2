"""Inverting a symmetric positive definite matrix.

LAPACK's threads round differently from one count to the next, and a ranker's trees would turn that into other lists.
Their fit therefore holds BLAS to one thread. The work is then cut into bands of a fixed size for our own threads,
which takes about a third longer, and gives the same result to the last bit on any number of them.
"""

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.kernels.blas import blas_threads, is_held_to_one_thread
from contextrec.kernels.jit import Floats
from contextrec.kernels.similarity import symmetrize
from contextrec.kernels.threads import limit_blas, parallel_map, spans

BAND = 256


def invert(lower: Floats, *, ridge: Floats | float) -> Floats:
    """Add `ridge` to the diagonal of a matrix and invert it, in place. Only the lower triangle is read and is right.

    Raises:
        SettingError: The ridge is too small to make the matrix positive definite.
    """
    from scipy.linalg import lapack  # loaded before any limit is set, which then covers its BLAS too

    lower[np.diag_indices(len(lower))] += ridge
    if not is_held_to_one_thread():
        with limit_blas():
            # The transposed view is in Fortran order, which lets LAPACK work in place.
            inverse, _ = lapack.spotri(_cholesky(lower.T, lower=False), lower=False, overwrite_c=True)
        return np.asarray(inverse.T)

    # The sweep operator: sweeping every band turns a matrix into minus its inverse.
    bands = spans(len(lower), BAND)
    with blas_threads(1):
        for band in bands:
            _sweep(lower, band, bands)
    return np.negative(lower, out=lower)


def whole_inverse(lower: Floats, *, ridge: Floats | float) -> Floats:
    """Return the result of `invert` with both triangles filled."""
    inverse = invert(lower, ridge=ridge)
    diagonal = inverse.diagonal().copy()
    symmetrize(inverse, scale=np.ones_like(diagonal))
    np.fill_diagonal(inverse, diagonal)  # `symmetrize` clears it
    return inverse


def _sweep(lower: Floats, pivot: tuple[int, int], bands: list[tuple[int, int]]) -> None:
    """With D the pivot's diagonal block and C its columns, subtract `C D^-1 C'`, and put `C D^-1` in place of C."""
    from scipy.linalg import lapack

    start, stop = pivot
    factor = np.tril(_cholesky(lower[start:stop, start:stop].copy(order="F"), lower=True))
    inverse_factor, _ = lapack.strtri(factor, lower=True)

    # With -I in place of D, and zeros where the columns were, the one update below does both.
    columns = np.vstack(
        [lower[start:stop, :start].T, -np.eye(stop - start, dtype=np.float32), lower[stop:, start:stop]]
    )
    lower[start:stop, :stop] = 0
    lower[stop:, start:stop] = 0
    halves = times_in_bands(columns, inverse_factor.T)

    def update(band: tuple[int, int]) -> None:
        first, end = band
        lower[first:end, :end] -= halves[first:end] @ halves[:end].T

    parallel_map(update, reversed(bands))  # the longest first


def _cholesky(matrix: Floats, *, lower: bool) -> Floats:
    """Overwrite one triangle of a matrix in Fortran order with its Cholesky factor."""
    from scipy.linalg import lapack

    factor, failed = lapack.spotrf(matrix, lower=lower, clean=False, overwrite_a=True)
    if failed:
        text = "The regularization is too small to solve for this data. Raise it."
        raise SettingError(text, code="regularization_too_small")
    return np.asarray(factor)


def times_in_bands(left: Floats, right: Floats) -> Floats:
    """Return the product of two dense matrices."""
    product = np.empty((len(left), right.shape[1]), np.float32)

    def multiply(band: tuple[int, int]) -> None:
        rows = slice(*band)
        np.matmul(left[rows], right, out=product[rows])

    with blas_threads(1):
        parallel_map(multiply, spans(len(left), BAND))
    return product
