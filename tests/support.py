"""Helpers that several test modules use."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import numpy as np
import polars as pl
import psutil

import contextrec as cr
from contextrec.kernels.sparse import Sparse

PATIENT = 120
"""Seconds to wait for a node, where no test is of the wait. The default can run out on a busy machine."""


def random_ratings(seed=0, users=40, items=30, density=0.3):
    """A dense matrix with 0 for missing, in which every user and item has a rating."""
    random = np.random.default_rng(seed)
    dense = random.integers(1, 6, (users, items)) * (random.random((users, items)) < density)
    dense[np.arange(users), np.arange(users) % items] = 4
    dense[np.arange(items) % users, np.arange(items)] = 3
    return dense.astype(np.float64)


def data_of(dense):
    users, items = np.nonzero(dense)
    return cr.read(pl.DataFrame({"user": users, "item": items, "rating": dense[users, items]}))


def everyone(data):
    return cr.Batch(data.histories, data.users.ids)


def sparse_of(dense):
    return Sparse.of(np.asarray(dense, np.float32))


def events(text, columns="user item rating"):
    """A frame from rows such as "u a 5, u b 3"."""
    return pl.DataFrame([row.split() for row in text.split(",")], schema=columns.split(), orient="row")


def ids(rows):
    return [row["item"] for row in rows]


def same_lists(first, second):
    """The order of a float sum may differ with the thread count; the items may not."""
    return first.drop("score").equals(second.drop("score")) and np.allclose(first["score"], second["score"], atol=1e-4)


def run(*arguments, status=0, **options):
    done = subprocess.run(
        [sys.executable, "-m", "contextrec", *map(str, arguments)], capture_output=True, encoding="utf-8", **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


class Server:
    """A real `serve` or `node` process on a free port of this machine. `first` is Python for it to run first."""

    def __init__(self, *arguments, key=None, first=""):
        self.program = ["-m", "contextrec"]
        if first:
            self.program = ["-c", f"{first}; import runpy; runpy.run_module('contextrec', run_name='__main__')"]
        self.arguments, self.env = arguments, os.environ | ({"CONTEXTREC_API_KEY": key} if key else {})
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}

    def __enter__(self):
        command = [sys.executable, *self.program, *map(str, self.arguments), "--port", "0"]
        self.process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=self.env, start_new_session=True
        )
        self.said = ""
        while "Serving on" not in self.said:
            self.said += (line := self.process.stderr.readline())
            assert line, self.said
        self.url = self.said.split()[-1]
        # The server closes a connection after 5 idle seconds, and a request that is sent just then would fail.
        limits = httpx.Limits(keepalive_expiry=1)
        self.http = httpx.Client(base_url=self.url, headers=self.headers, timeout=60, limits=limits, trust_env=False)
        wait_for(lambda: self.http.get("/health"))
        return self

    def __exit__(self, *failure):
        self.http.close()
        self.process.terminate()
        self.said += self.process.communicate(timeout=60)[1]
        assert self.process.returncode in (0, -signal.SIGKILL) and "Traceback" not in self.said, self.said

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def workers(self, count):
        """Wait until so many workers are ready, and return them. Each then opens a file for its request times."""

        def ready():
            children = psutil.Process(self.process.pid).children()
            return [child for child in children if any("histogram_" in file.path for file in child.open_files())]

        wait_for(lambda: len(ready()) == count)
        return ready()

    def post(self, path, body, status=200):
        response = self.http.post(path, json=body)
        assert response.status_code == status, response.text
        return response.json()

    def listed(self, **query):
        return ids(self.post("/recommend", query)["items"])


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if condition():
                return
        time.sleep(0.05)
    raise AssertionError("the condition never held")


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def rows_of(*arguments, **options):
    return json.loads(run(*arguments, "--format", "json", **options).stdout)


def figure(result, metric, model=None, **labels):
    """The one row of an evaluation that has these labels."""
    wanted = {"metric": metric, "segment": "all", "slice": None, "versus": None, "setting": None} | labels
    (row,) = (
        row
        for row in result
        if wanted.items() <= row.items() and (row.model == model if model else row.model != "popularity")
    )
    return row
