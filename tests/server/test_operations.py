"""What a deployment meets: proxies, kills, swaps, passing faults and stalled clients, with real processes."""

import re
import resource
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress

import httpx
import numpy as np
import polars as pl
import psutil
import pytest
from nginx_server import nginx
from support import Server, is_alive, wait_for

import contextrec as cr

UPLOAD = b"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture
def model(files, tmp_path):
    return shutil.copy(files / "demo.crec", tmp_path / "m.crec")


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The temporary folder of the processes that the test starts."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture(scope="module", params=["serve", "node"])
def keyless(request, files, tmp_path_factory):
    arguments = {
        "serve": [files / "demo.crec", "--events", tmp_path_factory.mktemp("live") / "events.db"],
        "node": [files / "ratings.csv", "--domain", "films"],
    }
    with Server(request.param, *arguments[request.param]) as server:
        yield server


def behind_nginx(server, folder):
    return nginx(folder, f"server {{ listen ADDRESS; location / {{ proxy_pass {server.url}; }} }}")


def connect(server, start=b""):
    connection = socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=40)
    connection.sendall(start)
    return connection


def health(server):
    """Over a new connection, which may reach any worker."""
    return httpx.get(f"{server.url}/health", trust_env=False, verify=False, timeout=60).json()


def wait_until_served(server, model):
    version = cr.load(model).version
    wait_for(lambda: all(health(server)["model"] == version for _ in range(10)))


def test_a_keyless_server_refuses_what_nginx_forwards(keyless, tmp_path):
    with behind_nginx(keyless, tmp_path) as proxy:
        version = re.findall(r"\d+", proxy.get("/health").headers["server"])[:3]
        if tuple(map(int, version)) >= (1, 29, 7):
            pytest.skip("this nginx forwards with HTTP/1.1, which leaves no trace")
        for response in (proxy.get("/openapi.json"), proxy.post("/recommend", json={}), proxy.post("/ask", json={})):
            assert response.status_code == 403 and "CONTEXTREC_API_KEY" in response.json()["error"]


def test_a_keyless_server_refuses_the_headers_of_proxies(keyless):
    for name in ("Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP", "Via", "CF-Connecting-IP"):
        response = keyless.http.get("/openapi.json", headers={name: "127.0.0.1"})
        assert response.status_code == 403 and name.lower() in response.json()["error"]
    direct = {"Connection": "close", "X-Request-Id": "1", "Origin": keyless.url}
    assert keyless.http.get("/openapi.json", headers=direct).status_code == 200


def test_a_server_with_a_key_works_behind_nginx(model, tmp_path):
    with Server("serve", model, key="sesame") as server, behind_nginx(server, tmp_path) as proxy:
        assert proxy.post("/recommend", json={}).status_code == 401
        answer = proxy.post("/recommend", json={}, headers=server.headers).json()
        assert answer["items"] == server.post("/recommend", {})["items"]


def test_a_start_removes_a_killed_servers_copies_and_spares_a_live_ones(model, temporary):
    with Server("serve", model, "--workers", 2) as first:
        first.workers(2)
        (copy,) = temporary.rglob("*.crec")
        with Server("serve", model):
            assert copy.exists()
        workers = psutil.Process(first.process.pid).children()
        first.kill()
        wait_for(lambda: not any(map(is_alive, workers)))
    assert copy.exists()
    with Server("serve", model):
        assert not list(temporary.iterdir())


def test_workers_outlast_a_cleaned_temporary_folder_and_leave_nothing(model, demo, temporary):
    with Server("serve", model, "--workers", 2) as server:
        server.workers(2)
        for folder in temporary.iterdir():
            shutil.rmtree(folder)
        cr.fit(demo, "toppop", None).save(model)
        wait_until_served(server, model)
        assert len(server.listed(user=1)) == 10
    assert not list(temporary.iterdir())


