"""The catalogue in terms of another vocabulary."""

import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from support import events

import contextrec as cr
from contextrec.data.columns import Texts
from contextrec.data.vocabulary import Vocabulary


def facts(catalogue, item_id):
    item = catalogue.items.index(item_id)
    cells = [column.cell(item) for column in catalogue.columns.values()]
    return [catalogue.titles[item], catalogue.descriptions[item], *cells, catalogue.features.dense()[item].tolist()]


def test_take_moves_everything_with_its_id():
    items = {
        "item": ["b", "d", "f"],
        "title": ["B", "D", "F"],
        "plot": ["About b", None, "About f"],
        "price": [1.0, 2.0, None],
        "tags": [["x", "y"], ["y"], ["z", "x"]],
    }
    catalogue = cr.read(events("u b 5, u d 4, v f 3"), items=pl.DataFrame(items), features="tags").catalogue
    taken = catalogue.take(Vocabulary.of("abcf"))
    assert facts(taken, "b") == ["B", "About b", 1.0, ["x", "y"], [1, 1, 0]]
    assert facts(taken, "f") == ["F", "About f", None, ["z", "x"], [1, 0, 1]]
    assert facts(taken, "a") == facts(taken, "c") == [None, None, None, None, [0, 0, 0]]


@given(st.lists(st.none() | st.text(min_size=1)))
def test_texts_behave_as_a_list(texts):
    packed = Texts.of(texts)
    assert list(packed) == texts
    assert [packed[index] for index in range(-len(texts), len(texts))] == texts + texts
    assert packed[1::2] == texts[1::2]
