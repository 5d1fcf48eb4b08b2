"""Reasons and their evidence against recounts of the tables."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import contextrec as cr
from contextrec.context.boost import ContextBoost
from contextrec.core.rows import evidence_type
from contextrec.io.synthetic import demo_tables
from contextrec.models.cooccurrence import Cooccurrence
from contextrec.models.repeats import Repeats
from contextrec.models.sameorder import SameOrder
from contextrec.pipeline.reasons import wording
from contextrec.pipeline.reasons.evidence import Cause, ContextCause
from contextrec.ranker.features import Source
from contextrec.ranker.forest import Forest
from contextrec.ranker.ranker import Ranker

DAY, START = 86_400, 1_600_000_000


def reason_of(rows, item):
    return next((row.reason, row.evidence) for row in rows if row["item"] == item)


@pytest.fixture(scope="module")
def orders():
    """Orders of neighbouring items. Item 0 sells at home, and ann has coffee at work and tea at home."""
    random, lines = np.random.default_rng(0), []
    for order in range(900):
        user, time = random.integers(80), START + int(random.integers(200 * DAY))
        place = str(random.choice(["home", "work"]))
        items = {(user % 8 * 5 + step) % 40 + 1 for step in random.integers(0, 7, 3)}
        if place == "home" and random.random() < 0.5:
            items.add(0)
        lines += [(f"u{user}", order, str(item), time, place) for item in items]
    for number in range(12):
        item, place = [("coffee", "work"), ("tea", "home")][number % 2]
        lines.append(("ann", 1000 + number, item, START + (188 + number) * DAY, place))
    return pl.DataFrame(lines, schema=["user", "order", "item", "timestamp", "place"], orient="row")


@pytest.fixture(scope="module")
def shop_data(orders):
    return cr.read(orders, context="place")


@pytest.fixture(scope="module")
def shop(shop_data):
    return cr.fit(shop_data)


def test_a_carts_rule_can_be_recounted(shop, orders):
    baskets = [set(items) for items in orders.group_by("order").agg("item")["item"].to_list()]
    checked = 0
    for cart in (["3"], ["7", "22"], ["14", "15", "31"]):
        for row in shop.recommend(cart=cart):
            evidence = row.evidence
            assert evidence["kind"] not in ("chose", "ordered_before")  # a guest has only a cart
            assert ("bought with" in row.reason) == (evidence["kind"] == "bought_together")
            if evidence["kind"] != "bought_together":
                continue
            (cited,) = evidence["items"]
            both = sum({cited, row["item"]} <= basket for basket in baskets)
            confidence = both / sum(cited in basket for basket in baskets)
            lift = confidence * len(baskets) / sum(row["item"] in basket for basket in baskets)
            figures = [evidence[name] for name in ("count", "support", "confidence", "lift")]
            assert figures == pytest.approx([both, both / len(baskets), confidence, lift]) and lift >= 1.2
            assert cited in cart and row.reason == f"Often bought with {cited}"
            checked += 1
    assert checked > 10


def test_without_a_rule_nothing_is_often_bought_with():
    table = {"order": [1, 1, 2, 2, 3], "item": ["tea", "milk", "tea", "milk", "jam"]}
    first = cr.fit(cr.read(table), "sameorder", None).recommend(cart=["tea"])[0]
    assert (first.reason, first.evidence["kind"]) == ("Because your cart has tea", "in_cart")


@pytest.mark.parametrize(("model", "field"), [("sameorder", "cart"), ("ease", "history")])
def test_removing_the_cited_item_lowers_the_score(shop_data, model, field):
    lists, given = cr.fit(shop_data, model, None), ["4", "7", "22"]
    for row in lists.recommend(**{field: given}, n=6):
        rest = [item for item in given if item != row.evidence["items"][0]]
        after = {other["item"]: other for other in lists.recommend(**{field: rest}, n=50)}[row["item"]]
        assert after.source == "popular" or after.score < row.score


@pytest.mark.parametrize(
    ("days", "reason", "interval"),
    [
        ([60, 95, 129, 165, 200], "You order this about every 5 weeks", 35),
        ([179, 186, 186, 193, 200], "You order this about every week", 7),
        ([20, 25, 110, 130, 200], "You ordered this 5 times", None),
        ([130, 165, 200], "You ordered this 3 times", None),
        ([0, 7, 14, 21, 28], "You ordered this 5 times", None),  # the rhythm has lapsed
        ([200], "You ordered this before", None),
    ],
)
def test_a_rhythm_is_claimed_only_where_the_times_show_one(days, reason, interval):
    lines = [("ann", order, "tea", START + day * DAY) for order, day in enumerate(days)]
    lines += [lines[0], ("bob", 98, "jam", START), ("bob", 99, "jam", START + 200 * DAY)]
    table = pl.DataFrame(lines, schema=["user", "order", "item", "timestamp"], orient="row")
    text, evidence = reason_of(cr.fit(cr.read(table), "repeats", None).recommend("ann", scenario="again"), "tea")
    assert (text, evidence["count"], evidence["interval_days"]) == (reason, len(days), interval)


def test_only_orders_and_purchases_are_called_orders():
    table = pl.DataFrame({"user": "ann", "item": "tea", "timestamp": [START, START + DAY, START + 9 * DAY]})
    reasons = [
        cr.fit(cr.read(events), "repeats", None).recommend("ann", scenario="again")[0].reason
        for events in (table, table.with_columns(event=pl.Series(["view", "purchase", "purchase"])))
    ]
    assert reasons == ["You chose this 3 times", "You ordered this twice"]


def test_what_follows_is_recounted_and_a_rare_step_is_not_called_often():
    paths = ["ab"] * 3 + ["axb", "aqrstuvb", "ba", "ac"]
    lines = [(user, item, place) for user, path in enumerate(paths) for place, item in enumerate(path)]
    data = cr.read(pl.DataFrame(lines, schema=["user", "item", "position"], orient="row"))
    rows = cr.fit(data, "transitions", None).recommend(history=["a"], scenario="next")
    text, evidence = reason_of(rows, "b")
    assert (text, evidence["items"], evidence["count"]) == ("After a, people often choose b", ["a"], 4)
    assert reason_of(rows, "c")[0] == "Because you chose a"


def test_a_disliked_item_is_never_cited_as_liked(fitted):
    for scenario in fitted.fitted.scenarios:
        for row in fitted.recommend(history={"1": 5, "2": 1, "3": 1}, scenario=scenario, n=30):
            if row.evidence["kind"] in ("liked", "similar"):
                assert row.evidence["items"] == ["1"]
    rows = cr.fit(cr.datasets.demo(), "textknn", None).recommend(history={"1": 5, "2": 1}, n=160)
    assert {tuple(row.evidence["items"]) for row in rows if row.reason.startswith("Similar to")} == {("1",)}


def test_the_contexts_lift_can_be_recounted_and_matters(fitted):
    ratings, users, films = demo_tables()
    liked = ratings.join(users, on="user").join(films, on="item").filter(pl.col("rating") >= 4)
    titles, checked = dict(films.select(pl.col("item").cast(str), "title").rows()), 0
    for user in range(1, 25):
        for row in fitted.recommend(user, context={"companion": "partner"}):
            evidence = row.evidence
            main, _, context = row.reason.partition("; ")
            if evidence["kind"] == "liked":
                assert main == "Because you liked " + " and ".join(titles[item] for item in evidence["items"])
            assert bool(context) == (evidence["context_kind"] is not None)
            if context:
                holds = pl.col("title") == row.title
                if evidence["context_kind"] == "rule":
                    holds = pl.col("genre") == evidence["context_value"]
                there = liked.filter(**{condition["key"]: condition["value"] for condition in evidence["context"]})
                lift = there.select(holds.mean()).item() / liked.select(holds.mean()).item()
                assert evidence["context_lift"] == pytest.approx(lift, rel=1e-4) and lift >= 1.2 - 1e-6
                assert f" {evidence['context_lift']:.1f}x as often" in context
                checked += 1
    assert checked > 50


def test_context_is_not_cited_for_an_item_that_it_lowered(fitted):
    boost, context = fitted.fitted.pipeline.reranker, fitted.fitted.context
    for situation in np.ndindex(*(len(key.values) for key in context.keys)):
        (factors,) = boost.factors(np.array([situation], np.int32), new=True)
        assert not any(boost.citation(situation, item, new=True) for item in np.flatnonzero(factors < 0.999)[::7])


def ranked_by(shop, data, steps):
    """The shop with a ranker for carts that has one stump for each (feature, threshold, gain)."""
    pipeline = shop.fitted.pipeline_for("cart")
    sources = [
        Source("same_order", "together", SameOrder().fit(data, 0), 20),
        Source("same_people", "taste", Cooccurrence().fit(data, 0), 20),
        Source("own", "own", Repeats().fit(data, 0), 20),
        Source("popular", "popular", cr.TopPop(half_life=20).fit(data, 0), 20),
    ]
    lifts = ContextBoost().fit(data).single_terms()
    features = replace(pipeline.scorer.features, sources=sources, lifts=lifts, hides_seen=False, uses_events=True)
    names, thresholds, gains = zip(*steps, strict=True)
    forest = Forest(
        list(names),
        split_features=np.arange(len(steps), dtype=np.uint32)[:, None],
        thresholds=np.array(thresholds, np.float32)[:, None],
        values=np.array([[0, -gain, gain] for gain in gains], np.float32),
        depth=1,
    )
    pipelines = {"cart": replace(pipeline, ranker=Ranker(features, forest))}
    return cr.Recommender(replace(shop.fitted, other_pipelines=pipelines))


@pytest.mark.parametrize(
    ("gains", "kind"), [((3, 1, 1), "bought_together"), ((1, 3, 1), "ordered_before"), ((1, 1, 3), "popular_lately")]
)
def test_a_rankers_reason_names_what_its_trees_went_by(shop, shop_data, gains, kind):
    steps = zip(["same_order.score", "own.count", "item.popularity"], [0, 0, 0], gains, strict=True)
    lists = ranked_by(shop, shop_data, list(steps))
    rows = lists.recommend("u0", cart=["4"], n=20, novelty=0)
    assert reason_of(rows, "6")[1]["kind"] == kind


def test_a_ranker_cites_context_only_where_it_raised_the_item(shop, shop_data):
    def reason(feature, gain, place, item):
        lists = ranked_by(shop, shop_data, [("own.count", 0, 1), (feature, 1, gain)])
        rows = lists.recommend("ann", cart=["4"], context={"place": place}, n=40)
        assert not rows.notes
        return reason_of(rows, item)

    text, evidence = reason("context.items", 1, "home", "0")
    assert evidence["context_kind"] == "item" and "at home, people choose this" in text.lower()
    assert reason("context.items", -1, "home", "0")[1]["context_kind"] is None
    assert reason("context.items", 1, "work", "0")[1]["context_kind"] is None

    text, evidence = reason("own.context_0", 1, "work", "coffee")
    assert text == "You order this about every 2 days; at work, you choose this 2.0x as often as usual"
    assert (evidence["context"], evidence["context_lift"]) == ([{"key": "place", "value": "work"}], 2)
    assert reason("own.context_0", -1, "work", "coffee")[1]["context_kind"] is None
    assert reason("own.context_0", -1, "home", "coffee")[1]["context_kind"] is None


@pytest.mark.parametrize("scenario", ["home", "next", "cart", "again", "trending"])
def test_batches_give_the_evidence_of_single_lists_in_one_schema(shop, scenario):
    options = {"scenario": scenario, "context": {"place": "home"}, "n": 4, "explain": True}
    frame = shop.recommend_all(**options)
    assert frame.schema["evidence"] == evidence_type()
    for user in ("ann", "u1", "u2"):
        rows = shop.recommend(user, **options)
        evidence = [row.evidence for row in rows]
        assert frame.filter(user=user)["reason"].to_list() == [row.reason for row in rows]
        assert frame.filter(user=user)["evidence"].to_list() == evidence == json.loads(json.dumps(evidence))
        assert rows.to_polars()["evidence"].to_list() == evidence


def test_an_empty_batch_has_the_same_schema(shop):
    (frame,) = shop.batches(span=(0, 0), explain=True)
    assert frame.is_empty() and frame.schema["evidence"] == evidence_type()


def test_changing_evidence_changes_no_later_answer(fitted):
    def evidence():
        return fitted.recommend(context={"companion": "kids"})[0].evidence

    before, changed = json.dumps(evidence()), evidence()
    changed["items"].append("x")
    changed["context"][0].clear()
    assert json.dumps(evidence()) == before


def test_only_what_was_chosen_lately_is_popular_lately():
    times = [START + day * DAY for day in range(100)]
    table = {"user": range(100), "item": ["old"] * 60 + ["new"] * 40, "timestamp": times}
    rows = cr.fit(cr.read(table), "trending", None).recommend(scenario="trending")
    assert [(row.reason, row.evidence["kind"], row.evidence["count"]) for row in rows] == [
        ("Popular lately", "popular_lately", 40),
        ("Picked by 60 people", "popular", 60),
    ]


@pytest.mark.parametrize(
    ("conditions", "phrase"),
    [
        ({"companion": "Partner"}, "with a partner, people like this 2.3x as often as usual"),
        ({"gender": "F", "age": "35-44"}, "women aged 35-44 like this 2.3x as often as everyone"),
        ({"age": "under 18", "weekday": "Sun"}, "on Sundays, people under 18 like this 2.3x as often as everyone"),
        ({"household": "family"}, "people with a family like this 2.3x as often as everyone"),
        ({"UserState": "CA"}, "people whose state is CA like this 2.3x as often as everyone"),
        (
            {"TripType": "solo", "hour": "18", "mood": "sad"},
            "around 18:00 when the trip type is solo and the mood is sad, people like this 2.3x as often as usual",
        ),
    ],
)
def test_context_is_worded_for_customers(conditions, phrase):
    cause = ContextCause("item", tuple(conditions.items()), 2.31)
    assert wording.context_phrase(cause, {"gender", "age", "UserState"}, rated=True) == phrase


@pytest.mark.parametrize(
    ("feature", "value", "subject"),
    [("aisle", "Garden", "the Garden aisle"), ("Brand", "Acorn", "Acorn"), ("aisle", "7", "items whose aisle is 7")],
)
def test_a_shops_features_are_worded_for_customers(feature, value, subject):
    cause = ContextCause("rule", (("weekday", "Sun"),), 2.31, feature, value)
    assert f"people choose {subject} 2.3x" in wording.context_phrase(cause, set(), rated=False)


@pytest.mark.parametrize(
    ("days", "words"), [(0.9, "day"), (10, "10 days"), (14.5, "2 weeks"), (91, "3 months"), (360, "year")]
)
def test_an_interval_is_told_in_a_unit_that_fits(days, words):
    cause = Cause("ordered_before", times=5, interval_days=days)
    assert wording.main_phrase(cause, 0, ["tea"]) == f"you order this about every {words}"
