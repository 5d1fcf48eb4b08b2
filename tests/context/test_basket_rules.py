"""Bought-together rules against a recount with sets."""

from collections import Counter, defaultdict
from itertools import permutations

import numpy as np
import polars as pl
import pytest

import contextrec as cr
from contextrec.context import basket_rules
from contextrec.pipeline.rule_rows import BasketRuleRows


def rules_of(table):
    data = cr.read(table)
    return BasketRuleRows(basket_rules.mine_basket_rules(data), data.catalogue)


def table_of(baskets):
    lines = [(user, order, item) for order, (user, items) in enumerate(baskets) for item in items]
    return pl.DataFrame(lines, schema=["user", "order", "item"], orient="row")


@pytest.fixture(scope="module")
def baskets():
    random = np.random.default_rng(0)
    usual = [
        (f"u{random.integers(25)}", [f"i{item}" for item in random.integers(20) + random.integers(0, 9, 4)])
        for _ in range(200)
    ]
    return [*usual, ("wholesaler", [f"i{item}" for item in range(150)])]


def recount(baskets):
    alone, together, customers = Counter(), Counter(), defaultdict(set)
    for user, items in baskets:
        alone.update(set(items))
        for pair in permutations(set(items), 2):
            together[pair] += 1
            if len(set(items)) <= 100:
                customers[pair].add(user)
    rules = {}
    for (item, other), count in together.items():
        confidence = count / alone[item]
        lift = confidence * len(baskets) / alone[other]
        if len(customers[item, other]) >= 3 and confidence >= 0.05 and lift >= 1.2:
            rules[item, other] = (count, count / len(baskets), confidence, lift)
    return rules, alone


@pytest.mark.parametrize("pairs_at_once", [50, 2**22])
def test_rules_equal_a_recount(baskets, monkeypatch, pairs_at_once):
    monkeypatch.setattr(basket_rules, "PAIRS_AT_ONCE", pairs_at_once)
    expected, _ = recount(baskets)
    rows = rules_of(table_of(baskets))
    found = {(row["item"], row.other): (row["count"], row.support, row.confidence, row.lift) for row in rows}
    assert found.keys() == expected.keys() and len(found) > 100
    assert all(found[pair] == pytest.approx(expected[pair]) for pair in expected)
    assert list(rows.columns["count"]) == sorted(rows.columns["count"], reverse=True)


def test_an_item_keeps_its_strongest_rules(baskets, monkeypatch):
    monkeypatch.setattr(basket_rules, "RULES_PER_ITEM", 2)
    expected, alone = recount(baskets)
    cosines = {other: rule[0] / alone[other] ** 0.5 for (item, other), rule in expected.items() if item == "i12"}
    kept = [cosines[row.other] for row in rules_of(table_of(baskets))("i12")]
    assert len(cosines) > 2 and sorted(kept) == sorted(cosines.values())[-2:]


def test_neither_one_customer_nor_large_orders_make_a_rule():
    others = [(f"u{number}", [f"other{number}"]) for number in range(50)]
    loyal = [("ann", ["tea", "jam"])] * 20
    large = [(f"shop{number}", [f"i{item}" for item in range(101)]) for number in range(5)]
    rows = rules_of(table_of(others + loyal + large))
    assert not rows and rows.notes[0].code == "no_basket_rules"
    rows = rules_of(table_of([*others, *loyal, ("bob", ["tea", "jam"]), ("cy", ["tea", "jam"])]))
    assert [(row["item"], row.other, row["count"]) for row in rows("tea")] == [("tea", "jam", 22)]


def test_only_purchases_are_bought_together():
    table = table_of([(f"u{n}", ["tea", "jam"] if n < 5 else [f"other{n}"]) for n in range(20)])
    assert len(rules_of(table.with_columns(event=pl.lit("purchase")))) == 2
    event = pl.when(pl.col("item") == "jam").then(pl.lit("view")).otherwise(pl.lit("purchase"))
    assert not rules_of(table.with_columns(event=event))
    assert not rules_of(table.drop("order"))


def test_rules_are_saved_and_an_unknown_item_gets_a_note(baskets, tmp_path):
    cr.fit(cr.read(table_of(baskets)), "sameorder", None).save(tmp_path / "shop.crec")
    fitted = cr.load(tmp_path / "shop.crec").fitted
    rows = BasketRuleRows(fitted.basket_rules, fitted.catalogue)
    assert rows == rules_of(table_of(baskets))
    assert not rows("nothing") and rows("nothing").notes[0].code == "unknown_items"
    assert not list(BasketRuleRows(None, fitted.catalogue)("i1"))
