"""Shapes that the kernels were not tuned to, growth with the data, and the cluster.

    python benchmarks/scale.py [shapes] [growth] [large] [cluster] [--write]

Generated sets are written once to the temporary folder. All parts together take about twenty minutes.
"""

import io
import sys
import tempfile
import time
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import implicit
import irspack
import numpy as np
import polars as pl
import scipy.sparse as sp
import similaripy
from common import CONTEXTREC, Table, duration, memory_of, process, run_chosen, timed
from generated import CONTEXT_KEYS, catalogue, events, file_of
from implicit.als import AlternatingLeastSquares
from real_data import load
from scipy.sparse.linalg import svds
from threadpoolctl import threadpool_limits

import contextrec as cr
from contextrec.data import splits
from contextrec.kernels.threads import thread_count
from contextrec.metrics.cases import Cases
from contextrec.metrics.passes import hits, ndcg

warnings.filterwarnings("ignore", module=implicit.__name__)
GENERATED, SCRATCH = Path(tempfile.gettempdir()) / "contextrec-generated", Path(tempfile.mkdtemp())
LISTED_USERS = 10_000


def matrix(data: cr.Dataset) -> sp.csr_matrix:
    indptr, indices, values, width = data.histories.strengths
    return sp.csr_matrix((values, indices.astype(np.int32), indptr), (len(data.users), width))


def once(job) -> tuple[float, float]:
    """Seconds and megabytes of one call."""
    start = time.perf_counter()
    memory = memory_of(job)
    return time.perf_counter() - start, memory


def implicit_als(ratings, epochs=15) -> AlternatingLeastSquares:
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors=64, iterations=epochs, regularization=30, alpha=0.5, random_state=0)
        model.fit(ratings, show_progress=False)
    return model


def shapes() -> None:
    """Each cell is the fastest peer's time over ours."""
    table = Table(
        "performance.md",
        "shapes",
        "Data",
        "Cosine kNN fit",
        "RP3beta fit",
        "PureSVD fit",
        "EASE fit",
        "iALS fit",
        "Lists, factors",
        "Lists, kNN",
    )
    for name in ("ml-100k", "Frappe", "Douban books", "hubs", "wide", "25M"):
        data = cr.read(file_of(name, GENERATED) if name in ("hubs", "wide", "25M") else load(name).to_polars()[:, :3])
        table.add(name, *_ratios(data))
    table.close()


def _ratios(data: cr.Dataset):
    x, small, epochs = matrix(data), len(data) < 10**6, 15 if len(data) < 2 * 10**6 else 3
    users, fitted = np.arange(min(x.shape[0], LISTED_USERS)), {}

    def ratio(ours, *peers) -> str:
        times = [timed(job, 5 if small else 1, warm=small)[0] for job in (ours, *peers)]
        return f"{min(times[1:]) / times[0]:.1f}x ({duration(times[0])})"

    def fit(model):
        return lambda: fitted.update({type(model): cr.fit(data, model, None)})

    def lists(kind):
        return lambda: list(fitted[kind].batches(span=(0, len(users))))

    yield ratio(fit(cr.NNCosNgbr(100, 0)), lambda: similaripy.cosine(x.T, k=100, verbose=False))
    yield ratio(fit(cr.RP3beta()), lambda: similaripy.rp3beta(x.T, k=100, alpha=0.7, beta=0.3, verbose=False))
    yield ratio(fit(cr.PureSVD()), lambda: svds(x, 50, solver="propack"))
    yield (
        ratio(fit(cr.EASE()), lambda: irspack.DenseSLIMRecommender(x, reg=500).learn()) if x.shape[1] < 10_000 else "-"
    )

    def irspack_als():
        with redirect_stdout(io.StringIO()):  # its progress bar
            irspack.IALSRecommender(x, n_components=64, train_epochs=epochs, n_threads=thread_count()).learn()

    yield ratio(fit(cr.IALS(epochs=epochs)), lambda: implicit_als(x, epochs), irspack_als)
    peer, scorer = AlternatingLeastSquares(factors=64), fitted[cr.IALS].fitted.ranker.scorer
    peer.user_factors, peer.item_factors = scorer.users, scorer.items
    yield ratio(lists(cr.IALS), lambda: peer.recommend(users, x[users], N=10))
    indptr, indices, values, width = fitted[cr.NNCosNgbr].fitted.ranker.scorer.weights
    weights = sp.csr_matrix((values, indices.astype(np.int32), indptr), (width, width))
    yield ratio(
        lists(cr.NNCosNgbr),
        lambda: similaripy.dot_product(x[users], weights, k=10, filter_cols=x[users], verbose=False),
    )


def growth() -> None:
    """Ten times the users and the events, over the same 60,000 items."""
    small, large = (dict(_jobs(count)) for count in (2_500_000, 25_000_000))
    table = Table("performance.md", "growth", "Job", "2.5 million ratings", "25 million", "Time grows", "MB")
    for job, (seconds, memory) in small.items():
        table.add(
            job,
            duration(seconds),
            duration(large[job][0]),
            f"{large[job][0] / seconds:.1f}x",
            f"{memory:,.0f}, {large[job][1]:,.0f}",
        )
    table.close()


def _jobs(count: int):
    table, held = events(count, count * 160_000 // 25_000_000, 60_000, context_keys=CONTEXT_KEYS), {}
    keys, items = [f"c{key}" for key in range(CONTEXT_KEYS)], catalogue(60_000)

    def step(name, job):
        found = once(lambda: held.update({name: job()}))
        print(name, *found, file=sys.stderr, flush=True)
        return name, found

    yield step("Read, with 10 context columns", lambda: cr.read(table, items=items, context=keys, features="genre"))
    yield step("Rules over those", lambda: len(cr.mine_rules(held.pop("Read, with 10 context columns"))))
    data = cr.read(table, items=items, context="c0", features="genre")
    pairs, queries = (
        table.sample(count // 250, seed=0).select("user", "item"),
        table.sample(count // 2500, seed=0).select("user", "c0"),
    )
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
    split = splits.by_share(cr.read(file_of("25M", GENERATED)), 0.2, 101)
    split.train.to_polars().write_parquet(SCRATCH / "train.parquet")
    cases, x = Cases.of(split), matrix(split.train)

    def gain(items) -> str:
        return (
            f"{ndcg(hits(items[cases.user].astype(np.int32), cases.relevant), cases.relevant.lengths(), 10).mean():.4f}"
        )

    seconds, (found, _) = timed(lambda: implicit_als(x).recommend(np.arange(x.shape[0]), x, N=10), 1, warm=False)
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
    base = pl.read_csv(file_of("25M", GENERATED))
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
    run_chosen({part.__name__: part for part in (shapes, growth, large, cluster)})