def test_a_model_is_served_once_the_temporary_folder_takes_it(model, demo, temporary):
    with Server("serve", model, "--workers", 2) as server:
        workers = server.workers(2)
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        cr.fit(demo, "ease", None).save(model.with_name("next.crec"))
        for worker in workers:
            worker.rlimit(resource.RLIMIT_FSIZE, (model.with_name("next.crec").stat().st_size - 1, usual[1]))
        model.with_name("next.crec").replace(model)
        wait_for(lambda: health(server)["model_file"] == "refused")
        for worker in workers:
            worker.rlimit(resource.RLIMIT_FSIZE, usual)
        wait_until_served(server, model)
    assert "File too large" in server.said


def test_a_model_is_served_once_the_database_can_be_used(model, demo):
    with Server("serve", model) as server, closing(sqlite3.connect(model.with_suffix(".events.db"))) as database:
        # This fails at once, where a lock fails in the same place after half a minute.
        database.execute("ALTER TABLE counters RENAME TO away")
        cr.fit(demo, "toppop", None).save(model)
        wait_for(lambda: health(server)["model_file"] == "refused")
        database.execute("ALTER TABLE away RENAME TO counters")
        wait_until_served(server, model)
        assert health(server)["model_file"] == "ok"


def test_memory_stays_flat_over_eight_swaps(tmp_path):
    random, paths = np.random.default_rng(0), [tmp_path / "a", tmp_path / "b"]
    for path in paths:
        table = pl.DataFrame({"user": random.integers(0, 300, 20_000), "item": random.integers(0, 3000, 20_000)})
        cr.fit(cr.read(table), "ease", None).save(path)
    model, size = shutil.copy(paths[0], tmp_path / "m.crec"), paths[0].stat().st_size
    assert size > 15e6
    with Server("serve", model) as server:
        process, used = psutil.Process(server.process.pid), []
        for swap in range(1, 9):
            shutil.copy(paths[swap % 2], tmp_path / "next").replace(model)
            wait_until_served(server, model)
            server.listed(user=1)
            server.post("/similar", {"item": "none such"}, 422)
            used.append(process.memory_info().rss)
        wait_for(lambda: process.memory_info().rss < used[0] + size, seconds=30)


def test_stalled_clients_are_dropped_and_do_not_take_the_server_down(model):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    event = b'[{"user": "half", "item": "1"}]'
    short_limit = "from contextrec.server import connections; connections.STALL_SECONDS = 4"
    starts = [b"", b"POST /eve", UPLOAD % 1000 + event, b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\nGET"]
    with ExitStack() as stack:
        usual = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, most))  # the server inherits it
        try:
            server = stack.enter_context(Server("serve", model, first=short_limit))
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, usual)
        stalled = [stack.enter_context(connect(server, starts[number % 4])) for number in range(1030)]
        assert health(server)["status"] == "ok"
        # An upload that is slow but steady may outlast the time limit.
        with connect(server, UPLOAD % (24 * 10_000 + 2) + b"[") as steady:
            for _ in range(24):
                steady.sendall(b" " * 10_000)
                time.sleep(0.2)
            steady.sendall(b"]")
            assert steady.recv(100).startswith(b"HTTP/1.1 200")
        for connection in stalled:
            with suppress(ConnectionResetError):
                while connection.recv(1000):  # raises TimeoutError if the server keeps it open
                    pass
        assert server.http.delete("/users/half").json()["erased_events"] == 0


CLUSTER = """
import sys, contextrec as cr
from contextrec.cluster.client import connected
from contextrec.cluster.lists import write_lists

class Stalls:
    def __reduce__(self):  # called as the first task is sent, when the draft of the lists exists
        print(flush=True)
        input()

cr.set_threads(1)
with connected("local") as client:
    model = cr.fit(cr.scan(sys.argv[1], scratch="."), "toppop", None, cluster=client)
    model.save("m.crec")
    write_lists("m.crec", "lists", cluster=client, explain=Stalls())
"""


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_stopped_cluster_job_leaves_no_scratch_folder_or_draft(stop, files, fitted, tmp_path):
    pytest.importorskip("distributed")
    command = [sys.executable, "-c", CLUSTER, files / "ratings.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=tmp_path) as job:
        assert job.stdout.readline()
        hidden = list(tmp_path.glob(".*"))
        job.send_signal(stop)
        assert job.wait() == -stop and len(hidden) == 2
    if stop == signal.SIGKILL:
        fitted.save(tmp_path / "m.crec")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.crec", "m.crec.parts"]
