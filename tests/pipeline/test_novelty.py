"""The dial acts along its whole range, and leaves the defaults of released model files as they were."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file
from support import ids

import contextrec as cr
from contextrec.storage.migrations import migrate

FORMAT_1 = Path(__file__).parents[1] / "formats" / "1"
ITEMS, SHELVES = 1200, 4
AMOUNTS = (0, 0.2, 0.4, 0.6, 0.8, 1)


@pytest.fixture(scope="module")
def shop():
    """Popularity falls with an item's number, and each customer keeps mostly to one shelf."""
    random = np.random.default_rng(0)
    user = random.integers(0, 3000, 90_000)
    shares = (np.arange(ITEMS // SHELVES) + 6.0) ** -1.1
    place = random.choice(len(shares), len(user), p=shares / shares.sum())
    shelf = np.where(random.random(len(user)) < 0.9, user % SHELVES, random.integers(0, SHELVES, len(user)))
    return cr.read(pl.DataFrame({"user": user, "item": SHELVES * place + shelf}))


@pytest.fixture(scope="module")
def ease(shop):
    return cr.fit(shop, "ease", None)


@pytest.mark.parametrize(("users", "least_change"), [([None], 1), (range(20), 0.1)], ids=["visitor", "known"])
def test_each_step_lowers_popularity_down_to_the_lower_half(shop, ease, users, least_change):
    rank = np.argsort(np.argsort(-shop.item_audience))
    lists = [[ids(ease.recommend(user, novelty=amount)) for user in users] for amount in AMOUNTS]
    medians = [np.median([rank[shop.items.indices(items)] for items in at_amount]) for at_amount in lists]
    assert all(earlier <= later for earlier, later in pairwise(medians))
    assert 0.5 * ITEMS < medians[-1] < 0.85 * ITEMS
    for earlier, later in pairwise(lists):
        assert np.mean([len(set(a) - set(b)) for a, b in zip(earlier, later, strict=True)]) >= least_change


def test_the_far_end_still_suits_the_user(ease):
    on_own_shelf = [
        int(item) % SHELVES == user % SHELVES for user in range(20) for item in ids(ease.recommend(user, novelty=1))
    ]
    assert np.mean(on_own_shelf) > 0.7


def released_factors(novelty, amount):
    edge = novelty.popularity[novelty.head].min()
    smoothing = max(0.03 * edge, 2)
    power = ((novelty.popularity + smoothing) / (edge + smoothing)) ** (-0.3 * amount)
    return power * np.where(novelty.head, 1 - 0.15 * amount - 0.84 * amount**8, 1)


@pytest.mark.parametrize("released_default", [0.1, 0.25, 0.4, 0.5])
def test_a_default_of_format_1_keeps_its_factors(ease, released_default):
    tree = json.loads(load_file(FORMAT_1 / "filter.crec")["tree"].tobytes())
    stored = tree["fields"]["ranker"]["fields"]["novelty"]["fields"]
    stored["known"] = stored["new"] = released_default
    migrated_pipeline = migrate(tree, 1)["fields"]["pipeline"]["fields"]
    migrated = migrated_pipeline["novelty"]["fields"]
    pipeline = ease.fitted.pipeline
    is_popularity = migrated_pipeline["scorer"]["tag"] == "scorer/popularity"
    for amount, by_popularity in ((migrated["known"], is_popularity), (migrated["new"], True)):
        factors = pipeline.novelty.factors(amount, by_popularity=by_popularity)
        np.testing.assert_allclose(factors, released_factors(pipeline.novelty, released_default), rtol=1e-6)
