"""The next item: the default model against RecTools' SASRec, which gets ten times our processor time.

    RECTOOLS_PYTHON=... python benchmarks/sasrec.py [--write]

Both train on one thread. RecTools' environment needs `rectools[torch]`.
"""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from common import SCRATCH, Table, duration
from real_data import beauty, load

import contextrec as cr
from contextrec.data import splits

TIMES_OURS = 10
PEER = [os.environ.get("RECTOOLS_PYTHON", sys.executable), Path(__file__).with_name("rectools_sasrec.py")]


def ndcg_of(lists: pl.DataFrame, last_items: pl.DataFrame) -> float:
    ranks = lists.join(last_items, on=["user", "item"])["rank"].to_numpy()
    return float(np.sum(1 / np.log2(ranks + 1)) / len(last_items))


def add_row(table: Table, name: str, data: cr.Dataset, longest_history: int) -> None:
    train, test = splits.last(data)
    last_items = test.to_polars().select("user", "item")
    start = time.process_time()
    recommender = cr.fit(train, scenario="next")
    seconds = time.process_time() - start
    ours = ndcg_of(recommender.recommend_all(scenario="next"), last_items)

    in_order, source, target = train.timeline.events, SCRATCH / "events.csv", SCRATCH / "lists.csv"
    pl.DataFrame({"user_id": in_order.user, "item_id": in_order.item}).write_csv(source)
    command = [*PEER, source, target, str(TIMES_OURS * seconds), str(longest_history)]
    epochs = int(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()[-1])
    lists = pl.read_csv(target)
    lists = lists.with_columns(
        user=train.users.series.gather(lists["user_id"]), item=train.items.series.gather(lists["item_id"])
    )
    theirs = f"{ndcg_of(lists, last_items):.3f} after {duration(TIMES_OURS * seconds)} ({epochs} epochs)"
    table.add(name, f"{ours:.3f} after {duration(seconds)}", theirs)


if __name__ == "__main__":
    cr.fit(cr.datasets.shop())  # compiles the kernels
    cr.set_threads(1)
    results = Table("performance.md", "sasrec", "NDCG@10 of the last item", "contextrec", "RecTools' SASRec")
    films = load("ml-1m")
    add_row(results, "MovieLens-1M", replace(films, position=np.arange(len(films))), longest_history=100)
    add_row(results, "Amazon Beauty", beauty(published_order=True), longest_history=20)
    results.close()
