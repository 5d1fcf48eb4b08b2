import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlxtend.frequent_patterns import fpgrowth
from mlxtend.preprocessing import TransactionEncoder
from support import events, ids

import contextrec as cr


def by_fp_growth(data, support):
    """Every frequent set of conditions and one feature value: count, confidence and lift."""
    liked, catalogue = data.take(data.positive), data.catalogue
    tags = [
        ["*" + catalogue.labels[label][1] for label in catalogue.features.indices[catalogue.features.row(item)]]
        for item in range(len(catalogue))
    ]
    contexts = [
        [f"{key}={value}" for key, value in data.context.named(codes).items()] for codes in data.situations.tolist()
    ]
    baskets = [contexts[row] + tags[item] for row, item in zip(liked.situation, liked.item, strict=True)]
    encoder = TransactionEncoder().fit(baskets)
    frequent = fpgrowth(
        pd.DataFrame(encoder.transform(baskets), columns=encoder.columns_), support, use_colnames=True, max_len=4
    )
    shares, rules = dict(zip(frequent.itemsets, frequent.support, strict=True)), {}
    for itemset, share in shares.items():
        if len(right := frozenset(part for part in itemset if part[0] == "*")) == 1 and (left := itemset - right):
            rules[itemset] = share * len(baskets), share / shares[left], share / shares[left] / shares[right]
    return rules


def assert_equals_fp_growth(data, support):
    ours = {
        frozenset([f"*{rule.value}", *(f"{key}={value}" for key, value in rule.context.items())]): (
            rule["count"],
            rule.confidence,
            rule.lift,
        )
        for rule in cr.mine_rules(data, support, min_lift=0)
    }
    theirs = by_fp_growth(data, support)
    assert ours.keys() == theirs.keys() and ours
    assert np.allclose([ours[key] for key in ours], [theirs[key] for key in ours])


@given(st.integers(0, 1000), st.sampled_from([0.00137, 0.0213]))
def test_rules_equal_fp_growth(seed, support):
    random = np.random.default_rng(seed)
    context = {key: random.choice(["x", "y", "z", "NA"], 300) for key in "abcd"}
    table = pl.DataFrame(
        {
            "user": random.integers(0, 40, 300),
            "item": random.integers(0, 20, 300),
            "rating": random.integers(1, 6, 300),
            **context,
        }
    )
    items = pl.DataFrame({"item": range(20), "tag": ["|".join(random.choice(list("pqrs"), 2)) for _ in range(20)]})
    assert_equals_fp_growth(cr.read(table, items=items, context=list("abcd"), features="tag"), support)


def test_rules_equal_fp_growth_on_movielens(movielens):
    assert_equals_fp_growth(movielens, 0.0001)


def tagged(rows, keys="place"):
    items = events("a red, b blue, c red|blue, d green", "item colour")
    return cr.read(events(rows, f"user item rating {keys}"), items=items, context=keys.split(), features="colour")


def test_thresholds_are_met_on_whole_counts():
    data = tagged(",".join(f"u{n} {'a 5 home' if n < 7 else 'b 4 work'}" for n in range(25)) + ", v d 1 home")
    rule = cr.mine_rules(data, min_support=0.28, min_confidence=1)[0]
    assert (rule.context, rule.value, rule["count"], rule.support, rule.confidence) == (
        {"place": "home"},
        "red",
        7,
        0.28,
        1,
    )
    json.dumps(list(cr.mine_rules(data)), allow_nan=False)
    nothing = cr.mine_rules(data, min_support=0.9)
    assert list(nothing) == [] and "min_support" in nothing.notes[0]


def test_rule_length_is_capped_for_many_keys():
    random = np.random.default_rng(0)
    context = {f"k{n}": random.integers(0, 2, 200) for n in range(30)}
    data = cr.read(
        pl.DataFrame({"user": range(200), "item": range(200), "tag": random.choice(["p", "q"], 200), **context}),
        context=list(context),
        features="tag",
    )
    assert max(len(rule.context) for rule in cr.mine_rules(data)) == 2
    with pytest.raises(cr.ContextRecError, match="max_length"):
        cr.mine_rules(data, max_length=10)


def test_the_filter_backs_off_from_the_whole_context_to_its_parts_to_nothing():
    data = tagged("u a 5 home day, v b 5 home night, w d 5 work night, x d 5 work night, y c 1 work day", "place time")
    lists = cr.fit(data, cr.TopPop(), cr.RuleFilter())
    assert set(ids(lists.recommend(context={"place": "home", "time": "day"}))) == {"a", "c"}
    assert set(ids(lists.recommend(context={"place": "work", "time": "day"}))) == {"a", "c", "d"}
    assert [row.source for row in lists.recommend(context={"place": "moon"})] == ["popular"] * 4
    first = lists.recommend(context={"place": "work"})[0]
    assert (first["item"], first.source) == (
        "d",
        "context",
    ) and "like items whose colour is green 2.0x as often" in first.reason


def test_rules_in_a_context_come_most_specific_first(fitted):
    held = fitted.rules({"companion": "KIDS", "age": 37})
    assert [len(rule.context) for rule in held] == sorted((len(rule.context) for rule in held), reverse=True)
    assert sorted(map(str, held)) == sorted(
        str(rule) for rule in fitted.rules if rule.context.items() <= {"companion": "kids", "age": "35-44"}.items()
    )


@pytest.mark.parametrize("rerank", ["boost", "filter"])
def test_a_process_that_never_fits_can_load_each_reranker(demo, rerank, tmp_path):
    cr.fit(demo, "toppop", rerank).save(tmp_path / "m.crec")
    program = "import sys, contextrec as cr; assert cr.load(sys.argv[1]).fitted.pipeline.reranker"
    subprocess.run([sys.executable, "-c", program, tmp_path / "m.crec"], check=True)
