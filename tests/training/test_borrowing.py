"""Rules that one data set borrows from another."""

import polars as pl
import pytest
from support import events, ids

import contextrec as cr

SHELVES = events("a picture, b love, c other, d picture", "item shelf")


@pytest.fixture(scope="module")
def books():
    return cr.read(events("u a 5, u b 5, v b 5, v c 5, w c 5, w b 4, x d 5"), items=SHELVES, features="shelf")


@pytest.mark.parametrize("rerank", ["boost", "filter"])
def test_each_reranker_works_from_borrowed_rules(books, fitted, rerank):
    table = pl.DataFrame({"film": ["Animation", "Romance", "No such"], "book": ["picture", "love", "other"]})
    borrowing = cr.fit(books, "toppop", rerank, rules_from=fitted, map=table, min_lift=1.5)
    assert ids(borrowing.recommend())[0] == "b"
    for_kids = {row["item"]: row for row in borrowing.recommend(context={"companion": "kids"})}
    assert "picture" in for_kids["a"].reason
    assert ("c" in for_kids) == (rerank == "boost")

    notes = {note.code: note for note in borrowing.notes}
    assert notes["map_rows_ignored"].fields["examples"] == "No such -> other"
    assert "rules_borrowed" in notes and "filter_removes_nothing" not in notes


def test_two_values_that_map_to_one_keep_their_own_rules(books, fitted):
    table = pl.DataFrame({"film": ["Animation", "Romance"], "book": ["picture", "picture"]})
    borrowed = cr.fit(books, "toppop", None, rules_from=fitted, map=table).rules
    source = [rule for rule in fitted.rules if rule.value in ("Animation", "Romance")]
    assert sorted(rule.lift for rule in borrowed) == pytest.approx(sorted(rule.lift for rule in source))
