"""What `inspect` reports and suggests."""

import pickle
import shlex

import numpy as np
import polars as pl
import pytest

import contextrec as cr
from contextrec.io.synthetic import demo_tables

ROW = pl.int_range(900)
EVENTS = pl.select(user=ROW % 59, item=ROW % 31, device=pl.format("device {}", ROW % 4))
USER = pl.col("user")


def suggested(table, **options):
    return cr.inspect(table, **options)[-1].value.fields


def test_context_that_the_item_decides_is_left_out_and_offered_as_a_feature():
    row = np.arange(90)
    table = pl.DataFrame({"user": row, "item": row % 9, "city": row % 3, "trip": row % 2})
    data = cr.read(table, context="city,trip")
    assert [key.name for key in data.context.keys] == ["trip"]
    assert "features" in data.notes[-1] and "city" in data.notes[-1]
    assert cr.inspect(table)[-1].value == "context=['trip'], features=['city']"
    assert cr.inspect(table).for_command_line()[-1].value == "--context trip --features city"


def test_amounts_are_not_offered_as_features():
    ratings, _, films = demo_tables()
    priced = films.with_columns(price=pl.format("${}.99", pl.col("item") % 30))
    assert suggested(ratings, items=priced)["features"] == ["genre"]


def test_stock_is_not_offered_as_a_feature():
    ratings, _, films = demo_tables()
    assert suggested(ratings, items=films.with_columns(in_stock=pl.col("item") % 2 == 0))["features"] == ["genre"]


def test_flags_are_quoted_for_a_shell():
    table = EVENTS.rename({"device": "Bob's {device}"}).with_columns((ROW % 5).alias("My stars out of 5"))
    rows = pickle.loads(pickle.dumps(cr.inspect(table, columns={"rating": ""})))
    values = rows.for_command_line().to_polars()["value"]
    assert shlex.split(values[-1]) == ["--context", "Bob's {device}"]
    assert values[-2].endswith("pass --column 'rating=My stars out of 5'")
    assert not any("--" in value for value in rows.to_polars()["value"][-2:])


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Kontakt", pl.format("person{}@example.com", ROW % 5)),
        ("Kontakt", pl.format("+44 20 7946 000{}", ROW % 5)),
        ("First Name (Billing)", pl.format("Ann {}", ROW % 5)),
        ("Vorname", pl.format("Ann {}", USER)),
        ("Geburtstag", pl.format("1980-01-1{}", ROW % 5)),
        ("birthYear", 1980 + ROW % 5),
        ("UnitPrice", ROW % 5 + 0.33),
        ("Preis", pl.format("{},99", ROW % 5)),
        ("Preis", pl.format("€{}", ROW % 5)),
        ("campaignId", ROW % 5),
        ("Line #", ROW % 5),
        ("Beleg", 536365 + ROW % 5),
    ],
)
def test_personal_data_prices_and_ids_are_never_context(header, cells):
    assert suggested(EVENTS.with_columns(cells.alias(header))) == {"context": ["device"]}


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("email_opt_in", ROW % 2),
        ("country_name", pl.format("Country {}", USER % 10)),
        ("Shipping Method", pl.format("Carrier {}", ROW % 3)),
        ("temperature", ROW % 97 / 4 + 0.01),
        ("age", 18 + USER),
    ],
)
def test_what_only_resembles_them_is_context(header, cells):
    assert suggested(EVENTS.with_columns(cells.alias(header))) == {"context": ["device", header]}


def test_item_columns_are_listed_with_their_types():
    items = pl.select(item=pl.int_range(31), title=pl.lit("Mug"), price=pl.lit("$1.50"))
    rows = [tuple(row.values()) for row in cr.inspect(EVENTS, items=items)]
    assert ("item column", "price", "number, for 31 items") in rows
    assert ("catalogue", "titles", "31 items: Mug, Mug, Mug and 28 more") in rows


def test_sessions_orders_and_guests_are_counted():
    table = {
        "customer": ["ann", "ann", "ann", "bob", None, None],
        "session": ["s1", "s1", "s2", "s3", "s4", "s4"],
        "order": [1, 1, 2, 3, 4, 4],
        "sku": ["tea", "jam", "pot", "tea", "tea", "jam"],
    }
    size = {row.name: row.value for row in cr.inspect(pl.DataFrame(table)) if row.topic == "size"}
    assert (size["users"], size["guests"]) == ("2", "1, with 2 events")
    assert size["sessions"] == size["orders"] == "4; events in each: median 1.5, most 2"
