"""EASE's weights: the B with a zero diagonal that minimises `|X - XB|^2 + sum_j penalties_j |B_j.|^2`.

With `P = (X'X + penalties)^-1`, that is `B_ij = -P_ij / P_jj`. Each function returns B and the diagonal of P.
"""

import numpy as np

from contextrec.errors import SettingError
from contextrec.kernels.jit import Floats
from contextrec.kernels.products import times_dense
from contextrec.kernels.similarity import mirrored, triangle
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import limit_blas, run, spans

FEW_ROWS = 0.75  # of the columns
LARGEST_RATIO = 200  # of a column's squares to its penalty, past which `1 - M_jj` would lose too many digits


def ridge_weights(x: Sparse, penalties: Floats) -> tuple[Floats, Floats]:
    if x.height < FEW_ROWS * x.width and (x.column_sums(x.values**2) < LARGEST_RATIO * penalties).all():
        return _from_rows(x, penalties)
    return from_gram(triangle(x), penalties)


def from_gram(gram: Floats, penalties: Floats) -> tuple[Floats, Floats]:
    """`gram` is the lower half of X'X, and may be overwritten."""
    inverse = _inverse(np.require(gram, requirements="W"), penalties)
    diagonal = inverse.diagonal().copy()
    return mirrored(inverse, -1 / diagonal), diagonal


def _from_rows(x: Sparse, penalties: Floats) -> tuple[Floats, Floats]:
    """By Woodbury's identity, which inverts only rows x rows.

    With `S = X / sqrt(penalties)` and `M = S' (I + SS')^-1 S`, P is `I - M` over the roots of both penalties.
    """
    roots = np.sqrt(penalties).astype(np.float32)
    columns = x.scaled(columns=1 / roots).transposed()
    inverse = _inverse(triangle(columns), 1)
    own = inverse.diagonal().copy()
    np.fill_diagonal(mirrored(inverse, np.ones_like(own)), own)
    rest, right = np.empty(x.width, np.float32), np.empty((x.height, x.width), np.float32)

    def solve(span: tuple[int, int]) -> None:
        block, part = slice(*span), columns.between(*span)
        solved = times_dense(part, inverse)
        rest[block] = 1 - part.row_sums(part.values * solved[part.rows(), part.indices])
        right[:, block] = (solved * (roots[block] / rest[block])[:, None]).T

    run(solve, spans(x.width, 256))
    weights = times_dense(columns.scaled(rows=1 / roots), right)
    np.fill_diagonal(weights, 0)
    return weights, rest / roots**2


def _inverse(lower: Floats, added: Floats | float) -> Floats:
    """In place: the lower half of the inverse, once the diagonal has been `added` to."""
    from scipy.linalg import lapack

    lower[np.diag_indices(len(lower))] += added
    with limit_blas():
        # The transposed view is in Fortran order, which lets LAPACK work in place.
        factor, failed = lapack.spotrf(lower.T, lower=False, clean=False, overwrite_a=True)
        if not failed:
            inverse, failed = lapack.spotri(factor, lower=False, overwrite_c=True)
    if failed:
        raise SettingError("The regularization is too small to solve for this data. Raise it.")
    return np.asarray(inverse.T)
