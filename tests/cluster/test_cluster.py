"""A real Dask cluster of worker processes on loopback, against one machine."""

import itertools
import os
import signal
import socket
from contextlib import closing
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from distributed import Client
from support import Server, ids, run

import contextrec as cr
from contextrec.cluster import distributed_dataset, survey
from contextrec.cluster.partition_store import Scratch
from contextrec.cluster.pieces import pieces_of
from contextrec.core.scenarios import SCENARIOS
from contextrec.io.options import ReadOptions
from contextrec.io.synthetic import demo_tables
from contextrec.live.records import LiveEvent
from contextrec.live.writer import EventsDatabase
from contextrec.models.cooccurrence import Cooccurrence


@pytest.fixture(scope="module")
def client():
    free_port = {"dashboard_address": "127.0.0.1:0"}
    with Client(
        n_workers=2, threads_per_worker=1, dashboard_address=None, scheduler_kwargs=free_port, host="127.0.0.1"
    ) as client:
        yield client


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Parquet parts in which every user is scattered, and the options that read them."""
    folder, (ratings, users, films) = tmp_path_factory.mktemp("events"), demo_tables()
    ratings = (
        ratings.join(users.select("user", "gender"), on="user")
        .sort("user", "item")
        .sample(fraction=1, shuffle=True, seed=0)
    )
    ratings = ratings.with_columns(timestamp=pl.int_range(len(ratings)) * 977 + 1_600_000_000)
    for number, part in enumerate(ratings.iter_slices(5000)):
        part.write_parquet(folder / f"{number}.parquet")
    return folder, {
        "users": users.drop("gender"),
        "items": films,
        "context": "companion,age,gender,daypart",
        "features": "genre",
    }


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(distributed_dataset, "PART_EVENTS", 4000)
    monkeypatch.setattr(distributed_dataset, "BLOCK_BYTES", 100_000)


def assert_same_lists(first, second):
    assert first["user"].equals(second["user"]) and (first["item"] == second["item"]).mean() > 0.995
    assert np.allclose(first["score"], second["score"], rtol=2e-3, atol=1e-4)


MODELS = [
    cr.TopPop(half_life=30),
    cr.MovieAvg(),
    cr.CorNgbr(),
    cr.NNCosNgbr(),
    cr.RP3beta(),
    cr.EASE(50, 1.5, 0.5, max_items=120),
    cr.PureSVD(8),
    cr.IALS(8, 3),
]


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_cluster_equals_one_machine(client, table, model, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_EVENTS", 2000)
    here = cr.fit(cr.read(table[0], **table[1]), model, "filter")
    there = cr.fit(cr.scan(table[0], **table[1]), model, "filter", cluster=client)
    assert len(there.fitted.histories.checksums) == 4 and here.rules == there.rules
    assert_same_lists(here.recommend_all(), there.recommend_all())


def test_auto_is_tuned_on_a_sample_and_serves_single_users(client, table, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_EVENTS", 7000)
    lists = cr.fit(cr.scan(table[0], **table[1]), cluster=client)
    lists.save(tmp_path / "m.crec")
    assert lists.recommend(1, context={"companion": "kids"}) != lists.recommend(1, context={"companion": "alone"})
    with Server("serve", tmp_path / "m.crec") as server:
        assert server.listed(user=599) == ids(lists.recommend(599))
    next(tmp_path.glob("m.crec.parts/*/0.safetensors")).write_bytes(b"damaged")
    with pytest.raises(cr.ContextRecError, match="damaged"):
        cr.load(tmp_path / "m.crec").recommend(1)


def test_past_the_item_limit_the_sources_of_a_scenario_learn_from_the_sample(client, table, monkeypatch):
    monkeypatch.setattr(distributed_dataset, "MOST_NEIGHBOR_ITEMS", 10)
    with pytest.raises(cr.ContextRecError, match="up to 10 items"):
        cr.fit(cr.scan(table[0]), "rp3beta", None, cluster=client)
    lists = cr.fit(cr.scan(table[0]), scenario="next", ranker=False, cluster=client)
    assert {row.source for row in lists.recommend(1, scenario="next")} == {"history"}


def test_a_refit_goes_back_to_the_same_cluster(client, table, tmp_path):
    parts = sorted(table[0].iterdir())
    (tmp_path / "events").mkdir()
    for part in parts[:-1]:
        (tmp_path / "events" / part.name).symlink_to(part)
    cr.fit(cr.scan(tmp_path / "events"), "ease", None, cluster=client).save(tmp_path / "m.crec")
    (tmp_path / "events" / parts[-1].name).symlink_to(parts[-1])
    assert cr.refit(tmp_path / "m.crec").replaced
    expected = cr.fit(cr.read(table[0]), "ease", None).recommend_all()
    assert_same_lists(cr.load(tmp_path / "m.crec").recommend_all(), expected)


def stored_events(fitted):
    log = fitted.events.of_users(np.arange(len(fitted.users)))
    rows = zip(log.user.tolist(), log.item.tolist(), log.value.tolist(), strict=True)
    return sorted((fitted.users.ids[user], fitted.catalogue.items.ids[item], value) for user, item, value in rows)


@pytest.mark.parametrize("clock", ["timestamp", "position"])
def test_a_refit_takes_the_live_store_as_one_machine_does(client, tmp_path, monkeypatch, clock):
    monkeypatch.setattr(survey, "SAMPLE_EVENTS", 2000)
    ratings = demo_tables()[0].select(pl.col("user", "item").cast(pl.String), "rating")
    row = pl.int_range(pl.len())
    ratings = ratings.with_columns((row + 1_600_000_000).alias(clock), event_id=row.cast(pl.String), session="user")
    is_guest = pl.col("user").is_in(["597", "598", "599"])
    ratings = ratings.with_columns(user=pl.when(~is_guest).then("user"), session="s" + pl.col("session"))
    (tmp_path / "events").mkdir()
    for is_alone, part in ratings.group_by(pl.col("user").eq_missing("1")):  # erasing that user empties a file
        part.write_parquet(tmp_path / "events" / f"{is_alone[0]}.parquet")
    model, address = tmp_path / "m.crec", tmp_path / "m.events.db"
    cr.fit(cr.scan(tmp_path / "events"), "ease", None, cluster=client).save(model)

    def event(user, item, rating=5.0, **fields):
        return LiveEvent(user, item, rating, None, 1_700_000_000_000, "1.0 to 5.0", **fields)

    exported, rated = ratings.filter(user="2").head(2).iter_rows(named=True)
    with closing(EventsDatabase(address)) as store:
        store.add([event("newcomer", "new item"), event("visit", "7", session="visit")])
        store.add([event("2", exported["item"], 1.0, id=exported["event_id"])])
        store.add([event("2", rated["item"], 1.0), event("2", rated["item"], 2.0)])
        store.add([event("3", "7", session="s598"), event("4", "7", session="s599")])
        for user in ("1", "4"):
            store.erase(user)
        store.set_hidden("9", hidden=True)

    assert cr.refit(model).replaced
    there = cr.load(model, events=None).fitted
    here = cr.fit(cr.read([tmp_path / "events", address]), "ease", None).fitted
    assert there.users.ids == here.users.ids and {"newcomer", "1", "4"} & set(there.users.ids) == {"newcomer"}
    assert stored_events(there) == stored_events(here) and ("2", rated["item"], 2.0) in stored_events(there)
    assert there.live == here.live and there.live.hidden == ["9"]
    assert np.array_equal(there.live.unidentified, here.live.unidentified)
    assert_same_lists(cr.load(model).recommend_all(), cr.Recommender(here).recommend_all())


def test_a_killed_worker_changes_nothing(client, table, tmp_path, monkeypatch):
    def fit():
        return cr.fit(
            cr.scan(table[0], scratch=tmp_path, **table[1]), cr.IALS(8, 6), None, cluster=client
        ).recommend_all()

    def update_with_a_kill(data, *arguments, **options):
        if next(updates) == 3:  # midway, when the workers have written both partitions
            os.kill(victim, signal.SIGKILL)
        update(data, *arguments, **options)

    victim = min(client.run(os.getpid).values())
    update, updates = distributed_dataset.DistributedDataset.update, itertools.count()
    monkeypatch.setattr(distributed_dataset.DistributedDataset, "update", update_with_a_kill)
    disturbed = fit()
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values() and disturbed.equals(fit())


def test_the_command_line(client, table, tmp_path):
    run(
        "fit",
        table[0],
        "--model",
        "ease",
        "--context",
        "daypart",
        "--cluster",
        client.scheduler.address,
        "-o",
        tmp_path / "m.crec",
    )
    run("recommend", tmp_path / "m.crec", "--all", "--cluster", "local", "-o", tmp_path / "lists")
    assert_same_lists(
        pl.read_parquet(tmp_path / "lists/*.parquet"),
        cr.fit(cr.read(table[0], context="daypart"), "ease").recommend_all(),
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lists", "m.crec", "m.crec.parts"]


def test_failures_are_clear_and_leave_nothing(client, table, tmp_path, monkeypatch):
    assert (
        "puresvd"
        in run("fit", table[0], "--model", "asysvd", "--cluster", "local", "-o", tmp_path / "m", status=2).stderr
    )
    pl.DataFrame({"user": [1, 2], "item": [1, None]}).write_parquet(bad := tmp_path / "bad.parquet")
    with pytest.raises(cr.ContextRecError, match=r"bad.parquet, row 2, column 'item'"):
        cr.fit(cr.scan(bad, scratch=tmp_path), cluster=client)
    assert list(tmp_path.iterdir()) == [bad]
    monkeypatch.setattr("contextrec.cluster.client.CONNECT_SECONDS", 0.5)
    with socket.socket() as closed, pytest.raises(cr.ContextRecError, match="No Dask scheduler"):
        closed.bind(("127.0.0.1", 0))
        cr.fit(cr.scan(table[0]), cluster=f"tcp://127.0.0.1:{closed.getsockname()[1]}")


def test_the_sample_misses_no_month_and_values_mean_the_same(client, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_EVENTS", 500)
    ratings, _, films = demo_tables()
    rare = (pl.col("user") < 9) * pl.col("user") * 31 * 86400
    ratings.with_columns(rating=5, timestamp=1_600_000_000 + rare).write_parquet(tmp_path / "0.parquet")
    ratings.clear().write_parquet(tmp_path / "1.parquet")
    options = {"items": films, "context": "month", "features": "genre"}
    here = cr.fit(cr.read(tmp_path, **options), "ease", None)
    there = cr.fit(cr.scan(tmp_path, **options), "ease", None, cluster=client)
    assert here.rules == there.rules and len(there.fitted.context.keys[0].values) == 9
    assert_same_lists(here.recommend_all(), there.recommend_all())


def test_orders_guests_and_repeated_events_are_read_as_on_one_machine(client, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_EVENTS", 300)
    monkeypatch.setattr(distributed_dataset, "PART_EVENTS", 500)
    random = np.random.default_rng(0)
    order = np.arange(1500) // 3
    lines = pl.DataFrame(
        {
            "customer_id": np.where(order % 3 == 0, 0, order % 40 + 1),
            "order_id": [f"A{number}" for number in order],
            "session_id": order // 120,
            "position": np.arange(1500),
            "event_id": np.arange(1500),
            "sku": random.integers(0, 50, 1500),
            "status": np.where(order % 50 == 1, "cancelled", "paid"),
        }
    )
    lines[:1494].write_parquet(tmp_path / "0.parquet")
    # Too few rows to show that 0 is a guest, and some events that were sent twice.
    pl.concat([lines[1494:], lines[6:9]]).write_parquet(tmp_path / "1.parquet")
    here = cr.read(tmp_path)
    found = survey.survey(client, list(pieces_of(tmp_path)), None, ReadOptions(), users=None, items=None)
    there = distributed_dataset.DistributedDataset(client, found, None, Scratch(None))

    assert len(there) == len(here) == 1470 and len(there.histories.checksums) > 1
    assert there.users.ids == here.users.ids and "0" not in there.users.ids
    assert there.guests.tolist() == here.guests.tolist() and here.guests.sum() == 5
    assert [note.fields["rows"] for note in found.notes if note.code == "rows_left_out"] == ["30 rows"]
    everyone = np.arange(len(here.users))
    expected, events = here.log.of_users(everyone), there.log.of_users(everyone)
    assert events.item.tolist() == expected.item.tolist() and events.position.tolist() == expected.position.tolist()
    same_user = np.diff(events.user) == 0
    for role in ("session", "order"):
        steps, expected_steps = (np.sign(np.diff(getattr(log, role)))[same_user] for log in (events, expected))
        assert steps.tolist() == expected_steps.tolist() and steps.any()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Parquet parts of order lines, in which customers return to their own shelf, and the options that read them."""
    folder, random = tmp_path_factory.mktemp("orders"), np.random.default_rng(0)
    order = np.repeat(np.arange(4000), random.integers(1, 6, 4000))
    customer = random.integers(1, 400, 4000)[order]
    lines = pl.DataFrame(
        {
            "customer": customer,
            "order_id": order,
            "item": (10 * (customer % 9) + random.geometric(0.12, len(order))) % 90,
            "timestamp": 1_600_000_000 + 3000 * order,
            # Some parts lack the first value, and so number the others differently.
            "channel": np.where((customer < 60) & (order % 2 == 0), "app", np.where(order % 3, "store", "web")),
        }
    )
    for number, part in enumerate(lines.sample(fraction=1, shuffle=True, seed=0).iter_slices(5000)):
        part.write_parquet(folder / f"{number}.parquet")
    return folder, {"context": "channel"}


