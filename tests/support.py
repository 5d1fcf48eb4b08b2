"""Helpers that several test modules use."""

import json
import subprocess
import sys

import numpy as np
import polars as pl

import contextrec as cr
from contextrec.kernels.sparse import Sparse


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
