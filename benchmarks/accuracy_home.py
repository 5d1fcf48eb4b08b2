"""The rows on home lists: against a tuned EASE, the paper, and our own single models."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import add
from statistics import fmean

import polars as pl
from accuracy_measures import FIRST_SEED, HOME, Fit, Line, Options, measure, ndcg, plain, ratio, versus, with_interval
from common import data_folder
from real_data import NAMES, load

import contextrec as cr
from contextrec.data import splits
from contextrec.data.dataset import DAY
from contextrec.data.splits import Split
from contextrec.kernels.sparse import count_pairs, find
from contextrec.metrics.cases import Cases
from contextrec.metrics.lists import Key, ListMetrics, Segment
from contextrec.metrics.ranks import NegativePool, rank

RANDOM_SHARE, TIME_SHARE = 0.2, 0.1
PENALTIES = (300, 1000, 3000, 10_000, 30_000, 100_000)
PAPER_TAIL, RAISED, RAISED_FOR_NEW = 990, 0.8, 0.6
POPULAR = cr.TopPop(positive=True)
SINGLES = (
    POPULAR,
    cr.NNCosNgbr(),
    cr.PureSVD(),
    cr.PureSVD(10),
    cr.IALS(),
    cr.RP3beta(),
    cr.EASE(),
    cr.EASE(regularization=10_000),
)
LARGE = 500_000  # events, from which two splits give a narrow enough interval


def tuned_ease(validation: Split) -> cr.EASE:
    """The EASE whose penalty does best on a split of the training side."""
    cases = Cases.of(validation)
    models = [cr.EASE(regularization=penalty) for penalty in PENALTIES]
    return max(models, key=lambda model: ndcg(plain(validation.train, model), validation, cases).value)


def random_splits(name: str, options: Options) -> Iterator[Line]:
    """`auto` against the best single model, which is picked on the test splits themselves."""
    data = load(name).without_time()
    seeds = options.seeds(2 if len(data) > LARGE else 5)
    parts = [splits.by_share(data, RANDOM_SHARE, seed) for seed in seeds]
    singles = [model for model in SINGLES if model.memory(data) < 2**30]
    ease = tuned_ease(splits.by_share(parts[0].train, RANDOM_SHARE, FIRST_SEED)) if name == "ml-1m" else None
    if ease and ease not in singles:
        singles.append(ease)

    found = defaultdict(list)
    for split in parts:
        cases, fit = Cases.of(split), Fit(split.train, HOME, options)
        found["auto"].append(ndcg(fit.pipeline, split, cases))
        if data.context.keys:
            found["blind"].append(ndcg(fit.without_context(), split, cases))
        for model in singles:
            found[model].append(ndcg(plain(split.train, model), split, cases))
    totals = {label: reduce(add, metrics) for label, metrics in found.items()}
    ours, best = totals["auto"], max(singles, key=lambda model: totals[model].value)

    if ease:
        label = f"MovieLens-1M, {len(seeds)} random splits, `ndcg@10`"
        yield Line("home", versus(label, ours, f"`{ease}`", totals[ease]), "floor 1.025x, goal 1.05x")
    cells = [
        name,
        str(len(seeds)),
        f"{totals[POPULAR].value:.4f}",
        f"{totals[best].value:.4f}, `{best}`",
        with_interval(ours),
        ratio(ours, totals[best]),
        ratio(ours, totals["blind"]) if data.context.keys else "no context",
    ]
    yield Line("everywhere", cells)


def movielens_by_time(options: Options) -> Iterator[Line]:
    """The rival is the better of a tuned EASE and 30 days' popularity."""
    split = splits.by_time(load("ml-1m"), TIME_SHARE)
    train = split.train
    model = tuned_ease(splits.by_time(train, TIME_SHARE))
    ease = plain(train, model)
    recent = POPULAR.fit(train.take(train.time > train.time.max() - 30 * DAY), 0)
    rivals = {
        f"`{model}`": ndcg(ease, split),
        "30 days' popularity": ndcg(replace(ease, scorer=recent, fallback=recent), split),
    }
    best = max(rivals, key=lambda name: rivals[name].value)
    ours = ndcg(Fit(train, HOME, options).pipeline, split)
    yield Line("home", versus("MovieLens-1M, by time, `ndcg@10`", ours, best, rivals[best]), "floor 1.08x, goal 1.2x")


