"""Each job beside its fastest peer, on MovieLens-1M, in one run.

    python benchmarks/peers.py [JOB...] [--write]

Times are on all the ratings, already in memory in each library's own form. Accuracy is from a second fit on
80% of each user's ratings. Memory is the rise in resident memory during the job.
"""

import sys
from functools import cache, partial

import numpy as np
import polars as pl
import rivals
import scipy.sparse as sp
from common import CONTEXTREC, SCRATCH, Table, data_folder, duration, memory_of, process, run_chosen, timed
from rivals import matrix

import contextrec as cr
from contextrec.data import splits
from contextrec.evaluation.run import rating_errors
from contextrec.metrics.cases import Cases
from contextrec.metrics.ranks import hits, ndcg, rank

FOLDER = data_folder() / "ml-1m"
DATA = cr.read(cr.read(FOLDER).to_polars().select("user", "item", "rating"))
SPLIT = splits.by_share(DATA, 0.2, 101)
TRAIN, CASES = SPLIT.train, Cases.of(SPLIT)
COLUMNS = "Job", "Peer", "Its time", "Ours", "Ratio", "Accuracy: peer, ours", "MB: peer, ours"
TABLE = Table("performance.md", "peers", *COLUMNS)


def plain(data, model) -> cr.Recommender:
    return cr.fit(data, model, None)


def of_lists(items) -> float:
    return ndcg(hits(np.asarray(items, np.int32), CASES.relevant), CASES.relevant.lengths(), 10).mean()


def of_scores(scores) -> float:
    scores = scores.toarray() if sp.issparse(scores) else np.array(scores)
    scores[matrix(TRAIN).nonzero()] = -np.inf
    return of_lists(np.argsort(-scores[CASES.user], axis=1)[:, :10])


def ndcgs(theirs: float, model) -> str:
    return f"NDCG {theirs:.4f}, {of_lists(rank(plain(TRAIN, model).fitted.pipeline, CASES, 10).items):.4f}"


def maes(*errors) -> str:
    """On the cases that both answer."""
    misses = np.abs(errors)
    return "MAE {:.4f}, {:.4f}".format(*misses[:, ~np.isnan(misses).any(axis=0)].mean(axis=1))


def against_surprise(fit, model, cases=20_000) -> str:
    test = SPLIT.test.take(np.random.default_rng(0).choice(len(SPLIT.test), cases, replace=False))
    errors = rivals.predictions(fit(TRAIN), test) - test.value, rating_errors(plain(TRAIN, model).fitted, test)
    rivals.trainset(DATA)  # before the clock starts
    return maes(*errors)


def agreement(theirs, lists: pl.DataFrame) -> str:
    ours = DATA.items.indices(lists["item"].to_list()).reshape(-1, 10)
    shared = [len(set(first) & set(second)) for first, second in zip(theirs, ours, strict=True)]
    return f"{np.mean(shared) / 10:.1%} the same items"


def add(job, peer, theirs, ours, *, accuracy="-", memory="-") -> None:
    TABLE.add(job, peer, duration(theirs), duration(ours), f"**{theirs / ours:.3g}x**", accuracy, memory)


def compare(job, peer, theirs, ours, *, accuracy, runs=5) -> None:
    """`theirs` is one call, or several ways of which the fastest counts."""
    ways = theirs if isinstance(theirs, list) else [theirs]
    their_time = min(timed(way, runs, warm=runs > 1)[0] for way in ways)
    memory = f"{memory_of(ways[0]):.0f}, {memory_of(ours):.0f}"
    add(job, peer, their_time, timed(ours)[0], accuracy=accuracy, memory=memory)


def compare_fits(job, peer, fit, model, *, accuracy, runs=5) -> None:
    compare(job, peer, partial(fit, DATA), partial(plain, DATA, model), accuracy=accuracy, runs=runs)


