"""The leading singular vectors of a sparse matrix."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from contextrec.kernels.blas import blas_threads
from contextrec.kernels.jit import Floats
from contextrec.kernels.products import times_dense
from contextrec.kernels.similarity import lower_similarities
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import parallel_map, spans

BLOCK = 16  # so many vectors cost little more than one in a sparse product
CHUNK = 8192  # long vectors are shared among the threads in chunks of this length


def krylov_size(rank: int) -> int:
    """Return the most basis vectors that are kept in the search for `rank` singular vectors."""
    return BLOCK * (8 * rank // BLOCK + 12)


def singular_vectors(matrix: Sparse, rank: int, seed: int) -> Floats:
    """Find the leading right singular vectors.

    Args:
        matrix: A matrix with sorted rows.
        rank: The most vectors to find.
        seed: The seed of the random start.

    Returns:
        The vectors as columns, the leading one first, without those whose singular value is zero.
    """
    transposed = matrix.transposed()
    if 3 * matrix.height < 2 * matrix.width:  # the shorter side has the shorter basis to keep orthogonal
        left = singular_vectors(transposed, rank, seed)
        right = times_dense(transposed, left)
        return np.asarray(right / np.linalg.norm(right, axis=0))
    return gram_vectors(
        times=lambda block: times_dense(transposed, times_dense(matrix, block)),
        lower=lambda: lower_similarities(matrix),
        width=matrix.width,
        rank=rank,
        seed=seed,
    )


def gram_vectors(
    times: Callable[[Floats], Floats], lower: Callable[[], Floats], width: int, rank: int, seed: int
) -> Floats:
    """Find the leading right singular vectors of a matrix as the eigenvectors of its Gram matrix.

    Args:
        times: Multiplies the Gram matrix by a block of columns.
        lower: Builds its lower triangle. It is called in place of `times` if the matrix is small.
        width: The size of the Gram matrix.
        rank: The most vectors to find.
        seed: The seed of the random start.

    Returns:
        The vectors as columns, the leading one first, without those whose singular value is zero.
    """
    with blas_threads(1):
        if width <= krylov_size(rank) + 2 * BLOCK:
            eigenvalues, vectors = np.linalg.eigh(lower().astype(np.float64))
        else:
            eigenvalues, vectors = _block_lanczos(times, width, rank, np.random.default_rng(seed))
    nonzero = np.flatnonzero(eigenvalues > 1e-6 * eigenvalues[-1])
    leading = nonzero[::-1][:rank]  # eigenvalues come in rising order
    return np.ascontiguousarray(vectors[:, leading], np.float32)


def _block_lanczos(
    times: Callable[[Floats], Floats], width: int, rank: int, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the largest eigenvalues, in rising order, and their vectors. The basis has its vectors as rows."""
    max_size = krylov_size(rank)
    basis = np.empty((max_size, width), np.float32)
    projected = np.zeros((max_size, max_size), np.float32)  # the matrix in that basis; its lower triangle
    noise = random.standard_normal((BLOCK, width), np.float32)
    block = noise
    next_check = 4 * rank + BLOCK  # a check for convergence is too dear to make at every step
    for size in range(BLOCK, max_size + 1, BLOCK):
        old_basis = basis[: size - BLOCK]
        new = slice(size - BLOCK, size)
        # The block was projected off the basis in the last step. In single precision, once is not enough.
        block = _orthonormalize(block)
        _subtract_product(block, _dot_products(block, old_basis), old_basis)
        block = _orthonormalize(block)
        basis[new] = block

        product = times(np.ascontiguousarray(block.T))
        block = np.ascontiguousarray(product.T)
        projected[new, :size] = _dot_products(block, basis[:size])
        magnitude = max(block.max(), -block.min())
        _subtract_product(block, projected[new, :size], basis[:size])

        if size >= next_check or size == max_size:
            eigenvalues, coordinates = np.linalg.eigh(projected[:size, :size])
            eigenvalues = eigenvalues[-rank:]
            coordinates = coordinates[:, -rank:]
            # Only the newest block leads out of the basis, so it alone gives each Ritz vector's residual.
            newest = coordinates[new]
            squared_residuals = np.einsum("br,bc,cr->r", newest, _dot_products(block, block), newest)
            tolerances = 3e-4 * eigenvalues + 1e-7 * eigenvalues[-1]
            if (squared_residuals <= tolerances**2).all():
                break
            next_check = size + rank
        # A trace of noise keeps the block at full rank once the matrix has no new direction left.
        block += (1e-7 * magnitude + 1e-12) * np.roll(noise, size // BLOCK, axis=1)
    return eigenvalues, basis[:size].T @ coordinates


def _orthonormalize(rows: Floats) -> Floats:
    """Return orthonormal rows with the same span, by whitening. Unlike QR, that divides among threads."""
    chunks = _column_chunks(rows)
    # The Gram matrix squares the condition number, so it needs double precision.
    parts = parallel_map(lambda chunk: rows[:, chunk].astype(np.float64), chunks)
    gram = reduce(np.add, parallel_map(lambda part: part @ part.T, parts))
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    eigenvalues = np.maximum(eigenvalues, 1e-14 * eigenvalues[-1])
    whitening = (eigenvectors / np.sqrt(eigenvalues)).T
    out = np.empty_like(rows)

    def whiten(number: int) -> None:
        out[:, chunks[number]] = whitening @ parts[number]

    parallel_map(whiten, range(len(chunks)))
    return out


def _dot_products(rows: Floats, others: Floats) -> Floats:
    """Return `rows @ others.T`."""
    partial_sums = parallel_map(lambda chunk: rows[:, chunk] @ others[:, chunk].T, _column_chunks(rows))
    return np.asarray(reduce(np.add, partial_sums))


def _subtract_product(rows: Floats, coefficients: Floats, others: Floats) -> None:
    """Do `rows -= coefficients @ others`."""

    def subtract(chunk: slice) -> None:
        part = rows[:, chunk]
        part -= coefficients @ others[:, chunk]

    parallel_map(subtract, _column_chunks(rows))


def _column_chunks(rows: Floats) -> list[slice]:
    return [slice(start, stop) for start, stop in spans(rows.shape[1], CHUNK)]