@pytest.fixture
def spread_shop(client, shop, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_EVENTS", 3000)
    found = survey.survey(
        client, list(pieces_of(shop[0])), None, ReadOptions(context=["channel"]), users=None, items=None
    )
    return distributed_dataset.DistributedDataset(client, found, None, Scratch(None)), found.sample


def test_sums_over_steps_equal_those_of_one_machine(shop, spread_shop):
    there, sample = spread_shop
    here = replace(cr.read(shop[0], **shop[1]), latest=sample.latest_time)
    assert len(there.histories.checksums) > 2 and len(sample) < len(here) / 2
    assert there.span_in_days == pytest.approx(here.span_in_days, rel=0.05)
    models = [
        cr.Transitions(),
        cr.Transitions(window=2, backward=True),
        cr.SameOrder(half_life=20),
        cr.LinearNext(max_items=70),
        cr.OrderEASE(max_items=70),
        cr.Trending(half_life=3),
        cr.GFCF(factors=6),
        Cooccurrence(),
    ]
    for model in models:
        assert model.distributes
        expected, scores = (model.fit(data, 0).score(here.queries()) for data in (here, there))
        np.testing.assert_allclose(scores, expected, rtol=1e-3, atol=1e-4, err_msg=str(model))


def test_stored_parts_keep_each_events_time_order_and_context(shop, spread_shop):
    there, sample = spread_shop
    here = cr.read(shop[0], **shop[1])
    users = np.arange(len(here.users))[::-1]
    expected, events = here.log.of_users(users), there.log.of_users(users)
    assert np.array_equal(events.item, expected.item) and np.array_equal(events.time, expected.time)
    same_user = np.diff(events.user) == 0
    assert np.array_equal(np.diff(events.order)[same_user] > 0, np.diff(expected.order)[same_user] > 0)
    assert np.array_equal(sample.situations[events.situation], here.situations[expected.situation])


def test_a_default_fit_serves_every_scenario(client, shop, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_EVENTS", 3000)
    cr.fit(cr.scan(shop[0], **shop[1]), cluster=client).save(tmp_path / "m.crec")
    recommender, lines = cr.load(tmp_path / "m.crec"), pl.read_parquet(shop[0])
    assert set(recommender.fitted.scenarios) == set(SCENARIOS)
    for customer in range(9, 400, 45):  # all of the first shelf, in every part
        own = {str(item) for item in lines.filter(customer=customer)["item"]}
        asked = {"n": 3, "context": {"channel": "web"}}
        assert set(ids(recommender.recommend(customer, scenario="again", **asked))) <= own
        for scenario in ({"scenario": "next"}, {"cart": ["2"]}):
            assert np.median([int(item) for item in ids(recommender.recommend(customer, **scenario, **asked))]) < 20
        for scenario in ("home", "trending"):
            assert len(recommender.recommend(customer, scenario=scenario, **asked)) == 3


def test_business_rules_give_the_lists_of_one_machine(client, demo, tmp_path):
    recommender = cr.fit(demo, "ease", None, where={"genre": {"not": "Horror"}})
    recommender.save(tmp_path / "films.crec")
    promote = [{"where": {"genre": "Drama"}, "factor": 2}]
    rules = {"max_per": {"genre": 1}, "pin": ["7", "9"], "offset": 1, "n": 4}
    cr.write_lists(tmp_path / "films.crec", tmp_path / "lists", cluster=client, promote=iter(promote), **rules)
    written = pl.read_parquet(tmp_path / "lists/*.parquet").select("user", "rank", "item")
    assert written.equals(recommender.recommend_all(promote=promote, **rules).drop("score"))
