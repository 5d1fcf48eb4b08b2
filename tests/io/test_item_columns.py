"""The columns of the items table keep their types, in the catalogue and in the model file."""

import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from support import events

import contextrec as cr

EVENTS = "u a 5, u b 4, v c 3, v d 1"
JAN_31 = datetime(2020, 1, 31, tzinfo=UTC)
FEB_1 = datetime(2020, 2, 1, tzinfo=UTC)


def kind_and_cells(cells, **options):
    """The rows are in another order than the ids, and item d has none."""
    items = pl.DataFrame({"item": ["c", "b", "a"], "x": cells[::-1]})
    column = cr.read(events(EVENTS), items=items, **options).catalogue.columns["x"]
    assert column.cell(3) is None
    return column.kind, [column.cell(item) for item in range(3)]


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["1,50", "12,00", None], "number", [1.5, 12, None]),
        (["$9.99", "$1,299.00", "-$5"], "number", [9.99, 1299, -5]),
        (["1.299,50 €", "3 €", "n/a"], "number", [1299.5, 3, None]),
        (["0", "0.5", "unknown"], "number", [0, 0.5, None]),
        ([1, None, 3], "number", [1, None, 3]),
        ([1.5, float("nan"), 3.0], "number", [1.5, None, 3]),
        ([Decimal("1.10"), None, Decimal("2.00")], "number", [1.1, None, 2]),
        (["Yes", "no", " "], "boolean", [True, False, None]),
        ([True, None, False], "boolean", [True, None, False]),
        (["2020-01-31", "2020-02-01", "NULL"], "date", [JAN_31, FEB_1, None]),
        (["31/01/2020", "01/02/2020", None], "date", [JAN_31, FEB_1, None]),
        (["31-Jan-2020", "Feb 1, 2020", "2020-02-01T01:00:00+01:00"], "date", [JAN_31, FEB_1, FEB_1]),
        ([date(2020, 1, 31), None, date(2020, 2, 1)], "date", [JAN_31, None, FEB_1]),
        ([["Skin, Face", "Hair"], [], None], "list", [["Skin, Face", "Hair"], None, None]),
        (["['Skin, Face', 'Hair']", "[]", '["Hair"]'], "list", [["Skin, Face", "Hair"], None, ["Hair"]]),
        (["A|B", "B", None], "list", [["A", "B"], ["B"], None]),
        ([2**60 + 1, 1, None], "text", [str(2**60 + 1), "1", None]),
    ],
)
def test_a_column_gets_its_type(cells, kind, expected):
    assert kind_and_cells(cells) == (kind, expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["00123", "45678", "90210"],
        ["12345678901234567891", "1", "2"],
        ["+441234567890", "+331234567890", None],
        ["12E3", "15", "inf"],
        ["$5", "€5", "£5"],
        ["1.2.10", "1.3.11", "2.10.13"],
        ["01/02/2020", "03/04/2020", None],
        ["1,299", "25", None],
        ["F", "F", None],
        ["NA", "DE", "café"],
        ["Soft | warm", "Cheap", "May 4 be with you"],
        [None, None, None],
    ],
)
def test_what_only_resembles_another_type_stays_text(cells):
    assert kind_and_cells(cells) == ("text", cells)


def test_options_settle_what_is_ambiguous():
    assert kind_and_cells(["1,299", "25", None], decimal=".") == ("number", [1299, 25, None])
    assert kind_and_cells(["01/02/2020", None, None], dates="dmy") == ("date", [FEB_1, None, None])


def test_one_late_word_keeps_a_column_of_numbers_whole():
    items = pl.DataFrame({"item": ["a", *map(str, range(99))], "size": ["XL", *map(str, range(99))]})
    catalogue = cr.read(events(EVENTS), items=items).catalogue
    size = catalogue.columns["size"]
    assert [size.cell(catalogue.items.index(item)) for item in items["item"]] == items["size"].to_list()


def test_fields_of_an_object_are_columns_and_an_item_takes_its_first_filled_cell():
    items = pl.DataFrame({"item": ["a", "a", "a"], "details": [{"kg": None}, {"kg": 2}, {"kg": 3}]})
    weight = cr.read(events(EVENTS), items=items).catalogue.columns["details.kg"]
    assert weight.items.tolist() == [0] and weight.cell(0) == 2


def test_the_model_file_keeps_everything_and_opens_without_polars(tmp_path):
    (tmp_path / "items.csv").write_text(
        "item;title;description;price;new;added;ean;tags\n"
        "a;Tea;Grüner Tee;1,50;yes;2020-01-31;007;x|y\nb;Pot;;20;no;;008;y\n",
        encoding="utf-8",
    )
    cr.fit(cr.read(events(EVENTS), items=tmp_path / "items.csv"), "toppop", "none").save(tmp_path / "model.crec")
    program = (
        "import sys, contextrec as cr\n"
        "catalogue = cr.load(sys.argv[1], mapped=True).fitted.catalogue\n"
        "cells = {name: column.cell(0) for name, column in catalogue.columns.items()}\n"
        "print(ascii([cells, list(catalogue.descriptions), catalogue.titles, 'polars' in sys.modules]))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "model.crec"], text=True)
    cells = {"price": 1.5, "new": True, "added": JAN_31, "ean": "007", "tags": ["x", "y"]}
    assert printed.strip() == ascii([cells, ["Grüner Tee", None, None, None], ["Tea", "Pot", None, None], False])


SALES = {"user": list("uvwuv"), "item": list("aaabb"), "UnitPrice": ["12.75", "0", "12.75", "3", None]}


@pytest.mark.parametrize("features", [[], ["UnitPrice"]])
def test_a_rule_goes_by_the_usual_price_in_the_orders(features):
    recommender = cr.fit(cr.read(SALES, features=features), "toppop", None)
    assert [row["item"] for row in recommender.recommend(where={"UnitPrice": {"lte": 5}})] == ["b"]


def test_the_prices_of_the_items_table_win_over_those_in_the_orders():
    assert list(cr.read(SALES, items={"item": ["a", "b"], "list_price": [1, 2]}).catalogue.columns) == ["list_price"]
