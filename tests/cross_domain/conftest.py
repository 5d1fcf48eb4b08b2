"""Sister services with made-up users, and a node that shares the exact kinds."""

import numpy as np
import polars as pl
import pytest
from support import Server


@pytest.fixture(scope="module")
def sisters(tmp_path_factory):
    """Two services whose users have the same tastes, and one whose users do not. Music lacks the last 100 users."""
    folder, random = tmp_path_factory.mktemp("sisters"), np.random.default_rng(0)
    taste = random.integers(0, 4, 500)
    for name, tastes, users, each in (
        ("books", taste, 500, 30),
        ("music", taste, 400, 4),
        ("noise", random.permutation(taste), 500, 30),
    ):
        user = np.repeat(np.arange(users), each)
        item = np.where(
            random.random(len(user)) < 0.6,
            20 * tastes[user] + random.integers(0, 20, len(user)),
            random.integers(0, 80, len(user)),
        )
        rating = np.where(item // 20 == tastes[user], 4, 1) + random.integers(0, 2, len(user))
        table = pl.DataFrame({"user": user, "item": item, "rating": rating})
        table.unique(["user", "item"], keep="first", maintain_order=True).write_csv(folder / f"{name}.csv")
    return folder, taste


@pytest.fixture(scope="module")
def node(sisters):
    with Server(
        "node", sisters[0] / "books.csv", "--domain", "books", "--share", "peers,similarities,predictions,ratings,sums"
    ) as node:
        yield node
