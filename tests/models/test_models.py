"""The contract that every model keeps, and each model against its dense formula."""

import pydoc
import tracemalloc
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest
from support import data_of, events, everyone, figure, ids, random_ratings, same_lists

import contextrec as cr
from contextrec.models.blend import Blend, Tilt
from contextrec.models.content import Content
from contextrec.training.candidates import CANDIDATES
from contextrec.training.registry import named_models

X = random_ratings()
SEEN = (X > 0).astype(float)


@pytest.fixture(scope="module", params=named_models().values(), ids=named_models())
def model(request):
    return request.param()


NEED_ORDERS = (cr.SameOrder, cr.OrderEASE)
NEED_TIMES = (cr.Transitions, cr.LinearNext, cr.SequenceKNN, cr.Trending)


def read_for(model, table):
    """The events with what the model needs besides. That follows from user and item, and not from the rows' order."""
    pair = pl.struct("user", "item").hash(0)
    if isinstance(model, NEED_ORDERS):
        table = table.with_columns(order=pl.format("{}-{}", "user", pair % 4))
    if isinstance(model, NEED_TIMES):
        table = table.with_columns(timestamp=1_600_000_000 + (pair % 10**7).cast(pl.Int64))
    if isinstance(model, cr.TextKNN):
        title = pl.format("shade{} kind{}", pl.col("item").hash(1) % 997, pl.col("item").hash(2) % 13)
        return cr.read(table, items=table.select("item").unique().with_columns(title=title))
    return cr.read(table)


@pytest.fixture(scope="module")
def suited(model, demo):
    if isinstance(model, NEED_ORDERS + NEED_TIMES):
        return read_for(model, demo.to_polars().select("user", "item", "rating"))
    return demo


@pytest.fixture(scope="module")
def plain(model, suited):
    return cr.fit(suited, model, None)


def test_every_model_is_public(model):
    assert getattr(cr, type(model).__name__) is type(model)


def test_batches_equal_single_lists(plain):
    everyone = plain.recommend_all(n=5, explain=True)
    for user in ("1", "300", "600"):
        single, batch = plain.recommend(user, n=5).to_polars(), everyone.filter(user=user)
        assert single.drop("score").rows() == batch.drop("score").rows()
        assert np.allclose(single["score"], batch["score"], atol=1e-4)


def test_a_history_scores_as_its_user_does(plain, suited):
    if isinstance(plain.model, NEED_ORDERS):
        pytest.skip("a history in a request has no orders")
    own = suited.to_polars().filter(user="7")
    if suited.time is not None:
        own = own.sort("timestamp")
    history = dict(own.select("item", "rating").rows())
    known, given = plain.recommend("7"), plain.recommend(history=history)
    assert ids(known) == ids(given) and not set(ids(known)) & set(history)
    assert np.allclose([row.score for row in known], [row.score for row in given], atol=1e-4)


def assert_candidates_score_as_all_items_do(scorer, data):
    stored = everyone(data).between(0, 40)
    given = stored._replace(stored=None)
    for batch in (stored, given, given.between(3, 4)):
        candidates = np.random.default_rng(0).integers(0, len(data.items), (batch.size, 25), np.int32)
        scores = scorer.score_candidates(batch, candidates)
        expected = np.take_along_axis(scorer.score(batch), candidates, axis=1)
        assert scores.dtype == np.float32
        np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=1e-5)  # NaN must meet NaN


def test_candidates_score_as_all_items_do(plain, suited):
    assert_candidates_score_as_all_items_do(plain.fitted.pipeline.scorer, suited)


