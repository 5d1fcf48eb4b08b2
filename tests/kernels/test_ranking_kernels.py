"""The kernels behind a ranker, against plain NumPy."""

import numpy as np
import pytest
from support import sparse_of

from contextrec.kernels.proposals import add_entries, columns_of, locate, propose, union, values_at
from contextrec.kernels.scratch import empty_slots
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.trees import tree_contributions, tree_sums


@pytest.fixture
def scores():
    """Rows that run from empty to full."""
    random = np.random.default_rng(0)
    is_filled = random.random((12, 300)) < np.linspace(0, 1, 12)[:, None] ** 3
    return (random.normal(size=(12, 300)) * is_filled).astype(np.float32)


@pytest.mark.parametrize("k", [0, 1, 7, 400])
def test_the_best_boosted_items_that_are_not_barred_are_proposed(scores, k):
    random = np.random.default_rng(1)
    barred, boosts = random.random(scores.shape) < 0.3, random.random(300, np.float32)
    slots, proposals = empty_slots(300), np.full((12, k), -1, np.int32)
    highest = propose(sparse_of(scores), sparse_of(barred), boosts, slots, proposals)
    allowed = np.where(barred, 0, scores).clip(0)
    assert np.array_equal(highest, allowed.max(axis=1)) and (slots == -1).all()
    for proposed, boosted in zip(proposals, allowed * boosts, strict=True):
        best = np.argsort(-boosted)[: min(k, np.count_nonzero(boosted))]
        assert sorted(proposed[proposed >= 0]) == sorted(best)


def test_candidates_are_united_and_looked_up(scores):
    proposals = np.random.default_rng(1).integers(-1, 40, (12, 30), np.int32)
    proposals[5] = -1
    candidates, matrix, slots = union(proposals, 300), sparse_of(scores), empty_slots(300)
    for row, proposed in enumerate(proposals):
        assert candidates.indices[candidates.row(row)].tolist() == sorted(set(proposed) - {-1})
    values = values_at(matrix.values, locate(matrix, candidates, slots))
    assert np.array_equal(values, scores[candidates.rows(), candidates.indices]) and (slots == -1).all()
    columns = np.array([7, 299, 0])
    assert np.array_equal(columns_of(matrix, columns), scores[:, columns])
    assert columns_of(Sparse.empty(2, 300), columns).tolist() == [[0, 0, 0]] * 2


def test_entries_are_added_over_nan(scores):
    total, factors = np.full(scores.shape, np.nan, np.float32), np.arange(1, 13, dtype=np.float32)
    for _ in range(2):
        add_entries(total, factors, sparse_of(scores))
    np.testing.assert_allclose(total, np.where(scores != 0, 2 * factors[:, None] * scores, np.nan), rtol=1e-6)


@pytest.mark.parametrize(("depth", "cases"), [(1, 5), (4, 300), (3, 0)])
def test_trees_against_a_plain_walk(depth, cases):
    random = np.random.default_rng(0)
    inner = 2**depth - 1
    features = random.integers(0, 4, (6, cases)).astype(np.float32)  # so that some equal their threshold
    tested = random.integers(0, 6, (9, inner), np.uint32)
    thresholds = random.integers(0, 4, (9, inner)).astype(np.float32)
    values = random.normal(size=(9, 2 * inner + 1)).astype(np.float32)
    sums, contributions = np.zeros(cases), np.zeros((cases, 6))
    for case, tree in np.ndindex(cases, 9):
        node = 0
        while node < inner:
            feature = tested[tree, node]
            child = 2 * node + (1 if features[feature, case] <= thresholds[tree, node] else 2)
            contributions[case, feature] += values[tree, child] - values[tree, node]
            node = child
        sums[case] += values[tree, node]
    forest = (tested, thresholds, values, depth)
    np.testing.assert_allclose(tree_sums(features, *forest), sums, atol=1e-5)
    np.testing.assert_allclose(tree_contributions(features, *forest), contributions, atol=1e-5)
