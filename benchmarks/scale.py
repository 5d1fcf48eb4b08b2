"""Growth with the data, the most ratings as whole commands, and the cluster.

    python benchmarks/scale.py [growth] [large] [cluster] [--write]

Generated sets are written once to the temporary folder. All parts together take about twenty minutes.
"""

import sys
import time

import numpy as np
import polars as pl
from common import CONTEXTREC, DETAILS, SCRATCH, Table, duration, memory_of, process, run_chosen, timed
from generated import CONTEXT_KEYS, catalogue, file_of, with_noise
from rivals import implicit_als, matrix

import contextrec as cr
from contextrec.data import splits
from contextrec.metrics.cases import Cases
from contextrec.metrics.ranks import hits, ndcg


def once(job) -> tuple[float, float]:
    """Seconds and megabytes of one call."""
    start = time.perf_counter()
    memory = memory_of(job)
    return time.perf_counter() - start, memory


def growth() -> None:
    """Ten times the users and the events, over the same 60,000 items."""
    small, large = (dict(_jobs(shape)) for shape in ("2.5M", "25M"))
    table = Table(DETAILS, "growth", "Job", "2.5 million ratings", "25 million", "Time grows", "MB")
    for job, (seconds, memory) in small.items():
        table.add(
            job,
            duration(seconds),
            duration(large[job][0]),
            f"{large[job][0] / seconds:.1f}x",
            f"{memory:,.0f}, {large[job][1]:,.0f}",
        )
    table.close()


