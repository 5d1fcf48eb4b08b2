import numpy as np
import polars as pl
import pytest

import contextrec as cr

ITEMS, BEST_SELLERS, STEPS = 150, 20, 14


def rated_walks(users, seed):
    """People go from each item to the one after it. But after one that they rate 3, they first take a best seller.

    The sources cannot tell the two apart, since only the ranker is told the last rating.
    """
    random, rows = np.random.default_rng(seed), []
    for user in range(users):
        best_sellers, events = list(random.permutation(BEST_SELLERS)), []
        for place in random.integers(ITEMS) + np.arange(STEPS):
            events.append((BEST_SELLERS + place % (ITEMS - BEST_SELLERS), random.choice([3, 5])))
            if events[-1][1] == 3:
                events.append((best_sellers.pop(), 5))
        rows += [(user, item, rating, position) for position, (item, rating) in enumerate(events[:STEPS])]
    return pl.DataFrame(np.array(rows), schema=["user", "item", "rating", "position"])


@pytest.fixture(scope="session")
def walks():
    return rated_walks(users=3000, seed=0)


@pytest.fixture(scope="session")
def ranked(walks):
    """A model whose `next` has a ranker."""
    return cr.fit(cr.read(walks), scenario="next")
