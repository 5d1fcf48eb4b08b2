"""A guest who signs in keeps what they did: in the store, in lists and in fits, on both databases."""

from contextlib import closing

import numpy as np
import polars as pl
import pytest
from support import events

import contextrec as cr
from contextrec.live.records import LiveEvent
from contextrec.live.writer import EventsDatabase
from contextrec.pipeline.queries import one_query

START = 1_700_000_000_000
CUSTOMERS = ", ".join(f"old x{item} {item} 0" for item in "abcdefg")


def event(user, item, second, session="s", **fields):
    return LiveEvent(user or session, item, None, None, START + 1000 * second, "counts", session=session, **fields)


def table(text, columns="user session item timestamp"):
    """Rows with "." for an empty cell, and seconds for times."""
    frame = events(text, columns).select(pl.all().replace(".", None))
    return frame.with_columns(pl.col("^timestamp$").cast(int) * 1000 + START)


def items_by_user(data):
    rows = data.to_polars().filter(pl.col("user") != "old").group_by("user").agg(pl.col("item").sort().str.join())
    return dict(rows.iter_rows())


def history(recommender, user):
    """The items that a list for the user goes by."""
    fitted = recommender.fitted
    query = one_query(fitted, user, recommender.overlay.of_user(user), history=None, context=None)
    return "".join(sorted(fitted.catalogue.items.ids[item] for item in query.histories.strengths.indices))


@pytest.fixture
def database(address):
    with closing(EventsDatabase(address)) as database:
        yield database


@pytest.fixture
def fit(address, tmp_path):
    def fit(*sources):
        cr.fit(cr.read(list(sources)), "toppop", None).save(tmp_path / "m.crec")
        return cr.load(tmp_path / "m.crec", events=address)

    return fit


def test_a_shared_computer_gives_each_user_their_own_part(database, address, fit):
    export = table(CUSTOMERS)
    served = fit(export)
    database.add([event(None, "a", 1)])
    assert history(served, "s") == "a"
    database.add([event("ann", "b", 2), event(None, "c", 3), event("bo", "d", 3), event(None, "e", 3)])
    database.add([event(None, "f", 0)])  # it arrives late
    expected = {"ann": "abf", "bo": "cd", "s": "e"}
    assert {user: history(served, user) for user in expected} == expected
    assert items_by_user(cr.read([export, address])) == expected
    refitted = fit(export, address)
    assert {user: history(refitted, user) for user in expected} == expected


def test_the_store_and_a_fit_agree_whatever_the_order_of_arrival(database, address):
    random = np.random.default_rng(0)
    users, sessions = random.choice([None, None, None, "ann", "bo"], 120), random.choice(list("stuvwx"), 120)
    sent = [event(users[n], f"{n:03} ", int(random.integers(20)), str(sessions[n])) for n in range(120)]
    for start in range(0, 120, 7):
        database.add(sent[start : start + 7])
    expected = {}
    in_order = sorted(sent, key=lambda one: one.timestamp)
    for place, one in enumerate(in_order):
        later = [other.user for other in in_order[place:] if other.session == one.session != other.user]
        expected.setdefault(later[0] if later else one.user, []).append(one.item)
    for user, items in expected.items():
        assert sorted(one.item for one in database.reader.changes(user, after=0).events) == sorted(items)
    for user, changes in database.reader.changes_of_all(after=30).items():
        assert changes == database.reader.changes(user, after=30)
    assert items_by_user(cr.read(address)) == {
        user: "".join(sorted(map(str.strip, items))) for user, items in expected.items()
    }


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        (f"{CUSTOMERS}, . s a 1, . s b 2", "user session item timestamp"),
        (f"{CUSTOMERS}, . s a 1, . s b 2", "user anonymous_id item timestamp"),
        ("old c 0, old d 0, s a 1, s b 2", "session item timestamp"),
        ("old c 0, old d 0, s a 1, s b 2", "anonymous_id item timestamp"),
    ],
    ids=["session", "anonymous id", "only sessions", "only anonymous ids"],
)
def test_a_guest_from_an_export_goes_to_the_first_user_and_is_erased_with_them(database, address, fit, rows, columns):
    export = table(rows, columns)
    served = fit(export)
    database.add([event("ann", "c", 5), event("ann", "c", 6), event("bo", "d", 7)])
    assert [history(served, user) for user in ("ann", "bo", "s", "guest:session:s")] == ["abc", "d", "", ""]
    listed = served.recommend_many(pl.DataFrame({"user": ["ann", "bo"]}))
    assert listed.filter(user="ann")["item"].to_list() == [row.item for row in served.recommend("ann")]
    assert items_by_user(cr.read([export, address])) == {"ann": "abcc", "bo": "d"}

    database.erase("ann")
    assert [history(served, user) for user in ("ann", "bo", "s", "guest:session:s")] == ["", "d", "", ""]
    assert items_by_user(cr.read([export, address])) == {"bo": "d"}


