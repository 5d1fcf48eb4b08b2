"""The single events that a model finds in a `Batch`."""

import numpy as np
import polars as pl
import pytest
from support import events

import contextrec as cr
from contextrec.pipeline.queries import one_query

TABLE = events(
    "bob jam 2024-01-03, ann tea 2024-01-05, cyd oil 2024-01-01, "
    "ann jam 2024-01-02, ann tea 2024-01-01, bob oil 2024-01-04",
    "user item timestamp",
)
OLDEST_FIRST = {"ann": ["tea", "jam", "tea"], "bob": ["jam", "oil"], "cyd": ["oil"]}


def sequences(batch, items):
    log = batch.events
    return [[items.ids[item] for item in log.item[log.user == row]] for row in range(batch.size)]


def test_events_come_by_query_and_oldest_first_with_their_repeats():
    data = cr.read(TABLE)
    batch = data.queries()
    assert sequences(batch, data.items) == list(OLDEST_FIRST.values())
    assert batch.events.user.tolist() == [0, 0, 0, 1, 1, 2]
    assert np.diff(batch.events.time[:3]).tolist() == [86_400_000, 3 * 86_400_000]


def test_a_part_of_a_batch_has_its_own_events():
    data = cr.read(TABLE)
    batch = data.queries()
    assert sequences(batch.between(1, 3), data.items) == [OLDEST_FIRST["bob"], OLDEST_FIRST["cyd"]]
    assert sequences(batch.take(np.array([2, 0, 2])), data.items) == [["oil"], OLDEST_FIRST["ann"], ["oil"]]
    assert not len(batch.as_strangers().events)


def test_a_batch_of_histories_alone_has_one_event_for_each_item():
    data = cr.read(TABLE)
    batch = cr.Batch(data.histories, data.users.ids)
    assert sequences(batch, data.items) == [["jam", "tea"], ["jam", "oil"], ["oil"]]
    assert batch.events.value[:2].tolist() == [1, 2]


def test_the_order_of_the_rows_never_orders_events():
    table = pl.DataFrame({"user": "ann", "item": range(20), "timestamp": "2024-01-01"})
    forward, backward = cr.read(table).queries().events, cr.read(table.reverse()).queries().events
    assert forward.item.tolist() == backward.item.tolist() != sorted(forward.item)


@pytest.mark.parametrize("user", ["ann", None])
def test_a_requests_history_follows_the_stored_events_of_a_loaded_model(user, tmp_path):
    cr.fit(cr.read(TABLE), "toppop", None).save(tmp_path / "m.crec")
    loaded = cr.load(tmp_path / "m.crec")
    history = ["oil", "jam", "oil"]
    query = one_query(loaded.fitted, user, loaded.overlay.of_user(user), history=history, context=None)
    assert sequences(query, loaded.fitted.catalogue.items) == [OLDEST_FIRST.get(user, []) + history]
