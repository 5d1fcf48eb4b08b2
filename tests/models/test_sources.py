"""The models of sequences, orders, repeats and text, each against a dense formula or a plain recount."""

import math
import re
import tracemalloc
from collections import Counter

import numpy as np
import polars as pl
import pytest
from support import data_of, ids, random_ratings

import contextrec as cr
from contextrec.models import cooccurrence, related, textknn
from contextrec.models.cooccurrence import Cooccurrence
from contextrec.models.related import TwoHopScorer

USERS, ITEMS = 60, 25
START, DAY = 1_600_000_000, 86_400


class Shop:
    """Random steps as plain lists, and the same as a data set. Each step is a day later than the user's last."""

    def __init__(self, largest_order):
        random = np.random.default_rng(0)
        self.users = [
            [
                random.choice(ITEMS, random.integers(1, largest_order + 1), replace=False).tolist()
                for _ in range(random.integers(1, 36))
            ]
            for _ in range(USERS)
        ]
        rows = [
            (user, item, 100 * user + day, START + DAY * day, "abc"[(item + day % 2) % 3])
            for user, steps in enumerate(self.users)
            for day, step in enumerate(steps)
            for item in step
        ]
        table = pl.DataFrame(rows, schema=["user", "item", "order", "timestamp", "place"], orient="row")
        self.table = table if largest_order > 1 else table.drop("order")
        titles = pl.DataFrame({"item": range(ITEMS), "title": [f"Shade{n % 4} kind{n % 7}" for n in range(ITEMS)]})
        self.data = cr.read(self.table.sample(fraction=1, shuffle=True, seed=0), items=titles, context="place")
        self.steps = [np.array([vector(step) for step in steps]) for steps in self.users]
        self.recent = np.array([before(steps, len(steps)) for steps in self.steps])

    def scores(self, model, batch=None):
        return np.nan_to_num(model.fit(self.data, 0).score(batch or self.data.queries()))


def vector(step):
    return np.bincount(step, minlength=ITEMS) / math.sqrt(len(step))


def before(steps, end):
    """The 30 steps before one, fading."""
    return sum((ago**-0.7 * steps[end - ago] for ago in range(1, min(end, 30) + 1)), np.zeros(ITEMS))


def without_diagonal(weights):
    return weights - np.diag(weights.diagonal())


def close(ours, expected):
    np.testing.assert_allclose(ours, expected, rtol=2e-4, atol=2e-5)


@pytest.fixture(scope="module")
def clicks():
    return Shop(largest_order=1)


@pytest.fixture(scope="module")
def orders():
    return Shop(largest_order=3)


