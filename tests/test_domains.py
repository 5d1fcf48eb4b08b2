"""UserKNN and the cross-domain methods, against dense formulas, Surprise and real nodes."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import polars as pl
import pytest
import surprise
from sklearn.metrics import mutual_info_score
from support import Server, data_of, events, figure, ids, random_ratings, rows_of, run

import contextrec as cr
from contextrec.data.synthetic import demo_tables
from contextrec.domains.messages import Question
from contextrec.domains.node import Node
from contextrec.models.item_selection import importance
from contextrec.models.people import People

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
    people, users = People(data.histories, data.feedback), data.users.ids
    weights = np.array([[{"u5": 0.5, "u8": 0.5, "u9": 0.8}.get(user, 0) for user in users]], np.float32)
    pair = np.array([0], np.int32), data.items.indices(["j"])
    assert people.predicted(data.histories.take(data.users.indices(["i"])), weights, *pair, 20) == pytest.approx([3.95])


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


@pytest.fixture(scope="module")
def sisters(tmp_path_factory):
    """Two services whose users have the same tastes, and one whose users do not. Music lacks the last 100 users."""
    folder, random = tmp_path_factory.mktemp("sisters"), np.random.default_rng(0)
    taste = random.integers(0, 4, 500)
    for name, tastes, users, each in (
        ("books", taste, 500, 30),
        ("music", taste, 400, 4),
        ("noise", random.permutation(taste), 500, 30),
    ):
        user = np.repeat(np.arange(users), each)
        item = np.where(
            random.random(len(user)) < 0.6,
            20 * tastes[user] + random.integers(0, 20, len(user)),
            random.integers(0, 80, len(user)),
        )
        rating = np.where(item // 20 == tastes[user], 4, 1) + random.integers(0, 2, len(user))
        pl.DataFrame({"user": user, "item": item, "rating": rating}).unique(["user", "item"]).write_csv(
            folder / f"{name}.csv"
        )
    return folder, taste


@pytest.fixture(scope="module")
def node(sisters):
    with Server(
        "node", sisters[0] / "books.csv", "--domain", "books", "--share", "peers,similarities,predictions,ratings,sums"
    ) as node:
        yield node


def test_auto_uses_the_domain_that_helps_and_not_the_other(sisters):
    folder, taste = sisters
    music, remotes = cr.read(folder / "music.csv"), {name: folder / f"{name}.csv" for name in ("books", "noise")}
    lists = cr.fit(music, cr.CrossDomain(remotes=remotes))
    assert (
        "Domains that help: for ratings, books; for lists of known users, books; for lists of new users, books."
        in lists.notes
    )
    for user in range(400, 410):
        rows = lists.recommend(user, n=5)
        assert {(int(row["item"]) // 20, row.source) for row in rows} == {(taste[user], "cross-domain")}
        assert "taste in books" in rows[0].reason and not rows.notes
    assert lists.recommend("unknown to all")[0].source == "popular"
    result = cr.evaluate(
        music, [cr.CrossDomain(), cr.CrossDomain(use_remotes=False)], None, split="random", remote=remotes
    )
    assert (
        figure(result, "coverage").value == 1
        and figure(result, "mae", versus="cross-domain (use_remotes=False)").high < 0
    )


@pytest.mark.parametrize("method", ["centralized", "peers", "neighborhood", "prediction", "auto"])
def test_both_transports_give_identical_results(sisters, node, method, tmp_path):
    music, found = cr.read(sisters[0] / "music.csv"), []
    for source in (node.url, sisters[0] / "books.csv"):
        model = cr.CrossDomain(
            method=method,
            min_overlap=2,
            correlation="ratings",
            shared_items=method == "prediction",
            remotes={"books": source},
        )
        cr.fit(music, model, None).save(tmp_path / "m.crec")
        lists = cr.load(tmp_path / "m.crec")
        found.append(
            (
                lists.recommend_all(explain=True).rows(),
                lists.recommend(450),
                lists.predict([(user, 7) for user in range(450)]),
            )
        )
        assert b'"450"' not in (tmp_path / "m.crec").read_bytes()
    assert found[0] == found[1] and found[0][1][0].source == "cross-domain"


def test_a_node_that_dies_is_named_in_lists_and_fails_an_evaluation(sisters, tmp_path):
    music = sisters[0] / "music.csv"
    with Server("node", sisters[0] / "books.csv", "--domain", "books") as node:
        run("fit", music, "--model", "cross-domain", "--remote", f"books={node.url}", "-o", tmp_path / "m.crec")
        assert rows_of("recommend", tmp_path / "m.crec", "--user", 450)[0]["source"] == "cross-domain"
        assert (
            "--share"
            in run(
                "fit",
                music,
                "--remote",
                f"books={node.url}",
                "--set",
                "method=centralized",
                "-o",
                tmp_path / "x",
                status=2,
            ).stderr
        )
        with Server("serve", tmp_path / "m.crec") as server:
            assert server.post("/recommend", {"user": 450})["items"][0]["source"] == "cross-domain"
            threading.Timer(0.5, node.kill).start()
            with pytest.raises(cr.ContextRecError, match="books failed"):
                cr.evaluate(cr.read(music), split="random", repeats=500, remote={"books": node.url})
            answer = server.post("/recommend", {"user": 450})
    assert answer["items"][0]["source"] == "popular" and "books was left out" in answer["notes"][0]


@contextmanager
def impostor(body, delay=0):
    """A server that gives one answer to everything, and keeps the headers that it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            heard.append(self.headers)
            time.sleep(delay)
            if not delay:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(body)

    heard = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", heard
        server.shutdown()


