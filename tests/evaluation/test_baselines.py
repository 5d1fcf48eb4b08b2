"""Each baseline's scores, against its definition in plain Python."""

from collections import Counter
from datetime import timedelta
from itertools import pairwise
from math import exp, sqrt

import numpy as np
import polars as pl
import pytest

import contextrec as cr
from contextrec.data import splits
from contextrec.evaluation import baselines
from contextrec.metrics.steps import cart_cases


def baskets(table, days=None):
    """The user, time and items of each order, oldest first."""
    if days:
        table = table.filter(pl.col("timestamp") > pl.col("timestamp").max() - timedelta(days=days))
    grouped = table.group_by("order").agg(pl.col("user", "timestamp").first(), "item").sort("order")
    return grouped.drop("order").rows()


def scaled(counts, weight):
    return Counter({item: weight * count / max(counts.values()) for item, count in counts.items()})


def own_orders(table, user, half_life):
    counts = Counter()
    for buyer, time, items in baskets(table):
        if buyer == user:
            age = (table["timestamp"].max() - time) / timedelta(days=1)
            counts.update(dict.fromkeys(items, 0.5 ** (age / half_life)))
    return counts


def assert_scores(scorer, data, query, expected):
    scores = np.nan_to_num(scorer.score(query)[0])
    assert scores == pytest.approx([expected[item] for item in data.items.ids], rel=1e-4)


def query_of(data, user, **options):
    return data.queries(data.users.indices([user]), **options)


def test_successors_count_what_followed_the_last_order(orders):
    known = orders.drop_nulls()
    data, expected = cr.read(known), scaled(Counter(known["item"]), 0.5)
    last = baskets(known.filter(user="u1"))[-1][2]
    for _, own in known.group_by("user"):
        for (*_, before), (*_, after) in pairwise(baskets(own)):
            expected.update(dict.fromkeys(after, len(set(before) & set(last))))
    assert_scores(baselines.Successors.of(data), data, query_of(data, "u1"), expected)


@pytest.mark.parametrize("timed", [True, False])
def test_own_most_bought_adds_recent_popularity_to_the_users_orders(orders, timed):
    data = cr.read(orders if timed else orders.drop("timestamp"))
    recent = Counter(item for *_, items in baskets(orders, 14 if timed else None) for item in items)
    expected = scaled(own_orders(orders, "u1", 60 if timed else np.inf), 1) + scaled(recent, 0.5)
    assert_scores(baselines.OwnMostBought.of(data), data, query_of(data, "u1"), expected)


def test_same_order_cosine_sums_over_the_cart_and_adds_only_placed_orders(orders):
    split = splits.by_time(cr.read(orders), 0.1)
    train, cases = split.train, cart_cases(split, include_seen=True)
    table = orders.filter(pl.col("order") <= train.order.max())
    recent = [set(items) for *_, items in baskets(table, 90)]
    sizes = Counter(item for items in recent for item in items)
    scorer = baselines.SameOrderCosine.of(train)

    own_events = np.bincount(train.user, minlength=len(train.users))[cases.user] + cases.queries.carts.lengths()
    known_in_training = np.flatnonzero(np.bincount(cases.queries.events.user) == own_events)
    assert set(train.guests[cases.user[known_in_training]]) == {True, False}
    for row in known_in_training:
        query = cases.queries.between(row, row + 1)
        expected = scaled(own_orders(table, query.users[0], 60), 0.3)
        for chosen in (train.items.ids[item] for item in query.carts.indices):
            for item in sizes:
                shared = sum({chosen, item} <= items for items in recent)
                expected[item] += shared / (sqrt(sizes[chosen] * sizes[item]) + 5)
        assert_scores(scorer, train, query, expected)


def test_habit_weighs_visits_by_age_hour_and_kind_of_day(orders):
    data, own = cr.read(orders, context="weekday,hour"), orders.filter(user="u1")
    expected = Counter()
    for item, time in own.select("item", "timestamp").rows():
        days = (own["timestamp"].max() - time) / timedelta(days=1)
        apart = min(23 - time.hour, time.hour + 1)
        expected[item] += 0.5 ** (days / 30) * (0.05 + exp(-apart / 1.5)) * (2 if time.weekday() >= 5 else 1)
    weekday, hour = data.context.keys
    query = query_of(data, "u1", context=np.array([[weekday.code("Sunday"), hour.code(23)]]))
    assert_scores(baselines.Habit.of(data), data, query, expected)
    assert baselines.Habit.of(cr.read(orders)) is None
