"""The kernels behind a ranker, against plain NumPy."""

import numpy as np
import pytest
from support import sparse_of

from contextrec.kernels.candidates import weighted_means_at
from contextrec.kernels.causes import count_followers
from contextrec.kernels.proposals import (
    add_entries,
    columns_of,
    largest_in_rows,
    locate,
    padded,
    propose,
    union,
    values_at,
)
from contextrec.kernels.scratch import empty_slots, untouched_sums
from contextrec.kernels.sparse import Sparse, stacked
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
    sources, quotas = [scores, -scores[::-1]], np.array([k, 3])
    proposals, highest = propose(stacked([sparse_of(own) for own in sources]), quotas, sparse_of(barred), boosts)
    assert (empty_slots(300) == -1).all()
    for own, quota, own_proposals, top in zip(sources, quotas, np.hsplit(proposals, [k]), highest, strict=True):
        allowed = np.where(barred, 0, own).clip(0)
        assert np.array_equal(top, allowed.max(axis=1))
        for proposed, boosted in zip(own_proposals, allowed * boosts, strict=True):
            best = np.argsort(-boosted)[: min(quota, np.count_nonzero(boosted))]
            assert sorted(proposed[proposed >= 0]) == sorted(best)


@pytest.mark.parametrize("count", [1, 20, 400])
def test_each_row_keeps_its_largest_positive_values(scores, count):
    ranks = np.argsort(np.argsort(-scores, axis=1), axis=1)
    expected = np.where((ranks < count) & (scores > 0), scores, 0)
    assert np.array_equal(largest_in_rows(sparse_of(scores), count).dense(), expected)


def test_padded_rows_hold_the_entries_and_then_nothing(scores):
    columns, values = padded(sparse_of(scores[:5]), least_width=40)
    assert columns.shape == (5, 40)
    for row, own_columns, own_values in zip(scores, columns, values, strict=False):
        (filled,) = row.nonzero()
        assert own_columns.tolist() == filled.tolist() + [-1] * (40 - len(filled))
        assert np.array_equal(own_values[: len(filled)], row[filled]) and np.isnan(own_values[len(filled) :]).all()


def test_a_product_has_one_entry_for_each_cell_with_a_term_even_if_that_is_zero():
    left = Sparse(np.array([0, 3]), np.uint32([0, 1, 2]), np.float32([-1, 1, 1]), 3)
    right = Sparse(np.array([0, 2, 4, 6]), np.uint32([0, 1, 0, 1, 0, 1]), np.float32([0, 2, -0.0, 2, -0.0, 5]), 4)
    product = left @ right
    assert (product.indices.tolist(), product.values.tolist()) == ([0, 1], [0, 5])
    assert np.signbit(untouched_sums(4)).all() and not untouched_sums(4).any()


def test_weighted_means_count_the_weights_of_entries_whose_value_is_zero(scores):
    random = np.random.default_rng(1)
    left = sparse_of(scores).with_values(np.round(sparse_of(scores).values))
    weights = (random.random((40, 300)) * (random.random((40, 300)) < 0.1)).astype(np.float32)
    candidates = random.integers(0, 40, (12, 9))
    means = (left.dense() @ weights.T) / np.maximum((scores != 0) @ weights.T, 1e-30)
    found = weighted_means_at(left, sparse_of(weights), candidates)
    np.testing.assert_allclose(found, np.take_along_axis(means, candidates, axis=1), atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_followers_against_a_recount(seed):
    random = np.random.default_rng(seed)
    user = np.sort(random.integers(0, 30, 400)).astype(np.int32)
    earlier, later = (np.flatnonzero(random.random(400) < 0.1).astype(np.uint32) for _ in range(2))
    pairs = [(first, then) for first in earlier.tolist() for then in later.tolist() if 0 < then - first <= 5]
    followers = {user[first] for first, then in pairs if user[first] == user[then]}
    assert count_followers(earlier, later, user, 5) == len(followers)


def test_candidates_are_united_and_looked_up(scores):
    proposals = np.random.default_rng(1).integers(-1, 40, (12, 30), np.int32)
    proposals[5] = -1
    candidates, matrix, slots = union(proposals, 300), sparse_of(scores), empty_slots(300)
    for row, proposed in enumerate(proposals):
        assert candidates.indices[candidates.row(row)].tolist() == sorted(set(proposed) - {-1})
    both = stacked([matrix, sparse_of(scores[::-1])])
    values = values_at(both.values, locate(both, candidates))
    assert np.array_equal(values, [own[candidates.rows(), candidates.indices] for own in (scores, scores[::-1])])
    assert (slots == -1).all()
    columns = np.array([7, 299, 0])
    assert np.array_equal(columns_of(matrix, columns), scores[:, columns])
    assert columns_of(Sparse.empty(2, 300), columns).tolist() == [[0, 0, 0]] * 2


def test_entries_are_added_over_nan(scores):
    total, factors = np.full(scores.shape, np.nan, np.float32), np.arange(1, 13, dtype=np.float32)
    for _ in range(2):
        add_entries(total, factors, sparse_of(scores))
    np.testing.assert_allclose(total, np.where(scores != 0, 2 * factors[:, None] * scores, np.nan), rtol=1e-6)


@pytest.mark.parametrize(("depth", "cases"), [(1, 5), (4, 300), (6, 70), (3, 0)])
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
    forest = (tested, thresholds, values)
    np.testing.assert_allclose(tree_sums(features, *forest), sums, atol=1e-5)
    np.testing.assert_allclose(tree_contributions(features, *forest, depth), contributions, atol=1e-5)
