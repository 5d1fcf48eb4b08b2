"""The leading singular vectors of a sparse matrix."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from contextrec.kernels.blas import blas_threads
from contextrec.kernels.jit import Floats
from contextrec.kernels.products import times_dense
from contextrec.kernels.similarity import triangle
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import run, spans

BLOCK = 16
STRETCH = 8192  # long vectors are shared among the threads in stretches of this length


def krylov_size(rank: int) -> int:
    """The most basis vectors that `singular_vectors` keeps."""
    return BLOCK * (8 * rank // BLOCK + 12)


def singular_vectors(matrix: Sparse, rank: int, seed: int) -> Floats:
    """The leading right singular vectors as columns, without those whose singular value is zero."""
    transposed = matrix.transposed()
    if 3 * matrix.height < 2 * matrix.width:  # the shorter side has the shorter basis to keep orthogonal
        right = times_dense(transposed, singular_vectors(transposed, rank, seed))
        return np.asarray(right / np.linalg.norm(right, axis=0))
    return gram_vectors(
        lambda block: times_dense(transposed, times_dense(matrix, block)),
        lambda: triangle(matrix),
        matrix.width,
        rank,
        seed,
    )


def gram_vectors(
    times: Callable[[Floats], Floats], lower: Callable[[], Floats], width: int, rank: int, seed: int
) -> Floats:
    """The same, from the Gram matrix: as its product with a block of columns or, if it is small, its lower half."""
    with blas_threads(1):
        if width <= krylov_size(rank) + 2 * BLOCK:
            squares, vectors = np.linalg.eigh(lower().astype(np.float64))
        else:
            squares, vectors = _block_lanczos(times, width, rank, np.random.default_rng(seed))
    kept = np.flatnonzero(squares > 1e-6 * squares[-1])[::-1][:rank]
    return np.ascontiguousarray(vectors[:, kept], np.float32)


def _block_lanczos(
    times: Callable[[Floats], Floats], width: int, rank: int, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Sixteen vectors cost little more than one in a sparse product, so the basis grows by blocks."""
    most = krylov_size(rank)
    basis = np.empty((most, width), np.float32)
    projected = np.zeros((most, most), np.float32)
    noise = random.standard_normal((BLOCK, width), np.float32)
    block, check = noise, 4 * rank + BLOCK
    for size in range(BLOCK, most + 1, BLOCK):
        old, new = basis[: size - BLOCK], slice(size - BLOCK, size)
        block = _orthonormal(block)
        basis[new] = block = _orthonormal(_less(block, _dots(block, old), old))
        block = np.ascontiguousarray(times(np.ascontiguousarray(block.T)).T)
        projected[new, :size] = _dots(block, basis[:size])
        scale = max(block.max(), -block.min())
        block = _less(block, projected[new, :size], basis[:size])
        if size >= check or size == most:
            squares, mix = (part[..., -rank:] for part in np.linalg.eigh(projected[:size, :size]))
            residuals = np.einsum("br,bc,cr->r", mix[new], _dots(block, block), mix[new])
            if (residuals <= (3e-4 * squares + 1e-7 * squares[-1]) ** 2).all():
                break
            check = size + rank
        # A trace of noise keeps the block at full rank once the matrix has no new direction left.
        block += (1e-7 * scale + 1e-12) * np.roll(noise, size // BLOCK, axis=1)
    return squares, basis[:size].T @ mix


def _orthonormal(rows: Floats) -> Floats:
    parts = run(lambda part: rows[:, part].astype(np.float64), stretches := _stretches(rows))
    squares, axes = np.linalg.eigh(reduce(np.add, run(lambda exact: exact @ exact.T, parts)))
    turn, out = (axes / np.sqrt(np.maximum(squares, 1e-14 * squares[-1]))).T, np.empty_like(rows)
    run(lambda job: np.copyto(out[:, job[0]], turn @ job[1]), zip(stretches, parts, strict=True))
    return out


def _dots(rows: Floats, others: Floats) -> Floats:
    """`rows @ others.T`."""
    return np.asarray(reduce(np.add, run(lambda part: rows[:, part] @ others[:, part].T, _stretches(rows))))


def _less(rows: Floats, mix: Floats, others: Floats) -> Floats:
    """In place: `rows - mix @ others`."""
    run(lambda part: np.subtract(rows[:, part], mix @ others[:, part], out=rows[:, part]), _stretches(rows))
    return rows


def _stretches(rows: Floats) -> list[slice]:
    return [slice(*span) for span in spans(rows.shape[1], STRETCH)]