@pytest.mark.parametrize(
    "variant",
    [
        cr.EASE(emphasis=1.5, max_items=50),
        cr.IALS(factors=5, epochs=2),
        cr.PureSVD(factors=5),
        cr.GFCF(factors=5, neighbors=3),
        cr.AsySVD(factors=5, epochs=1),
        cr.CorNgbr(neighbors=3),
        cr.NNCosNgbr(neighbors=2),
        cr.NNCosNgbr(residuals=True),
        cr.TopPop(),
        Content(),
        Blend(((cr.RP3beta(neighbors=2), 3.0), (cr.EASE(max_items=50), 0.5))),
        Blend(((cr.RP3beta(neighbors=2), 1.0), (cr.PureSVD(factors=5), 0.5)), Tilt(popularity=0.5)),
    ],
    ids=str,
)
def test_candidates_are_scored_without_the_other_items(variant, demo, monkeypatch):
    scorer = variant.fit(demo, seed=0)
    assert_candidates_score_as_all_items_do(scorer, demo)
    monkeypatch.delattr(cr.Scorer, "score_candidates")  # the default, which scores every item
    assert scorer.score_candidates(everyone(demo), np.zeros((len(demo.users), 2), np.int32)).shape[1] == 2


@pytest.mark.parametrize("method", ["centralized", "peers", "neighborhood"])
def test_candidates_score_alike_with_other_domains(method, demo):
    recommender = cr.fit(demo, cr.CrossDomain(method=method, domain_by="genre", min_overlap=2), None)
    assert_candidates_score_as_all_items_do(recommender.fitted.pipeline.scorer, demo)


def test_a_search_space_starts_on_its_own_grid(model, demo):
    space = model.search_space(demo, memory=2**30)
    assert (space is not None) == (type(model) in CANDIDATES)
    if space is not None:
        assert all(getattr(space.start, name) in values for name, values in space.grid.items())


def test_help_shows_the_settings(model):
    text = pydoc.render_doc(type(model), renderer=pydoc.plaintext)
    assert all(f"{spec.name}: {spec.metadata['about']}" in text for spec in model.specs())


def test_a_saved_model_answers_alike(plain, tmp_path):
    plain.save(tmp_path / "m.crec")
    for mapped in (False, True):
        loaded = cr.load(tmp_path / "m.crec", mapped=mapped)
        assert loaded.model == plain.model
        assert loaded.recommend("7", history=["3"]) == plain.recommend("7", history=["3"])


def test_declared_abilities_are_real(plain):
    if plain.model.predicts:
        known, stranger = plain.predict([("1", "2"), ("1", "no such item")])
        assert 1 <= known.prediction <= 5 and stranger.prediction is None
    else:
        with pytest.raises(cr.ContextRecError, match="corngbr"):
            plain.predict([("1", "2")])
    if plain.model.finds_similar:
        assert [row.rank for row in plain.similar("1", 3)] == [1, 2, 3]
        assert "1" not in [row.similar for row in plain.similar("1", 500)]
    else:
        with pytest.raises(cr.ContextRecError, match="puresvd"):
            plain.similar("1")


def test_threads_and_row_order_change_nothing(model):
    table = data_of(random_ratings(1, 900, 400, 0.1)).to_polars()
    lists = []
    for threads, rows in ((1, table), (3, table.sample(fraction=1, shuffle=True, seed=1))):
        cr.set_threads(threads)
        lists.append(cr.fit(read_for(model, rows), model, None).recommend_all())
    cr.set_threads(None)
    assert same_lists(*lists)


@pytest.mark.parametrize(
    ("rows", "disliked"),
    [
        ("u a 3, u b 3, v a 5, v c 1", 1),
        ("u a 4, v a 2", 0),
        (",".join(f"u{n} i{n} {n % 5 + 1}" for n in range(10)), 4),
        ("u a 5", 0),
        ("u a -10, u b 0, v a 10, v c -3", 1),
    ],
)
def test_degenerate_data_gives_finite_lists(model, rows, disliked):
    data = read_for(model, events(rows))
    lists = cr.fit(data, model, None).recommend_all(include_seen=True, explain=True)
    assert len(lists) == len(data.users) * len(data.items) - disliked
    assert lists["score"].is_finite().all()


