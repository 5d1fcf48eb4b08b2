"""Roles and event types go by the words of their names, and by what the cells show."""

import numpy as np
import polars as pl
import pytest
from support import events

import contextrec as cr
from contextrec.data.event_types import EventType, usual_type
from contextrec.io.event_columns import event_columns
from contextrec.io.options import ReadOptions
from contextrec.io.tables import Table


def roles_of(columns):
    return event_columns(Table("events", pl.DataFrame(columns)), ReadOptions())


@pytest.mark.parametrize(
    ("expected", "others"),
    [
        ({"user": "user_id:token", "item": "item_id:token", "rating": "rating:float"}, []),
        ({"user": "Email", "item": "Lineitem sku", "rating": "Lineitem quantity"}, ["Lineitem name", "Billing Name"]),
        ({"user": "CustomerID", "item": "StockCode", "order": "InvoiceNo"}, ["Description"]),
        ({"user": "Customer User ID", "item": "Product SKU", "rating": "Quantity (- Refund)"}, ["Item Name", "Email"]),
        ({"user": "customer_id", "item": "product_id", "order": "order_id"}, ["order_item_id", "order_number"]),
        ({"user": "user", "item": "Book Id", "rating": "My Rating"}, ["Average Rating"]),
        ({"user": "user", "item": "item", "timestamp": "date"}, ["date_created", "signup_timestamp", "item_weight"]),
        (
            {
                "user": "user_id",
                "anonymous_id": "user_pseudo_id",
                "item": "items.item_id",
                "timestamp": "event_timestamp",
            },
            ["event_date", "items.item_name", "items.item_list_id", "app_info.id"],
        ),
        ({"user": "anonymousId", "item": "properties.product_id", "event_id": "messageId"}, ["properties.sku"]),
        ({"user": "visitorid", "item": "itemid", "event": "FeedbackType"}, ["email"]),
        ({"user": "session", "session": "session", "item": "item", "position": "position"}, []),
        ({"user": "basket", "order": "basket", "item": "item"}, []),
    ],
)
def test_columns_are_matched_by_their_words(expected, others):
    assert roles_of({name: [2, 3, 4] for name in [*others, *expected.values()]}) == expected


def test_cells_decide_where_names_do_not():
    lines = {"user": list("aabb"), "date": ["2026-01-01"] * 4, "SKU": list("wxyz"), "Item #": [1, 2, 1, 2]}
    assert roles_of(lines | {"Order Number": [7, 7, 8, 8]})["item"] == "SKU"
    del lines["Item #"]
    assert roles_of(lines | {"Name": ["#1", "#1", "#2", "#2"]})["order"] == "Name"
    assert "order" not in roles_of(lines | {"Name": ["Ann", "Ann", "Bo", "Bo"]})
    assert "order" not in roles_of(lines | {"Name": ["#1", "#2", "#1", "#2"]})
    assert roles_of(lines | {"type": ["view", "buy", "view", "view"]})["event"] == "type"
    assert "event" not in roles_of(lines | {"type": ["film", "book", "film", "film"]})
    assert "position" not in roles_of(lines | {"position": ["top", "side", "top", "top"]})
    assert "event_id" not in roles_of(lines | {"event_id": [1, 2, 1, 1]})


def test_a_field_counts_at_any_depth():
    table = {"userId": "u", "properties.product_id": ["a", None], "properties.products.product_id": [None, "b"]}
    assert cr.read(table).items.ids == ["a", "b"]


@pytest.mark.parametrize("cells", [[0, 1], [False, True], ["no", "Yes"]])
@pytest.mark.parametrize("name", ["clicked", "is_purchased"])
def test_an_outcome_column_is_the_rating(name, cells):
    assert cr.read({"user": "u", "item": ["a", "b"], name: cells}).positive.tolist() == [False, True]


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        (EventType.PURCHASE, ["Order Completed", "Placed Order", "checkout_completed", "inAppPurchase"]),
        (EventType.RETURN, ["Order Refunded", "order_cancelled"]),
        (EventType.CART, ["add-to-basket", "Product Added", "begin_checkout", "Checkout Step Completed", "star"]),
        (EventType.REMOVAL, ["Product Removed", "remove_from_wishlist"]),
        (EventType.VIEW, ["Product Viewed", "view_cart", "select_item", "Order Viewed"]),
        (EventType.IMPRESSION, ["Product List Viewed", "ad_impression"]),
        (None, ["purchase_failed", "review", "scroll"]),
    ],
)
def test_event_types_are_matched_by_their_words(expected, names):
    assert [usual_type(name) for name in names] == [expected] * len(names)


def test_a_model_weighs_a_named_event_as_its_table_did():
    data = cr.read(events("u a Order_Completed, u b Order_Refunded", "user item event"))
    _, weights = data.feedback.classified(["Order Completed", "Order Refunded"])
    assert data.value.tolist() == weights.tolist() == [5, -5]


ROWS = np.arange(300)
PLAIN = {"user": ROWS // 10, "item": ROWS * 7 % 41}


@pytest.mark.parametrize(
    ("table", "code", "remedy"),
    [
        ({"session": ROWS, "item": ROWS % 9}, "user_for_every_row", {"columns": {"user": "session"}}),
        (PLAIN | {"user": np.where(ROWS < 200, 999, ROWS % 20)}, "dominant_user", {"columns": {"user": "user"}}),
        (PLAIN | {"rating": np.where(ROWS < 2, 10, ROWS % 3 + 1)}, "few_positives", {"positive": 9}),
    ],
)
def test_an_implausible_reading_is_refused_until_it_is_confirmed(table, code, remedy):
    with pytest.raises(cr.ContextRecError) as refusal:
        cr.read(table)
    assert refusal.value.code == code
    assert code in [note.code for note in cr.read(table, **remedy).notes]


def test_an_unused_outcome_is_refused_unless_it_describes_the_user_or_the_item():
    table = PLAIN | {"satisfaction_score": ROWS % 5 + 1}
    with pytest.raises(cr.ContextRecError, match=r"satisfaction_score.*outcome"):
        cr.read(table)
    assert cr.read(table, columns={"rating": "satisfaction_score"}).feedback.rated
    assert not cr.read(table, columns={"rating": ""}).feedback.rated
    assert not cr.read(PLAIN | {"credit_score": PLAIN["user"] % 5, "imdb_rating": PLAIN["item"] % 7}).feedback.rated


def test_rare_clicks_and_one_user_who_repeats_an_item_are_plausible():
    assert cr.read(PLAIN | {"clicked": ROWS < 2}).positive.sum() == 2
    assert len(cr.read({"user": np.where(ROWS < 200, 99, ROWS % 20), "item": np.where(ROWS < 200, 0, ROWS)})) == 300


def test_a_matrix_is_refused_by_name_and_a_wide_table_of_events_is_not(tmp_path):
    ratings = np.random.default_rng(0).integers(1, 6, (30, 8))
    matrix = pl.DataFrame(ratings, schema=list("abcdefgh")).insert_column(0, pl.Series("user", range(30)))
    for header in (True, False):
        matrix.write_csv(tmp_path / "matrix.csv", include_header=header)
        with pytest.raises(cr.ContextRecError, match="users x items matrix"):
            cr.read(tmp_path / "matrix.csv")
    matrix.with_columns(a=pl.col("user") * 3, c=pl.col("user") + 10**9).write_csv(
        tmp_path / "e.csv", include_header=False
    )
    assert len(cr.read(tmp_path / "e.csv")) == 30
