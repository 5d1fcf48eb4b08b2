"""Each job beside its fastest peer, on MovieLens-1M, in one run.

    python benchmarks/peers.py [JOB...] [--write]

Times are on all the ratings, already in memory in each library's own form. Accuracy is from a second fit on
80% of each user's ratings. Memory is the rise in resident memory during the job.
"""

import io
import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import cornac
import fim
import implicit
import irspack
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp
import similaripy
import surprise
from common import CONTEXTREC, Table, data_folder, duration, memory_of, process, run_chosen, timed
from implicit.als import AlternatingLeastSquares
from scipy.sparse.linalg import svds
from threadpoolctl import threadpool_limits

import contextrec as cr
from contextrec.context.rules import Mining, mine
from contextrec.data import splits
from contextrec.evaluation.run import rating_errors
from contextrec.kernels.threads import thread_count
from contextrec.metrics.cases import Cases
from contextrec.metrics.passes import hits, ndcg, rank

warnings.filterwarnings("ignore", module=implicit.__name__)
FOLDER, SCRATCH = data_folder() / "ml-1m", Path(tempfile.mkdtemp())
RECTOOLS = [os.environ.get("RECTOOLS_PYTHON", sys.executable), Path(__file__).with_name("rectools_peer.py")]
DATA = cr.read(cr.read(FOLDER).to_polars().select("user", "item", "rating"))
SPLIT = splits.by_share(DATA, 0.2, 101)
CASES = Cases.of(SPLIT)
TABLE = Table(
    "performance.md",
    "peers",
    "Job",
    "Peer",
    "Its time",
    "Ours",
    "Ratio",
    "Floor",
    "Accuracy: peer, ours",
    "MB: peer, ours",
)


@cache
def matrix(data: cr.Dataset) -> sp.csr_matrix:
    return sp.csr_matrix((data.value, (data.user, data.item)), (len(data.users), len(data.items)))


def of_lists(items) -> float:
    return ndcg(hits(np.asarray(items, np.int32), CASES.relevant), CASES.relevant.lengths(), 10).mean()


def of_scores(scores) -> float:
    scores = scores.toarray() if sp.issparse(scores) else np.array(scores)
    scores[matrix(SPLIT.train).nonzero()] = -np.inf
    return of_lists(np.argsort(-scores[CASES.user], axis=1)[:, :10])


def of_model(model) -> float:
    return of_lists(rank(plain(SPLIT.train, model).fitted.ranker, CASES, 10).items)


def plain(data, model) -> cr.Recommender:
    return cr.fit(data, model, None)


def compare(job, peer, theirs, ours, floor, accuracy=None, metric="NDCG", runs=5) -> None:
    their_time = timed(theirs, runs, warm=runs > 1)[0]
    memory = f"{memory_of(theirs):.0f}, {memory_of(ours):.0f}"
    add(
        job, peer, their_time, timed(ours)[0], floor, accuracy and "{} {:.4f}, {:.4f}".format(metric, *accuracy), memory
    )


def add(job, peer, theirs, ours, floor, accuracy, memory) -> None:
    TABLE.add(
        job, peer, duration(theirs), duration(ours), f"**{theirs / ours:.3g}x**", f"{floor}x", accuracy or "-", memory
    )


def cosine() -> None:
    def theirs(data=DATA):
        return similaripy.cosine(matrix(data).T, k=100, verbose=False)

    model = cr.NNCosNgbr(neighbors=100, shrinkage=0)
    accuracy = of_scores(matrix(SPLIT.train) @ theirs(SPLIT.train).T), of_model(model)
    compare("Cosine item-kNN fit, k = 100", "similaripy", theirs, lambda: plain(DATA, model), 2, accuracy)


def rp3beta() -> None:
    def theirs(data=DATA):
        return similaripy.rp3beta(matrix(data).T, k=100, alpha=model.alpha, beta=model.beta, verbose=False)

    model = cr.RP3beta()
    weights = theirs(SPLIT.train)  # the peer gets the better of the two ways to apply them
    accuracy = max(of_scores(matrix(SPLIT.train) @ part) for part in (weights, weights.T)), of_model(model)
    compare("RP3beta fit", "similaripy", theirs, lambda: plain(DATA, model), 2, accuracy)


@cache
def trainset(data: cr.Dataset):
    frame = pd.DataFrame({"user": data.user, "item": data.item, "rating": data.value})
    return surprise.Dataset.load_from_df(frame, surprise.Reader(rating_scale=(1, 5))).build_full_trainset()


