"""Nothing of the test side reaches the training side."""

from dataclasses import replace

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

import contextrec as cr
from contextrec.data import splits
from contextrec.kernels.sparse import find


@given(st.integers(0, 1000))
def test_splits_keep_pairs_together_whatever_the_row_order(seed):
    random = np.random.default_rng(seed)
    table = pl.DataFrame(
        {name: random.integers(0, 12, 200) for name in ("user", "item", "place")} | {"timestamp": range(200)}
    )
    for split in (
        splits.by_share,
        splits.probe,
        splits.by_user,
        lambda data, _, seed: next(splits.folds(data, 3, seed)),
    ):
        sides = [
            [
                set(side.to_polars().select("user", "item").rows())
                for side in split(cr.read(rows, context="place"), 0.3, seed)
            ]
            for rows in (table, table.reverse())
        ]
        assert sides[0] == sides[1] and all(sides[0]) and not set.intersection(*sides[0])
    train, test = splits.by_time(cr.read(table), 0.1)
    assert train.time.max() < test.time.min() and len(test) == 20
    assert sum(len(split.test) for split in splits.folds(cr.read(table), 4, seed)) == 200


def test_the_test_side_changes_no_model(demo):
    test = splits.by_share(demo, 0.2, 0).test
    held = find(test.pairs[0], demo.user, demo.item) >= 0
    changed = replace(demo, value=np.where(held, 6 - demo.value, demo.value))
    first, second = (cr.fit(splits.by_share(data, 0.2, 0).train) for data in (demo, changed))
    assert first.recommend_all().equals(second.recommend_all()) and first.rules == second.rules


def test_bins_come_from_the_training_side():
    table = pl.DataFrame(
        {"user": range(100), "item": [1, 2] * 50, "timestamp": range(100), "heat": np.arange(100) + 0.5}
    )
    assert max(splits.by_time(cr.read(table, context="heat"), 0.5).train.context.keys[0].edges) < 50