ANSWER = {
    "domain": "books",
    "known": [True],
    "counts": [1],
    "entries": [0],
    "ids": ["3"],
    "values": [0.5],
    "shares": ["similarities"],
}


@pytest.mark.parametrize(
    ("wrong", "delay"),
    [
        ({"entries": [9]}, 0),
        ({"values": [1e30]}, 0),
        ({"counts": []}, 0),
        ({"version": 2}, 0),
        ({"ids": 3}, 0),
        ({}, 1),
    ],
)
def test_nonsense_and_slowness_are_left_out(sisters, wrong, delay, tmp_path):
    model = cr.CrossDomain(method="neighborhood", timeout=0.3, remotes={"books": sisters[0] / "books.csv"})
    cr.fit(cr.read(sisters[0] / "music.csv"), model, None).save(tmp_path / "m")
    with impostor(json.dumps(ANSWER | wrong).encode(), delay) as (url, _):
        rows = cr.load(tmp_path / "m", remotes={"books": url}).recommend(450)
    assert len(rows) == 10 and "books was left out" in rows.notes[0]


def test_a_key_goes_only_where_the_user_sends_it(monkeypatch, tmp_path):
    monkeypatch.setenv("CONTEXTREC_KEY_BOOKS", "sesame")
    about = {"domain": "books", "known": [True], "shares": ["similarities"]}
    with impostor(json.dumps(about).encode()) as (url, heard):
        cr.fit(
            cr.read(events("u a 5, u b 1")), cr.CrossDomain(method="neighborhood", remotes={"books": url}), None
        ).save(tmp_path / "m")
        cr.load(tmp_path / "m").recommend("u")
        monkeypatch.setenv("CONTEXTREC_URL_BOOKS", url)
        cr.load(tmp_path / "m").recommend("u")
    assert [headers["Authorization"] for headers in heard] == ["Bearer sesame", None, "Bearer sesame"]
    assert b"sesame" not in (tmp_path / "m").read_bytes()
    from contextrec.domains.http import HttpTransport

    with pytest.raises(cr.ContextRecError, match="https"):  # refused before any connection
        HttpTransport("books", "http://books.example", 1, vouched=True)


