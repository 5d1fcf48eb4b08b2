"""Lists and fits where there are hundreds of thousands of items, or a million.

    python benchmarks/large_catalogues.py [search] [commands] [shops] [--write]

Generated sets are written once to the temporary folder.
"""

from functools import partial
from unittest import mock

import generated
import numpy as np
import polars as pl
import rivals
from common import CONTEXTREC, SCRATCH, Table, duration, process, run_chosen, timed

import contextrec as cr
from contextrec.data import splits
from contextrec.metrics.cases import Cases
from contextrec.metrics.ranks import hits, ndcg
from contextrec.models import retrieval

USERS, SINGLE_USERS = 10_000, 100


def listed_items(lists: pl.DataFrame, data: cr.Dataset, users: np.ndarray) -> np.ndarray:
    """Users x 10: the items of these users' lists."""
    lists = lists.filter(pl.col("user").is_in(data.users.series.gather(users).implode()))
    items = np.full((len(data.users), 10), -1, np.int32)
    items[data.users.indices(lists["user"].to_list()), lists["rank"] - 1] = data.items.indices(lists["item"].to_list())
    return items[users]


def ndcg_of(items: np.ndarray, cases: Cases) -> str:
    return f"{ndcg(hits(items.astype(np.int32), cases.relevant), cases.relevant.lengths(), 10).mean():.4f}"


def held_out(data: cr.Dataset) -> tuple[cr.Dataset, Cases]:
    """Four fifths of each user's events, and the rest as the cases of a sample of users."""
    split = splits.by_share(data, 0.2, 101)
    cases = Cases.of(split)
    return split.train, cases.take(np.sort(np.random.default_rng(0).permutation(len(cases))[:USERS]))


def search() -> None:
    """iALS on `wide`. implicit gets our factors, so all three make the same lists."""
    train, cases = held_out(cr.read(pl.read_csv(generated.file_of("wide")).drop("c0")))
    ours = cr.fit(train, cr.IALS(epochs=10, regularization=12), None)
    peer, ratings = rivals.with_factors(ours), rivals.matrix(train)
    ids = [train.users.ids[user] for user in cases.user]

    def our_times() -> tuple[float, float, np.ndarray]:
        one, _ = timed(lambda: [ours.recommend(user, explain=False) for user in ids[:SINGLE_USERS]], 3)
        many, lists = timed(lambda: ours.recommend_many({"user": ids}), 3)
        return one / SINGLE_USERS, many, listed_items(lists, train, cases.user)

    def their_best(job) -> tuple[float, object]:
        return min((timed(way, 1) for way in (job, rivals.with_one_blas_thread(job))), key=lambda found: found[0])

    their_one, _ = their_best(lambda: [peer.recommend(user, ratings[user], N=10) for user in cases.user[:SINGLE_USERS]])
    their_one /= SINGLE_USERS
    their_many, (their_items, _) = their_best(partial(peer.recommend, cases.user, ratings[cases.user], N=10))
    with mock.patch.object(retrieval, "LEAST_ITEMS", len(train.items) + 1):
        rows = {"contextrec, made to score every item": our_times()}
    rows["contextrec"] = our_times()

    table = Table("performance.md", "search", "iALS on 410,000 items", "One user", "10,000 users", "NDCG@10")
    table.add("implicit", duration(their_one), duration(their_many), ndcg_of(their_items, cases))
    for name, (one, many, items) in rows.items():
        times = (f"{duration(own)} (**{theirs / own:.3g}x**)" for own, theirs in ((one, their_one), (many, their_many)))
        table.add(name, *times, ndcg_of(items, cases))
    table.close()


def commands() -> None:
    """The default model, as whole commands on all events. Accuracy is from a second fit, on four fifths of them."""
    columns = "Events", "Users", "Items", "`fit`", "`recommend --all`", "`recommend --user`", "Peak MB"
    table = Table("performance.md", "large-commands", *columns, "NDCG@10: ours, popularity")
    model = SCRATCH / "large.crec"
    for shape in ("100K items", "wide", "1M items"):
        path = generated.file_of(shape)
        measured = [
            process([*CONTEXTREC, *words])
            for words in (
                ["fit", path, "--context", "c0", "-o", model],
                ["recommend", model, "--all", "-o", SCRATCH / "lists.parquet"],
                ["recommend", model, "--user", "1"],
            )
        ]
        data = cr.read(path, context="c0")
        train, cases = held_out(data)
        queries = {"user": [train.users.ids[user] for user in cases.user]}
        scores = [
            ndcg_of(listed_items(fitted.recommend_many(queries), train, cases.user), cases)
            for fitted in (cr.fit(train), cr.fit(train, cr.TopPop(positive=True), None))
        ]
        sizes = (f"{size:,}" for size in (len(data), len(data.users), len(data.items)))
        peak = max(peak for _, peak in measured)
        table.add(*sizes, *(duration(seconds) for seconds, _ in measured), f"{peak:,.0f}", ", ".join(scores))
    table.close()


def shops() -> None:
    """The default model on orders with times and repeats, for which every scenario is fitted."""
    columns = "Lines", "Users", "Items", "`fit`", "Its peak MB", "`recommend --all`", "Its peak MB", "MB of the file"
    table = Table("performance.md", "large-shops", *columns)
    model = SCRATCH / "large.crec"
    for shape in ("shop", "1M items shop"):
        path = generated.file_of(shape)
        lines = pl.read_csv(path)
        cells = [f"{size:,}" for size in (len(lines), lines["user"].n_unique(), lines["item"].n_unique())]
        for words in (["fit", path, "-o", model], ["recommend", model, "--all", "-o", SCRATCH / "lists.parquet"]):
            seconds, peak = process([*CONTEXTREC, *words])
            cells += [duration(seconds), f"{peak:,.0f}"]
        table.add(*cells, f"{model.stat().st_size / 2**20:,.0f}")
    table.close()


if __name__ == "__main__":
    run_chosen({part.__name__: part for part in (search, commands, shops)})
