"""Two servers on one PostgreSQL database, and what they do when it, or one of them, dies or hangs."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import httpx
import pytest
from postgres_server import PASSWORD
from support import Server, events, ids, run, wait_for

import contextrec as cr
from contextrec.live.postgresql import POOL_SIZE
from contextrec.live.reader import EventsReader
from contextrec.live.records import LiveEvent
from contextrec.live.serving import UNAVAILABLE
from contextrec.live.unread import NEVER_READ
from contextrec.live.writer import EventsDatabase
from contextrec.server import launch


@pytest.fixture(scope="module")
def running_hosts(postgres_server, files, tmp_path_factory):
    """Each server has its own copy of the model, as on a host of its own."""
    url = postgres_server.new_database()
    models = [shutil.copy(files / "demo.crec", tmp_path_factory.mktemp("host")) for _ in range(2)]
    with Server("serve", models[0], "--events", url) as first, Server("serve", models[1], "--events", url) as second:
        yield SimpleNamespace(url=url, model=models[0], first=first, second=second)
    assert PASSWORD not in first.said + second.said


@pytest.fixture
def hosts(running_hosts):
    """An earlier test may have killed the database."""
    wait_for_recovery(running_hosts.first, running_hosts.second)
    return running_hosts


def wait_for_recovery(*servers):
    for server in servers:
        wait_for(lambda server=server: UNAVAILABLE not in server.post("/recommend", {})["notes"])


def keep_writing(server, name, acknowledged, stop):
    """Send events until `stop` is filled or the server is gone."""
    with suppress(httpx.TransportError):
        for number in itertools.takewhile(lambda _: not stop, itertools.count()):
            answer = server.http.post("/events", json=[{"user": f"{name}-{number}", "item": "1"}])
            assert answer.status_code in (200, 503), answer.text
            if answer.status_code == 200:
                acknowledged.append(f"{name}-{number}")


def stored_users(url):
    with closing(EventsReader(url)) as reader:
        return {event.user for event in reader.everything().events.values()}


def test_an_event_sent_to_one_server_shapes_the_others_next_list(hosts, fitted):
    hosts.first.post("/events", [{"session": "visit", "item": "12"}])
    assert hosts.second.listed(user="visit") == ids(fitted.recommend(history=["12"])) != ids(fitted.recommend())
    hosts.second.post("/events", [{"session": "visit", "user": "ann", "item": "30"}])
    assert hosts.first.listed(user="ann") == ids(fitted.recommend(history=["12", "30"]))
    assert hosts.first.http.delete("/users/ann").json() == {"erased_events": 2}
    assert hosts.second.listed(user="ann") == ids(fitted.recommend())


def test_every_acknowledged_event_survives_killing_the_database(hosts, postgres_server):
    acknowledged, stop = [], []
    servers = {"a": hosts.first, "b": hosts.first, "c": hosts.second, "d": hosts.second}
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(keep_writing, server, name, acknowledged, stop) for name, server in servers.items()]
        try:
            wait_for(lambda: len(acknowledged) > 60)
            with postgres_server.killed():
                before = len(acknowledged)
            wait_for(lambda: len(acknowledged) > before + 30)
        finally:
            stop.append(True)
        for writer in writers:
            writer.result()
    assert set(acknowledged) <= stored_users(hosts.url)
    wait_for_recovery(hosts.first, hosts.second)


def test_every_acknowledged_event_survives_killing_a_server(hosts):
    acknowledged = []
    with Server("serve", hosts.model, "--events", hosts.url) as doomed, ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(keep_writing, doomed, name, acknowledged, []) for name in "xyz"]
        wait_for(lambda: len(acknowledged) > 60)
        doomed.kill()
        for writer in writers:
            writer.result()
    assert set(acknowledged) <= stored_users(hosts.url)
    assert hosts.second.post("/events", [{"user": "after", "item": "1"}])["accepted"] == 1  # it left no lock behind


@pytest.mark.parametrize(("fault", "erased"), [("killed", "5"), ("hanging", "6")])
def test_an_outage_gives_lists_with_a_note_and_refuses_writes(hosts, postgres_server, fitted, fault, erased):
    first, second = hosts.first, hosts.second
    top = fitted.recommend()[0]["item"]
    first.http.put(f"/hidden/{top}").raise_for_status()
    first.http.delete(f"/users/{erased}").raise_for_status()
    second.listed(user="2")

    with getattr(postgres_server, fault)():
        for server in (first, second):
            answer = server.post("/recommend", {"user": "1"})
            assert ids(answer["items"]) == ids(fitted.recommend("1", exclude=top)) and UNAVAILABLE in answer["notes"]
            assert server.listed(user=erased) == ids(fitted.recommend(exclude=top))
            assert server.http.get("/hidden").json() == [top]
            assert UNAVAILABLE in server.post("/similar", {"item": "1"})["notes"]
            assert server.post("/events", [{"user": fault, "item": "1"}], 503)["code"] == "events_not_stored"
            assert server.http.delete("/users/1").status_code == server.http.put("/hidden/1").status_code == 503

    wait_for_recovery(first, second)
    first.http.delete(f"/hidden/{top}").raise_for_status()
    assert first.post("/events", [{"user": fault, "item": "12"}])["accepted"] == 1
    assert second.listed(user=fault) == ids(fitted.recommend(history=["12"]))


def test_a_server_starts_in_an_outage_shows_no_history_and_recovers(postgres_server, files, fitted, tmp_path):
    url, model = postgres_server.new_database(), shutil.copy(files / "demo.crec", tmp_path)
    top = fitted.recommend()[0]["item"]
    with Server("serve", model, "--events", url) as earlier:
        earlier.http.put(f"/hidden/{top}").raise_for_status()
        wait_for(lambda: list(tmp_path.glob(".*.hidden.json")))
    with closing(EventsDatabase(url)) as another_host:
        another_host.erase("5")
    other = shutil.copy(model, tmp_path / "other.crec")

    with ExitStack() as stack:
        with postgres_server.killed():
            server = stack.enter_context(Server("serve", model, other, "--events", url))
            for user in ("5", "6"):
                answer = server.post("/recommend", {"user": user})
                assert answer["items"] == [row | {"user": user} for row in fitted.recommend(exclude=top)]
                assert NEVER_READ in answer["notes"]
            assert server.listed(user="5", history=["12"]) == ids(fitted.recommend(history=["12"], exclude=top))
            assert server.post("/rules", {"user": "5"})["items"] == []
            assert server.post("/audience", {"item": "1"}, 503)["code"] == "unreadable_events"
            assert server.post("/events", [{"user": "1", "item": "1"}], 503)["code"] == "events_not_stored"
            assert server.post("/items", [{"item": "1", "stock": 1}], 503)["code"] == "events_not_stored"
            assert server.http.delete("/users/1").status_code == server.http.get("/experiment").status_code == 503
            assert server.http.get("/health").json()["live_store"] == "unavailable"
            assert server.http.get("/about").json()["users"] == []
        wait_for(lambda: server.http.get("/health").json()["live_store"] == "ok")
        assert server.listed(user="5") == ids(fitted.recommend(exclude=top))
        later = server.post("/recommend", {"user": "6"})
        assert ids(later["items"]) == ids(fitted.recommend("6", exclude=top)) and not later["notes"]
        assert later["variant"] == answer["variant"]
        server.post("/events", [{"user": "6", "item": "1", "event": "click", "list_id": later["list_id"]}])
        result = server.http.get("/experiment").json()
        assert result["experiment"] == 2 and sum(variant["clicks"] for variant in result["variants"]) == 1
    assert "Serving without the live store" in server.said and PASSWORD not in server.said


def test_a_database_that_is_up_and_refuses_stops_the_start(postgres_server, files):
    url = postgres_server.url()
    for address, cause in {
        url.replace(PASSWORD, "wrong"): "authentication failed",
        postgres_server.url("absent"): "does not exist",
        f"{url}&colour=red": "invalid connection option",
    }.items():
        with pytest.raises(cr.ContextRecError, match=cause):
            launch.serve(
                files / "demo.crec", events=address, remotes={}, host="127.0.0.1", port=0, workers=1, say=pytest.fail
            )


def test_item_updates_and_erased_sign_ins_are_remembered_in_an_outage(postgres_server):
    with closing(EventsDatabase(postgres_server.emptied_database())) as database:
        database.add_item_update("first", after=0)
        database.add_item_update("all", after=1, replaces_all=True)
        database.add([LiveEvent("ann", "a", None, None, 1, None, session="s")])
        database.erase("ann")
        with postgres_server.hanging():
            assert [update.body for update in database.reader.item_updates()] == ["all"]
            assert database.reader.last_item_update() == 2 and database.reader.failure
            assert database.reader.first_sign_in("s", after=0).user is None


def test_writers_that_wait_for_each_other_keep_their_connections(postgres_server):
    backends = set()

    def note_backend(connection, positions):
        backends.add(connection.exec_driver_sql("SELECT pg_backend_pid()").scalar_one())

    with closing(EventsDatabase(postgres_server.emptied_database())) as database, ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            batches = [[LiveEvent(user, "a", None, None, 1, None)] for user in "wxyz"]
            assert list(pool.map(lambda batch: database.add(batch, then=note_backend), batches)) == [1] * 4
    assert len(backends) <= POOL_SIZE


def test_a_model_finds_the_store_of_its_fit_and_never_goes_without_it(postgres_server, tmp_path, monkeypatch):
    url, model = postgres_server.emptied_database(), tmp_path / "m.crec"
    events("u a, v a, v b, w c", "user item").write_csv(tmp_path / "events.csv")
    with closing(EventsDatabase(url)) as database:
        said = run("fit", tmp_path / "events.csv", url, "--model", "toppop", "--rerank", "none", "-o", model).stderr
        database.set_hidden("a", hidden=True)
    assert PASSWORD.encode() not in model.read_bytes()

    refused = run("recommend", model, "--all", status=2).stderr
    assert "Cannot read the events" in refused and "password" in refused and PASSWORD not in said + refused
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert "No lists have been counted" in run("experiment", model, status=2).stderr
    with Server("serve", model) as server:
        assert server.http.get("/hidden").json() == ["a"]
    assert not model.with_suffix(".events.db").exists()
    loaded = cr.load(model)
    assert "a" not in loaded.recommend_all()["item"]
    with postgres_server.killed():
        for batch in (loaded.recommend_all, lambda: cr.load(model), lambda: cr.read([tmp_path / "events.csv", url])):
            with pytest.raises(cr.ContextRecError, match="Cannot read the events") as caught:
                batch()
            assert PASSWORD not in f"{caught.value} {caught.value.fields}"
    assert "a" not in loaded.recommend_all()["item"]


def test_a_bad_address_is_a_clear_error_with_no_password(postgres_server, tmp_path):
    url = postgres_server.emptied_database()
    addresses = {
        postgres_server.url("absent"): "does not exist",
        url.replace(PASSWORD, f"not-{PASSWORD}"): "authentication failed",
        url.replace(f":{PASSWORD}@", "@") + f"&password=not-{PASSWORD}": "authentication failed",
        url.replace(PASSWORD, f"a@{PASSWORD}"): "no valid database URL",
        f"{url}&colour=red": "invalid connection option",
        f"{url}#events": "no #TABLE",
        url.replace("postgresql", "mysql"): "A live store is",
        type(tmp_path)(url): "as a text",
    }
    for address, cause in addresses.items():
        for open_it in (EventsReader, EventsDatabase):
            with pytest.raises(cr.ContextRecError, match=cause) as caught:
                open_it(address)
            assert PASSWORD not in f"{caught.value} {caught.value.fields}"


def test_an_id_that_postgresql_cannot_index_is_the_senders_fault(hosts):
    user = "".join(chr(0x20000 + number * 7919 % 40_000) for number in range(1000))
    assert hosts.first.post("/events", [{"user": user, "item": "1"}], 422)["code"] == "id_too_long"
