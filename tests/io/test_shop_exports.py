"""Orders, sessions, guests and events that were recorded twice."""

import numpy as np
import polars as pl
import pytest
from support import events

import contextrec as cr
from contextrec.io.align import with_test
from contextrec.live.records import LiveEvent
from contextrec.live.writer import EventsDatabase


def column(data, name):
    return data.to_polars()[name].to_list()


def note(data, code):
    [found] = [note for note in data.notes if getattr(note, "code", None) == code]
    return found.fields


def shop(guest, guest_orders):
    """Ten customers with one order each, and some orders of `guest`. Every order has two lines."""
    customers = [str(number) for number in range(1, 11)] + [guest] * guest_orders
    orders = pl.DataFrame({"customer": customers}).with_row_index("order")
    return orders.join(pl.DataFrame({"sku": ["tea", "jam"]}), how="cross")


@pytest.mark.parametrize("guest", [None, "", " ", "NA", "NULL", "\\N", "0", "guest"])
def test_each_order_with_no_customer_is_a_guest(guest):
    data = cr.read(shop(guest, 8))
    assert repr(data) == "36 events, 10 users, 2 items; 8 guests"
    assert np.bincount(data.user).tolist() == [2] * 18
    assert [user.startswith("guest:") for user in data.users.ids] == data.guests.tolist()
    assert note(data, "guests")["rows"] == "16 rows"


@pytest.mark.parametrize("guest", [None, "NA", "NULL"])
def test_guests_that_cannot_be_told_apart_are_left_out_and_counted(guest):
    data = cr.read(shop(guest, 8).drop("order"))
    assert len(data) == 20 and data.guests is None
    assert note(data, "rows_without_user")["rows"] == "16 rows"


@pytest.mark.parametrize(("name", "orders"), [("NA", 1), ("0", 1), ("0", 3)])
def test_a_rare_placeholder_is_a_name(name, orders):
    data = cr.read(shop(name, orders))
    assert name in data.users.ids and data.guests is None


def test_a_placeholder_means_the_same_in_every_file():
    assert "0" not in cr.read([shop("0", 8), shop("0", 1)]).users.ids


def test_an_identified_user_wins_over_an_anonymous_id():
    table = {"userId": ["7", None, None, None], "anonymousId": ["x", "y", "7", None], "session": [2, 2, 1, 1]}
    data = cr.read(table | {"item": "a"})
    assert column(data, "user") == ["7", "y", "guest:anonymous_id:7", "guest:session:1"]
    assert data.guests[data.user].tolist() == [False, True, True, True]
    nobody_signed_in = cr.read({"userId": [None, None], "anonymousId": ["x", "y"], "item": "a"})
    assert nobody_signed_in.users.ids == ["x", "y"] and nobody_signed_in.guests is None


@pytest.mark.parametrize("ids", [["1", "2", "10"], ["A9", "A10", "B1"], ["2025-9", "2025-12", "2026-1"]])
@pytest.mark.parametrize("role", ["order", "session"])
def test_numbers_sort_as_the_ids_do_whatever_the_row_order(role, ids):
    table = pl.DataFrame({"user": list("uuuvv"), role: [*ids, ids[0], None], "item": list("abcde")})
    for rows in (table, table.reverse()):
        assert cr.read(rows).to_polars().sort("item")[role].to_list() == [0, 2, 3, 1, None]


def test_the_roles_are_kept_in_parts_of_the_data_and_in_a_test_table():
    names = "user item position session order"
    data = cr.read(events("u a 2 s1 o1, u b 1 s1 o1, u c 3 s2 o2", names))
    assert data.log.in_order().item.tolist() == [1, 0, 2]
    part = data.take(np.array([2, 0])).log
    assert (part.position.tolist(), part.session.tolist(), part.order.tolist()) == ([3, 2], [1, 0], [1, 0])
    assert cr.read(data.to_polars()).to_polars().equals(data.to_polars())

    split = with_test(data, events("u a 4 s3 o3, NULL b 1 s4 o4", names), [])
    assert split.test.position.tolist() == [4, 1] and split.test.order.tolist() == [2, 3]
    assert split.test.guests[split.test.user].tolist() == [False, True]
    assert cr.read(events("u a, u b", "user item")).position is None