def errors(peer, model, cases=20_000) -> tuple[float, float]:
    """The MAE of a fitted Surprise model and of ours, on the same sample of the test side."""
    test = SPLIT.test.take(np.random.default_rng(0).choice(len(SPLIT.test), cases, replace=False))
    ours = rating_errors(plain(SPLIT.train, model).fitted, test)
    theirs = np.array(
        [peer.predict(user, item).est for user, item in zip(test.user.tolist(), test.item.tolist(), strict=True)]
    )
    return np.abs(theirs - test.value)[~np.isnan(ours)].mean(), np.nanmean(np.abs(ours))


def surprise_pearson(data=DATA):
    options = {"name": "pearson_baseline", "user_based": False}
    return surprise.KNNBaseline(sim_options=options, verbose=False).fit(trainset(data))


def pearson() -> None:
    trainset(DATA)
    accuracy = errors(surprise_pearson(SPLIT.train), cr.CorNgbr())
    compare(
        "Shrunk Pearson item-kNN fit",
        "Surprise",
        surprise_pearson,
        lambda: plain(DATA, cr.CorNgbr()),
        40,
        accuracy,
        "MAE",
        runs=1,
    )
    theirs, ours = (
        timed(surprise_pearson, 1, warm=False)[0],
        timed(lambda: cr.reproduce("context-rules", FOLDER, repeats=1), 1)[0],
    )
    add("One split of `reproduce context-rules`", "Surprise, that one fit", theirs, ours, 1, None, "-")


def asysvd() -> None:
    def theirs(data=DATA):
        return surprise.SVDpp(n_factors=50, n_epochs=1, cache_ratings=True, random_state=0).fit(trainset(data))

    trainset(DATA)
    model = cr.AsySVD(factors=50, epochs=1)
    compare(
        "AsySVD epoch, 50 factors",
        "Surprise SVD++",
        theirs,
        lambda: plain(DATA, model),
        200,
        errors(theirs(SPLIT.train), model),
        "MAE",
        runs=1,
    )


def userknn() -> None:
    train, test = splits.probe(DATA, 0.1, 101)
    rows = list(zip(train.user.tolist(), train.item.tolist(), train.value.tolist(), strict=True))
    known, pairs = cornac.data.Dataset.from_uir(rows, seed=0), test.to_polars().select("user", "item")
    asked = [
        (known.uid_map.get(user), known.iid_map.get(item))
        for user, item in zip(test.user.tolist(), test.item.tolist(), strict=True)
    ]

    def theirs():
        peer = cornac.models.UserKNN(k=20, similarity="pearson", num_threads=thread_count(), verbose=False).fit(known)
        return np.array([np.nan if None in pair else float(np.ravel(peer.rate(*pair))[0]) for pair in asked])

    def ours():
        return plain(train, cr.UserKNN()).predict(pairs).to_polars()["prediction"].to_numpy()

    misses = np.abs(np.array([theirs(), ours()]) - test.value)
    accuracy = tuple(misses[:, ~np.isnan(misses).any(axis=0)].mean(axis=1))
    compare("User-kNN fit and 100,000 predictions", "Cornac", theirs, ours, 8, accuracy, "MAE", runs=1)


def puresvd() -> None:
    def theirs(data=DATA):
        return svds(matrix(data), 50, solver="propack")[2]

    q = theirs(SPLIT.train)
    accuracy = of_scores(matrix(SPLIT.train) @ q.T @ q), of_model(cr.PureSVD())
    compare("PureSVD fit, rank 50", "SciPy PROPACK", theirs, lambda: plain(DATA, cr.PureSVD()), 1, accuracy)


def irspack_ease(data=DATA):
    return irspack.DenseSLIMRecommender(matrix(data), reg=500).learn()


def ease() -> None:
    accuracy = of_scores(irspack_ease(SPLIT.train).get_score_block(0, len(DATA.users))), of_model(cr.EASE())
    compare("EASE fit", "irspack", irspack_ease, lambda: plain(DATA, cr.EASE()), 3, accuracy, runs=3)


