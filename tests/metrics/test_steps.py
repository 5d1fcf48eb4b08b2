"""Held-out steps as cases, against a recount in plain Python."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

import contextrec as cr
from contextrec.data import splits
from contextrec.metrics.steps import cart_cases, next_cases


def shop(seed):
    """Each user's orders, oldest first, and their lines as a data set in a random row order."""
    random = np.random.default_rng(seed)
    orders, rows = {}, []
    for number in range(120):
        user = f"u{random.geometric(0.08)}"
        items = {f"i{item}" for item in random.integers(25, size=random.integers(1, 7))}
        orders.setdefault(user, []).append((number, items))
        rows += [(user, item, number, 1_700_000_000 + 3600 * number) for item in sorted(items)]
    table = pl.DataFrame(rows, schema=["user", "item", "order", "timestamp"], orient="row")
    return orders, cr.read(table.sample(fraction=1, shuffle=True, seed=seed))


def named(data, matrix, row):
    return frozenset(data.items.ids[item] for item in matrix.indices[matrix.row(row)])


def history(data, cases, row):
    """A query's events as orders, oldest first."""
    events = cases.queries.between(row, row + 1).events
    numbers = dict.fromkeys(events.order.tolist())
    return tuple(frozenset(data.items.ids[item] for item in events.item[events.order == number]) for number in numbers)


@pytest.mark.parametrize("seed", range(3))
def test_last_holds_out_the_last_order_of_each_user_with_several(seed):
    orders, data = shop(seed)
    train, test = splits.last(data)
    expected = {(user, item) for user, own in orders.items() if len(own) > 1 for item in own[-1][1]}
    assert sorted(test.to_polars().select("user", "item").rows()) == sorted(expected)
    assert len(train) + len(test) == len(data)


def test_last_goes_by_position_within_one_time_and_needs_an_order():
    table = pl.DataFrame({"user": "u", "item": list("abc"), "timestamp": [2, 2, 1], "position": [2, 1, 3]})
    assert splits.last(cr.read(table)).test.to_polars()["item"].to_list() == ["a"]
    with pytest.raises(cr.ContextRecError, match="needs the order"):
        splits.last(cr.read(table.select("user", "item")))


@pytest.mark.parametrize("include_seen", [True, False])
def test_a_next_case_has_all_that_came_before_its_step_and_nothing_else(include_seen):
    orders, data = shop(0)
    split = splits.by_time(data, 0.4)
    expected = Counter()
    for user, own in orders.items():
        for place, (number, items) in enumerate(own):
            before = tuple(frozenset(earlier) for _, earlier in own[:place])
            wanted = frozenset(items if include_seen else items.difference(*before))
            if number in split.test.order and before and wanted:
                expected[user, before, wanted] += 1

    cases = next_cases(split, include_seen=include_seen)
    found = Counter()
    for row, user in enumerate(cases.user):
        before = history(data, cases, row)
        assert named(data, cases.queries.histories.strengths, row) == frozenset().union(*before)
        found[data.users.ids[user], before, named(data, cases.relevant, row)] += 1
    assert found == expected
    assert len(cases) > 20


def test_a_cart_and_its_relevant_items_divide_one_held_out_order():
    orders, data = shop(1)
    split = splits.by_time(data, 0.4)
    expected = Counter(
        (user, tuple(frozenset(earlier) for _, earlier in own[:place]), frozenset(items))
        for user, own in orders.items()
        for place, (number, items) in enumerate(own)
        if number in split.test.order and len(items) > 1
    )

    cases = cart_cases(split, include_seen=True)
    found = Counter()
    for row, user in enumerate(cases.user):
        cart, rest = named(data, cases.queries.carts, row), named(data, cases.relevant, row)
        *before, open_order = history(data, cases, row)
        assert open_order == cart
        assert not cart & rest
        assert len(cart) == min(3, len(cart | rest) - 1)
        found[data.users.ids[user], tuple(before), cart | rest] += 1
    assert found == expected
