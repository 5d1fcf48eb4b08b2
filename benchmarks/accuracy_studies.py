"""The tables on other domains, on privacy and on the source papers. Each is made in one run."""

from dataclasses import replace
from statistics import fmean

from accuracy_measures import ndcg, plain
from common import Table
from real_data import load

import contextrec as cr
from contextrec.core.rows import as_text
from contextrec.cross_domain.blend import DomainWeights, TasteWeight
from contextrec.cross_domain.node import Node
from contextrec.cross_domain.tastes import Tastes, pairs_of
from contextrec.data import splits
from contextrec.training.cross_domain import weights_for_new_users

SEEDS = range(101, 106)
DIRECTIONS, DRAWS, USER_SPLITS = (("books", "music"), ("music", "books")), 5, 10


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
        ours += ndcg(replace(popular, scorer=scorer), split).value
        theirs += ndcg(popular, split).value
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


TABLES = {table.__name__: table for table in (domains, privacy, papers)}