def _jobs(shape: str):
    keys, items, held = [f"c{key}" for key in range(CONTEXT_KEYS)], catalogue(60_000), {}
    table = with_noise(pl.read_csv(file_of(shape), schema_overrides=[pl.Int32, pl.Int32, pl.Int8, pl.Int8]), keys[1:])
    count = len(table)

    def step(name, job):
        found = once(lambda: held.update({name: job()}))
        print(name, *found, file=sys.stderr, flush=True)
        return name, found

    yield step("Read, with 10 context columns", lambda: cr.read(table, items=items, context=keys, features="genre"))
    yield step("Rules over those", lambda: len(cr.mine_rules(held.pop("Read, with 10 context columns"))))
    data = cr.read(table, items=items, context="c0", features="genre")
    pairs = table.sample(count // 250, seed=0).select("user", "item")
    queries = table.sample(count // 2500, seed=0).select("user", "c0")
    table = data.histories  # frees the rows, and builds what every fit shares
    for model in (
        cr.TopPop(),
        cr.MovieAvg(),
        cr.CorNgbr(),
        cr.NNCosNgbr(),
        cr.RP3beta(),
        cr.PureSVD(),
        cr.AsySVD(),
        cr.EASE(max_items=8192),
        cr.IALS(),
        cr.UserKNN(),
    ):
        yield step(f"Fit `{model}`", lambda model=model: cr.fit(data, model, None))
        if model.name() in ("corngbr", "userknn"):
            yield step(
                "... and predict 0.4% of the pairs" + f" (`{model}`)",
                lambda model=model: held[f"Fit `{model}`"].predict(pairs),
            )
        del held[f"Fit `{model}`"]
    yield step(
        "1,000 predictions with item selection",
        lambda: cr.fit(data, cr.UserKNN(selection="ipcc"), None).predict(pairs.head(1000)),
    )
    remote = cr.CrossDomain(method="neighborhood", remotes={"twin": data})
    yield step("1,000 cross-domain lists", lambda: list(cr.fit(data, remote, None).batches(span=(0, 1000))))
    yield step("Fit `auto`, with context", lambda: cr.fit(data))
    lists = held["Fit `auto`, with context"]
    yield step("Every user's list", lists.recommend_all)
    yield step("The same with reasons", lambda: lists.recommend_all(explain=True))
    yield step("`--queries`, one for 16 users", lambda: lists.recommend_many(queries))
    yield step("`similar --all`", lambda: sum(map(len, lists.similar_batches())))
    yield step("Save", lambda: lists.save(SCRATCH / "m.crec"))
    yield step("Load", lambda: cr.load(SCRATCH / "m.crec"))
    yield step("`evaluate` of `puresvd`", lambda: cr.evaluate(data, "puresvd", None))


def large() -> None:
    table = Table(
        "performance.md", "large", "25 million ratings, 20% held out", "Fit and all lists", "NDCG@10", "Peak MB"
    )
    split = splits.by_share(cr.read(file_of("25M")), 0.2, 101)
    split.train.to_polars().write_parquet(SCRATCH / "train.parquet")
    cases, x = Cases.of(split), matrix(split.train)

    def gain(items) -> str:
        return (
            f"{ndcg(hits(items[cases.user].astype(np.int32), cases.relevant), cases.relevant.lengths(), 10).mean():.4f}"
        )

    seconds, (found, _) = timed(
        lambda: implicit_als(split.train).recommend(np.arange(x.shape[0]), x, N=10), 1, warm=False
    )
    table.add("implicit, one iALS fit, data in memory", duration(seconds), gain(found), "-")
    fit = process([*CONTEXTREC, "fit", SCRATCH / "train.parquet", "-o", SCRATCH / "m.crec"])
    listed = process([*CONTEXTREC, "recommend", SCRATCH / "m.crec", "--all", "-o", SCRATCH / "lists.parquet"])
    lists, found = pl.read_parquet(SCRATCH / "lists.parquet"), np.full_like(found, -1)
    found[split.train.users.indices(lists["user"].to_list()), lists["rank"] - 1] = split.train.items.indices(
        lists["item"].to_list()
    )
    table.add(
        "`auto`, two whole commands",
        f"{duration(fit[0] + listed[0])} ({(fit[0] + listed[0]) / seconds:.2f} of that)",
        gain(found),
        f"{max(fit[1], listed[1]):,.0f}",
    )
    table.close()


MODEL = """
import resource, sys, contextrec as cr
folder, model = sys.argv[1], cr.EASE(max_items=2000) if sys.argv[2] == "ease" else cr.IALS(epochs=3)
"""
ALONE = MODEL + "cr.fit(cr.read(folder), model, None)"
ON_CLUSTER = (
    MODEL
    + """
from distributed import Client
with Client(n_workers=2, threads_per_worker=1, memory_limit=sys.argv[3], dashboard_address=None) as client:
    cr.fit(cr.scan(folder), model, None, cluster=client)
open(sys.argv[4], "w").write(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024))
"""
)


def cluster() -> None:
    table = Table(
        "cluster.md",
        "cluster",
        "Events",
        "As a table",
        "Model",
        "One process",
        "Its MB",
        "Two workers of 1 GB",
        "The driver's MB",
    )
    base = pl.read_csv(file_of("25M")).drop("c0")
    for copies, share, models in ((1, 0.4, ("ease", "ials")), (4, 1, ("ease",))):
        (folder := SCRATCH / f"events-{copies}").mkdir()
        rows = base.filter(pl.col("user") < share * 160_000)
        for copy in range(copies):
            rows.with_columns(pl.col("user") + 160_000 * copy).write_parquet(
                folder / f"{copy}.parquet", row_group_size=250_000
            )
        for model in models:
            alone = process([sys.executable, "-c", ALONE, folder, model])
            seconds = process([sys.executable, "-c", ON_CLUSTER, folder, model, "1GB", SCRATCH / "peak"])[0]
            size, peak = copies * rows.estimated_size("mb"), float((SCRATCH / "peak").read_text())
            table.add(
                f"{copies * len(rows):,}",
                f"{size:,.0f} MB",
                f"`{model}`",
                duration(alone[0]),
                f"{alone[1]:,.0f}",
                duration(seconds),
                f"{peak:,.0f}",
            )
    table.close()


if __name__ == "__main__":
    run_chosen({part.__name__: part for part in (growth, large, cluster)})
