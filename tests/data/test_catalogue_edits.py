"""A catalogue after updates, against reading the table that those updates would make."""

import numpy as np
import polars as pl
import pytest

import contextrec as cr
from contextrec.data.catalogue_edits import edited
from contextrec.data.item_updates import ItemUpdates, merged
from contextrec.io.read_item_updates import read_item_updates

TYPES = {
    "item": pl.String,
    "title": pl.String,
    "text": pl.String,
    "brand": pl.String,
    "tags": pl.List(pl.String),
    "price": pl.Float64,
    "vegan": pl.Boolean,
}


def random_row(random, item, *, whole):
    words = [str(word) for word in random.choice(["añil", "bay", "cod", "dew", "elm", "fig", "gum"], 3, replace=False)]
    row = {
        "title": " ".join(words[:2]),
        "text": " ".join(words) * int(random.integers(1, 4)),
        "brand": f"{words[0]}{random.integers(3)}",
        "tags": words[: random.integers(1, 4)],
        "price": float(random.integers(100)),
        "vegan": bool(random.integers(2)),
    }
    if not whole:
        row = {name: value if random.random() < 0.8 else None for name, value in row.items() if random.random() < 0.5}
    return {"item": item} | row


def catalogue_of(rows):
    items = pl.DataFrame(list(rows), schema=TYPES)
    return cr.read({"user": ["u"], "item": ["i0"]}, items=items, features="brand,tags,vegan").catalogue


def described(catalogue):
    return {
        item: (
            catalogue.names[index],
            catalogue.descriptions[index],
            {catalogue.labels[label] for label in catalogue.features.indices[catalogue.features.row(index)]},
            {name: column.cell(index) for name, column in catalogue.columns.items()},
        )
        for item in catalogue.items.ids
        for index in [catalogue.items.index(item)]
    }


@pytest.mark.parametrize("seed", range(5))
def test_updates_give_what_the_updated_table_would(seed):
    random = np.random.default_rng(seed)
    table = {f"i{number}": random_row(random, f"i{number}", whole=True) for number in range(12)}
    first = catalogue = catalogue_of(table.values())
    before, log = described(first), []
    for time in range(1, 9):
        rows = [random_row(random, f"i{number}", whole=False) for number in random.integers(20, size=5)]
        updates = read_item_updates(rows, [catalogue], timezone="UTC", log="log", time=time)
        log.append(ItemUpdates.from_json(updates.to_json()))
        catalogue = edited(catalogue, log[-1]).catalogue
        for row in rows:
            table[row["item"]] = table.get(row["item"], {}) | row
        assert described(catalogue) == described(catalogue_of(table.values()))
    assert described(edited(first, merged(log)).catalogue) == described(catalogue)
    assert catalogue.items.ids[:12] == first.items.ids and described(first) == before


def test_a_column_of_0_and_1_takes_true_and_false():
    catalogue = cr.read({"user": ["u"], "item": ["a"]}, items={"item": ["a", "b"], "stocked": [0, 1]}).catalogue
    rows = [{"item": "a", "stocked": True}, {"item": "b", "stocked": False}]
    updates = read_item_updates(rows, [catalogue], timezone="UTC", log="log", time=1)
    assert edited(catalogue, updates).catalogue.columns["stocked"].values.tolist() == [1, 0]


def test_an_update_shares_all_that_it_does_not_change(demo):
    updates = read_item_updates([{"item": 1, "stock": 3}], [demo.catalogue], timezone="UTC", log="log", time=1)
    catalogue, reworded, _ = edited(demo.catalogue, updates)
    assert catalogue.columns["genre"] is demo.catalogue.columns["genre"] and catalogue.titles is demo.catalogue.titles
    assert not len(reworded) and edited(catalogue, updates).catalogue is catalogue
