"""Titles and descriptions, from the items table or from the events."""

import polars as pl
import pytest
from support import events

import contextrec as cr

ROW = pl.int_range(600)
ITEM = pl.col("item")
NAMES = [f"Blue mug {item}" for item in range(30)]


def titles(**columns):
    """Of 30 items with 20 events each."""
    table = pl.select(user=ROW % 47, item=ROW % 30).with_columns(**columns)
    return cr.read(table).catalogue.titles


@pytest.mark.parametrize("header", ["title", "Description", "Lineitem name", "items.item_name", "name", "Bezeichnung"])
def test_a_name_that_the_item_decides_is_its_title(header):
    assert titles(**{header: pl.format("Blue mug {}", ITEM)}) == NAMES


def test_remarks_and_gaps_do_not_displace_the_title():
    described = pl.when(ROW < 30).then(pl.lit("?? damaged")).when(ROW > 300).then(pl.format(" Blue mug {} ", ITEM))
    assert titles(Description=described) == NAMES


@pytest.mark.parametrize(
    "columns",
    [
        {"title": pl.format("Five stars {}", ROW % 7)},
        {"name": pl.format("Ann Lee {}", pl.col("user"))},
        {"brand_name": pl.format("Acme {}", ITEM % 5)},
        {"image": pl.format("https://example.com/a mug {}.png", ITEM)},
        {"description": pl.format("{}.99", ITEM)},
    ],
)
def test_other_columns_are_no_title(columns):
    assert titles(**columns) is None


def test_the_clearest_header_wins():
    assert titles(artist_name=pl.format("Band {}", ITEM), track_name=pl.format("Blue mug {}", ITEM)) == NAMES


def test_a_description_that_is_a_list_is_one_text():
    items = pl.DataFrame({"item": ["a", "b"], "description": [["Line one.", "Line two."], []]})
    catalogue = cr.read(events("u a 5, u b 4"), items=items).catalogue
    assert list(catalogue.descriptions) == ["Line one. Line two.", None]


def test_the_plots_load_as_descriptions(real):
    plots = real / "ml-1m-plots/movies_extrainfos.dat"
    data = cr.read(real / "ml-100k/u.data", items=plots, columns={"title": "2", "text": "10"})
    assert any("has no row for" in note for note in data.notes)
    assert sum(map(bool, data.catalogue.descriptions)) > 3700
