"""What a user waits for: start-up, whole commands, reading, the service and a node.

python benchmarks/interfaces.py [commands] [reading] [service] [node] [--write]
"""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import polars as pl
from common import CONTEXTREC, DETAILS, SCRATCH, Table, data_folder, duration, process, run_chosen, timed
from generated import dataset, file_of

import contextrec as cr

FOLDER = data_folder() / "ml-1m"
EMPTY = """
import sys
from contextrec.server.application import application, bound_socket, run
from contextrec.server.metrics import Metered
app = application("empty", 2**20)
app.add_middleware(Metered)
@app.post("/empty")
async def empty() -> None: ...
run(app, bound_socket("127.0.0.1", int(sys.argv[-1])), print)
"""
BARE = EMPTY.replace('application("empty", 2**20)\napp.add_middleware(Metered)', '__import__("fastapi").FastAPI()')


@cache
def fitted(name: str) -> Path:
    """The default model of MovieLens-1M, or of a generated set."""
    cr.fit(cr.read(FOLDER) if name == "default" else dataset(name)).save(path := SCRATCH / f"{name}.crec")
    return path


def commands() -> None:
    table = Table(DETAILS, "commands", "Command", "Time", "Peak MB")
    for libraries in ("typer", "numpy, polars, numba"):
        seconds, peak = process([sys.executable, "-c", f"import {libraries}"], 9)
        table.add(f'`python -c "import {libraries}"`, for comparison', duration(seconds), f"{peak:.0f}")
    paths = {"ml-1m": FOLDER} | {path.name: path for path in (fitted("default"), fitted("25M"))}
    paths |= {name: SCRATCH / name for name in ("films.crec", "lists.csv")}
    for line in (
        "--help",
        "fit ml-1m --model puresvd --rerank filter --min-confidence 0.15 -o films.crec",
        "recommend films.crec --user 1 -n 5",
        "recommend films.crec --context gender=F --context age=37",
        "recommend films.crec --all -o lists.csv",
        "recommend films.crec --all --explain -o lists.csv",
        "rules films.crec --context gender=F --context age=35-44",
        "similar films.crec --all -o lists.csv",
        "recommend default.crec --user 1",
        "recommend 25M.crec --user 1",
        "similar 25M.crec 1",
        "demo",
    ):
        command = [*CONTEXTREC, *(paths.get(word, word) for word in line.split())]
        process(command)
        seconds, peak = process(command, 5)
        table.add(f"`contextrec {line}`", duration(seconds), f"{peak:.0f}")
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(SCRATCH / "no kernels")):
        seconds, peak = process([*CONTEXTREC, "demo"])
    table.add("`contextrec demo`, the first time", duration(seconds), f"{peak:.0f}")
    table.close()


def reading() -> None:
    table = Table(DETAILS, "reading", "CSV", "`polars.read_csv`", "`cr.read`", "Ratio", "Peak MB of the process")
    (clean := SCRATCH / "clean.csv").write_bytes(
        b"user,item,rating,timestamp\n" + (FOLDER / "ratings.dat").read_bytes().replace(b"::", b",")
    )
    for name, path in {
        "MovieLens-1M": clean,
        "2.5 million rows": file_of("2.5M"),
        "25 million rows": file_of("25M"),
    }.items():
        bare, ours = (timed(lambda read=read, path=path: len(read(path)))[0] for read in (pl.read_csv, cr.read))
        peak = process([sys.executable, "-c", "import sys, contextrec; contextrec.read(sys.argv[1])", path])[1]
        table.add(name, duration(bare), duration(ours), f"{ours / bare:.1f}x", f"{peak:.0f}")
    table.close()


@contextmanager
def listening(command: list) -> Iterator[tuple[int, int]]:
    """The port and the process id of a server on this machine."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [*map(str, command), "--port", str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            yield port, server.pid
        finally:
            server.terminate()


def service() -> None:
    columns = "Endpoint", "Requests a second", "Of the empty one", "p50", "p99", "Errors", "MB before, after"
    table, rates = Table("performance.md", "service", *columns), []
    usual, large, wide = ([*CONTEXTREC, "serve", fitted(name)] for name in ("default", "25M", "wide"))
    for name, command, path, seconds, body in (
        ("Empty, on the same stack", [sys.executable, "-c", EMPTY], "/empty", 9, "films"),
        ("Empty, on FastAPI without our guard and meters", [sys.executable, "-c", BARE], "/empty", 9, "films"),
        ("`/recommend`, with context and reasons", usual, "/recommend", 30, "films"),
        ("The same with an added history, so scored afresh", usual, "/recommend", 15, "history"),
        ("The scenario `next`, which has a ranker", usual, "/recommend", 15, "next"),
        ("`/similar`", usual, "/similar", 15, "item"),
        ("`/recommend` on 25 million ratings", large, "/recommend", 15, "generated"),
        ("`/recommend` on 410,000 items", wide, "/recommend", 15, "generated"),
    ):
        with listening(command) as (port, pid):
            memory = []
            for length in (seconds / 3, seconds):  # the first round fills the caches
                load = [sys.executable, Path(__file__).with_name("load.py"), str(port), path, str(length), body]
                found = subprocess.run(load, capture_output=True, check=True)
                memory.append(int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024)
        rate, median, slowest, errors = map(float, found.stdout.split())
        rates.append(rate)
        figures = f"{rate:,.0f}", f"{rate / rates[0]:.0%}", duration(median), duration(slowest), f"{errors:.0f}"
        table.add(name, *figures, "{}, {}".format(*memory))
    table.close()


def node() -> None:
    table = Table(
        DETAILS, "node", "All users' lists, Douban music asking books", "In one process", "Over HTTP", "Ratio"
    )
    books, music = data_folder() / "douban/book.tsv", cr.read(data_folder() / "douban/music.tsv")
    with listening([*CONTEXTREC, "node", books, "--domain", "books", "--share", "similarities"]) as (port, _):
        for name, peers in {"20 peers": 20, "500 peers": 500}.items():
            models = (
                cr.CrossDomain(method="neighborhood", neighbors=peers, remotes={"books": source})
                for source in (books, f"http://127.0.0.1:{port}")
            )
            here, there = (timed(cr.fit(music, model, None).recommend_all)[0] for model in models)
            table.add(name, duration(here), duration(there), f"{there / here:.2f}x")
    table.close()


if __name__ == "__main__":
    run_chosen({part.__name__: part for part in (commands, reading, service, node)})