def cosine() -> None:
    model = cr.NNCosNgbr(neighbors=100, shrinkage=0)
    accuracy = ndcgs(of_scores(matrix(TRAIN) @ rivals.cosine(TRAIN).T), model)
    compare_fits("Cosine item-kNN fit, k = 100", "similaripy", rivals.cosine, model, accuracy=accuracy)


def rp3beta() -> None:
    weights = rivals.rp3beta(TRAIN)  # the peer gets the better of the two ways to apply them
    accuracy = ndcgs(max(of_scores(matrix(TRAIN) @ part) for part in (weights, weights.T)), cr.RP3beta())
    compare_fits("RP3beta fit", "similaripy", rivals.rp3beta, cr.RP3beta(), accuracy=accuracy)


def pearson() -> None:
    accuracy = against_surprise(rivals.pearson, cr.CorNgbr())
    compare_fits("Shrunk Pearson item-kNN fit", "Surprise", rivals.pearson, cr.CorNgbr(), accuracy=accuracy, runs=1)
    theirs = timed(lambda: rivals.pearson(DATA), 1, warm=False)[0]
    ours = timed(lambda: cr.reproduce("context-rules", FOLDER, repeats=1), 1)[0]
    add("One split of `reproduce context-rules`", "Surprise, that one fit", theirs, ours)


def puresvd() -> None:
    q = rivals.svd(TRAIN)
    accuracy = ndcgs(of_scores(matrix(TRAIN) @ q.T @ q), cr.PureSVD())
    compare_fits("PureSVD fit, rank 50", "SciPy PROPACK", rivals.svd, cr.PureSVD(), accuracy=accuracy)


def ease() -> None:
    accuracy = ndcgs(of_scores(rivals.ease(TRAIN).get_score_block(0, len(DATA.users))), cr.EASE())
    compare_fits("EASE fit", "irspack", rivals.ease, cr.EASE(), accuracy=accuracy, runs=3)


def ials() -> None:
    model = cr.IALS(regularization=45)  # like the peer's, picked on another split
    accuracy = ndcgs(of_scores(rivals.irspack_als(TRAIN).get_score_block(0, len(DATA.users))), model)
    compare_fits("iALS fit, 64 factors, 15 epochs", "irspack", rivals.irspack_als, model, accuracy=accuracy, runs=3)


def asysvd() -> None:
    model = cr.AsySVD(factors=50, epochs=1)
    accuracy = against_surprise(rivals.svdpp, model)
    compare_fits("AsySVD epoch, 50 factors", "Surprise SVD++", rivals.svdpp, model, accuracy=accuracy, runs=1)


def userknn() -> None:
    train, test = splits.probe(DATA, 0.1, 101)
    theirs, pairs = rivals.userknn(train, test), test.to_polars().select("user", "item")

    def ours():
        return plain(train, cr.UserKNN()).predict(pairs).to_polars()["prediction"].to_numpy()

    accuracy = maes(theirs() - test.value, ours() - test.value)
    compare("User-kNN fit and 100,000 predictions", "Cornac", theirs, ours, accuracy=accuracy, runs=1)


def rules() -> None:
    data = cr.read(FOLDER, context="gender,age,occupation")
    theirs = rivals.rules(data)

    def ours():
        return cr.mine_rules(data, min_lift=0).columns

    counts = f"{len(theirs()):,} and {len(ours()['lift']):,} rules"
    compare("Rules: gender, age, occupation to genre", "pyfim", theirs, ours, accuracy=counts)


@cache
def same_factors():
    return (ours := plain(DATA, cr.IALS())), rivals.with_factors(ours)


def lists() -> None:
    ours, peer = same_factors()
    theirs = partial(peer.recommend, np.arange(len(DATA.users)), matrix(DATA), N=10)
    ways, same = [theirs, rivals.with_one_blas_thread(theirs)], agreement(theirs()[0], ours.recommend_all())
    compare("Top 10 for all users, factors", "implicit", ways, ours.recommend_all, accuracy=same)

    ours = plain(DATA, cr.NNCosNgbr(neighbors=100, shrinkage=0))
    theirs = rivals.neighbor_lists(ours, matrix(DATA))
    same = agreement(theirs().tolil().rows, ours.recommend_all())
    compare("Top 10 for all users, kNN", "similaripy", theirs, ours.recommend_all, accuracy=same)


