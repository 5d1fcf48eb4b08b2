"""A node's private taste vectors. `docs/privacy.md` states their guarantee.

They depend only on which user has which item: not on ratings, repeats, times or the scale. Each such pair enters one
noisy release, and all answers are read from the releases, so more questions reveal nothing more.
"""

import hashlib
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import chdtri

from contextrec.cross_domain.basis import COUNTS_SHARE, DIMENSIONS, ITERATION_SHARE, SLOTS, Basis, private_basis
from contextrec.cross_domain.noise import noise_scale, standard_normal
from contextrec.data.dataset import Dataset
from contextrec.kernels.blas import blas_threads
from contextrec.kernels.jit import Floats

Fingerprints = NDArray[np.uint64]

VECTORS_SHARE = 1 - COUNTS_SHARE - ITERATION_SHARE
SECRET_BYTES = 32
GRID = 1 / 8
"""Vectors are rounded to this, since the last bits of a noisy float can betray the exact value."""
CHANCE = 0.01
"""How often noise alone makes a vector long enough to be kept."""


def fingerprints(ids: Sequence[str]) -> Fingerprints:
    """Return a number for each id that is the same in every data set and process."""
    digests = (hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest() for text in ids)
    return np.frombuffer(b"".join(digests), "<u8")


def pairs_of(data: Dataset) -> pl.DataFrame:
    """Return the distinct `user` and `item` pairs of the events, as fingerprints."""
    matrix, _ = data.pairs
    users, items = fingerprints(data.users.ids), fingerprints(data.items.ids)
    return pl.DataFrame({"user": users[matrix.rows()], "item": items[matrix.indices]})


@dataclass(frozen=True, eq=False)
class Tastes:
    """The releases so far. Only `dimensions` and the result of `of` may leave the node.

    Attributes:
        secret: What the noise of the basis and of the first release is derived from.
        epsilon: The bound for each pair.
        scale: The result of `noise_scale` for it.
        basis: The items' directions, which the first release fixes.
        release_secrets: What each release's noise is derived from.
        users: The sorted fingerprints of the users who have been in a release.
        vectors: Their vectors, in standard deviations of one release's noise.
        removed: The users who get no vector, since they have left the data.
    """

    secret: bytes = field(repr=False)
    epsilon: float
    scale: float
    basis: Basis = field(repr=False)
    release_secrets: tuple[bytes, ...] = field(repr=False)
    users: Fingerprints = field(repr=False)
    vectors: Floats = field(repr=False)
    removed: Fingerprints = field(repr=False)

    @classmethod
    def draw(cls, pairs: pl.DataFrame, epsilon: float, secret: bytes | None = None) -> "Tastes":
        """Learn a basis and make the first release. Every draw on the same pairs spends `epsilon` again.

        Args:
            pairs: As from `pairs_of`.
            epsilon: The bound for each pair.
            secret: For experiments that must repeat. A node leaves it out, and gets a random one.

        Raises:
            SettingError: If `epsilon` is out of range.
        """
        secret = secret or secrets.token_bytes(SECRET_BYTES)
        scale = noise_scale(epsilon)
        nobody = np.zeros(0, np.uint64)
        with blas_threads(1):
            basis = private_basis(_held(pairs, np.unique(pairs["user"].to_numpy())), secret, scale)
        unreleased = cls(
            secret,
            epsilon,
            scale,
            basis,
            release_secrets=(),
            users=nobody,
            vectors=np.zeros((0, DIMENSIONS)),
            removed=nobody,
        )
        return unreleased.with_release(pairs)

    def with_release(self, pairs: pl.DataFrame) -> "Tastes":
        """Add pairs that no release has held. Every id gets new noise, so that who has new pairs stays hidden."""
        users = np.union1d(self.users, pairs["user"].to_numpy())
        sums = _held(pairs, users)[:, self.basis.slots] @ self.basis.directions
        deviation = self.scale / math.sqrt(VECTORS_SHARE)  # a pair moves one sum, by a length of 1 at most
        # A state that was copied, or restored from a backup, may make this release again with other pairs. If it
        # used the same noise, the difference of the two answers would be exact. So each refresh has a new secret.
        secret = secrets.token_bytes(SECRET_BYTES) if self.release_secrets else self.secret
        vectors = self._vectors(users) + _released(sums / deviation, users, secret, self.releases)
        return replace(self, release_secrets=(*self.release_secrets, secret), users=users, vectors=vectors)

    def without(self, users: Fingerprints) -> "Tastes":
        """Drop these users' vectors. Answering with their noise alone would reveal their exact sums by subtraction."""
        removed = np.union1d(self.removed, users)
        kept = ~np.isin(self.users, removed)
        return replace(self, users=self.users[kept], vectors=self.vectors[kept], removed=removed)

    @property
    def releases(self) -> int:
        """How many releases there have been."""
        return len(self.release_secrets)

    @property
    def dimensions(self) -> list[str]:
        """Names that no other draw has, so that a model can tell whether it was fitted to this basis."""
        draw = hashlib.shake_256(self.secret + b"name").hexdigest(6)
        return [f"{draw}-{dimension}" for dimension in range(DIMENSIONS)]

    def of(self, ids: Sequence[str]) -> Floats:
        """Return one vector for each id, of zeros where there is nothing to tell."""
        return self._vectors(fingerprints(ids))

    def _vectors(self, users: Fingerprints) -> Floats:
        # An id that was in no release is treated exactly as a user with no pairs.
        vectors = np.zeros((len(users), DIMENSIONS))
        for release, secret in enumerate(self.release_secrets):
            vectors += _released(np.zeros_like(vectors), users, secret, release)
        places = np.searchsorted(self.users, users)
        held = places < np.searchsorted(self.users, users, side="right")
        vectors[held] = self.vectors[places[held]]
        vectors[np.isin(users, self.removed)] = 0
        return vectors


def _released(sums: Floats, users: Fingerprints, secret: bytes, release: int) -> Floats:
    """The sums with noise. What looks like noise alone is dropped, or it would pile up over the releases."""
    noise = [standard_normal(secret, f"release {release} of {user}", DIMENSIONS) for user in users.tolist()]
    noisy = np.round((sums + np.reshape(noise, sums.shape)) / GRID) * GRID
    stands_out = (noisy**2).sum(axis=1, keepdims=True) > chdtri(DIMENSIONS, CHANCE)
    return np.where(stands_out, noisy, 0.0)


def _held(pairs: pl.DataFrame, users: Fingerprints) -> csr_array:
    """`users` x slots, with a 1 where the user has any item of the slot."""
    rows = np.searchsorted(users, pairs["user"].to_numpy())
    slots = (pairs["item"].to_numpy() % SLOTS).astype(np.int64)
    return csr_array((np.ones(len(pairs)), (rows, slots)), shape=(len(users), SLOTS)).sign()
