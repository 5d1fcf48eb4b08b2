"""Asking a node over HTTP: bad answers, time limits, proxies, certificates and keys."""

import json
import pickle
import shutil
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from support import PATIENT, Server, data_of, events, random_ratings, rows_of, run, wait_for

import contextrec as cr
from contextrec.cross_domain.http import HttpTransport
from contextrec.cross_domain.messages import Question
from contextrec.cross_domain.node import Node
from contextrec.cross_domain.remotes import REST_SECONDS


def test_a_node_that_dies_is_named_in_lists_and_fails_an_evaluation(sisters, tmp_path):
    music = sisters[0] / "music.csv"
    with Server("node", sisters[0] / "books.csv", "--domain", "books", "--share", "similarities") as node:
        model = ["--model", "cross-domain", "--set", f"timeout={PATIENT}"]
        run("fit", music, *model, "--remote", f"books={node.url}", "-o", tmp_path / "m.crec")
        assert rows_of("recommend", tmp_path / "m.crec", "--user", 450)[0]["source"] == "cross-domain"
        assert (
            "--share"
            in run(
                "fit",
                music,
                "--remote",
                f"books={node.url}",
                "--set",
                "method=centralized",
                "-o",
                tmp_path / "x",
                status=2,
            ).stderr
        )
        with Server("serve", tmp_path / "m.crec") as server:
            assert server.post("/recommend", {"user": 450})["items"][0]["source"] == "cross-domain"
            threading.Timer(0.5, node.kill).start()
            with pytest.raises(cr.ContextRecError, match="books failed"):
                cr.evaluate(cr.read(music), split="random", repeats=500, remote={"books": node.url})
            answer = server.post("/recommend", {"user": 450})
            assert "contextrec_degraded_answers_total 1.0" in server.http.get("/metrics").text
    assert answer["items"][0]["source"] == "popular" and "books was left out" in answer["notes"][0]