@pytest.fixture(params=["clicks", "orders"])
def shop(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("backward", [False, True])
def test_transitions(shop, backward):
    counts = sum(steps[:-gap].T @ steps[gap:] / gap for steps in shop.steps for gap in (1, 2, 3))
    popularity = 1 + (np.vstack(shop.steps) ** 2).sum(axis=0)
    weights = without_diagonal(counts.T if backward else counts) / np.outer(popularity**0.5, popularity**0.3)
    close(shop.scores(cr.Transitions(window=3, backward=backward)), shop.recent @ weights)
    strongest = cr.Transitions(window=3, neighbors=4, backward=backward).fit(shop.data, 0).weights.dense()
    close(np.sort(strongest)[:, -5:], np.sort(weights)[:, -5:] * [0, 1, 1, 1, 1])


@pytest.mark.parametrize("max_items", [ITEMS, 10])
def test_linearnext(shop, max_items):
    targets = np.vstack(shop.steps)
    head = np.sort(np.argsort(-(targets > 0).sum(axis=0), kind="stable")[:max_items])
    inputs = np.array([before(steps, end) for steps in shop.steps for end in range(len(steps))])[:, head]
    weights = np.linalg.solve(inputs.T @ inputs + 5 * np.eye(max_items), inputs.T @ targets[:, head])
    expected = np.zeros((USERS, ITEMS))
    expected[:, head] = shop.recent[:, head] @ weights
    close(shop.scores(cr.LinearNext(5, max_items)), expected)


def test_sequenceknn(clicks):
    sequences = [[item for (item,) in steps] for steps in clicks.users]
    occurrences = Counter(item for sequence in sequences for item in sequence)

    def votes(query):
        taste, scores = np.zeros(ITEMS), np.zeros(ITEMS)
        for ago, item in enumerate(query[::-1][:30], start=1):
            taste[item] += ago**-0.35
        for ago, anchor in enumerate(query[::-1][:3], start=1):
            for sequence in sequences:
                for moment in np.flatnonzero(np.array(sequence) == anchor):
                    around = [(place - moment, item) for place, item in enumerate(sequence) if place != moment]
                    matches = [taste[i] * abs(d) ** -0.3 * (0.5 if d > 0 else 1) for d, i in around if abs(d) <= 25]
                    weight = ago**-0.7 * (0.5 + sum(matches)) ** 3 / math.sqrt(1 + occurrences[anchor])
                    for distance, item in around:
                        if abs(distance) <= 8:
                            scores[item] += weight * abs(distance) ** -0.7 * (1 if distance > 0 else 0.3)
        return scores

    close(clicks.scores(cr.SequenceKNN())[:8], [votes(query) for query in sequences[:8]])


def test_sequenceknn_keeps_the_latest_moments():
    visits = {"user": [1, 1, 2, 2], "item": list("xbxa"), "timestamp": START + np.array([8, 9, 1, 2])}
    rows = cr.fit(cr.read(visits), cr.SequenceKNN(moments=1), None).recommend(history=["x"], scenario="next")
    assert [(row["item"], row["source"] == "popular") for row in rows] == [("b", False), ("a", True)]


@pytest.mark.parametrize("half_life", [None, 10])
def test_sameorder(orders, half_life):
    steps = np.vstack(orders.steps)
    if half_life:
        days = np.concatenate([np.arange(len(own)) for own in orders.steps])
        ages = (orders.data.latest_time / 1000 - START) / DAY - days
        steps = steps * np.sqrt(0.5 ** (ages.clip(0) / half_life) + 1e-4)[:, None]
    unit = steps / np.sqrt(1 + (steps**2).sum(axis=0))
    cosines = without_diagonal(unit.T @ unit)
    model = cr.SameOrder(half_life=half_life)
    close(orders.scores(model), orders.recent @ cosines)

    rows = cr.fit(orders.data, model, None).recommend(cart=["3", "4"], n=5)
    assert ids(rows) == [str(item) for item in np.argsort(-cosines[3] - cosines[4]) if item not in (3, 4)][:5]


def test_orderease(orders):
    inputs = np.sqrt(np.vstack(orders.steps))
    inverse = np.linalg.inv(inputs.T @ inputs + 7 * np.eye(ITEMS))
    close(orders.scores(cr.OrderEASE(7)), orders.recent @ (np.eye(ITEMS) - inverse / inverse.diagonal()))


def test_cooccurrence_and_its_second_hop(clicks):
    chosen = np.array([steps.any(axis=0) for steps in clicks.steps])
    weighted = chosen * (1.0 + chosen.sum(axis=1, keepdims=True)) ** -0.25
    unit = weighted / np.sqrt(1 + (weighted**2).sum(axis=0))
    cosines = without_diagonal(unit.T @ unit)
    first = clicks.data.histories.strengths.dense() @ cosines
    close(clicks.scores(Cooccurrence()), first)

    best = np.where(first >= np.sort(first)[:, [-related.FIRST_HOP]], first, 0)
    close(TwoHopScorer(Cooccurrence().fit(clicks.data, 0)).score(clicks.data.queries()), best @ cosines)


@pytest.mark.parametrize("by_steps", [False, True])
def test_repeats(orders, by_steps):
    end = (orders.data.latest_time / 1000 - START) / DAY
    expected = np.zeros((USERS, ITEMS))
    for user, steps in enumerate(orders.users):
        for day, step in enumerate(steps):
            last = len(steps) - 1
            expected[user, step] += 0.5 ** ((last - day) / 4 if by_steps else (max(end, last) - day) / 9)
    close(orders.scores(cr.Repeats(half_life=9, by_steps=by_steps, half_life_steps=4, in_context=False)), expected)


def test_repeats_count_an_event_by_how_alike_its_context_is(orders):
    observed = np.zeros((3, 3))
    for _, own in orders.table.group_by("user", "item"):
        counts = np.bincount(["abc".index(place) for place in own["place"]], minlength=3)
        observed += (np.outer(counts, counts) - np.diag(counts)) / len(own)
    by_chance = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    likeness = (observed + 2) / (by_chance + 2)
    expected = np.zeros((USERS, ITEMS))
    for user, item, place in orders.table.select("user", "item", "place").rows():
        expected[user, item] += likeness[1, "abc".index(place)]
    in_place_b = orders.data.queries(context=np.ones((USERS, 1), np.int32))
    close(orders.scores(cr.Repeats(half_life=1e9), in_place_b), expected)


def test_repeats_tell_a_ranker_of_the_rhythm():
    bought = {
        "user": ["ann"] * 4,
        "item": ["tea", "tea", "tea", "yam"],
        "timestamp": START + DAY * np.arange(0, 40, 10),
    }
    data = cr.read(bought)
    features = cr.Repeats(half_life=10).fit(data, 0).entry_features(data.queries())
    expected = {"count": [3, 1], "time_since": [1, 0], "time_interval": [1, -1], "time_due": [1, -1]}
    assert {name: features[name].tolist() for name in expected} == expected


def test_textknn(clicks):
    titles = ["Red red tea pot", "Red TEA", None, "Green tea, a pot", "Blue jam", "Blue pot"]
    kinds = ["ware", "food", "food", "ware", "food", "ware"]
    items = pl.DataFrame({"item": range(6), "title": titles, "kind": kinds})
    data = cr.read({"user": [1, 2, 2], "item": [0, 1, 4]}, items=items, features="kind")
    terms = [
        Counter([*re.findall(r"\w\w+", (title or "").lower()), kind]) for title, kind in zip(titles, kinds, strict=True)
    ]
    counts = np.array([[own[term] for term in sorted(set().union(*terms))] for own in terms])
    vectors = np.where(counts, 1 + np.log(counts.clip(1)), 0) * np.log(7 / (counts > 0).sum(axis=0))
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    scores = np.nan_to_num(cr.TextKNN().fit(data, 0).score(data.queries()))
    close(scores, data.histories.strengths.dense() @ without_diagonal(unit @ unit.T) ** 2)


def test_textknn_keeps_to_its_budget_when_many_words_are_equally_common(monkeypatch):
    monkeypatch.setattr(textknn, "MOST_COMPARISONS", 1000)
    monkeypatch.setattr(textknn, "MOST_COMPARISONS_PER_ITEM", 1)
    items = pl.DataFrame({"item": range(20), "title": [f"same old words here pair{n // 2}" for n in range(20)]})
    holders = textknn.tf_idf(cr.read({"user": [1], "item": [0]}, items=items).catalogue).column_sums()
    assert holders[holders > 0].tolist() == [2] * 10


def test_gfcf():
    x = random_ratings()
    roots = np.sqrt(x.sum(axis=0))
    normalized = x / np.sqrt(x.sum(axis=1, keepdims=True)) / roots
    linear = without_diagonal(normalized.T @ normalized)
    nearest = np.where(linear >= np.sort(linear, axis=0)[-6], linear, 0)
    vectors = np.linalg.svd(normalized)[2][:4].T
    data = data_of(x)
    scorer = cr.GFCF(factors=4, low_pass=0.4, neighbors=6).fit(data, 0)
    close(scorer.score(data.queries()), x @ nearest + 0.4 * (x / roots) @ vectors @ vectors.T * roots)
    close(np.nan_to_num(scorer.similar(np.arange(30))), nearest.T)


SOURCES = [
    cr.Transitions(neighbors=5),
    cr.LinearNext(max_items=15),
    cr.SequenceKNN(moments=20),
    cr.SameOrder(neighbors=5),
    cr.OrderEASE(max_items=15),
    cr.Repeats(),
    cr.TextKNN(),
    Cooccurrence(5),
    cr.GFCF(4, neighbors=5),
]


@pytest.mark.parametrize("model", SOURCES, ids=str)
def test_sparse_scores_and_contributions_agree_with_the_scores(orders, model):
    scorer, batch = model.fit(orders.data, 0), orders.data.queries()
    scores = np.nan_to_num(scorer.score(batch))
    assert scores.dtype == np.float32 and scores.any()
    close(scorer.score_sparse(batch).dense(), scores)
    for user in (0, 7):
        items = np.arange(ITEMS, dtype=np.int32)[::-1].copy()
        close(scorer.contributions(batch.between(user, user + 1), items).sum(axis=1), scores[user, items])


@pytest.mark.parametrize("model", SOURCES, ids=str)
def test_queries_with_no_history_get_no_scores(orders, model):
    scorer, strangers = model.fit(orders.data, 0), orders.data.queries().as_strangers()
    assert not np.nan_to_num(scorer.score(strangers)).any() and not scorer.score_sparse(strangers).values.any()
    assert scorer.contributions(strangers.between(0, 1), np.arange(3, dtype=np.int32)).shape == (3, 0)


@pytest.mark.parametrize("model", SOURCES, ids=str)
def test_events_that_are_all_returns_leave_finite_scores(model):
    returns = {"user": [1, 1, 2], "item": ["a", "b", "a"], "order": [1, 1, 2], "quantity": [-1, -2, 1]}
    data = cr.read(returns, items={"item": ["a", "b"], "title": ["Red tea", "Red jam"]})
    data = data.take(data.value < 0)
    assert not np.nan_to_num(model.fit(data, 0).score(data.queries())).any()


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        (cr.Transitions(), "position"),
        (cr.LinearNext(), "position"),
        (cr.SequenceKNN(), "position"),
        (cr.SameOrder(), "needs orders"),
        (cr.OrderEASE(), "needs orders"),
        (cr.TextKNN(), "titles"),
        (cr.Trending(), "timestamp"),
    ],
    ids=str,
)
def test_missing_data_is_named(model, remedy):
    with pytest.raises(cr.ContextRecError, match=remedy):
        cr.fit(data_of(random_ratings()), model, None)


