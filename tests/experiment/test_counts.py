"""The counts in the store as time passes, on both databases."""

import time
from contextlib import closing

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sql

from contextrec.experiment import list_ids
from contextrec.experiment.credit import credit_events
from contextrec.experiment.report import report_on
from contextrec.live import counts, tables
from contextrec.live.counts import ListKey
from contextrec.live.records import LiveEvent
from contextrec.live.writer import EventsDatabase
from contextrec.server.counting import prune

HALVES = {"a": 0.5, "b": 0.5}


@pytest.fixture
def store(address):
    with closing(EventsDatabase(address)) as events:
        yield events


@pytest.fixture
def wait_days(monkeypatch):
    def wait(days):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + days * counts.DAY_SECONDS)

    return wait


def rows_by_user(store, table=tables.user_counts):
    with store.snapshot() as connection:
        return connection.scalar(sql.select(sql.func.count()).select_from(table))


def report(store, number=None):
    with store.snapshot() as connection:
        return report_on(connection, number)


def count_lists(store, experiment, users):
    keys = [ListKey(experiment.number, counts.today(), experiment.unit_of(user), "a", "home") for user in users]
    with store.transaction() as connection:
        counts.add(connection, "lists", dict.fromkeys(keys, 1))
    return [list_ids.issue(experiment, key) for key in keys]


def click(store, list_id, user="ann", item="tea"):
    with store.transaction() as connection:
        return credit_events(connection, [(list_id, LiveEvent(user, item, None, "click", 1, None))]).clicks.total()


def begin(store, **options):
    with store.transaction() as connection:
        return counts.begin(connection, HALVES, **options)


def test_a_users_counts_add_up_over_days_scenarios_and_batches(store):
    experiment, random, rows = begin(store), np.random.default_rng(0), []
    for _ in range(20):
        metric, day = str(random.choice(counts.METRICS)), counts.today() - int(random.integers(3))
        scenario = str(random.choice(["home", "next"]))
        batch = {}
        for user in random.choice(60, 15, replace=False).tolist():
            key = ListKey(1, day, experiment.unit_of(str(user)), "ab"[user % 2], scenario)
            batch[key] = int(random.integers(1, 4))
            rows.append({"user": user, "variant": key.variant, **dict.fromkeys(counts.METRICS, 0), metric: batch[key]})
        with store.transaction() as connection:
            counts.add(connection, metric, batch)
    with store.transaction() as connection:
        counts.erase(connection, ["3", "4"])
        groups = counts.user_groups(connection, experiment)

    kept = pl.DataFrame(rows).filter(~pl.col("user").is_in([3, 4]))
    by_user = kept.group_by("user", "variant").sum().filter(pl.col("lists") > 0)
    assert sorted(groups) == sorted(by_user.group_by("variant", *counts.METRICS).len().rows())
    totals = [(row.variant, row.lists, row.clicks, row.conversions) for row in report(store).variants]
    assert totals == sorted(kept.drop("user").group_by("variant").sum().rows())


def test_counts_by_user_go_in_time_and_the_totals_stay(store, address, wait_days):
    first = begin(store)
    old, _ = count_lists(store, first, ["ann", "bob"])
    second = begin(store, afresh=True)
    count_lists(store, second, ["ann"])
    assert first.unit_of("ann") != second.unit_of("ann")

    wait_days(counts.CREDIT_DAYS)
    prune(store, address)
    assert click(store, old) == 1 and rows_by_user(store) == 3
    final = report(store, 1)

    wait_days(1)
    prune(store, address)
    assert click(store, old, item="jam") == 0 and rows_by_user(store) == 1
    assert report(store, 1) == final and final.variants[0].click_rate.value == 0.5

    count_lists(store, second, ["cat"])
    wait_days(counts.USER_DAYS - counts.CREDIT_DAYS)
    prune(store, address)
    assert rows_by_user(store) == 1
    assert (report(store).variants[0].lists, report(store).variants[0].users) == (2, 1)


def test_the_record_of_a_credit_lasts_while_a_retry_could_count_and_goes_with_its_user(store, address, wait_days):
    (list_id,) = count_lists(store, begin(store), ["ann"])
    assert [click(store, list_id, user) for user in ("ann", "bob", "ann")] == [1, 1, 0]
    with store.transaction() as connection:
        counts.erase(connection, ["bob"])
    wait_days(counts.CREDIT_DAYS)
    prune(store, address)
    assert click(store, list_id) == 0 and rows_by_user(store, tables.credited) == 1
    wait_days(2)
    prune(store, address)
    assert click(store, list_id) == 0 and rows_by_user(store, tables.credited) == 0


def test_conversions_decide_where_no_click_is_sent(store):
    experiment = begin(store)
    keys = [ListKey(1, counts.today(), experiment.unit_of(str(user)), "ab"[user % 2], "home") for user in range(200)]
    with store.transaction() as connection:
        counts.add(connection, "lists", dict.fromkeys(keys, 1))
        counts.add(connection, "conversions", dict.fromkeys(keys[1::2], 1))
    assert report(store).winner == "b"
    with store.transaction() as connection:
        counts.add(connection, "clicks", dict.fromkeys(keys[::2], 1))
    assert report(store).winner == "a" and report(store).notes == ["b gets clearly more conversions per list than a."]
