"""What a user waits for: start-up, whole commands, reading, the service and a node.

python benchmarks/interfaces.py [commands] [limits] [reading] [service] [node] [--write]
"""

import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import polars as pl
from common import CONTEXTREC, SCRATCH, Table, data_folder, duration, process, run_chosen, timed
from generated import file_of

import contextrec as cr
from contextrec.kernels.products import Columns

FOLDER = data_folder() / "ml-1m"
EMPTY = """
import sys
from contextrec.server.plumbing import application, run
from contextrec.server.meters import Metered
app = application("empty", 2**20)
app.add_middleware(Metered)
@app.post("/empty")
async def empty() -> None: ...
run(app, "127.0.0.1", int(sys.argv[-1]), print)
"""
BARE = EMPTY.replace('application("empty", 2**20)\napp.add_middleware(Metered)', '__import__("fastapi").FastAPI()')


@cache
def default_model() -> Path:
    cr.fit(cr.read(FOLDER)).save(SCRATCH / "default.crec")
    return SCRATCH / "default.crec"


def commands() -> None:
    table, model = Table("performance.md", "commands", "Command", "Time", "Peak MB"), SCRATCH / "films.crec"
    seconds, peak = process([sys.executable, "-c", "import typer"], 9)
    table.add('`python -c "import typer"`, for comparison', duration(seconds), f"{peak:.0f}")
    default_model()
    for line in (
        "--help",
        "fit ml-1m --model puresvd --rerank filter --min-confidence 0.15 -o films.crec",
        "recommend films.crec --user 1 -n 5",
        "recommend films.crec --context gender=F --context age=37",
        "recommend films.crec --all -o lists.csv",
        "recommend films.crec --all --explain -o lists.csv",
        "rules films.crec --context gender=F --context age=35-44",
        "recommend default.crec --user 1",
        "demo",
    ):
        words = [
            FOLDER if word == "ml-1m" else model.with_name(word) if word.endswith((".crec", ".csv")) else word
            for word in line.split()
        ]
        process([*CONTEXTREC, *words])
        seconds, peak = process([*CONTEXTREC, *words], 5)
        table.add(f"`contextrec {line}`", duration(seconds), f"{peak:.0f}")
    table.close()


def limits() -> None:
    """The parts of two short jobs that no tuning of ours can remove."""
    table, lists = Table("performance.md", "limits", "Part", "Time"), cr.fit(cr.read(FOLDER), "ials", None)
    scorer = lists.fitted.ranker.scorer
    columns, rounds = Columns(scorer.items), range(2000)
    product = timed(lambda: sum(len(columns.times(scorer.users[:1])) for _ in rounds))[0] / len(rounds)
    table.add(
        f"One user: the product alone, over {scorer.items.nbytes / 1e6:.1f} MB of factors",
        f"{duration(product)} ({scorer.items.nbytes / product / 1e9:.0f} GB/s)",
    )
    table.add(
        "Whole process: only importing NumPy, Polars and Numba",
        duration(process([sys.executable, "-c", "import numpy, polars, numba"], 5)[0]),
    )
    table.close()


def reading() -> None:
    table = Table(
        "performance.md", "reading", "CSV", "`polars.read_csv`", "`cr.read`", "Ratio", "Peak MB of the process"
    )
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
    table = Table(
        "performance.md",
        "service",
        "Endpoint",
        "Requests a second",
        "Of the empty one",
        "p50",
        "p99",
        "Errors",
        "MB before, after",
    )
    rates = []
    for name, command, path, seconds, fields in (
        ("Empty, on the same stack", [sys.executable, "-c", EMPTY], "/empty", 15, "{}"),
        ("Empty, on FastAPI without our guard and meters", [sys.executable, "-c", BARE], "/empty", 15, "{}"),
        ("`/recommend`, with context and reasons", [*CONTEXTREC, "serve", default_model()], "/recommend", 60, "{}"),
        (
            "The same with an added history, so scored afresh",
            [*CONTEXTREC, "serve", default_model()],
            "/recommend",
            15,
            '{"history": ["1"]}',
        ),
    ):
        with listening(command) as (port, pid):
            memory = []
            for length in (seconds / 3, seconds):  # the first round fills the caches
                found = subprocess.run(
                    [sys.executable, Path(__file__).with_name("load.py"), str(port), path, str(length), fields],
                    capture_output=True,
                    check=True,
                )
                memory.append(int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024)
        rate, median, slowest, errors = map(float, found.stdout.split())
        rates.append(rate)
        table.add(
            name,
            f"{rate:,.0f}",
            f"{rate / rates[0]:.0%}",
            duration(median),
            duration(slowest),
            f"{errors:.0f}",
            "{}, {}".format(*memory),
        )
    table.close()


def node() -> None:
    table = Table(
        "performance.md", "node", "All users' lists, Douban music asking books", "In one process", "Over HTTP", "Ratio"
    )
    books, music = data_folder() / "douban/book.tsv", cr.read(data_folder() / "douban/music.tsv")
    with listening([*CONTEXTREC, "node", books, "--domain", "books"]) as (port, _):
        for name, peers in {"20 peers": 20, "500 peers": 500}.items():
            models = (
                cr.CrossDomain(method="neighborhood", neighbors=peers, remotes={"books": source})
                for source in (books, f"http://127.0.0.1:{port}")
            )
            here, there = (timed(cr.fit(music, model, None).recommend_all)[0] for model in models)
            table.add(name, duration(here), duration(there), f"{there / here:.2f}x")
    table.close()


if __name__ == "__main__":
    run_chosen({part.__name__: part for part in (commands, limits, reading, service, node)})