@pytest.fixture(scope="module")
def crawled():
    """One user with 200,000 events on 20,000 items, the last of which are an order of 5,000 lines."""
    event = np.arange(200_000)
    item = np.random.default_rng(0).permutation(len(event)) % 20_000
    return cr.read(pl.DataFrame({"user": "crawler", "item": item, "order": np.minimum(event, 195_000)}))


def test_the_pairs_of_one_user_or_order_are_bounded(crawled):
    assert crawled.timeline.steps.lengths().max() > 4000
    assert 1000 < related.steps_of(crawled).items.lengths().max() <= 2000
    assert cooccurrence._chosen(crawled).lengths().tolist() == [5000]


@pytest.mark.parametrize("model", [model for model in SOURCES if model != cr.TextKNN()], ids=str)
def test_a_crawler_is_fitted_and_answered_in_little_memory(crawled, orders, model):
    model.fit(orders.data, 0).score(orders.data.queries())  # compiling would count too
    tracemalloc.start()
    scorer, query = model.fit(crawled, 0), crawled.queries()
    scores = np.nan_to_num(scorer.score(query), posinf=np.nan)
    scorer.contributions(query, np.arange(10, dtype=np.int32))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(scores).all() and peak < 2**27


def test_linearnext_stays_exact_over_a_long_run_of_few_items():
    item = np.random.default_rng(0).integers(0, 3, 200_000)
    item[1::2] = (item[::2] + 1) % 3
    targets = np.eye(3)[item]
    decay = np.append(0, np.arange(1, 31) ** -0.7)
    inputs = np.column_stack([np.convolve(column, decay)[: len(item)] for column in targets.T])
    expected = np.linalg.solve(inputs.T @ inputs + 200 * np.eye(3), inputs.T @ targets)
    data = cr.read(pl.DataFrame({"user": "kiosk", "item": item, "position": np.arange(len(item))}))
    np.testing.assert_allclose(cr.LinearNext().fit(data, 0).weights, expected, atol=1e-4)