def test_memory_does_not_grow_with_users_times_items(model):
    if model.selector:
        model = replace(model, method="local")  # otherwise it is a whole search over the other models
    if isinstance(model, cr.LinearNext | cr.OrderEASE):
        model = replace(model, max_items=500)  # the solve takes a fixed size, and seconds
    user = np.arange(60_000) // 2
    data = read_for(
        model,
        pl.DataFrame(
            {"user": user, "item": np.random.default_rng(0).integers(0, 200_000, len(user)), "rating": user % 5 + 1}
        ),
    )
    if model.memory(data) > 2**31:
        with pytest.raises(cr.ContextRecError, match=r"needs about [\d,.]+ GB.* fits as it comes: ials"):
            cr.fit(cr.read(pl.DataFrame({"user": np.arange(500_000) % 9, "item": np.arange(500_000)})), model, None)
        return
    tracemalloc.start()
    assert len(cr.fit(data, model, None).recommend("5")) == 10
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**29


def scores_of(model):
    data = data_of(X)
    return model.fit(data, 0).score(everyone(data))


def baseline():
    mean = X.sum() / SEEN.sum()
    items = ((X - mean) * SEEN).sum(axis=0) / (25 + SEEN.sum(axis=0))
    return mean + items + (((X - mean - items) * SEEN).sum(axis=1) / (10 + SEEN.sum(axis=1)))[:, None]


def best_for_each_target(weights, k):
    np.fill_diagonal(weights, 0)
    return np.where(weights >= np.sort(weights, axis=0)[-k], weights, 0).clip(0)


def test_popularity_and_means():
    assert np.allclose(scores_of(cr.TopPop())[0], SEEN.sum(axis=0))
    assert np.allclose(scores_of(cr.MovieAvg())[0], X.sum(axis=0) / SEEN.sum(axis=0))


def test_corngbr():
    residuals, shared = (X - baseline()) * SEEN, SEEN.T @ SEEN
    norms = np.sqrt((residuals.T**2 @ SEEN) * (SEEN.T @ residuals**2)).clip(1e-12)
    d = best_for_each_target(residuals.T @ residuals / norms * shared / (shared + 100), 30)
    assert np.allclose(scores_of(cr.CorNgbr()), baseline() + residuals @ d / (SEEN @ d).clip(1e-12), atol=1e-4)


def test_nncosngbr():
    unit, shared = X / np.linalg.norm(X, axis=0), SEEN.T @ SEEN
    d = best_for_each_target(unit.T @ unit * shared / (shared + 100), 5)
    assert np.allclose(np.nan_to_num(scores_of(cr.NNCosNgbr(neighbors=5))), X @ d, atol=1e-5)
    assert np.allclose(scores_of(cr.NNCosNgbr(5, residuals=True)), baseline() + (X - baseline()) * SEEN @ d, atol=1e-5)


def test_rp3beta():
    walk = (X / X.sum(axis=0)).T ** 0.8 @ (X / X.sum(axis=1, keepdims=True)) ** 0.8 / X.sum(axis=0) ** 0.4
    assert np.allclose(np.nan_to_num(scores_of(cr.RP3beta(5, 0.8, 0.4))), X @ best_for_each_target(walk, 5), atol=1e-5)


def test_puresvd():
    q = np.linalg.svd(X)[2][:4]
    assert np.allclose(scores_of(cr.PureSVD(4)), X @ q.T @ q, atol=1e-3)


def test_ease():
    inverse = np.linalg.inv(X.T @ X + 20 * np.eye(30))
    assert np.allclose(scores_of(cr.EASE(20)), X @ (np.eye(30) - inverse / inverse.diagonal()), atol=1e-4)


def test_ease_on_the_most_popular_items_alone():
    kept = np.sort(np.argsort(-X.sum(axis=0), kind="stable")[:10])
    inverse, scores = np.linalg.inv(X[:, kept].T @ X[:, kept] + 20 * np.eye(10)), scores_of(cr.EASE(20, max_items=10))
    assert np.allclose(scores[:, kept], X[:, kept] @ (np.eye(10) - inverse / inverse.diagonal()), atol=1e-4)
    assert np.isnan(np.delete(scores, kept, axis=1)).all()