def auto() -> None:
    theirs, whole = 15 * timed(irspack_ease, 3)[0], cr.read(FOLDER)
    for name, options in {"by time": [], "without timestamps": ["--column", "timestamp="]}.items():
        peak = process([*CONTEXTREC, "fit", FOLDER, *options, "-o", SCRATCH / "auto.crec"])[1]
        data = whole.without_time() if options else whole
        add(
            f"The whole `auto` fit, {name}",
            "irspack, 15 EASE fits",
            theirs,
            timed(lambda data=data: cr.fit(data), 1, warm=False)[0],
            1,
            None,
            f"-, {peak:.0f}",
        )


def ials() -> None:
    model = cr.IALS(regularization=45)  # like the peer's, picked on another split

    def theirs(data=DATA):
        # Settings near its best here, since its defaults score far lower at the same speed.
        options = {
            "n_components": 64,
            "train_epochs": 15,
            "alpha0": 1.0,
            "reg": 30.0,
            "nu": 0.0,
            "n_threads": thread_count(),
        }
        with redirect_stdout(io.StringIO()):
            return irspack.IALSRecommender(matrix(data).power(2) / 8, **options).learn()

    accuracy = of_scores(theirs(SPLIT.train).get_score_block(0, len(DATA.users))), of_model(model)
    compare("iALS fit, 64 factors, 15 epochs", "irspack", theirs, lambda: plain(DATA, model), 1.3, accuracy, runs=3)


def rules() -> None:
    data = cr.read(FOLDER, context="gender,age,occupation")
    genres = [
        [f"genre={label}" for label in data.catalogue.features.indices[data.catalogue.features.row(item)]]
        for item in range(len(data.items))
    ]
    contexts = [[f"{key}={code}" for key, code in enumerate(codes)] for codes in data.situations.tolist()]
    liked = data.take(data.positive)
    transactions = [
        contexts[row] + genres[item] for row, item in zip(liked.situation.tolist(), liked.item.tolist(), strict=True)
    ]
    appear = {None: "in"} | {genre: "out" for names in genres for genre in names}

    def theirs():
        return fim.fpgrowth(transactions, target="r", supp=0.01, conf=0, zmin=2, appear=appear, report="a", mode="o")

    counts = len(theirs()), len(mine(data, Mining(min_lift=0)))
    their_time, ours = timed(theirs)[0], timed(lambda: cr.mine_rules(data, min_lift=0).columns)[0]
    memory = f"{memory_of(theirs):.0f}, {memory_of(lambda: cr.mine_rules(data, min_lift=0).columns):.0f}"
    add(
        "Rules: gender, age, occupation to genre",
        "pyfim",
        their_time,
        ours,
        5,
        "{:,} and {:,} rules".format(*counts),
        memory,
    )


@cache
def same_factors():
    """implicit's model holding our own factors, so that both make the same lists."""
    ours, peer = plain(DATA, cr.IALS()), AlternatingLeastSquares(factors=64)
    peer.user_factors, peer.item_factors = ours.fitted.ranker.scorer.users, ours.fitted.ranker.scorer.items
    return ours, peer


def agreement(theirs, lists: pl.DataFrame) -> str:
    ours = DATA.items.indices(lists["item"].to_list()).reshape(-1, 10)
    return (
        f"{np.mean([len(set(first) & set(second)) for first, second in zip(theirs, ours, strict=True)]) / 10:.1%} "
        "the same items"
    )


def lists() -> None:
    def row(job, peer, theirs, ours, floor, as_items):
        with threadpool_limits(1, "blas"):  # as implicit advises; the peer gets the better of its two times
            their_time, found = timed(theirs)
        their_time = min(their_time, timed(theirs)[0])
        our_time, frame = timed(ours.recommend_all)
        add(
            job,
            peer,
            their_time,
            our_time,
            floor,
            agreement(as_items(found), frame),
            f"{memory_of(theirs):.0f}, {memory_of(ours.recommend_all):.0f}",
        )

    (ours, peer), ratings, users = same_factors(), matrix(DATA), np.arange(len(DATA.users))
    row(
        "Top 10 for all users, factors",
        "implicit",
        lambda: peer.recommend(users, ratings, N=10),
        ours,
        2,
        lambda found: found[0],
    )
    near = plain(DATA, cr.NNCosNgbr(neighbors=100, shrinkage=0))
    indptr, indices, values, width = near.fitted.ranker.scorer.weights
    weights = sp.csr_matrix((values, indices.astype(np.int32), indptr), (width, width))
    row(
        "Top 10 for all users, kNN",
        "similaripy",
        lambda: similaripy.dot_product(ratings, weights, k=10, filter_cols=ratings, verbose=False),
        near,
        2,
        lambda found: found.tolil().rows,
    )