def rectools_items() -> np.ndarray:
    lists = pl.read_csv(rivals.RECTOOLS_LISTS).sort("user_id", "rank")
    return DATA.items.indices(lists["item_id"].cast(pl.String).to_list()).reshape(-1, 10)


def ease_lists() -> None:
    rivals.ease_lists_seconds(TRAIN)
    accuracy, ours = ndcgs(of_lists(rectools_items()[CASES.user]), cr.EASE()), plain(DATA, cr.EASE()).recommend_all
    times = rivals.ease_lists_seconds(DATA), timed(ours)[0]
    add("Top 10 for all users, EASE", "RecTools", *times, accuracy=accuracy, memory=f"-, {memory_of(ours):.0f}")


def one_user() -> None:
    def each(job, users) -> float:
        return timed(lambda: [job(user) for user in users])[0] / len(users)

    (ours, peer), ratings, users = same_factors(), matrix(DATA), range(0, len(DATA.users), 10)
    names = [DATA.users.ids[user] for user in users]
    theirs = each(lambda user: peer.recommend(user, ratings[user], N=10), users)
    seconds = each(lambda name: ours.recommend(name, explain=False), names)
    add("One user, factors, no reasons", "implicit", theirs, seconds, accuracy="the same factors")

    dense = rivals.ease(DATA)
    theirs = each(lambda user: np.argpartition(-dense.get_score_remove_seen(np.array([user]))[0], 10)[:10], users[:20])
    seconds = each(cr.fit(cr.read(FOLDER), cr.EASE()).recommend, names)
    add("One user, EASE with context and reasons", "irspack, with neither", theirs, seconds)


def evaluation() -> None:
    fitted = plain(TRAIN, cr.IALS())
    theirs = rivals.ndcg(fitted, TRAIN, CASES)

    def ours():
        return of_lists(rank(fitted.fitted.pipeline, CASES, 10).items)

    compare("NDCG@10 for all users", "irspack", theirs, ours, accuracy=f"NDCG {theirs():.4f}, {ours():.4f}")


WHOLE = """
import sys, contextrec as cr
cr.fit(cr.read(sys.argv[1]), cr.PureSVD(), None).recommend_all().write_csv(sys.argv[2])
"""


def whole_process() -> None:
    source, target = rivals.ratings_file(DATA), SCRATCH / "ours.csv"
    their_time, their_peak = process([*rivals.RECTOOLS, "whole", source, rivals.RECTOOLS_LISTS], 5)
    seconds, peak = process([sys.executable, "-c", WHOLE, source, target], 5)
    same, memory = agreement(rectools_items(), pl.read_csv(target, infer_schema=False)), f"{their_peak:.0f}, {peak:.0f}"
    add("Whole process, CSV to all top 10s, PureSVD", "RecTools", their_time, seconds, accuracy=same, memory=memory)


def auto() -> None:
    theirs, whole = 15 * timed(lambda: rivals.ease(DATA), 3)[0], cr.read(FOLDER)
    for name, options in {"by time": [], "without timestamps": ["--column", "timestamp="]}.items():
        peak = process([*CONTEXTREC, "fit", FOLDER, *options, "--scenario", "home", "-o", SCRATCH / "auto.crec"])[1]
        seconds = timed(partial(cr.fit, whole.without_time() if options else whole, scenario="home"), 1, warm=False)[0]
        add(f"The `auto` fit of `home`, {name}", "irspack, 15 EASE fits", theirs, seconds, memory=f"-, {peak:.0f}")


if __name__ == "__main__":
    fits = cosine, rp3beta, pearson, puresvd, ease, ials, asysvd, userknn, rules
    run_chosen({job.__name__: job for job in (*fits, lists, ease_lists, one_user, evaluation, whole_process, auto)})
    TABLE.close()
