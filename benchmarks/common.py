"""What the benchmarks share: the data folder, timing, and writing a table into the docs."""

import ctypes
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parent.parent / "docs"
DETAILS = "../benchmarks/README.md"  # the page for tables that explain a time, where the manual only states it
_scratch = tempfile.TemporaryDirectory()
SCRATCH = Path(_scratch.name)
CONTEXTREC = [sys.executable, "-m", "contextrec"]


def data_folder() -> Path:
    if "CONTEXTREC_DATA" not in os.environ:
        sys.exit("Set CONTEXTREC_DATA to the folder that holds ml-1m and the other data sets.")
    return Path(os.environ["CONTEXTREC_DATA"])


def timed(job: Callable[[], Any], runs: int = 5, *, warm: bool = True) -> tuple[float, Any]:
    """The median seconds of one call, and a result."""
    result, seconds = job() if warm else None, []
    for _ in range(runs):
        time.sleep(0.15)  # lets the previous job's idle threads stop spinning
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def cpu_seconds(job: Callable[[], Any], runs: int = 3) -> float:
    """The median processor time of one call, over all threads."""
    seconds = []
    for _ in range(runs):
        start = time.process_time()
        job()
        seconds.append(time.process_time() - start)
    return statistics.median(seconds)


@contextmanager
def busy_machine() -> Iterator[None]:
    """Keep eight other processes spinning."""
    spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(8)]
    try:
        yield
    finally:
        for each in spinning:
            each.kill()
            each.wait()


def memory_of(job: Callable[[], Any]) -> float:
    """The megabytes by which resident memory peaks above its level before the job. Linux only."""

    def level(name: str) -> float:
        return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = level("VmRSS")
    job()
    return level("VmHWM") - before


# A child starts with its parent's peak memory on record, so a small process in between does the measuring.
_WATCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


def process(command: Sequence[Any], runs: int = 1) -> tuple[float, float]:
    """The median seconds and the peak megabytes of a whole process."""
    found = []
    for _ in range(runs):
        done = subprocess.run([sys.executable, "-c", _WATCHER, *map(str, command)], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        found.append([float(part) for part in done.stdout.split()])
    return statistics.median(seconds for seconds, _ in found), max(peak for _, peak in found)


def duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


class Table:
    """Prints each row as it comes. With `--write`, it replaces the block of that name in a page of the docs."""

    def __init__(self, page: str, name: str, *columns: str) -> None:
        self._page, self._name, self._lines = DOCS / page, name, list[str]()
        self.add(*columns)
        self.add(*["---"] * len(columns))

    def add(self, *cells: object) -> None:
        self._lines.append("| " + " | ".join(map(str, cells)) + " |")
        print(self._lines[-1], flush=True)

    def close(self, after: Sequence[str] = ()) -> None:
        if after:
            self._lines += ["", *after]
        print(*after, sep="\n")
        if "--write" in sys.argv:
            block = re.compile(rf"(<!-- {self._name} -->\n).*?(<!-- end -->)", re.S)
            text = self._page.read_text(encoding="utf-8")
            self._page.write_text(
                block.sub(lambda found: found[1] + "\n".join([*self._lines, found[2]]), text), encoding="utf-8"
            )


def run_chosen(parts: dict[str, Callable[[], None]]) -> None:
    """Run the parts that the command line names, or all of them."""
    names = [name for name in sys.argv[1:] if not name.startswith("-")]
    if set(names) - set(parts):
        sys.exit(f"Choose from: {', '.join(parts)}")
    for name in names or parts:
        parts[name]()
