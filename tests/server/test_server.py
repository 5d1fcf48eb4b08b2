"""`contextrec serve`, in real processes."""

import itertools
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import Server, events, ids, run, wait_for

import contextrec as cr


@pytest.fixture(scope="module")
def server(files, tmp_path_factory):
    with Server("serve", files / "demo.crec", "--events", tmp_path_factory.mktemp("live") / "events.db") as server:
        yield server


@pytest.fixture
def model(files, tmp_path):
    return shutil.copy(files / "demo.crec", tmp_path / "m.crec")


def test_answers_equal_the_librarys(server, fitted):
    for query in (
        {"user": 1, "context": {"companion": "kids"}, "novelty": 0.7, "n": 4},
        {"history": {"5": 4}, "where": {"genre": "Drama"}},
        {"only": ["3", 9, 27]},
        {"user": "2", "include_seen": True, "exclude": [1], "n": 150},
    ):
        assert server.post("/recommend", query)["items"] == list(fitted.recommend(**query))
    assert server.post("/similar", {"item": 5, "n": 3})["items"] == list(fitted.similar(5, 3))
    assert server.post("/rules", {"context": {"age": 37}})["items"] == list(fitted.rules({"age": 37}))
    assert "only ranks" in server.post("/predict", {"pairs": [[1, 2]]}, 422)["error"]


def test_feedback_changes_the_next_list_and_a_retry_counts_once(server, fitted):
    for user in ("3", "newcomer"):
        event = {
            "id": f"first of {user}",
            "user": user,
            "item": server.listed(user=user)[0],
            "rating": 5,
            "context": {"companion": "kids"},
        }
        assert [server.post("/events", [event])["accepted"] for _ in range(2)] == [1, 0]
        assert server.listed(user=user) == ids(fitted.recommend(user, history={event["item"]: 5}))
    refused = server.post(
        "/events", [{"user": "4", "item": server.listed(user=4)[0]}, {"user": "4", "item": "1", "rating": 9}], 422
    )
    assert refused["field"] == "1.rating" and server.listed(user=4) == ids(fitted.recommend(4))


def test_hidden_items_appear_nowhere_until_shown_again(server):
    top = server.listed()[0]
    server.http.put(f"/hidden/{top}")
    assert server.http.get("/hidden").json() == [top]
    assert top not in server.listed(n=200) + server.listed(user=9, n=200, only=[top, 1], include_seen=True)
    assert top not in [row["similar"] for row in server.post("/similar", {"item": 5, "n": 200})["items"]]
    server.http.delete(f"/hidden/{top}")
    assert server.listed()[0] == top


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/recommend", {"n": 10**6}, "n"),
        ("/recommend", {"user": [1]}, "user"),
        ("/recommend", {"usr": 1}, "usr"),
        ("/recommend", {"history": list(range(10_001))}, "history"),
        ("/recommend", {"context": {"mood": "calm"}}, "context"),
        ("/similar", {"item": "none such"}, "item"),
        ("/events", [{"user": 1}], "0.item"),
        ("/events", [{"user": 1, "item": 1, "timestamp": "soon"}], "0.timestamp"),
        ("/events", [{"user": 1, "item": 1}] * 1001, "body"),
    ],
)
def test_errors_name_the_field(server, path, body, field):
    assert server.post(path, body, 422)["field"] == field


def test_odd_bodies_get_json_errors(server):
    large = b" " * (2**20 + 1)
    for content, status in (
        (large, 413),
        (iter([large]), 413),
        (b"{", 422),
        (b"[" * 100_000, 422),
        (b'{"novelty": NaN}', 422),
        (b'{"user": "\\ud800", "\\ud800": 1}', 422),
        (b"\xff", 422),
    ):
        response = server.http.post("/recommend", content=content, headers={"Content-Type": "application/json"})
        assert response.status_code == status and response.json()["error"]


def test_another_sites_page_cannot_use_a_keyless_server(server):
    event = [{"user": "x", "item": "1"}]
    for headers in ({"Origin": "https://elsewhere.example"}, {"Origin": "null"}, {"Host": "elsewhere.example"}):
        assert server.http.post("/events", json=event, headers=headers).status_code == 403
    assert server.http.post("/events", content=str(event), headers={"Content-Type": "text/plain"}).status_code == 415


