"""Inverting a symmetric positive definite matrix, with the same result to the last bit on any number of threads.

LAPACK's threads round differently from one count to the next, and a ranker's trees would turn that into other lists.
Here the work is cut into bands of a fixed size, and BLAS does each band on one thread.
"""

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.kernels.blas import blas_threads
from contextrec.kernels.jit import Floats
from contextrec.kernels.similarity import symmetrize
from contextrec.kernels.threads import parallel_map, spans

BAND = 256


def invert(lower: Floats, *, ridge: Floats | float) -> Floats:
    """Add `ridge` to the diagonal of a matrix and invert it, in place. Only the lower triangle is read and is right.

    This is the sweep operator, a band at a time. Sweeping every band turns a matrix into minus its inverse.

    Raises:
        SettingError: The ridge is too small to make the matrix positive definite.
    """
    import scipy.linalg  # noqa: F401 (loaded first, so that the limit covers its BLAS too)

    lower[np.diag_indices(len(lower))] += ridge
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
    factor, failed = lapack.spotrf(lower[start:stop, start:stop], lower=True)
    if failed:
        text = "The regularization is too small to solve for this data. Raise it."
        raise SettingError(text, code="regularization_too_small")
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


def times_in_bands(left: Floats, right: Floats) -> Floats:
    """Return the product of two dense matrices."""
    product = np.empty((len(left), right.shape[1]), np.float32)

    def multiply(band: tuple[int, int]) -> None:
        rows = slice(*band)
        np.matmul(left[rows], right, out=product[rows])

    with blas_threads(1):
        parallel_map(multiply, spans(len(left), BAND))
    return product