@cache
def ratings_file(data=DATA) -> Path:
    data.to_polars().with_columns(pl.col("rating").cast(pl.Int8)).write_csv(path := SCRATCH / f"{len(data)}.csv")
    return path


def rectools_items() -> np.ndarray:
    lists = pl.read_csv(SCRATCH / "theirs.csv").sort("user_id", "rank")
    return DATA.items.indices(lists["item_id"].cast(pl.String).to_list()).reshape(-1, 10)


def ease_lists() -> None:
    def theirs(data) -> float:
        command = [*RECTOOLS, "ease", ratings_file(data), SCRATCH / "theirs.csv"]
        return float(subprocess.run(command, capture_output=True, check=True).stdout)

    theirs(SPLIT.train)
    accuracy, ours = (
        f"NDCG {of_lists(rectools_items()[CASES.user]):.4f}, {of_model(cr.EASE()):.4f}",
        plain(DATA, cr.EASE()),
    )
    add(
        "Top 10 for all users, EASE",
        "RecTools",
        theirs(DATA),
        timed(ours.recommend_all)[0],
        4,
        accuracy,
        f"-, {memory_of(ours.recommend_all):.0f}",
    )


def one_user() -> None:
    (ours, peer), ratings, users = same_factors(), matrix(DATA), range(0, len(DATA.users), 10)
    names = [DATA.users.ids[user] for user in users]
    theirs = timed(lambda: [peer.recommend(user, ratings[user], N=10) for user in users])[0]
    seconds = timed(lambda: [ours.recommend(name, explain=False) for name in names])[0]
    add(
        "One user, factors, no reasons",
        "implicit",
        theirs / len(users),
        seconds / len(users),
        1,
        "the same factors",
        "-",
    )
    peer, ours = irspack_ease(), cr.fit(cr.read(FOLDER), cr.EASE())
    theirs = timed(
        lambda: [np.argpartition(-peer.get_score_remove_seen(np.array([user]))[0], 10)[:10] for user in users[:20]]
    )[0]
    seconds = timed(lambda: [ours.recommend(name) for name in names])[0]
    add(
        "One user, EASE with context and reasons",
        "irspack, with neither",
        theirs / 20,
        seconds / len(users),
        50,
        None,
        "-",
    )


def evaluation() -> None:
    ours, test = plain(SPLIT.train, cr.IALS()).fitted.ranker, matrix(SPLIT.test.take(SPLIT.test.positive)).sign()

    class Peer(irspack.BaseRecommender):
        def _learn(self):
            pass

        def get_score(self, users):
            return ours.scorer.users[users] @ ours.scorer.items.T

        def get_score_block(self, begin, end):
            return self.get_score(slice(begin, end))

    peer, judge = Peer(matrix(SPLIT.train)), irspack.Evaluator(test, cutoff=10, n_threads=thread_count())

    def theirs():
        return judge.get_score(peer)["ndcg"]

    def mine_():
        return of_lists(rank(ours, CASES, 10).items)

    compare("NDCG@10 for all users", "irspack", theirs, mine_, 1.3, (theirs(), mine_()))


def whole_process() -> None:
    script = (
        "import sys, contextrec as cr; cr.fit(cr.read(sys.argv[1]), cr.PureSVD(), "
        "None).recommend_all().write_csv(sys.argv[2])"
    )
    theirs = process([*RECTOOLS, "whole", ratings_file(), SCRATCH / "theirs.csv"], 5)
    ours = process([sys.executable, "-c", script, ratings_file(), SCRATCH / "ours.csv"], 5)
    same = agreement(rectools_items(), pl.read_csv(SCRATCH / "ours.csv", infer_schema=False))
    add(
        "Whole process, CSV to all top 10s, PureSVD",
        "RecTools",
        theirs[0],
        ours[0],
        1.2,
        same,
        f"{theirs[1]:.0f}, {ours[1]:.0f}",
    )


if __name__ == "__main__":
    jobs = (
        cosine,
        rp3beta,
        pearson,
        puresvd,
        ease,
        ials,
        asysvd,
        userknn,
        rules,
        lists,
        ease_lists,
        one_user,
        evaluation,
        whole_process,
        auto,
    )
    run_chosen({job.__name__: job for job in jobs})
    TABLE.close()