def tripadvisor_new_users(options: Options) -> Iterator[Line]:
    data, keys, seeds = load("TripAdvisor").without_time(), [Key("hit_rate", at=10)], options.seeds(8)
    ours, theirs = [], []
    for seed in seeds:
        split = splits.by_user(data, RANDOM_SHARE, seed)
        cases = Cases.of(split)
        ours += measure(Fit(split.train, HOME, options).pipeline, split, cases, keys)
        theirs += measure(HOME.baselines(split.train)[0].pipeline, split, cases, keys)
    label = f"TripAdvisor, users held out, {len(seeds)} splits, `hit_rate@10`"
    yield Line("home", versus(label, reduce(add, ours), "popularity", reduce(add, theirs)), "floor 2x, goal 3x")


def gowalla(options: Options) -> Iterator[Line]:
    """LightGCN's published split, whose catalogue is too large for EASE."""
    folder = data_folder() / "gowalla"
    train, test = (pl.read_csv(folder / f"{side}.csv.gz", infer_schema=False) for side in ("train", "test"))
    data = cr.read(pl.concat([train, test]))
    user = data.users.indices(test["user"].to_list())
    item = data.items.indices(test["item"].to_list())
    held_out, _ = count_pairs(user, item, len(data.users), len(data.items))
    split = splits.divide(data, find(held_out, data.user, data.item) >= 0)
    cases, keys = Cases.of(split), [Key("recall", at=20)]
    (ours,) = measure(Fit(split.train, HOME, options).pipeline, split, cases, keys)
    (theirs,) = measure(plain(split.train, cr.GFCF()), split, cases, keys)
    label = "Gowalla, LightGCN's split, `recall@20`"
    yield Line("home", versus(label, ours, "`gfcf`", theirs), "floor 0.1872, goal 0.205")


def paper_protocol(options: Options) -> Iterator[Line]:
    data, seeds = load("ml-1m").without_time(), options.seeds(5)
    segments = [Segment("all"), Segment("tail", items=data.item_events < PAPER_TAIL)]
    found = defaultdict(list)
    for seed in seeds:
        split = splits.probe(data, splits.PROBE_SHARE, seed)
        pipeline, negatives = Fit(split.train, HOME, options).pipeline, NegativePool.of(split)
        known = Cases.of(split, split.test.value == 5)
        new = replace(known, queries=known.queries.as_strangers())  # the negatives still lack what the user rated
        for name, cases, novelty in (
            ("known", known, None),
            ("raised", known, RAISED),
            ("new", new, None),
            ("new raised", new, RAISED_FOR_NEW),
            ("new at the end", new, 1.0),
        ):
            lists = ListMetrics(split.train, cases, rank(pipeline, cases, 10, novelty, negatives), negatives)
            for segment in segments:
                for key, metric in lists.sampled_recall(segment, (3, 10)):
                    found[name, key.segment, key.at].append(100 * metric.value)

    for label, key, published, aim in (
        ("Recall@3, all items", ("known", "all", 3), "29.3", "floor 38, goal 42"),
        ("Recall@3, the tail", ("known", "tail", 3), "16.2", "floor 23, goal 32"),
        (f"Recall@3, all items, `novelty={RAISED}`", ("raised", "all", 3), "29.3", "floor 29.3"),
        (f"Recall@3, the tail, `novelty={RAISED}`", ("raised", "tail", 3), "16.2", "floor 27, goal 32.3"),
        ("Recall@3, only age and gender known", ("new", "all", 3), "16.1", "floor 16.8, goal 18"),
        (
            f"Recall@10, the tail, those new users, `novelty={RAISED_FOR_NEW}`",
            ("new raised", "tail", 10),
            "18.9 claimed",
            "floor 15, goal 19",
        ),
        ("The same at `novelty=1.0`, which lists the lower half", ("new at the end", "tail", 10), "none", ""),
    ):
        yield Line("paper", [label, str(len(seeds)), published, f"{fmean(found[key]):.1f}"], aim)


ROWS = {
    **{name.lower().replace(" ", "-"): partial(random_splits, name) for name in NAMES},
    "ml-1m-time": movielens_by_time,
    "gowalla": gowalla,
    "tripadvisor-new-users": tripadvisor_new_users,
    "paper-protocol": paper_protocol,
}
