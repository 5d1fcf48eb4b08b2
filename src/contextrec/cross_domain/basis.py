"""The directions of taste among a domain's items, learned with differential privacy by noisy power iteration.

The input is `held`, a matrix of users x slots with a 1 where the user has an item of that slot. Two steps read it, and
both add noise: the counts and `power_step`. All else works on their results, and so costs no privacy.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from contextrec.cross_domain.noise import standard_normal
from contextrec.kernels.jit import Floats, Ints

SLOTS = 2**16
"""Items are hashed to a fixed set of slots, so that which items exist decides nothing."""
DIMENSIONS = 6
COUNTS_SHARE, ITERATION_SHARE = 0.1, 0.5
"""Of the privacy budget. The users' vectors get the rest."""
ROUNDS = 20
MOMENTUM = 0.75
EMPTY_SLOTS_SHARE = 0.2
LONGEST_PROFILE = 1.5
# When a user with n slots gains one, its row gains a profile, of length c = LONGEST_PROFILE at most. The n other rows
# each move by at most 1 / sqrt(n + 1) + c * (1 - sqrt(n / (n + 1))), and sqrt(n) times that peaks at 1.215, for n = 3.
STEP_SENSITIVITY = math.hypot(LONGEST_PROFILE, 1.22)


class Basis(NamedTuple):
    """One direction, of length 1 at most, for each of the slots that are clearly in use."""

    slots: Ints
    directions: Floats


def private_basis(held: csr_array, secret: bytes, scale: float) -> Basis:
    """Approximate the leading singular vectors of `held`, other than popularity.

    Args:
        held: Users x `SLOTS`, of zeros and ones.
        secret: What the noise is derived from.
        scale: The result of `noise_scale` for the whole budget.

    Returns:
        The basis. It has no slots if the data is too small for this much noise.
    """
    counts_noise = scale / math.sqrt(COUNTS_SHARE)
    counts = held.sum(axis=0) + counts_noise * standard_normal(secret, "counts", SLOTS)
    slots = _slots_in_use(counts / counts_noise)
    if not len(slots):
        return Basis(slots, np.zeros((0, DIMENSIONS)))

    held, counts = held[:, slots], counts[slots]
    step_noise = scale * STEP_SENSITIVITY / math.sqrt(ITERATION_SHARE / ROUNDS)
    estimate = standard_normal(secret, "start", len(slots), DIMENSIONS)
    for step in range(ROUNDS):
        noise = step_noise * standard_normal(secret, f"step {step}", len(slots), DIMENSIONS)
        # Momentum averages the noise of several rounds.
        estimate = MOMENTUM * estimate + power_step(held, _directions(estimate, counts)) + noise
    return Basis(slots, _directions(estimate, counts))


def power_step(held: csr_array, directions: Floats) -> Floats:
    """Return each slot's sum of its users' profiles. One cell of `held` moves it by `STEP_SENSITIVITY` at most."""
    sizes = np.maximum(held.sum(axis=1), 1)
    profiles = (held @ directions) / np.sqrt(sizes)[:, None]
    lengths = np.linalg.norm(profiles, axis=1, keepdims=True)
    profiles *= LONGEST_PROFILE / np.maximum(lengths, LONGEST_PROFILE)
    return np.asarray(held.T @ profiles)


def _slots_in_use(z_scores: Floats) -> Ints:
    """The Benjamini-Hochberg rule: the most slots of which only `EMPTY_SLOTS_SHARE` are expected to be empty."""
    order = np.argsort(-z_scores)
    expected_empty = SLOTS * ndtr(-z_scores[order])
    acceptable = np.flatnonzero(expected_empty <= EMPTY_SLOTS_SHARE * np.arange(1, SLOTS + 1))
    return np.sort(order[: acceptable.max(initial=-1) + 1])


def _directions(estimate: Floats, counts: Floats) -> Floats:
    """The estimate centred on the average event, with its columns made orthogonal and then its rows of length 1."""
    centered = estimate - np.average(estimate, axis=0, weights=counts)
    left, _, right = np.linalg.svd(centered, full_matrices=False)
    orthogonal = left @ right
    return np.asarray(orthogonal / np.maximum(np.linalg.norm(orthogonal, axis=1, keepdims=True), 1e-12))
