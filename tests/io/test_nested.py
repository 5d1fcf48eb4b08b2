"""Objects and lists in JSON, Parquet and frames."""

import json

import pandas as pd
import polars as pl
import pytest

import contextrec as cr
from contextrec.io import cells
from contextrec.io.loading import load

PARAMETERS = [{"key": "page", "value": "home"}, {"key": "tab", "value": "new"}]
EVENTS = [
    {"user": "ann", "device": {"os": "ios"}, "params": PARAMETERS, "items": [{"item_id": "a"}, {"item_id": "b"}]},
    {"user": "bo", "device": {"os": "ios"}, "params": PARAMETERS, "items": []},
    {"user": "cy", "device": {"os": "mac"}, "params": PARAMETERS, "items": [{"item_id": "c"}]},
]


@pytest.fixture(params=["lines", "array"])
def json_file(request, tmp_path):
    def json_file(records):
        text = json.dumps(records, indent=1) if request.param == "array" else "\n".join(map(json.dumps, records))
        (tmp_path / "events.json").write_text(text)
        return tmp_path / "events.json"

    return json_file


def test_only_the_list_of_items_multiplies_rows(json_file, tmp_path):
    pl.DataFrame(EVENTS).write_parquet(tmp_path / "events.parquet")
    for source in (json_file(EVENTS), tmp_path / "events.parquet", pl.DataFrame(EVENTS), pd.DataFrame(EVENTS)):
        table = load(source, "events")
        rows = table.frame.select("user", "device.os", "items.item_id").rows()
        assert rows == [("ann", "ios", "a"), ("ann", "ios", "b"), ("cy", "mac", "c")]
        assert table.notes[-1].code == "no_items" and table.notes[-1].fields["events"] == "1 event"
        assert "row 3" in str(table.error(2, "user", "is wrong."))
        assert load(source, "users").frame.height == 3


def test_a_list_beside_the_events_own_item_stays_a_list():
    frame = pl.DataFrame([{"user": "ann", "sku": "a", "related": [{"sku": "b"}, {"sku": "c"}]}])
    assert load(frame, "events").frame["sku"].to_list() == ["a"]
    assert load(frame, "events", expected=["related.sku"]).frame["related.sku"].to_list() == ["b", "c"]


def test_views_of_one_item_and_orders_of_several_share_a_column(json_file):
    view = {"user": "ann", "properties": {"product_id": "a"}}
    order = {"user": "bo", "properties": {"products": [{"product_id": "b"}, {"product_id": "c"}]}}
    frame = load(json_file([view, order]), "events").frame
    assert frame.to_dict(as_series=False) == {"user": ["ann", "bo", "bo"], "properties.product_id": ["a", "b", "c"]}


@pytest.mark.parametrize("odd", ["text", 7, [], [1], {"b": {"c": [1]}}, [{"b": 2}, 3]])
def test_a_field_whose_type_varies_is_harmless(json_file, odd):
    records = [
        {"user": "ann", "data": {"sku": "a", "extra": {"b": 1}}},
        {"user": 7, "data": {"sku": "b", "extra": odd}},
    ]
    assert load(json_file(records), "events").frame.select("user", "data.sku").rows() == [("ann", "a"), ("7", "b")]


def test_plain_lists_stay_lists(json_file):
    records = [{"item": "a", "tags": ["Skin, Face", "Hair"]}, {"item": "b", "tags": "Hair"}, {"item": "c"}]
    assert load(json_file(records), "items").frame["tags"].to_list() == [["Skin, Face", "Hair"], ["Hair"], None]


@pytest.mark.parametrize("first", [["c"], "c"])
def test_a_list_is_never_an_id(json_file, first):
    table = load(json_file([{"item": first}, {"item": ["a", "b"]}]), "events")
    with pytest.raises(cr.ContextRecError) as caught:
        cells.ids(table, "item", [])
    assert caught.value.code == "nested_id"


@pytest.mark.parametrize("depth", [200, 100_000])
def test_deep_json_is_refused(tmp_path, depth):
    (tmp_path / "deep.json").write_text('{"a":' * depth + "1" + "}" * depth)
    with pytest.raises(cr.ContextRecError, match="over 100 levels"):
        load(tmp_path / "deep.json", "events")


def test_brackets_in_text_are_no_nesting(json_file):
    assert load(json_file([{"user": "ann", "note": '\\"' + "{[" * 200}]), "events").frame.height == 1


def test_damaged_json_names_its_line(tmp_path):
    (tmp_path / "cut.jsonl").write_text('{"user": "ann"}\n{"user": "bo"}\n{"user": "c')
    with pytest.raises(cr.ContextRecError, match=r"line 3.*cut short"):
        load(tmp_path / "cut.jsonl", "events")
