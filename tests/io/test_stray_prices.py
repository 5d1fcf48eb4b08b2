"""A column of prices with a few words in it."""

import pytest
from support import ids

import contextrec as cr

EVENTS = {"user": list("uuvvw"), "item": list("abcde")}


def read(tmp_path, header, cells):
    path = tmp_path / "items.csv"
    path.write_text("\n".join([f"item;{header}", *map(";".join, zip("edcba", cells, strict=True))]), encoding="utf-8")
    return cr.read(EVENTS, items=path)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Price", ["2.50", "Free", "1200", "on request", "4"]),
        ("shippingFee", ["2.50", "Free", "1200", "on request", "4"]),
        ("Betrag", ["2,50 €", "FREE", "1.200,00 €", "on request", "4,00 €"]),
    ],
)
def test_free_is_0_and_another_remark_is_named(tmp_path, header, cells):
    data = read(tmp_path, header, cells)
    assert [data.catalogue.columns[header].cell(item) for item in range(5)] == [4, None, 1200, 0, 2.5]
    (note,) = (note for note in data.notes if note.code == "stray_prices")
    assert f"line 5, column {header!r}: 'on request' is no price" in note
    assert set(ids(cr.fit(data, "toppop", None).recommend(where={header: {"lt": 3}}))) == {"d", "e"}


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("costume_size", ["38", "40", "42", "44", "XL"]),
        ("size", ["38", "40", "42", "Free", "XL"]),
        ("price band", ["low", "high", "free", "mid", "1"]),
    ],
)
def test_other_columns_keep_their_words(tmp_path, header, cells):
    column = read(tmp_path, header, cells).catalogue.columns[header]
    assert [column.cell(item) for item in range(5)] == cells[::-1]