def test_a_key_guards_all_that_carries_data(model):
    assert "CONTEXTREC_API_KEY" in run("serve", model, "--host", "0.0.0.0", status=2).stderr
    with Server("serve", model, key="sesame") as server:
        for path, methods in server.http.get("/openapi.json").json()["paths"].items():
            for method in methods:
                status = server.http.request(
                    method, path.replace("{id}", "1"), json={}, headers={"Authorization": "Bearer wrong"}
                ).status_code
                assert status == (200 if path == "/health" else 401)
    assert "sesame" not in server.said


def test_a_place_that_cannot_hold_events_is_a_clear_message(model, tmp_path):
    assert "--events" in run("serve", model, "--events", tmp_path / "no folder" / "e.db", status=2).stderr
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE mine (x)")
    assert "not one of" in run("serve", model, "--events", tmp_path / "other.db", status=2).stderr


def test_every_acknowledged_event_survives_a_kill(model):
    acknowledged = []

    def write(writer):
        with suppress(httpx.TransportError):
            for number in itertools.count():
                server.post("/events", [{"user": f"{writer}-{number}", "item": "1"}])
                acknowledged.append(f"{writer}-{number}")

    with Server("serve", model) as server, ThreadPoolExecutor(4) as pool:
        writers = pool.map(write, range(4))
        wait_for(lambda: len(acknowledged) > 150)
        server.kill()
        list(writers)
    assert set(acknowledged) <= set(cr.read(model.with_suffix(".events.db")).users.ids)


def test_no_event_counts_twice_across_fits_and_rollbacks(tmp_path):
    base = events("u a, u b, v a, v c, w b, w c, w d", "user item")
    path = tmp_path / "m.crec"
    log = tmp_path / "m.events.db"

    def scores():
        return [row["score"] for row in server.post("/recommend", {"user": "u"})["items"]]

    def swap(recommender):
        recommender.save(path)
        wait_for(lambda: server.http.get("/health").json()["model"] == cr.load(path).version)

    (old := cr.fit(cr.read(base), "nncosngbr", None)).save(path)
    with Server("serve", path) as server:
        assert (
            "next fit"
            in server.post(
                "/events", [{"user": "u", "item": "a"}, {"user": "v", "item": "fresh", "event": "purchase"}]
            )["notes"][0]
        )
        before, data = scores(), cr.read([base, log])
        assert data.to_polars().rows()[-2:] == [("u", "a", 1), ("v", "fresh", 5)]
        swap(new := cr.fit(data, "nncosngbr", None))
        assert scores() == [row.score for row in new.recommend("u")]
        swap(old)
        assert scores() == before == [row.score for row in old.recommend("u", history=["a"])]


def test_an_erased_user_is_gone_at_once_and_from_later_fits(model, files):
    with Server("serve", model) as server:
        server.post(
            "/events",
            [
                private := {"id": 1, "user": "7", "item": "a private matter"},
                {"id": 1, "user": "8", "item": "1", "rating": 2},
            ],
        )
        assert server.http.delete("/users/7").json() == {"erased_events": 1}
        assert server.post("/events", [private])["accepted"] == 0
        assert server.listed(user=7) == server.listed() and server.post("/rules", {"user": 7})["items"] == []
        assert not any(b"private matter" in path.read_bytes() for path in model.parent.glob("*.db*"))
        data = cr.read(
            [files / "ratings.csv", model.with_suffix(".events.db")], users=files / "users.csv", context="age,companion"
        )
        assert "7" not in data.users.ids and data.to_polars().row(-1)[:3] == ("8", "1", 2)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_swap_under_load_fails_no_request(model, demo, workers):
    versions, done = [], threading.Event()

    def ask(_):
        while not done.is_set():
            with httpx.Client(
                trust_env=False, verify=False, timeout=60
            ) as client:  # a new connection may reach another worker
                response = client.post(f"{server.url}/recommend", json={"user": "1"})
            versions.append(response.raise_for_status().json()["model"])

    with Server("serve", model, "--workers", workers) as server, ThreadPoolExecutor(2) as pool:
        askers = pool.map(ask, range(2))
        try:
            wait_for(lambda: len(versions) > 20)
            model.write_bytes(b"damaged")
            wait_for(lambda: server.http.get("/health").json()["model_file"] == "refused")
            cr.fit(demo, "corngbr", None).save(model)
            wait_for(lambda: set(versions[-40:]) == {cr.load(model).version})
        finally:
            done.set()
        list(askers)
        server.post("/events", [{"user": "1", "item": "9", "rating": 1}])
        live = server.post("/predict", {"pairs": [{"user": 1, "item": 2}]})["items"][0]["prediction"]
        assert live == pytest.approx(cr.load(model).recommend(1, history={9: 1}, only=[2], include_seen=True)[0].score)
        samples = [
            sample
            for family in text_string_to_metric_families(server.http.get("/metrics").text)
            for sample in family.samples
        ]
    assert len(set(versions)) == 2
    assert [
        sample.value
        for sample in samples
        if sample.name == "contextrec_requests_total" and sample.labels["path"] == "/recommend"
    ] == [len(versions)]


