"""Scenarios as Python asks for them: one query, tables of queries, guests and live events."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from support import ids

import contextrec as cr
from contextrec.core.rows import evidence_type
from contextrec.core.scenarios import SCENARIOS
from contextrec.data.query import Trace
from contextrec.data.timeline import OPEN_ORDER
from contextrec.io import output
from contextrec.io.synthetic_shop import RISING, shop_tables
from contextrec.live.records import LiveEvent
from contextrec.pipeline import queries, query_tables
from contextrec.pipeline.habits import LiveSituations
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.overlay import Live


@pytest.fixture(scope="module")
def shop():
    return cr.fit(cr.datasets.shop())


@pytest.fixture(scope="module")
def habits():
    """Odd users take tea at home and coffee at work, and even users the other way round."""
    rows = [
        (str(user), item, place, f"2024-01-{day:02}")
        for user in range(20)
        for day in range(1, 29)
        for item, place in zip(("tea", "coffee"), ("home", "work") if user % 2 else ("work", "home"), strict=True)
    ]
    table = pl.DataFrame(rows, schema=["user", "item", "place", "timestamp"], orient="row")
    return cr.fit(cr.read(table, context=["place", "weekend"]), "repeats", None)


def codes(result):
    return [note.code for note in result.notes]


def live_event(item, timestamp, **fields):
    return LiveEvent("1", item, rating=None, event=None, timestamp=timestamp, scale=None, **fields)


def test_each_scenario_finds_what_the_shop_planted(shop):
    lines, _ = shop_tables()
    own = set(lines.filter(user="1")["item"])
    assert shop.scenarios == SCENARIOS
    assert own.isdisjoint(ids(shop.recommend("1")))
    assert set(ids(shop.recommend("1", scenario="again", n=60))) == own
    assert ids(shop.recommend(history=["flour", "pots"], scenario="next"))[0] == "watering-can"
    assert ids(shop.recommend(cart="flour"))[0] == "yeast"
    assert RISING in ids(shop.recommend(scenario="trending", n=3))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_no_scenario_lists_the_cart(shop, scenario):
    cart = ids(shop.recommend("1", scenario=scenario, n=2))
    listed = ids(shop.recommend("1", cart=cart, scenario=scenario, n=60))
    assert listed
    assert set(cart).isdisjoint(listed)


def test_a_query_with_nothing_to_go_by_says_so(shop):
    assert codes(shop.recommend(cart=[])) == ["empty_cart"]
    assert codes(shop.recommend("1", scenario="cart")) == ["empty_cart"]
    unknown = shop.recommend(cart=["caviar"])
    assert codes(unknown) == ["unknown_items", "empty_cart"]
    assert len(unknown) == 10
    for user, code in (("nobody", "unknown_user"), (None, "no_history")):
        rows = shop.recommend(user, scenario="again")
        assert (len(rows), codes(rows)) == (0, [code])


def test_a_model_answers_only_its_own_scenarios():
    only_next = cr.fit(cr.datasets.shop(), scenario="next")
    assert "scenarios: next" in repr(only_next)
    assert len(only_next.similar("flour")) > 0
    for call, remedy in (
        (lambda: only_next.recommend("1"), 'Ask with `scenario="next"`'),
        (only_next.recommend_all, 'Ask with `scenario="next"`'),
        (lambda: only_next.recommend(cart=["tea"]), "orders of several items"),
        (lambda: only_next.recommend_many({"cart": ["tea"]}), "orders of several items"),
    ):
        with pytest.raises(cr.ContextRecError, match=remedy) as error:
            call()
        assert error.value.note.code == "scenario_not_fitted"


@pytest.mark.parametrize("scenario", [None, *SCENARIOS])
def test_a_table_gives_the_lists_of_single_calls(shop, scenario, monkeypatch):
    monkeypatch.setattr(query_tables, "CHUNK", 7)
    random = np.random.default_rng(0)
    items = [*shop.fitted.catalogue.items.ids[:20], "caviar"]
    table = {
        "user": [[None, "nobody", "1", "2", "3"][number] for number in random.integers(5, size=20)],
        "history": [random.choice(items, size).tolist() for size in random.integers(6, size=20)],
        "cart": [random.choice(items, size).tolist() for size in random.integers(3, size=20)],
    }
    frame = shop.recommend_many(table, scenario=scenario)
    for number, (user, history, cart) in enumerate(zip(*table.values(), strict=True), start=1):
        single = shop.recommend(user, history=history, cart=cart, scenario=scenario, explain=False)
        rows = frame.filter(query=number)
        assert rows["item"].to_list() == ids(single)
        assert rows["score"].to_list() == pytest.approx(single.columns["score"], rel=1e-4)
    assert {"unknown_items", "empty_cart"} <= set(codes(frame))


def test_histories_in_a_table_replace_ratings_as_in_single_calls(fitted):
    own = [fitted.fitted.catalogue.items.ids[item] for item in fitted.fitted.histories.strengths.indices[:3]]
    table = {"user": ["1", "2", None], "history": [own, [], [5, 7, 5]]}
    frame = fitted.recommend_many(table)
    singles = [fitted.recommend(user, history=history) for user, history in zip(*table.values(), strict=True)]
    assert frame["item"].to_list() == [item for rows in singles for item in ids(rows)]


def test_every_way_to_write_a_column_of_items_means_the_same(shop, tmp_path):
    lists = pl.DataFrame({"cart": [["flour", "tea"], ["pasta"], ["tea", "tonic", "tea"]]})
    expected = shop.recommend_many(lists)
    lists.write_parquet(tmp_path / "carts.parquet")
    lists.write_ndjson(tmp_path / "carts.jsonl")
    (tmp_path / "carts.csv").write_text("Cart\nflour|tea\npasta|\ntea | tonic|tea\n")
    for path in tmp_path.iterdir():
        assert shop.recommend_many(path).equals(expected), path.name
    for nothing in ([None, None], [[], []], ["", ""]):
        assert shop.recommend_many({"user": [1, 2], "cart": nothing}, n=1).height == 2
    with pytest.raises(cr.ContextRecError, match="list of ids"):
        shop.recommend_many({"cart": [[{"sku": "tea"}]]})


def test_a_known_id_may_hold_the_separator():
    recommender = cr.fit(cr.read({"user": [1, 1, 2, 2], "item": ["a|b", "c", "a", "b"]}), "toppop", None)
    frame = recommender.recommend_many({"history": ["a|b", "b|a"]})
    assert set(frame.filter(query=1)["item"]) == {"a", "b", "c"}
    assert set(frame.filter(query=2)["item"]) == {"a|b", "c"}


def test_guests_get_no_rows_and_are_not_counted_as_users(shop):
    customers = [str(number) for number in range(1, 81)]
    assert shop.recommend_all(n=1, scenario="again")["user"].to_list() == customers
    assert pl.concat(shop.batches(n=1, span=(78, 90)))["user"].to_list() == customers[78:]
    assert "80 users, 100 guests" in repr(shop)


def test_data_with_nobody_but_guests_has_lists_for_them():
    visits = {"user": [None] * 4, "session": [1, 1, 2, 2], "item": ["a", "b", "b", "c"]}
    assert cr.fit(cr.read(visits), "toppop", None).recommend_all(n=1)["item"].to_list() == ["c", "a"]


def test_live_events_follow_the_stored_ones_and_an_order_is_one_step(shop):
    events = [
        live_event("tea", 2000, order="x", session="b"),
        live_event("foil", 2000, session="a"),
        live_event("jam", 2000, order="x", session="b"),
        live_event("cola", 1000),
        live_event("rice", 3000, order="y"),
    ]
    query = queries.one_query(shop.fitted, "1", Live(events), history=["salsa"], cart=["soap"], context=None)
    timeline = query.in_steps(rated=False)
    names = [shop.fitted.catalogue.items.ids[item] for item in timeline.events.item[-7:]]
    assert names == ["cola", "tea", "jam", "foil", "rice", "salsa", "soap"]
    assert timeline.steps_ago[-8:].tolist() == [6, 5, 4, 4, 3, 2, 1, 0]
    assert (np.diff(timeline.events.time) >= 0).all()
    assert timeline.events.order[:-7].max() < timeline.events.order[-6] < OPEN_ORDER

    batch = queries.of_users(shop.fitted, ["2", "1"], {"1": Live(events)}, Trace())
    assert batch.between(1, 2).events.item.tolist() == timeline.events.item[:-2].tolist()


def test_a_live_event_has_its_own_context(habits):
    saturday = 1_706_954_400_000
    events = [
        live_event("tea", saturday, context='{"Place": "work", "mood": "good"}'),
        live_event("tea", saturday, context='{"place": "moon"}'),
    ]
    at_work, elsewhere = LiveSituations.of(habits.fitted).find(events)
    codes = habits.fitted.pipeline.scorer.situations[at_work].tolist()
    stated = queries.given_context(habits.fitted.context, {"place": "work", "timestamp": "2024-02-03"}, [])
    assert dict(enumerate(codes)) == stated.codes
    assert elsewhere == -1


def test_context_is_not_called_unused_where_habits_use_it(habits):
    for place, item in (("home", "tea"), ("work", "coffee")):
        rows = habits.recommend("1", context={"place": place}, scenario="again")
        assert (ids(rows)[0], codes(rows)) == (item, [])
    assert codes(habits.recommend(context={"place": "home"})) == ["context_unused"]


BLANK = dict.fromkeys(evidence_type().to_schema())
EVIDENCE = [
    BLANK | {"kind": "popular", "items": []},
    BLANK | {"kind": "bought_together", "items": ["café"], "lift": 2.5, "count": 3},
    BLANK | {"kind": "liked", "items": ["a", "b"], "context": [{"key": "place", "value": "work"}]},
]


@pytest.mark.parametrize("as_frame", [False, True])
def test_evidence_is_nested_where_the_format_allows_and_else_json(tmp_path, as_frame):
    rows = cr.Rows({"item": ["a", "b", "c"], "evidence": EVIDENCE})
    piece = rows.to_polars() if as_frame else rows
    for name in ("rows.json", "rows.parquet", "rows.csv"):
        output.save([piece], tmp_path / name)
    output.save([piece], f"sqlite:///{tmp_path}/rows.db#lists")

    assert json.loads((tmp_path / "rows.json").read_bytes()) == list(rows)
    assert pl.read_parquet(tmp_path / "rows.parquet")["evidence"].to_list() == EVIDENCE
    with closing(sqlite3.connect(tmp_path / "rows.db")) as database:
        in_database = [text for (text,) in database.execute("SELECT evidence FROM lists")]
    for texts in (pl.read_csv(tmp_path / "rows.csv")["evidence"], in_database):
        assert [json.loads(text) for text in texts] == EVIDENCE
    assert "evidence" not in repr(rows) + rows._repr_html_()


def test_explained_rows_keep_every_value_and_one_type_in_a_frame(shop):
    batch = shop.recommend_all(n=1, explain=True)
    for rows in (shop.recommend("1", cart=["flour"]), shop.recommend(), shop.recommend(scenario="again")):
        frame = rows.to_polars()
        assert frame.to_dicts() == list(rows)
        assert frame.schema == batch.schema


@pytest.mark.parametrize(("event", "expected"), [("view", []), ("purchase", ["tea"]), (None, ["tea"])])
def test_a_live_view_is_no_reorder_in_a_model_of_plain_orders(shop, event, expected):
    live = Live(events=[live_event("tea", timestamp=0)._replace(event=event)])
    query = queries.one_query(shop.fitted, "visitor", live, history=None, context=None)
    (items,) = shop.fitted.pipeline_for("again").lists(query, ListOptions(n=5)).items
    assert [shop.fitted.catalogue.items.ids[item] for item in items if item >= 0] == expected


@pytest.mark.parametrize("user", [None, "nobody"])
def test_reorders_of_a_visitor_with_only_a_cart_say_why_there_are_none(shop, user):
    rows = shop.recommend(user, cart=["tea"], scenario="again")
    assert (len(rows), codes(rows)) == (0, ["no_history"])