@contextmanager
def impostor(body, delay=0, *, drops=0, status=200, tls=None):
    """A server that gives one answer to everything, and keeps the headers that it was sent.

    With a `delay` it never answers, and it hangs up on the first `drops` questions.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            heard.append(self.headers)
            time.sleep(delay)
            if not delay and len(heard) > drops:
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

    heard = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", heard
        server.shutdown()


ANSWER = {
    "domain": "books",
    "known": [True],
    "counts": [1],
    "entries": [0],
    "ids": ["3"],
    "values": [0.5],
    "shares": ["similarities"],
}


@pytest.mark.parametrize(
    ("wrong", "delay"),
    [
        ({"entries": [9]}, 0),
        ({"values": [1e30]}, 0),
        ({"counts": []}, 0),
        ({"version": 2}, 0),
        ({"ids": 3}, 0),
        ({}, 1),
    ],
)
def test_nonsense_and_slowness_are_left_out(sisters, wrong, delay, tmp_path):
    model = cr.CrossDomain(method="neighborhood", timeout=0.3, remotes={"books": sisters[0] / "books.csv"})
    cr.fit(cr.read(sisters[0] / "music.csv"), model, None).save(tmp_path / "m")
    with impostor(json.dumps(ANSWER | wrong).encode(), delay) as (url, _):
        rows = cr.load(tmp_path / "m", remotes={"books": url}).recommend(450)
    assert len(rows) == 10 and "books was left out" in rows.notes[0]


@pytest.fixture(scope="module")
def saved_model(sisters):
    model = cr.CrossDomain(method="neighborhood", timeout=PATIENT, remotes={"books": sisters[0] / "books.csv"})
    cr.fit(cr.read(sisters[0] / "music.csv"), model, None).save(sisters[0] / "neighborhood.crec")
    return sisters[0] / "neighborhood.crec"


def test_a_frozen_node_is_asked_once_and_then_skipped_for_a_while(sisters, monkeypatch, tmp_path):
    model = cr.CrossDomain(method="neighborhood", timeout=1, remotes={"books": sisters[0] / "books.csv"})
    cr.fit(cr.read(sisters[0] / "music.csv"), model, None).save(tmp_path / "m")
    clock = SimpleNamespace(monotonic=lambda: 0)  # it stands still, however busy the machine is
    monkeypatch.setattr("contextrec.cross_domain.remotes.time", clock)
    with impostor(b"", delay=3) as (url, heard):
        lists = cr.load(tmp_path / "m", remotes={"books": url})
        notes = [lists.recommend(450).notes[0] for _ in range(3)]
        wait_for(lambda: heard)
        assert len(heard) == 1 and all("books was left out: it did not answer" in note for note in notes)
        clock.monotonic = lambda: REST_SECONDS
        lists.recommend(450)
        wait_for(lambda: len(heard) > 1)
        assert len(heard) == 2


def test_a_question_is_sent_again_if_the_connection_drops(saved_model):
    with impostor(json.dumps(ANSWER).encode(), drops=1) as (url, heard):
        rows = cr.load(saved_model, remotes={"books": url}).recommend(450)
    assert len(heard) == 2 and not any("left out" in note for note in rows.notes)


def test_a_failure_through_a_proxy_names_the_variable(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)

    def failure(proxy):
        """The node's name is only ever sent to the proxy."""
        monkeypatch.setenv("HTTP_PROXY", proxy)
        with pytest.raises(cr.ContextRecError) as failed:
            HttpTransport("books", "http://books.invalid", PATIENT, trusted=True).ask(Question("about"))
        return str(failed.value)

    for behaviour in ({"status": 502}, {"drops": 2}):
        with impostor(b"Bad gateway", **behaviour) as (proxy, heard):
            assert "proxy in HTTP_PROXY. Check that, or add books.invalid to NO_PROXY" in failure(proxy) and heard
    unusable = failure("gopher://me:SECRET@127.0.0.1")
    assert "HTTP_PROXY" in unusable and "SECRET" not in unusable


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on the PATH")
def test_an_untrusted_certificate_is_named_and_its_remedy_works(monkeypatch, tmp_path):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=books"
    subprocess.run(
        [*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, capture_output=True, check=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with impostor(b'{"domain": "books"}', tls=tls) as (url, _):

        def ask():
            return HttpTransport("books", url, PATIENT, trusted=True).ask(Question("about"))

        with pytest.raises(cr.ContextRecError, match=r"is not trusted .*SSL_CERT_FILE"):
            ask()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing"))
        with pytest.raises(cr.ContextRecError, match=r"SSL_CERT_FILE .* cannot be read"):
            ask()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert ask().domain == "books"


def test_a_model_can_be_pickled_after_it_has_asked_a_node(saved_model, node):
    lists = cr.load(saved_model, remotes={"books": node.url})
    assert lists.recommend(450)[0].source == "cross-domain"
    scorer, query = lists.fitted.pipeline.scorer, cr.Batch(lists.fitted.histories.take(np.array([-1])), ["450"])
    copy = pickle.loads(pickle.dumps(scorer))
    assert np.array_equal(copy.score(query), scorer.score(query), equal_nan=True)


def test_a_key_goes_only_where_the_user_sends_it(monkeypatch, tmp_path):
    monkeypatch.setenv("CONTEXTREC_KEY_BOOKS", "sesame")
    about = {"domain": "books", "known": [True], "shares": ["similarities"]}
    with impostor(json.dumps(about).encode()) as (url, heard):
        cr.fit(
            cr.read(events("u a 5, u b 1")), cr.CrossDomain(method="neighborhood", remotes={"books": url}), None
        ).save(tmp_path / "m")
        cr.load(tmp_path / "m").recommend("u")
        monkeypatch.setenv("CONTEXTREC_URL_BOOKS", url)
        cr.load(tmp_path / "m").recommend("u")
    assert [headers["Authorization"] for headers in heard] == ["Bearer sesame", None, "Bearer sesame"]
    assert b"sesame" not in (tmp_path / "m").read_bytes()
    with pytest.raises(cr.ContextRecError, match="https"):  # refused before any connection
        HttpTransport("books", "http://books.example", 1, trusted=True)


def test_the_owner_limits_what_leaves(sisters):
    with Server(
        "node",
        sisters[0] / "books.csv",
        "--domain",
        "books",
        "--share",
        "peers,similarities",
        "--max-peers",
        7,
        "--rate",
        1100,
        key="sesame",
    ) as node:
        answer = node.post("/ask", {"kind": "similarities", "users": ["1", "stranger"], "peers": 100})
        assert answer["counts"] == [7, 0] and answer["known"] == [True, False] and "1" not in answer["ids"]
        assert answer["values"] == [round(value, 3) for value in answer["values"]]
        assert node.post("/ask", {"kind": "peers", "users": ["1"]})["values"] == []
        assert node.http.post("/ask", json={"kind": "about"}, headers={"Authorization": ""}).status_code == 401
        assert "--share" in node.post("/ask", {"kind": "ratings"}, 403)["error"]
        node.post("/ask", {"kind": "about", "users": ["1"] * 1000}, 429)
    few = Node.of("few", cr.read(events("u a 5, u b 1, v a 5, v b 1, v secret 2")))
    assert few.ask(Question("predictions", ["u"], [["secret"]], min_overlap=1)).counts == [0]


def test_each_failure_of_a_key_has_its_own_message(sisters, monkeypatch, tmp_path):
    music = cr.read(sisters[0] / "music.csv")
    with Server("node", sisters[0] / "books.csv", "--domain", "books", "--share", "similarities", key="sesame") as node:
        model = cr.CrossDomain(method="neighborhood", timeout=PATIENT, remotes={"books": node.url})
        for key, cause in {"": "wants a key. Set", "barley": "refused the key"}.items():
            monkeypatch.setenv("CONTEXTREC_KEY_BOOKS", key)
            with pytest.raises(cr.ContextRecError, match=cause):
                cr.fit(music, model, None)
        monkeypatch.setenv("CONTEXTREC_KEY_BOOKS", "sesame")
        cr.fit(music, model, None).save(tmp_path / "m")
        assert "or set CONTEXTREC_URL_BOOKS" in cr.load(tmp_path / "m").recommend(450).notes[0]


@pytest.mark.parametrize(
    "address",
    ["http://me:SECRET@127.0.0.1:1", "http://127.0.0.1:1/?key=SECRET", "http://127.0.0.1:port", "127.0.0.1:1"],
)
def test_bad_addresses_are_refused_before_any_use(address):
    with pytest.raises(cr.ContextRecError, match="http://") as refused:
        cr.fit(data_of(random_ratings()), cr.CrossDomain(method="local", remotes={"books": address}), None)
    assert "SECRET" not in str(refused.value)


def test_a_note_on_a_lost_domain_spells_its_remedy_for_each_interface(sisters, tmp_path):
    books = shutil.copy(sisters[0] / "books.csv", tmp_path)
    model = cr.CrossDomain(method="neighborhood", remotes={"books": books})
    cr.fit(cr.read(sisters[0] / "music.csv"), model, None).save(tmp_path / "m")
    (tmp_path / "books.csv").unlink()
    note = cr.load(tmp_path / "m").recommend(450).notes[0]
    assert (note.code, note.fields["domain"]) == ("domain_left_out", "books")
    assert "--" not in note and "--remote books=FILE_OR_URL" in note.for_command_line()