@pytest.mark.parametrize("command", ["serve", "node"])
def test_schemathesis_finds_no_server_error(command, model, files, tmp_path):
    cr.fit(cr.datasets.demo(), "corngbr", "filter").save(model)
    with Server(
        *{"serve": ["serve", model], "node": ["node", files / "ratings.csv", "--domain", "films"]}[command]
    ) as server:
        checks = "not_a_server_error,response_schema_conformance,status_code_conformance,content_type_conformance"
        options = [
            "--checks",
            checks,
            "--max-examples",
            "25",
            "--seed",
            "1",
            "--phases",
            "coverage,fuzzing",
            "--suppress-health-check",
            "all",
        ]
        tool = shutil.which("schemathesis", path=Path(sys.executable).parent)
        done = subprocess.run(
            [tool, "run", f"{server.url}/openapi.json", *options], capture_output=True, text=True, cwd=tmp_path
        )
    assert done.returncode == 0, done.stdout[-4000:]


def test_whatever_the_server_accepts_can_be_fitted(tmp_path):
    table = pl.DataFrame(
        {
            "user": np.arange(40) // 2,
            "item": np.arange(40) % 3,
            "rating": np.arange(40) % 4 + 2,
            "heat": np.arange(40) + 0.5,
        }
    )
    options = {"users": pl.DataFrame({"user": range(20), "age": range(20, 40)}), "context": "heat,age"}
    cr.fit(cr.read(table, **options), "toppop", None).save(tmp_path / "m")
    contexts = [{"heat": "7.5 to 15.5"}, {"heat": "warm"}, {"age": "25-34"}, {"heat": "under 7.5", "age": 61}]
    with Server("serve", tmp_path / "m") as server:
        server.post(
            "/events",
            [
                {"user": 0, "item": 0, "rating": 5},
                *({"user": "new", "item": n, "context": context} for n, context in enumerate(contexts)),
            ],
        )
    rows = cr.read([table, tmp_path / "m.events.db", tmp_path / "m.events.db"], **options).to_polars()
    assert rows.filter(user="new").select("heat", "age").rows() == [(7.5, None), (None, None), (None, 25), (0.5, 61)]
    assert rows.filter(user="0", item="0")["rating"].to_list() == [5]


@pytest.mark.parametrize(
    ("method", "path", "content", "code"),
    [
        ("POST", "/similar", '{"item": "no such item"}', "unknown_item"),
        ("POST", "/recommend", '{"n": 0}', "invalid_field"),
        ("POST", "/recommend", "{", "invalid_json"),
        ("POST", "/similar", "{", "invalid_json"),
        ("GET", "/recommend", None, "wrong_method"),
        ("GET", "/nowhere", None, "unknown_path"),
    ],
)
def test_an_error_has_a_code(server, method, path, content, code):
    problem = server.http.request(method, path, content=content, headers={"Content-Type": "application/json"}).json()
    assert list(problem) == ["error", "field", "code"] and problem["code"] == code