def test_live_guest_events_that_a_model_has_taken_pass_on_once(database, address, fit):
    export = table(CUSTOMERS)
    database.add([event(None, "a", 1)])
    served = fit(export, address)
    database.add([event(None, "b", 2), event("ann", "c", 3)])
    assert [history(served, user) for user in ("ann", "s")] == ["abc", ""]
    refitted = fit(export, address)
    database.add([event("ann", "d", 4)])
    assert history(refitted, "ann") == "abcd" and not refitted.overlay.of_user("ann").guests


def test_erasing_a_user_erases_their_guest_events_and_only_those(database, address):
    told = []
    first = event(None, "a", 1, id="1")
    database.add([first, event("ann", "b", 2), event("ann", "b", 3), event(None, "c", 4), event("bo", "d", 5)])
    assert database.erase("ann", then=lambda _, ids: told.extend(ids)).events == 3 and told == ["ann", "s"]
    database.add([first, event(None, "late", 2)])
    assert [one.item for one in database.reader.everything().events.values()] == ["c", "d"]
    assert [(one.user, one.timestamp) for one in database.reader.erased_sign_ins()] == [(None, START + 3000)]


def test_neither_a_customer_nor_an_erased_guest_passes_on(database, address, fit):
    export = table(f"{CUSTOMERS}, 7 . a 1, . s b 1", "user anonymous_id item timestamp")
    served = fit(export)
    database.erase("s")
    database.add([event("ann", "c", 5, session="7"), event("ann", "d", 6)])
    assert [history(served, user) for user in ("ann", "7")] == ["cd", "a"]
    assert items_by_user(cr.read([export, address])) == {"ann": "cd", "7": "a"}


def test_an_exported_sign_in_takes_its_guest_rows_into_an_erasure(database, address):
    export = table(". s a 1, ann s b 2, . s c 4, bo s d 5")
    database.add([event(None, "e", 1)])
    database.erase("ann")
    assert items_by_user(cr.read([export, address])) == {"bo": "cd"}


@pytest.mark.parametrize(
    ("rows", "columns", "expected"),
    [
        (". s a 1, u s b 2, . s c 3, v s d 4, . s e 5", "timestamp", {"u": "ab", "v": "cd", "guest:session:s": "e"}),
        (". s a 3, u s b 2, . s c 1", "position", {"u": "bc", "guest:session:s": "a"}),
        ("u s b 1, . s a 1", "timestamp", {"u": "ab"}),
        ("u s b 1, . s a 1, v s c 1", "timestamp", {"u": "b", "v": "c", "guest:session:s": "a"}),
        (". s a X, u t b X, . t c Y", "anonymous_id", {"u": "ab", "Y": "c"}),
        (
            "u 1 b 2, v 1 b 3, w 1 b 4, x 1 b 5, . 1 a 1",
            "timestamp",
            dict.fromkeys("uvwx", "b") | {"guest:session:1": "a"},
        ),
    ],
    ids=["shared", "positions", "no order", "no order, two users", "anonymous id", "sessions numbered by user"],
)
def test_an_export_follows_the_same_rule_whatever_the_order_of_its_rows(rows, columns, expected):
    export = table(rows, f"user session item {columns}")
    for frame in (export, export.reverse()):
        assert items_by_user(cr.read(frame)) == expected
