"""Every job on shapes that the kernels were not tuned to, against the fastest peer that can run it.

    python benchmarks/shapes.py [SHAPE...] [--write]

Generated sets are written once to the temporary folder. All shapes together take about half an hour.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from functools import partial

import generated
import limits
import numpy as np
import polars as pl
import rivals
import scipy.sparse as sp
from common import DETAILS, SCRATCH, Table, duration, run_chosen, timed
from real_data import load

import contextrec as cr
from contextrec.data import splits
from contextrec.metrics.cases import Cases
from contextrec.metrics.ranks import hits, ndcg, rank

REAL = "ml-100k", "Frappe", "Douban books"
USERS, PAIRS, FEW = 10_000, 10_000, 1000
DENSE_ITEMS = 10_000  # past this, the peers that keep a table of all pairs are out of reach
CELLS, LIMITS = defaultdict(dict), defaultdict(dict)


class Shape:
    def __init__(self, name: str) -> None:
        self.name, self.small = name, name in REAL
        self.whole = (load(name) if self.small else generated.dataset(name)).without_time()
        self.data = data = cr.read(self.whole.to_polars()[:, :3])  # as the peers take it, with no context to mine
        self.ratings, self.users = rivals.matrix(data), np.arange(min(len(data.users), USERS))
        self.asked = data.take(np.random.default_rng(0).choice(len(data), PAIRS, replace=False))
        self.pairs = self.asked.to_polars().select("user", "item")
        self.epochs = 15 if len(data) < 2 * 10**6 else 3

    def seconds(self, job):
        """The median of five after a first call, unless that call shows the job to be a long one."""
        first, result = timed(job, 1, warm=False)
        return timed(job, 5 if first < 0.5 else 1, warm=False) if first < 8 else (first, result)

    def row(self, name: str, ours, *peers, per: int = 1, limit=None):
        """A peer is a call, or its seconds. Under 2x, the `limit` is timed too. Returns what our own call gave."""
        seconds, result = self.seconds(ours)
        cell = duration(seconds / per)
        if peers:
            fastest = min(peer if isinstance(peer, float) else self.seconds(peer)[0] for peer in peers)
            cell = f"**{float(f'{fastest / seconds:.2g}'):g}x** ({cell})"
            if limit and fastest < 1.95 * seconds:
                part, rate = limit()
                LIMITS[name][self.name] = f"{part / seconds:.0%}" + (f" at {rate}" if rate else "")
        CELLS[name][self.name] = cell
        print(self.name, name, cell, sep=" | ", file=sys.stderr, flush=True)
        return result

    def fit(self, name: str, model, *peers) -> cr.Recommender:
        ours = partial(cr.fit, self.data, model, None)
        limit = partial(limits.eigenproblems, ours) if isinstance(model, cr.PureSVD | cr.IALS) else None
        return self.row(name, ours, *(partial(peer, self.data) for peer in peers), limit=limit)

    def lists(self, recommender: cr.Recommender, **options):
        return lambda: list(recommender.batches(span=(0, len(self.users)), **options))

    def neighbors(self) -> None:
        near = self.fit("Fit `nncosngbr`", cr.NNCosNgbr(100, 0), rivals.cosine)
        self.row("Lists, kNN", self.lists(near), rivals.neighbor_lists(near, self.ratings[self.users]))
        self.fit("Fit `rp3beta`", cr.RP3beta(), rivals.rp3beta)

    def dense(self) -> None:
        if len(self.data.items) > DENSE_ITEMS:
            self.row("Lists, EASE", self.lists(self.fit("Fit `ease`", cr.EASE(max_items=8192))))
        else:
            fitted = self.fit("Fit `ease`", cr.EASE(), rivals.ease)
            self.row("Lists, EASE", self.lists(fitted), rivals.ease_lists_seconds(self.data))

    def factors(self) -> None:
        self.fit("Fit `puresvd`", cr.PureSVD(), rivals.svd)
        peers = (partial(peer, epochs=self.epochs) for peer in (rivals.implicit_als, rivals.irspack_als))
        ours = self.fit("Fit `ials`", cr.IALS(epochs=self.epochs), *peers)
        peer, ratings, ids = rivals.with_factors(ours), self.ratings, self.data.users.ids

        def both_ways(job):
            return job, rivals.with_one_blas_thread(job)

        def product(rows):
            return partial(limits.product, ours, rows)

        def theirs(users):
            return both_ways(lambda: peer.recommend(users, ratings[users], N=10))

        self.row("Lists, factors", self.lists(ours), *theirs(self.users), limit=product(len(self.users)))
        queries = self.pairs.select("user").head(FEW)
        self.row(
            "1,000 `--queries`",
            partial(ours.recommend_many, queries),
            *theirs(self.asked.user[:FEW]),
            limit=product(FEW),
        )
        some = self.asked.user[:100].tolist()
        self.row(
            "One user",
            lambda: [ours.recommend(ids[user], explain=False) for user in some],
            *both_ways(lambda: [peer.recommend(user, ratings[user], N=10) for user in some]),
            per=len(some),
            limit=partial(limits.one_product, ours, len(some)),
        )
        items = np.arange(min(len(self.data.items), USERS), dtype=np.int32)
        self.row(
            "`similar`, up to 10,000 items",
            lambda: list(ours.similar_batches(span=(0, len(items)))),
            *both_ways(lambda: peer.similar_items(items, N=11)),
            limit=product(len(items)),
        )
        self.stored(ours, peer)

    def stored(self, ours, peer) -> None:
        """implicit needs the ratings beside its model, as our file holds them; it has no ids to keep."""
        model, factors, ratings = (SCRATCH / name for name in ("model.crec", "factors.npz", "ratings.npz"))
        self.row(
            "Save",
            partial(ours.save, model),
            lambda: (peer.save(factors), sp.save_npz(ratings, self.ratings, compressed=False)),
            limit=partial(limits.writing, model),
        )
        self.row(
            "Load",
            partial(cr.load, model),
            lambda: (peer.load(factors), sp.load_npz(ratings)),
            limit=partial(limits.reading, model),
        )

    def predictions(self) -> None:
        if self.small:
            rivals.trainset(self.data)
        self.fit("One epoch of `asysvd`", cr.AsySVD(50, 1), *[rivals.svdpp] * self.small)
        ours = self.fit("Fit `corngbr`", cr.CorNgbr(), *[rivals.pearson] * self.small)
        if not self.data.feedback.rated:
            return
        theirs = [partial(rivals.predictions, rivals.pearson(self.data), self.asked)] if self.small else []
        self.row("... and `predict` 10,000 pairs", partial(ours.predict, self.pairs), *theirs)
        self.row(
            "Fit `userknn`, and predict those",
            lambda: cr.fit(self.data, cr.UserKNN(), None).predict(self.pairs),
            *([rivals.userknn(self.data, self.asked)] if self.small else []),
        )
        selecting = cr.UserKNN(selection="ipcc")
        self.row("... 1,000 with item selection", lambda: cr.fit(self.data, selecting, None).predict(self.pairs[:FEW]))

    def rules(self) -> None:
        """Context columns that say nothing bring each set up to ten, and Douban's items get made-up genres."""
        data, own = self.whole, [key.name for key in self.whole.context.keys]
        noise = [f"noise{key}" for key in range(generated.CONTEXT_KEYS - len(own))]
        wider = cr.read(generated.with_noise(data.to_polars(), noise), context=own + noise)
        genres = data.catalogue.features.take(data.items.indices(wider.items.ids))
        catalogue = replace(wider.catalogue, labels=data.catalogue.labels, features=genres)
        if not catalogue.labels:
            items = generated.catalogue(len(wider.items)).with_columns(item=wider.items.series)
            catalogue = cr.read(data.to_polars(), items=items, features="genre").catalogue
        wider = replace(wider, catalogue=catalogue)
        mine = partial(cr.mine_rules, wider, min_lift=0)
        self.row(
            "Rules, 10 context columns",
            lambda: mine().columns,
            rivals.rules(wider),
            limit=lambda: limits.as_objects(mine()),
        )

    def evaluation(self) -> None:
        train, test = splits.by_share(self.data, 0.2, 101)
        cases = Cases.of(splits.Split(train, test.take(test.user < USERS)))
        fitted = cr.fit(train, cr.IALS(epochs=3), None)

        def ours():
            return ndcg(
                hits(rank(fitted.fitted.pipeline, cases, 10).items, cases.relevant), cases.relevant.lengths(), 10
            )

        self.row("NDCG@10", ours, rivals.ndcg(fitted, train, cases))
        self.row("`evaluate` of `puresvd`", partial(cr.evaluate, self.data, "puresvd", None))

    def our_own(self) -> None:
        self.fit("Fit `toppop`", cr.TopPop())
        self.fit("Fit `movieavg`", cr.MovieAvg())
        twin = cr.CrossDomain(method="neighborhood", remotes={"twin": self.data})
        self.row(
            "1,000 cross-domain lists",
            lambda: pl.concat(cr.fit(self.data, twin, None).batches(span=(0, min(FEW, len(self.users))))),
        )
        auto = self.row("Fit `auto`", partial(cr.fit, self.whole))
        self.row("Lists, `auto`", self.lists(auto))
        self.row("... with reasons", self.lists(auto, explain=True))

    def measure(self) -> None:
        for part in (
            self.neighbors,
            self.dense,
            self.factors,
            self.predictions,
            self.rules,
            self.evaluation,
            self.our_own,
        ):
            part()


if __name__ == "__main__":
    run_chosen({name: lambda name=name: Shape(name).measure() for name in (*REAL, "hubs", "wide", "25M")})
    names = list(CELLS["Fit `auto`"])
    for block, rows in {"shapes": CELLS, "limits": LIMITS}.items():
        table = Table(DETAILS, block, "Job", *names)
        for job in filter(rows.__contains__, CELLS):
            table.add(job, *(rows[job].get(name, "-") for name in names))
        table.close()
