"""The items' features, in every form that a table may give them."""

import polars as pl
import pytest
from support import events

import contextrec as cr


@pytest.mark.parametrize(
    "columns",
    [
        {"genres": ["A|B", "b", "(no genres listed)"]},
        {"genre": [["A", "B"], ["B"], []]},
        {"genre": ["['A', 'B']", '["B"]', "[]"]},
        {"genre": ["A, B", "B", None]},
        {"A": [1, 0, 0], "B": [1, 1, 0]},
        {"genre_A": [True, False, False], "genre_B": [True, True, False]},
    ],
)
def test_features_in_any_form(columns):
    data = cr.read(
        events("u a 5, u b 4, u c 3, u d 1"), items=pl.DataFrame({"item": list("abc"), **columns}), features="genre"
    )
    assert data.catalogue.labels == [("genre", "A"), ("genre", "B")]
    assert data.catalogue.features.dense().tolist() == [[1, 1], [0, 1], [0, 0], [0, 0]]


def test_a_list_element_with_a_comma_is_one_value():
    items = pl.DataFrame({"item": ["a", "b"], "category": [["Beauty", "Skin, Face"], ["Skin, Face", "A|B"]]})
    catalogue = cr.read(events("u a 5, u b 4"), items=items, features="category").catalogue
    assert [value for _, value in catalogue.labels] == ["A|B", "Beauty", "Skin, Face"]
    assert catalogue.holders.lengths()[catalogue.values_of("category")["skin, face"]] == 2


def test_a_declared_sequence_of_tokens_is_a_list_and_a_title_stays_whole():
    items = {"item_id:token": ["a", "b"], "title:token_seq": ["Big Sky", "Up"], "class:token_seq": ["Sci-Fi War", None]}
    catalogue = cr.read(events("u a 5, u b 4"), items=items, features="class:token_seq").catalogue
    assert [value for _, value in catalogue.labels] == catalogue.columns["class:token_seq"].cell(0) == ["Sci-Fi", "War"]
    assert catalogue.titles == ["Big Sky", "Up"]


def test_a_misspelt_feature_names_the_nearest_column():
    with pytest.raises(cr.ContextRecError, match="Did you mean 'colour'"):
        cr.read(events("u a 5"), items=pl.DataFrame({"item": ["a"], "colour": ["red"]}), features="color")
