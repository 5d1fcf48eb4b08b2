"""Taste vectors that a target derives from a node's similarities."""

import numpy as np
import pytest

from contextrec.cross_domain.regression import DERIVED_DIMENSIONS, TasteVectors
from contextrec.kernels.select import strongest


@pytest.mark.parametrize("users", [60, 300, 500])
def test_derived_vectors_follow_the_leading_singular_vectors(users):
    """A node lists each user's peers by similarity, and so not in the order of the columns."""
    tastes = np.random.default_rng(0).random((users, DERIVED_DIMENSIONS), np.float32) ** 4
    peers = strongest(tastes @ tastes.T, users)
    _, _, expected = np.linalg.svd(peers.dense())
    projection = TasteVectors.from_similarities(peers).projection
    cosines = expected[:DERIVED_DIMENSIONS] @ projection / np.linalg.norm(projection, axis=0)
    assert np.abs(np.diag(cosines)) == pytest.approx(1, abs=0.01)
