"""The error rates of an experiment's verdict, and what counting lists costs.

python benchmarks/experiments.py [verdicts] [counting] [--write]
"""

import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
from common import CONTEXTREC, SCRATCH, Table, run_chosen
from interfaces import FOLDER, listening

import contextrec as cr

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from traffic import KINDS

EQUAL_RUNS = 1000
LIFT_RUNS = 100
ROUNDS = 15
SECONDS = 2
# The same server, but for the counting: no pseudonym, no tally, no signed id, and so nothing to write.
UNCOUNTED = """
from contextrec.cli import main
from contextrec.server.counting import ListCounter
ListCounter.count = lambda *_: "uncounted"
main()
"""


def verdicts() -> None:
    columns = "Traffic", "Equal variants called different", "A 20% lift found", "With five times the users"
    table = Table("experiments.md", "verdicts", *columns)
    for name, traffic in KINDS.items():
        false_alarms = sum(traffic.ever_differs(seed) for seed in range(EQUAL_RUNS))
        found = []
        for users in (traffic.users, 5 * traffic.users):
            lifted = replace(traffic, lift=0.2, users=users)
            found.append(sum(lifted.first_winner(seed) == f"v{len(traffic.shares) - 1}" for seed in range(LIFT_RUNS)))
        table.add(name, f"{false_alarms / EQUAL_RUNS:.1%}", *(f"{count / LIFT_RUNS:.0%}" for count in found))
    table.close()


def load_on(port: int, pid: int) -> tuple[float, float]:
    """The requests a second, and the server's CPU seconds for each."""
    before = sum(psutil.Process(pid).cpu_times()[:2])
    command = [sys.executable, Path(__file__).with_name("load.py"), str(port), "/recommend", str(SECONDS), "films"]
    rate, _, _, errors = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
    assert not errors
    return rate, (sum(psutil.Process(pid).cpu_times()[:2]) - before) / (rate * SECONDS)


def counting() -> None:
    model = SCRATCH / "ease.crec"  # its lists are cheap, so counting is a larger share of a request
    cr.fit(cr.read(FOLDER), "ease", tune=False).save(model)
    commands = {"Without counting": [sys.executable, "-c", UNCOUNTED], "With counting": CONTEXTREC}
    first, second = (
        [*command, "serve", model, "--events", SCRATCH / f"{name}.db"] for name, command in commands.items()
    )
    with listening(first) as uncounted, listening(second) as counted:
        # The servers take turns, so that both meet the same noise. The first round fills the caches.
        rounds = [(load_on(*uncounted), load_on(*counted)) for _ in range(1 + ROUNDS)][1:]
    table = Table("experiments.md", "counting", "`/recommend`", "Requests a second", "The server's CPU time for each")
    for name, results in zip(commands, zip(*rounds, strict=True), strict=True):
        rate, seconds = (statistics.median(values) for values in zip(*results, strict=True))
        table.add(name, f"{rate:,.0f}", f"{1e6 * seconds:.0f} µs")
    table.close()


if __name__ == "__main__":
    run_chosen({part.__name__: part for part in (verdicts, counting)})