def test_the_owner_limits_what_leaves(sisters):
    with Server(
        "node", sisters[0] / "books.csv", "--domain", "books", "--max-peers", 7, "--rate", 1100, key="sesame"
    ) as node:
        answer = node.post("/ask", {"kind": "similarities", "users": ["1", "stranger"], "peers": 100})
        assert answer["counts"] == [7, 0] and answer["known"] == [True, False] and "1" not in answer["ids"]
        assert answer["values"] == [round(value, 3) for value in answer["values"]]
        assert node.post("/ask", {"kind": "peers", "users": ["1"]})["values"] == []
        assert node.http.post("/ask", json={"kind": "about"}, headers={"Authorization": ""}).status_code == 401
        assert "--share" in node.post("/ask", {"kind": "ratings"}, 403)["error"]
        node.post("/ask", {"kind": "about", "users": ["1"] * 1000}, 429)
    few = Node.of("few", cr.read(events("u a 5, u b 1, v a 5, v b 1, v secret 2")))
    assert few.ask(Question("predictions", ["u"], [["secret"]], min_overlap=1)).counts == [0]


def test_no_shared_user_is_said_plainly():
    lists = cr.fit(cr.read(events("u 10 5, v 10 1")), cr.CrossDomain(remotes={"books": events("x 10 5, y 10 2")}))
    assert "books shares no user" in lists.notes[0]


@pytest.mark.parametrize("rerank", ["filter", "boost"])
def test_rules_cross_to_data_with_no_context(fitted, rerank, files, tmp_path):
    ratings, _, films = demo_tables()
    shelves = films.select(
        "item",
        shelf=pl.col("genre").replace_strict({"Animation": "picture books", "Horror": "chillers"}, default="other"),
    )
    for name, table in {
        "books": ratings.drop("companion"),
        "shelves": shelves,
        "map": pl.DataFrame(
            {"from": ["Animation", "Horror", "Action"], "to": ["picture books", "chillers", "chillers"]}
        ),
    }.items():
        table.write_csv(tmp_path / f"{name}.csv")
    run(
        "fit",
        "books.csv",
        "--items",
        "shelves.csv",
        "--features",
        "shelf",
        "--model",
        "ease",
        "--rerank",
        rerank,
        "--rules-from",
        files / "demo.crec",
        "--map",
        "map.csv",
        "-o",
        "m",
        cwd=tmp_path,
    )
    lists = cr.load(tmp_path / "m")
    rows, (rule,) = lists.recommend(context={"companion": "kids"}, n=3), lists.rules({"companion": "kids"})
    assert (
        set(map(int, ids(rows))) <= set(shelves.filter(shelf="picture books")["item"])
        and "picture books" in rows[0].reason
    )
    assert (rule.value, rule.lift) == ("picture books", fitted.rules({"companion": "kids"})[0].lift)
    assert [rule.value for rule in lists.rules({"companion": "friends"})] == ["chillers"] * 2


@pytest.mark.parametrize(("study", "metric"), [("item-selection", "recall"), ("cross-domain", "bytes_per_user")])
def test_the_studies_judge_each_claim(real, study, metric, tmp_path):
    small = tmp_path / "ml-100k"
    small.mkdir()
    for name in ("u.item", "u.user"):
        (small / name).symlink_to(real / "ml-100k" / name)
    (small / "u.data").write_text(
        "".join(line for line in (real / "ml-100k/u.data").read_text().splitlines(True) if int(line.split()[0]) <= 250)
    )
    result = cr.reproduce(study, small, report=tmp_path / "r.html")
    assert any(row.metric == metric and row.value > 0 for row in result) and all(
        0.5 < row.value < 1.2 for row in result if row.metric == "mae" and not row.versus and not row.slice
    )
    assert "cannot be tested" not in result.verdict and (tmp_path / "r.html").read_text().count("<img") >= 3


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


@pytest.mark.parametrize(
    "address",
    ["http://me:SECRET@127.0.0.1:1", "http://127.0.0.1:1/?key=SECRET", "http://127.0.0.1:port", "127.0.0.1:1"],
)
def test_bad_addresses_are_refused_before_any_use(address):
    with pytest.raises(cr.ContextRecError, match="http://") as refused:
        cr.fit(data_of(X), cr.CrossDomain(method="local", remotes={"books": address}), None)
    assert "SECRET" not in str(refused.value)
