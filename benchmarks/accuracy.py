"""The default model against the paper, a hand-tuned EASE and our own single models.

    python benchmarks/accuracy.py [headline] [everywhere] [domains] [privacy] [papers] [--write]

Every figure is on a split that the fit never saw, with default settings unless a row names one.
"""

from collections import defaultdict
from dataclasses import replace
from statistics import fmean

from common import Table, run_chosen
from real_data import NAMES, load

import contextrec as cr
from contextrec.core.rows import as_text
from contextrec.cross_domain.blend import DomainWeights, TasteWeight
from contextrec.cross_domain.node import Node
from contextrec.cross_domain.tastes import Tastes, pairs_of
from contextrec.data import splits
from contextrec.data.dataset import DAY
from contextrec.metrics.cases import Cases
from contextrec.metrics.estimates import Metric, resample
from contextrec.metrics.lists import Key, ListMetrics, Segment
from contextrec.metrics.ranks import NegativePool, rank
from contextrec.training.cross_domain import weights_for_new_users

SEEDS = range(101, 106)
DIRECTIONS, DRAWS, USER_SPLITS = (("books", "music"), ("music", "books")), 5, 10
HAND_TUNED = cr.EASE(regularization=10_000)
PAPER_TAIL, RAISED, RAISED_FOR_NEW = 990, 0.8, 1.0


def figures(pipeline, split, cases, novelty=None, tail=None) -> dict[Key, Metric]:
    negatives = NegativePool.of(split)
    ranked = rank(pipeline, cases, 10, novelty, negatives=None if tail is None else negatives)
    lists = ListMetrics(split.train, cases, ranked, negatives)
    metrics = dict(lists.measure(Segment("all"), (3, 10), variety=False))
    if tail is not None:
        metrics.update(lists.measure(Segment("tail", items=tail), (3, 10), variety=False))
    return metrics


def plain(train, model):
    return cr.fit(train, model, None).fitted.pipeline


def auto(train, seed=0):
    return cr.fit(train, seed=seed).fitted.pipeline


def ndcg(pipeline, split) -> float:
    return figures(pipeline, split, Cases.of(split))[Key("ndcg", at=10)].value


def as_new_users(split, cases):
    """The same cases, with only the traits known. The paper's rivals already leave out what the user rated."""
    return replace(cases, queries=cases.queries.as_strangers())


def headline() -> None:
    table = Table("models.md", "headline", "Data and measure", "Paper or best peer", "contextrec", "Floor", "Goal")
    timed = load("ml-1m")
    data = timed.without_time()

    parts = [splits.by_share(data, 0.2, seed) for seed in SEEDS]
    ours, theirs = (
        fmean(ndcg(fit(split.train), split) for split in parts)
        for fit in (auto, lambda train: plain(train, HAND_TUNED))
    )
    table.add(
        "MovieLens-1M, NDCG@10, against EASE tuned by hand",
        f"{theirs:.4f}",
        f"{ours:.4f} ({ours / theirs:.3f}x)",
        "1.01x",
        "1.05x",
    )

    split = splits.by_time(timed, 0.1)
    recent = cr.TopPop(positive=True).fit(split.train.take(split.train.time > split.train.time.max() - 30 * DAY), 0)
    ease = plain(split.train, HAND_TUNED)
    ours = ndcg(auto(split.train), split)
    theirs = max(ndcg(ease, split), ndcg(replace(ease, scorer=recent, fallback=recent), split))
    table.add(
        "The last 10% by time, against the better of that EASE and 30 days' popularity",
        f"{theirs:.4f}",
        f"{ours:.4f} ({ours / theirs:.3f}x)",
        "1.03x",
        "1.2x",
    )

    found, tail = defaultdict(list), data.item_events < PAPER_TAIL
    for seed in SEEDS:
        split = splits.probe(data, splits.PROBE_SHARE, seed)
        pipeline, known = auto(split.train), Cases.of(split, split.test.value == 5)
        new = as_new_users(split, known)
        for name, cases, novelty in (
            ("known", known, None),
            ("raised", known, RAISED),
            ("new", new, None),
            ("new raised", new, RAISED_FOR_NEW),
        ):
            for key, figure in figures(pipeline, split, cases, novelty, tail).items():
                found[name, key].append(100 * figure.value)

    def recall(name: str, *segments: str, n: int = 3) -> str:
        keys = [Key("sampled_recall", segment, at=n) for segment in segments]
        return " and ".join(f"{fmean(found[name, key]):.1f}" for key in keys)

    table.add(
        "The paper's protocol, recall@3 on all items and on the tail",
        "29.3 and 16.2",
        recall("known", "all", "tail"),
        "36 and 20",
        "40 and 25",
    )
    table.add(
        f"The same with `novelty={RAISED}`",
        "29.3 and 16.2",
        recall("raised", "all", "tail"),
        "29.3 and 27",
        "29.3 and 32.3",
    )
    table.add("The same cases with only age and gender known, recall@3", "16.1", recall("new", "all"), "16.8", "18")
    table.add(
        f"Those new users with `novelty={RAISED_FOR_NEW}`, tail recall@10",
        "18.9 claimed",
        recall("new raised", "tail", n=10),
        "15",
        "19",
    )

    result = cr.evaluate(load("TripAdvisor"), split="users", repeats=8, at=10, seed=SEEDS[0])
    rates = {
        row.model: row.value
        for row in result
        if (row.metric, row.segment, row.setting, row.versus) == ("hit_rate@10", "all", None, None)
    }
    table.add(
        "TripAdvisor, users held out, hit rate @10 against popularity",
        f"{rates['popularity']:.4f}",
        f"{rates['auto']:.4f} ({rates['auto'] / rates['popularity']:.2f}x)",
        "2x",
        "3x",
    )
    table.close()


