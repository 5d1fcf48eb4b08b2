"""The default model against simple baselines, a tuned EASE and published figures, on splits that the fit never saw.

    python benchmarks/accuracy.py [ROW ...] [--write]

Each row keeps its result in a file of its own under `results/`, so rows can run one at a time or side by side.
`--write` then makes the tables of docs/accuracy.md from all kept results; with no row named, it runs nothing.
"""

import argparse
import json
import time
from pathlib import Path

import accuracy_home
import accuracy_scenarios
import accuracy_studies
from accuracy_measures import Options
from common import Table

RESULTS = Path(__file__).parent / "results"
ROWS = accuracy_scenarios.ROWS | accuracy_home.ROWS
COLUMNS = {
    "next": ("Data and metric", "Best baseline", "contextrec", "Ratio", "Published"),
    "shops": ("Data", "Rival", "contextrec", "Ratio"),
    "home": ("Data and metric", "Rival", "contextrec", "Ratio"),
    "paper": ("Metric, in percent", "Splits", "Paper", "contextrec"),
    "everywhere": (
        "Data",
        "Splits",
        "Popularity",
        "Best single model",
        "`auto`",
        "Against the best",
        "Against itself without context",
    ),
}


def run(name: str, options: Options) -> None:
    """Measure one row. A trial with another model than the default is not kept."""
    start, lines = time.process_time(), []
    for line in ROWS[name](options):
        print(" | ".join([*line.cells, line.aim]), flush=True)
        lines.append({"table": line.table, "cells": line.cells})
    print(f"{name} took {time.process_time() - start:.0f} s of CPU", flush=True)
    if options.model == "auto":
        RESULTS.mkdir(exist_ok=True)
        (RESULTS / f"{name}.json").write_text(json.dumps(lines, indent=2) + "\n", encoding="utf-8")


def write_tables() -> None:
    lines = []
    for name in ROWS:
        path = RESULTS / f"{name}.json"
        if path.exists():
            lines += json.loads(path.read_text(encoding="utf-8"))
        else:
            print(f"{name} has no result yet")
    for name, columns in COLUMNS.items():
        table = Table("accuracy.md", name, *columns)
        for line in lines:
            if line["table"] == name:
                table.add(*line["cells"])
        table.close()


def main() -> None:
    names = [*ROWS, *accuracy_studies.TABLES]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(names)}; by default all")
    parser.add_argument("--write", action="store_true", help="write the tables into the docs")
    parser.add_argument("--splits", type=int, help="how many splits a row with random splits takes")
    parser.add_argument("--model", default="auto", help="try the rows with this model, and keep nothing")
    arguments = parser.parse_intermixed_args()
    if set(arguments.rows) - set(names):
        parser.error(f"choose rows from: {', '.join(names)}")

    usual_rows = [] if arguments.write else names
    for name in arguments.rows or usual_rows:
        if name in ROWS:
            run(name, Options(arguments.model, arguments.splits))
        else:
            accuracy_studies.TABLES[name]()
    if arguments.write:
        write_tables()


if __name__ == "__main__":
    main()
