"""Each kernel against its slow, obvious twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import hypergeom
from support import random_ratings, sparse_of

from contextrec.kernels import als, asymmetric, nearest, products, ridge, similarity, svd
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.scores import count_ahead
from contextrec.kernels.select import top_rows
from contextrec.kernels.sparse import count_pairs
from contextrec.metrics.ranks import sampled_hits

CELLS = st.sampled_from([0.0, -0.0, 1.0, np.nan, np.inf, -np.inf]) | st.floats(width=32)
seeds = st.integers(0, 1000)


@given(arrays(np.float32, st.tuples(st.integers(1, 3), st.integers(1, 400)), elements=CELLS), st.integers(1, 80))
def test_top_rows_equal_a_stable_sort(scores, k):
    for row, found in zip(scores, top_rows(scores, k)[0], strict=True):
        order = [index for index in np.argsort(-row, kind="stable") if not np.isnan(row[index])][:k]
        assert found.tolist() == order + [-1] * (k - len(order))


@pytest.mark.parametrize("k", [1, 10, 300, 3000])
@pytest.mark.parametrize("order", ["random", "rising", "falling", "tied"])
def test_top_rows_of_long_rows(k, order):
    row = np.random.default_rng(k).normal(size=70_001).astype(np.float32)
    row = {"random": row, "rising": np.sort(row), "falling": -np.sort(row), "tied": np.sort(row).round()}[order]
    assert top_rows(row[None], k)[0][0].tolist() == np.argsort(-row, kind="stable")[:k].tolist()


def test_a_large_transpose_is_the_same_at_any_thread_count(threads):
    dense = random_ratings(8, 3000, 500, 0.5)
    for count in (1, 3):
        threads(count)
        assert all(map(np.array_equal, sparse_of(dense).transposed(), sparse_of(dense.T)))


@given(seeds, st.sampled_from([0.01, 0.5]))
def test_sparse_terms_leave_nan_where_there_are_none(seed, density):
    left, right = random_ratings(seed, 9, 30, density), random_ratings(seed + 1, 30, 200, density)
    product = np.where(left @ right, left @ right, np.nan)
    assert np.allclose(products.times_sparse(sparse_of(left), sparse_of(right), np.nan), product, equal_nan=True)
    before = np.where(np.random.default_rng(seed).random(product.shape) < 0.5, np.float32(np.nan), np.float32(-2))
    products.add_sparse(total := before.copy(), 0.5, sparse_of(left), sparse_of(right))
    expected = np.where(np.isnan(product), before, np.nan_to_num(before) + product / 2)
    assert np.allclose(total, expected, equal_nan=True)


@given(seeds, st.sampled_from([3, 500]))
def test_summed_rows(seed, count):
    dense, groups = random_ratings(seed), np.random.default_rng(seed).integers(-1, count, 40, np.int32)
    expected = (groups == np.arange(count)[:, None]) @ dense
    assert (products.summed_rows(sparse_of(dense), sparse_of(dense).rows(), groups, count).dense() == expected).all()


@pytest.mark.parametrize("density", [0.002, 0.3])
def test_similarities_leave_out_columns_that_share_enough(density):
    x = random_ratings(9, 1500, 400, density)
    shared, sizes = (x[:50] > 0) @ (x.T > 0).astype(float), (x > 0).sum(axis=1).astype(np.float32)
    found = similarity.similarities(sparse_of(x[:50]), sparse_of(x.T), similarity.Measure(shrinkage=3.0), sizes)
    assert found.any() and np.allclose(found, x[:50] @ x.T * shared / (shared + 3) * (shared < sizes), rtol=1e-5)


def test_tied_neighbours_go_to_the_lower_index():
    x = np.zeros((2, 2000))
    x[0, [7, 900, 950]] = x[1, [3, 5, 7]] = 1
    assert sorted(nearest.nearest(sparse_of(x), 2, similarity.DOT).between(7, 8).indices) == [3, 5]


@given(seeds)
def test_tally_counts_pairs(seed):
    rows, columns = np.random.default_rng(seed).integers(0, 7, (2, 60))
    counts, entry = count_pairs(rows, columns, 8, 9)
    np.add.at(dense := np.zeros((8, 9)), (rows, columns), 1)
    assert (counts.dense() == dense).all()
    assert (counts.transposed().dense() == dense.T).all()
    assert (counts.rows()[entry] == rows).all() and (counts.indices[entry] == columns).all()


@given(seeds, st.integers(1, 40))
def test_distinct_rows_equal_numpys(seed, width):
    table = np.random.default_rng(seed).integers(-1, 30, (10, width))[np.arange(50) % 10]
    distinct, which = distinct_rows(table)
    assert (distinct == np.unique(table, axis=0)).all() and (distinct[which] == table).all()


@pytest.mark.parametrize("width", [1, 15, 16, 50, 64, 131])
def test_products(width, monkeypatch):
    monkeypatch.setattr(products, "CACHED_CELLS", 1000)
    left, right = random_ratings(1), random_ratings(2, 30, width).astype(np.float32)
    assert np.allclose(products.times_dense(sparse_of(left), right), left @ right)
    assert np.allclose(products.times_sparse(sparse_of(left), sparse_of(right)), left @ right)
    assert np.allclose((sparse_of(left) @ sparse_of(right)).dense(), left @ right)
    assert np.allclose(products.FactorTable(right.T).times(left[:1].astype(np.float32)), left[:1] @ right)
    assert np.allclose(products.FactorTable(right.T).times(left.astype(np.float32)), left @ right)


@pytest.mark.parametrize("corated", [False, True])
@pytest.mark.parametrize(("items", "density", "dense_width"), [(150, 0.3, 6000), (150, 0.3, 0), (900, 0.003, 0)])
def test_nearest_on_every_path(corated, items, density, dense_width, monkeypatch):
    monkeypatch.setattr(nearest, "DENSE_WIDTH", dense_width)
    seen = (random_ratings(3, 200, items, density) > 0).astype(float)
    x = seen * np.random.default_rng(0).normal(size=seen.shape)
    shared, norms = seen.T @ seen, np.sqrt((x.T**2 @ seen) * (seen.T @ x**2))
    expected = x.T @ x / (np.maximum(norms, 1e-30) if corated else 1) * shared / (shared + 7)
    np.fill_diagonal(expected, 0)
    found = nearest.nearest(sparse_of(x), 5, similarity.Measure(4 if corated else 2, 7.0)).dense()
    assert np.allclose(np.sort(found)[:, -5:], np.sort(expected.clip(0))[:, -5:], atol=1e-5)
    assert np.allclose(found[found > 0], expected[found > 0], atol=1e-5)


@pytest.mark.parametrize("shape", [(50, 40), (400, 900), (6, 900)])
def test_singular_vectors_hold_what_numpys_do(shape, monkeypatch):
    monkeypatch.setattr(svd, "CHUNK", 150)
    x = random_ratings(4, *shape)
    q = svd.singular_vectors(sparse_of(x), 8, seed=0)
    assert np.allclose(np.linalg.norm(x @ q, axis=0), np.linalg.svd(x, compute_uv=False)[:8], rtol=1e-3)
    assert np.allclose(q.T @ q, np.eye(q.shape[1]), atol=1e-4)


@pytest.mark.parametrize("users", [60, 400])
def test_ridge_weights_equal_one_regression_for_each_item(users):
    x, penalties = random_ratings(5, users, 300), np.linspace(5, 50, 300)
    weights, diagonal = ridge.ridge_weights(sparse_of(x), penalties)
    assert np.allclose(diagonal, np.linalg.inv(x.T @ x + np.diag(penalties)).diagonal(), rtol=1e-3)
    for target in (0, 130, 299):
        others = np.arange(300) != target
        solved = np.linalg.solve(
            x[:, others].T @ x[:, others] + np.diag(penalties[others]), x[:, others].T @ x[:, target]
        )
        assert np.allclose(weights[others, target], solved, atol=1e-4) and weights[target, target] == 0


@pytest.mark.parametrize("factors", [5, 64, 70])
def test_als_solves_the_normal_equations(factors):
    c, y = random_ratings(6), products.aligned(30, factors)
    y[:, :factors] = np.random.default_rng(0).normal(0, 0.3, (30, factors))
    rows = np.zeros((40, y.shape[1]), np.float32)
    als.solve_rows(sparse_of(c), y, als.rotate(y, rows, factors) + 2, 200, rows)
    solved = [np.linalg.solve((y.T * (1 + row)) @ y + 2 * np.eye(y.shape[1]), row @ y) for row in c]
    assert np.allclose(rows, solved, atol=1e-4) and not rows[:, factors:].any()


def test_asymmetric_epoch_follows_its_equations():
    residuals = random_ratings(7) / 4
    start = np.random.default_rng(0).normal(0, 0.1, (3, 30, 6)).astype(np.float32)
    q, x, y = start.astype(np.float64)
    for row in residuals:
        rated, r = np.flatnonzero(row), row[row != 0][:, None]
        p = (r * x[rated] + y[rated]).sum(axis=0) / len(rated) ** 0.5
        errors = r[:, 0] - q[rated] @ p
        gradient = errors @ q[rated] / len(rated) ** 0.5
        for part, step in ((q, np.outer(errors, p)), (x, r * gradient), (y, gradient)):
            part[rated] += 0.05 * (step - 0.1 * part[rated])
    asymmetric.epoch(sparse_of(residuals), np.arange(40), *start, 0.05, 0.1)
    assert np.allclose(start, [q, x, y], atol=1e-5)


@pytest.mark.parametrize("width", [5, 64, 4500])
def test_count_ahead_equals_a_recount(width):
    random = np.random.default_rng(width)
    scores = np.where(random.random((6, width)) < 0.1, np.nan, random.integers(-9, 9, (6, width))).astype(np.float32)
    cases, rivals = random.random((6, width)) < 3 / width, random.random(width) < 0.8
    rated = cases | (random.random((6, width)) < 0.2)
    expected = [
        -1
        if np.isnan(scores[row, item])
        else np.count_nonzero((scores[row] >= scores[row, item]) & rivals & ~rated[row])
        for row, item in np.argwhere(cases)
    ]
    assert count_ahead(scores, sparse_of(cases), sparse_of(rated), rivals).tolist() == expected


def test_sampled_hits_are_hypergeometric():
    ahead, rivals = np.array([0, 2, 9, 40, 3, 2, -1]), np.array([3500, 3500, 2000, 3500, 50, 50, 3500])
    expected = [hypergeom.cdf(n - 1, rivals, ahead.clip(0), np.minimum(rivals, 1000)) * (ahead >= 0) for n in (3, 10)]
    assert np.allclose(sampled_hits(ahead, rivals, [3, 10]).T, expected)