@pytest.mark.parametrize("order", [["#1", "#1", "#2", "#2"], ["#1", None, "#2", None]])
def test_fields_on_an_orders_first_line_apply_to_all_its_lines(order):
    table = {
        "order": order,
        "email": ["ann@example.com", None, None, None],
        "date": ["2026-01-01", None, "2026-01-02", None],
        "source": ["web", None, "pos", None],
        "gift": ["yes", None, None, None],
        "sku": list("abcd"),
    }
    data = cr.read(table, context="source", features="gift")
    assert column(data, "user") == ["ann@example.com"] * 2 + ["guest:order:#2"] * 2
    assert column(data, "source") == ["web", "web", "pos", "pos"]
    assert [time.day for time in column(data, "timestamp")] == [1, 1, 2, 2]
    assert data.catalogue.features.lengths().tolist() == [1, 0, 0, 0]


def test_a_cancelled_purchase_is_no_liking():
    rows = "u a 1 paid, u b 2 Cancelled, u c 3 partially_refunded, u d 4 paid, u d 4 refunded, u d 5 paid"
    table = events(rows, "user item order status")
    data = cr.read(table)
    assert column(data, "item") == ["a", "c", "d"] and note(data, "cancelled_rows")["rows"] == "3 rows"
    assert len(cr.read(table, columns={"status": ""})) == 6
    assert column(cr.read({"user": "u", "item": ["a", "b"], "Cancelled at": [None, "2026-01-01"]}), "item") == ["a"]
    assert len(cr.read(events("u a returned, u b lent", "user item status"))) == 2
    assert cr.read(events("u a 1 2, u a C2 -2, u b 1 1", "user item order qty")).item_fans.tolist() == [0, 1]


def test_a_trackers_rows_with_no_item_are_left_out_and_counted():
    data = cr.read({"user": "u", "event": ["page_view", "view_item"], "item": [None, "a"]})
    assert len(data) == 1 and note(data, "rows_without_item")["rows"] == "1 row"


def test_an_event_that_was_sent_twice_counts_once():
    table = events("u a e1, u b e1, u a e1, u a e2, v a NULL", "user item event_id").with_columns(
        pl.col("event_id").replace("NULL", None)
    )
    data = cr.read([table, table])
    assert column(data, "item") == ["a", "b", "a", "a", "a"] and note(data, "duplicate_events")["events"] == "5 events"


def live_store(path, *sent):
    database = EventsDatabase(path)
    database.add(
        [LiveEvent(user, item, None, event, 1_700_000_000_000, "counts", **more) for user, item, event, more in sent]
    )
    database.close()
    return path


def test_an_exported_event_is_not_counted_again_from_the_live_store(tmp_path):
    store = live_store(tmp_path / "live", ("u", "a", None, {"id": "e1"}), ("u", "b", None, {"id": "e2"}))
    data = cr.read([events("u a e1 5", "user item event_id position"), store])
    assert column(data, "item") == ["a", "b"] and column(data, "position") == [5, 6]


def test_an_exported_purchase_is_not_counted_again_from_the_live_store(tmp_path):
    store = live_store(
        tmp_path / "live",
        ("u", "a", "purchase", {"order": "1"}),
        ("u", "a", "return", {"order": "1"}),
        ("u", "c", "purchase", {"order": "1"}),
        ("cookie", "b", "purchase", {"order": "2"}),
        ("v", "a", "purchase", {"order": "1"}),
    )
    data = cr.read([events("u a 1, NULL b 2", "user item order"), store])
    assert column(data, "user") == ["u", "guest:order:2", "u", "u", "v"]
    assert column(data, "order") == [0, 2, 0, 0, 1]