def everywhere() -> None:
    """`auto` against the best single model, which is picked on the test splits themselves."""
    table = Table(
        "models.md",
        "everywhere",
        "Data",
        "Popularity",
        "Best single model",
        "`auto`",
        "Against the best",
        "Against itself without context",
    )
    singles = [
        cr.TopPop(positive=True),
        cr.NNCosNgbr(),
        cr.PureSVD(),
        cr.PureSVD(10),
        cr.IALS(),
        cr.RP3beta(),
        cr.EASE(),
        HAND_TUNED,
    ]
    for name in NAMES:
        data, totals = load(name).without_time(), {}
        for seed in SEEDS:
            split = splits.by_share(data, 0.2, seed)
            cases, ours = Cases.of(split), auto(split.train)
            pipelines = {model: plain(split.train, model) for model in singles if model.memory(data) < 2**30}
            for label, pipeline in (pipelines | {"auto": ours, "blind": replace(ours, reranker=None)}).items():
                figure = figures(pipeline, split, cases)[Key("ndcg", at=10)]
                totals[label] = totals[label] + figure if label in totals else figure
        found = dict(zip(totals, resample(list(totals.values()), 0), strict=True))
        best = max((model for model in singles if model in totals), key=lambda model: totals[model].value)
        gains = [
            [f"{part / totals[rival].value:+.1%}" for part in found["auto"].estimate(found[rival])[:3]]
            for rival in (best, "blind")
        ]
        texts = ["{} ({} to {})".format(*gain) for gain in gains]
        table.add(
            name,
            f"{totals[singles[0]].value:.4f}",
            f"{totals[best].value:.4f}, `{best}`",
            f"{totals['auto'].value:.4f}",
            texts[0],
            texts[1] if data.context.keys else "no context",
        )
    table.close()


def private_node(name: str, epsilon: float, draw: int) -> Node:
    """What `contextrec node` serves, with a secret that is fixed so that the figures repeat."""
    data = load(f"Douban {name}")
    return Node.of(name, data, ["tastes"], tastes=Tastes.draw(pairs_of(data), epsilon, f"draw {draw}".encode()))


def domains() -> None:
    table = Table("cross-domain.md", "douban", "Direction", "The node shares", "Popularity", "`auto`", "Ratio")
    for remote, target in DIRECTIONS:
        sources = {"`tastes`": private_node(remote, 4.0, draw=0), "`similarities`": load(f"Douban {remote}")}
        for shares, source in sources.items():
            result = cr.evaluate(
                load(f"Douban {target}"),
                split="users",
                repeats=USER_SPLITS,
                at=10,
                seed=SEEDS[0],
                remote={remote: source},
            )
            rows = {(row.model, row.versus): row for row in result if (row.metric, row.segment) == ("ndcg@10", "all")}
            base, gain = rows["popularity", None].value, rows["cross-domain", "popularity"]
            ratios = [1 + part / base for part in (gain.value, gain.low, gain.high)]
            table.add(
                f"{remote} to {target}",
                shares,
                f"{base:.4f}",
                f"{rows['cross-domain', None].value:.4f}",
                "{:.3f}x ({:.3f} to {:.3f})".format(*ratios),
            )
    table.close()


def new_users_ratio(data, remote) -> float:
    """NDCG@10 over popularity's. Of `auto`, only the part for new users is fitted, which is many times as fast."""
    ours = theirs = 0.0
    popularity, model = cr.TopPop(positive=True), cr.CrossDomain(remotes={"remote": remote})
    for seed in range(SEEDS[0], SEEDS[0] + USER_SPLITS):
        split = splits.by_user(data, 0.2, seed)
        found = weights_for_new_users(split.train, model.network(split.train), seed)
        tastes = tuple(TasteWeight(name, known=0.0, new=weight) for name, weight in found.tastes.items())
        weights = DomainWeights(ratings={}, known={}, new=found.votes, tastes=tastes)
        scorer = replace(model, tuned=(popularity, weights)).fit(split.train, seed)
        popular = plain(split.train, popularity)
        ours += ndcg(replace(popular, scorer=scorer), split)
        theirs += ndcg(popular, split)
    return ours / theirs


def privacy() -> None:
    table = Table("privacy.md", "epsilon", "Epsilon", *(f"{remote} to {target}" for remote, target in DIRECTIONS))
    targets = {remote: load(f"Douban {target}") for remote, target in DIRECTIONS}
    exact = [new_users_ratio(data, load(f"Douban {remote}")) for remote, data in targets.items()]
    table.add("No bound (`similarities`)", *(f"{ratio:.3f}x" for ratio in exact))
    for epsilon in (4.0, 3.0, 2.0, 1.0):
        cells = []
        for remote, data in targets.items():
            ratios = [new_users_ratio(data, private_node(remote, epsilon, draw)) for draw in range(DRAWS)]
            cells.append(f"{fmean(ratios):.3f}x ({min(ratios):.3f} to {max(ratios):.3f})")
        table.add(f"{epsilon:g}", *cells)
    table.close()


def papers() -> None:
    """The first table and the verdict of each study."""
    for study in ("context-rules", "cross-domain", "item-selection"):
        findings = cr.reproduce(study)
        rows = next(iter(findings.summary.values()))
        table = Table("papers.md", study, *rows.columns)
        for row in rows:
            table.add(*map(as_text, row.values()))
        table.close(after=[f"- {line}" for line in findings.verdict.splitlines()])


if __name__ == "__main__":
    run_chosen({part.__name__: part for part in (headline, everywhere, domains, privacy, papers)})
