"""EASE's weights: the B with a zero diagonal that minimises `|X - XB|^2 + sum_j penalties_j |B_j.|^2`.

With `P = (X'X + penalties)^-1`, that is `B_ij = -P_ij / P_jj`.
"""

import numpy as np

from contextrec.kernels.inverse import invert, whole_inverse
from contextrec.kernels.jit import Floats
from contextrec.kernels.products import times_dense
from contextrec.kernels.similarity import lower_similarities, symmetrize
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import parallel_map, spans

FEW_ROWS = 0.75  # rows for each column, under which it is faster to invert rows x rows
LARGEST_RATIO = 200  # of a column's squares to its penalty, past which `1 - M_jj` would lose too many digits


def ridge_weights(x: Sparse, penalties: Floats) -> tuple[Floats, Floats]:
    """Solve for the weights by the faster of two routes.

    Args:
        x: The interactions X, as users x items.
        penalties: The ridge penalty of each item.

    Returns:
        B, and the diagonal of P.

    Raises:
        SettingError: If the penalties are too small for the system to be solved.
    """
    if 0 < x.height < FEW_ROWS * x.width:
        squares = x.column_sums(x.values**2)
        if (squares < LARGEST_RATIO * penalties).all():
            return _by_woodbury(x, penalties)
    return from_gram(lower_similarities(x), penalties)


def from_gram(gram: Floats, penalties: Floats) -> tuple[Floats, Floats]:
    """Solve for the weights from the Gram matrix.

    Args:
        gram: The lower triangle of X'X. It may be overwritten.
        penalties: The ridge penalty of each item.

    Returns:
        B, and the diagonal of P.

    Raises:
        SettingError: If the penalties are too small for the system to be solved.
    """
    inverse = invert(np.require(gram, requirements="W"), ridge=penalties)
    diagonal = inverse.diagonal().copy()
    return symmetrize(inverse, scale=-1 / diagonal), diagonal


def _by_woodbury(x: Sparse, penalties: Floats) -> tuple[Floats, Floats]:
    """Solve by Woodbury's identity, which inverts only rows x rows.

    With `S = X / sqrt(penalties)` and `M = S' (I + SS')^-1 S`, P is `I - M` over the roots of both penalties.
    """
    roots = np.sqrt(penalties).astype(np.float32)
    s_transposed = x.scaled(columns=1 / roots).transposed()
    inverse = whole_inverse(lower_similarities(s_transposed), ridge=1)

    complement = np.empty(x.width, np.float32)  # 1 - M_jj
    right = np.empty((x.height, x.width), np.float32)  # (I + SS')^-1 S, with column j times `root_j / (1 - M_jj)`

    def solve(span: tuple[int, int]) -> None:
        items = slice(*span)
        block = s_transposed.between(*span)
        solved = times_dense(block, inverse)
        complement[items] = 1 - block.row_sums(block.values * solved[block.rows(), block.indices])
        right[:, items] = (solved * (roots[items] / complement[items])[:, None]).T

    parallel_map(solve, spans(x.width, 256))
    weights = times_dense(s_transposed.scaled(rows=1 / roots), right)
    np.fill_diagonal(weights, 0)
    return weights, complement / roots**2
