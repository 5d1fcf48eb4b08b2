"""Where `next` places the items that the user already has."""

from dataclasses import replace

import numpy as np
import pytest

import contextrec as cr


def visits(stay):
    """People move among four items of their own, or on to the item after. With the chance `stay` they do not move."""
    random, rows = np.random.default_rng(0), []
    for user in range(200):
        own = random.choice(60, 4, replace=False)
        item = own[0]
        for position in range(12):
            rows.append((user, item, position))
            if random.random() >= stay:
                item = (item + 1) % 60 if random.random() < 0.3 else random.choice(own[own != item])
    return cr.read(dict(zip(["user", "item", "position"], np.array(rows).T, strict=True)))


def next_items(recommender, history, **request):
    return [row["item"] for row in recommender.recommend(history=history, scenario="next", **request)]


def test_the_item_just_taken_comes_last_where_nobody_takes_one_twice_running():
    recommender = cr.fit(visits(stay=0), scenario="next")
    assert "5" not in next_items(recommender, ["5"])
    assert set(next_items(recommender, ["9", "5"], n=2)) == {"6", "9"}
    assert "5" in next_items(recommender, ["5"], n=60)


def test_the_item_just_taken_comes_first_where_people_mostly_stay():
    assert next_items(cr.fit(visits(stay=0.6), scenario="next"), ["5"], n=1) == ["5"]


def test_the_share_of_stays_counts_each_item_of_an_order_that_has_a_next_one():
    orders = {"user": list("aaaaabb"), "order": [1, 1, 2, 2, 3, 4, 5], "item": list("xyxzyyx")}
    assert cr.read(orders).timeline.stay_share == pytest.approx(1 / 5)


def test_include_seen_is_answered_without_trees_that_never_met_a_seen_item(ranked):
    pipeline = ranked.fitted.pipeline_for("next")
    blend = cr.Recommender(replace(ranked.fitted, other_pipelines={"next": replace(pipeline, ranker=None)}))
    with_seen = next_items(ranked, ["52", "50", "51"], include_seen=True, n=3)
    assert with_seen == next_items(blend, ["52", "50", "51"], include_seen=True, n=3)
    assert "52" in with_seen
