"""UserKNN and the five methods of the slides, against dense formulas and Surprise."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import surprise
from sklearn.metrics import mutual_info_score
from support import data_of, events, random_ratings

import contextrec as cr
from contextrec.cross_domain.messages import Question
from contextrec.cross_domain.node import Node
from contextrec.models.item_selection import importance
from contextrec.models.user_neighborhood import UserNeighborhood

random = np.random.default_rng(0)
# Ratings with fractions, so that no two similarities tie.
X, REMOTE = (random_ratings(seed, 60, 40, 0.55) * random.uniform(0.9, 1, (60, 40)) for seed in (1, 2))
PAIRS = np.argwhere(X == 0)[::9]


def pearson(x, user, other, keep=slice(None)):
    shared = np.flatnonzero((x[user] > 0) & (x[other] > 0))
    if len(shared) < 6 or user == other:
        return 0
    shared = keep(shared) if callable(keep) else shared
    return np.corrcoef(x[user, shared], x[other, shared])[0, 1]


def similarities(x, user, keep=None):
    return np.array([pearson(x, user, other, keep) for other in range(len(x))])


def best(weights, k):
    return np.where(weights >= np.sort(weights)[-k], weights, 0).clip(0)


def predicted(x, user, item, weights, k=5):
    means, weights = x.sum(axis=1) / (x > 0).sum(axis=1), best(weights * (x[:, item] > 0), k)
    return means[user] + weights @ (x[:, item] - means) / weights.sum() if weights.any() else np.nan


def assert_predicts(model, formula, data=None, atol=1e-3):
    found = cr.fit(data or data_of(X), model, None).predict(PAIRS.tolist()).to_polars()["prediction"].to_numpy()
    assert np.allclose(
        found, np.clip([formula(*pair) for pair in PAIRS], X[X > 0].min(), X.max()), atol=atol, equal_nan=True
    )


def test_slide_15():
    data = cr.read(events("i a 3.2, u5 j 4, u8 j 3, u8 a 4, u9 j 5, u9 a 1"))
    neighborhood, users = UserNeighborhood(data.histories, data.feedback), data.users.ids
    weights = np.array([[{"u5": 0.5, "u8": 0.5, "u9": 0.8}.get(user, 0) for user in users]], np.float32)
    pair = np.array([0], np.int32), data.items.indices(["j"])
    history = data.histories.take(data.users.indices(["i"]))
    assert neighborhood.predict(history, weights, *pair, neighbors=20) == pytest.approx([3.95])


@pytest.mark.parametrize("similarity", ["pearson", "cosine"])
def test_userknn_agrees_with_surprise(similarity):
    table = pd.DataFrame({"user": np.nonzero(X)[0], "item": np.nonzero(X)[1], "rating": X[X > 0]})
    train = surprise.Dataset.load_from_df(table, surprise.Reader(rating_scale=(0, 5))).build_full_trainset()
    peer = surprise.KNNWithMeans(k=5, sim_options={"name": similarity, "min_support": 6}, verbose=False).fit(train)
    assert_predicts(cr.UserKNN(similarity, neighbors=5), lambda user, item: peer.predict(user, item).est)


def test_zero_filled_centred_cosine():
    centred = np.where(X > 0, X - (X.sum(axis=1) / (X > 0).sum(axis=1))[:, None], 0)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    model = cr.UserKNN("cosine", corated=False, centered=True, min_overlap=1, neighbors=5)
    assert_predicts(model, lambda user, item: predicted(X, user, item, unit @ unit[user]))


def test_item_weights_equal_their_definitions():
    whole, rated = np.ceil(X), X > 0
    ratings, features = data_of(whole).histories.ratings(), cr.datasets.demo().catalogue.features
    both = [rated[:, 3] & rated[:, item] for item in range(40)]
    expected = {
        "variance": [whole[rated[:, item], item].var() for item in range(40)],
        "ipcc": [np.corrcoef(whole[rows, 3], whole[rows, item])[0, 1] for item, rows in enumerate(both)],
        "mutual-information": [
            mutual_info_score(whole[rows, 3].astype(int), whole[rows, item].astype(int))
            for item, rows in enumerate(both)
        ],
        "genre": features.dense() @ features.dense()[3],
    }
    for kind, weights in expected.items():
        assert np.allclose(importance(kind, ratings, features, 0)(3), weights, atol=1e-4)


@pytest.mark.parametrize("kind", ["variance", "ipcc", "random"])
def test_selection_keeps_the_weightiest_shared_items(kind):
    data = data_of(X)
    weigh = importance(kind, data.histories.ratings(), data.catalogue.features, 0)

    def formula(user, item):
        weights = weigh(item)
        return predicted(X, user, item, similarities(X, user, lambda shared: shared[np.argsort(-weights[shared])[:7]]))

    assert_predicts(cr.UserKNN(neighbors=5, selection=kind, selected=7), formula)


def remote_prediction(user, item):
    weights = similarities(REMOTE, user)
    enough = np.count_nonzero(weights * (REMOTE[:, item] > 0) > 0) >= 3
    return (
        np.clip(predicted(REMOTE, user, item, weights, 20), REMOTE[REMOTE > 0].min(), REMOTE.max())
        if enough
        else np.nan
    )


FORMULAS = {
    "local": lambda user, item: predicted(X, user, item, similarities(X, user)),
    "centralized": lambda user, item: predicted(
        np.hstack([X, REMOTE]), user, item, similarities(np.hstack([X, REMOTE]), user)
    ),
    "peers": lambda user, item: predicted(
        X, user, item, similarities(X, user) * (best(similarities(REMOTE, user), 5) > 0)
    ),
    "neighborhood": lambda user, item: predicted(
        X, user, item, similarities(X, user).clip(0) + best(similarities(REMOTE, user), 5).round(3)
    ),
    "prediction": lambda user, item: np.nanmean([FORMULAS["local"](user, item), remote_prediction(user, item)]),
}


@pytest.mark.parametrize("method", FORMULAS)
def test_the_five_methods(method):
    """Both domains have an item of each id; only `prediction` is told that they are the same."""
    model = cr.CrossDomain(
        method=method, neighbors=5, remotes={"books": data_of(REMOTE)}, shared_items=method == "prediction"
    )
    assert_predicts(model, FORMULAS[method], atol=6e-3)


def by_genre():
    genres = ["a"] * 16 + ["a|b"] * 6 + ["b"] * 16 + [None] * 2
    items = pl.DataFrame(
        {"item": range(40), "genre": genres, "plot": ["red fox"] * 16 + ["fox"] * 6 + ["blue owl"] * 18}
    )
    return (
        cr.read(data_of(X).to_polars(), items=items, features="genre"),
        np.arange(40) < 22,
        (np.arange(40) >= 16) & (np.arange(40) < 38),
    )


def test_an_item_gets_the_mean_over_its_genres_or_else_the_centralized_answer():
    data, *genres = by_genre()

    def formula(user, item):
        found = [predicted(X * held, user, item, similarities(X * held, user)) for held in genres if held[item]]
        return pl.Series(found or [FORMULAS["local"](user, item)]).fill_nan(None).mean() or np.nan

    assert_predicts(cr.CrossDomain(method="local", neighbors=5, domain_by="genre"), formula, data)


def test_correlations_equal_their_definitions():
    data, first, second = by_genre()
    unit = X / np.linalg.norm(X, axis=0)
    pairs = np.outer(first, second) & ~np.eye(40, dtype=bool)
    by_ratings, by_content = (cr.CrossDomain(correlation=kind, domain_by="genre") for kind in ("ratings", "content"))
    assert by_ratings.correlations(by_ratings.network(data))["a"]["b"] == pytest.approx(
        (unit.T @ unit)[pairs].mean(), abs=1e-4
    )
    a, b = np.array([[16, 22, 0, 0], [0, 6, 16, 16]]) * np.log(45 / np.array([16, 28, 16, 16]))
    assert by_content.correlations(by_content.network(data))["a"]["b"] == pytest.approx(
        a @ b / np.linalg.norm(a) / np.linalg.norm(b)
    )


@pytest.mark.parametrize("method", ["centralized", "prediction"])
def test_a_remote_on_another_scale_is_rescaled(method):
    whole, remote = np.ceil(X), np.ceil(REMOTE)
    found = [
        cr.fit(data_of(whole), cr.CrossDomain(method=method, shared_items=True, remotes={"b": data_of(theirs)}), None)
        .predict(PAIRS.tolist())
        .to_polars()["prediction"]
        for theirs in (remote, np.where(remote > 0, 1 + (remote - 1) * 24.75, 0))
    ]
    assert (found[0] - found[1]).abs().mean() < 0.01


def test_events_with_no_ratings_still_have_neighbours():
    assert cr.fit(data_of(np.sign(X)), "userknn", None).recommend(1)[0].source == "history"


def test_a_caller_cannot_narrow_the_neighbours_behind_a_prediction():
    node = Node.of("books", data_of(X))
    for items in (None, [["1", "2"]]):
        assert node.ask(Question("predictions", ["5"], items, peers=3)) == node.ask(
            Question("predictions", ["5"], items, peers=4)
        )