def test_ials_reaches_the_loss_of_exact_alternation():
    c, y = 2 * (X / X[X > 0].mean()) ** 2, np.random.default_rng(0).normal(size=(30, 4))

    def solved(weights, fixed):
        return np.array([np.linalg.solve((fixed.T * (1 + row)) @ fixed + np.eye(4), row @ fixed) for row in weights])

    def loss(p, q):
        return (c * (1 - p @ q.T) ** 2 + (p @ q.T) ** 2).sum() + (p**2).sum() + (q**2).sum()

    for _ in range(40):
        y = solved(c.T, solved(c, y))
    ours = cr.IALS(factors=4, epochs=40, regularization=1).fit(data_of(X), 0)
    assert loss(ours.users, ours.items) == pytest.approx(loss(solved(c, y), y), rel=0.02)


@pytest.mark.parametrize(
    "model",
    [cr.PureSVD(4), cr.EASE(20, 1.5), cr.IALS(4, regularization=1), cr.RP3beta(), cr.CorNgbr(), cr.AsySVD(8, 30, 0.05)],
    ids=str,
)
def test_contributions_add_up_to_the_score(model):
    data = data_of(X)
    scorer, query = model.fit(data, 0), everyone(data).between(3, 4)
    parts = scorer.contributions(query, np.arange(30, dtype=np.int32)).sum(axis=1)
    assert np.allclose(
        parts + (baseline()[3] if model.predicts else 0), np.nan_to_num(scorer.score(query)[0]), atol=1e-3
    )


@pytest.mark.parametrize(
    "wrong", [{"factors": 0}, {"factors": 2.5}, {"factors": "many"}, {"factors": True}, {"factor": 3}]
)
def test_settings_are_checked(wrong):
    with pytest.raises(cr.ContextRecError, match="factors"):
        cr.PureSVD(**wrong)


@dataclass(frozen=True)
class Backwards(cr.Scorer):
    size: int

    def score(self, batch):
        return np.tile(np.arange(self.size, dtype=np.float32), (batch.size, 1))


@dataclass(frozen=True)
class Mine(cr.Model):
    def fit(self, data, seed):
        return Backwards(len(data.items))


def test_a_users_own_model_fits_saves_and_lists(tmp_path):
    cr.fit(cr.read(events("u a 5, v b 4, v c 3")), Mine(), None).save(tmp_path / "mine.crec")
    assert ids(cr.load(tmp_path / "mine.crec").recommend("u")) == ["c", "b"]


def test_a_few_pairs_are_predicted_as_whole_rows_are():
    data = data_of(random_ratings(2, 60, 1200, 0.2))
    scorer, (rows, items) = cr.CorNgbr().fit(data, 0), np.random.default_rng(0).integers(0, 60, (2, 40), np.int32)
    assert np.allclose(
        scorer.predict(everyone(data), rows, items), scorer.score(everyone(data))[rows, items], atol=1e-5
    )


@dataclass(frozen=True)
class Counted(cr.Scorer):
    counts: np.ndarray
    layout: str

    def score(self, batch):
        return np.array(np.tile(self.counts, (batch.size, 1)), order=self.layout)


@dataclass(frozen=True)
class OwnPopularity(cr.Model):
    kind: str
    layout: str

    def fit(self, data, seed):
        return Counted(data.item_events.astype(self.kind), self.layout)


@pytest.mark.parametrize(("kind", "layout"), [("float64", "C"), ("float32", "F"), ("int64", "C")])
def test_a_users_scorer_may_give_any_kind_of_array(demo, kind, layout):
    own = OwnPopularity(kind, layout)
    assert cr.fit(demo, own, None).recommend_all().equals(cr.fit(demo, "toppop", None).recommend_all())
    result = cr.evaluate(demo, [own, "toppop"], None, split="random")
    assert (
        figure(result, "sampled_recall@10", "ownpopularity").value
        == figure(result, "sampled_recall@10", "toppop").value
    )
