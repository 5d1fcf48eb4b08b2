"""What the default model costs: its fit with every scenario, and each scenario's lists.

python benchmarks/default_model.py [fits] [lists] [busy] [novelty] [--write]
"""

from functools import partial
from pathlib import Path

import irspack
import numpy as np
from common import (
    CONTEXTREC,
    DETAILS,
    SCRATCH,
    Table,
    busy_machine,
    cpu_seconds,
    data_folder,
    duration,
    process,
    run_chosen,
    timed,
)
from scipy.sparse import csr_matrix

import contextrec as cr

ROOT = data_folder()
ARGUMENTS = {
    "TripAdvisor": [
        ROOT / "tripadvisor-v2/Data_TripAdvisor_v2.csv",
        *("--context", "UserState,TripType", "--features", "ItemState"),
    ],
    "Amazon Beauty": [ROOT / "amazon-beauty/events.csv.gz", "--items", ROOT / "amazon-beauty/items.csv.gz"],
    "MovieLens-1M": [ROOT / "ml-1m"],
    "Online Retail": [ROOT / "online-retail/orders.csv.gz"],
}
USERS = 300  # who are asked one at a time


def model_path(name: str) -> Path:
    return SCRATCH / f"{name}.crec"


def fit_command(name: str) -> list:
    return [*CONTEXTREC, "fit", *ARGUMENTS[name], "-o", model_path(name)]


def fits() -> None:
    films = cr.read(ROOT / "ml-1m")
    ratings = csr_matrix((films.value, (films.user, films.item)))
    unit, _ = timed(lambda: irspack.DenseSLIMRecommender(ratings, reg=500).learn(), runs=3)
    cr.fit(cr.datasets.shop())  # compiles the kernels

    columns = "Data", "Scenarios", "Whole command", "In irspack's EASE fits", "Peak MB", "MB of the file"
    table = Table("performance.md", "default-fits", *columns)
    for name in ARGUMENTS:
        seconds, peak = process(fit_command(name))
        scenarios = ", ".join(cr.load(model_path(name), mapped=True).scenarios)
        size = model_path(name).stat().st_size / 2**20
        table.add(name, scenarios, duration(seconds), f"{seconds / unit:.1f}", f"{peak:.0f}", f"{size:.0f}")
    table.close(after=[f"One fit of irspack's EASE on MovieLens-1M took {duration(unit)}."])


def lists() -> None:
    columns = "Data", "Scenario", "Ranker", "One list", "With reasons", "A list in a batch"
    table = Table("performance.md", "default-lists", *columns)
    for name in ("Amazon Beauty", "MovieLens-1M", "Online Retail"):
        if not model_path(name).exists():
            process(fit_command(name))
        recommender = cr.load(model_path(name))
        for scenario in recommender.scenarios:
            has_ranker = recommender.fitted.pipeline_for(scenario).ranker is not None
            table.add(name, scenario, "yes" if has_ranker else "no", *map(duration, list_times(recommender, scenario)))
    table.close()


def list_times(recommender: cr.Recommender, scenario: str) -> list[float]:
    """The seconds of one list: alone, alone with reasons, and in a batch. A cart is three home items."""
    queries = recommender.recommend_all(n=3).group_by("user", maintain_order=True).agg(cart="item").head(10 * USERS)
    if scenario != "cart":
        queries = queries.drop("cart")
    singles = queries.head(USERS).to_dicts()

    def one_by_one(*, explain: bool) -> float:
        def job() -> list:
            return [recommender.recommend(**query, scenario=scenario, explain=explain) for query in singles]

        return timed(job, runs=1)[0] / len(singles)

    batch, _ = timed(lambda: recommender.recommend_many(queries, scenario=scenario), runs=1)
    return [one_by_one(explain=False), one_by_one(explain=True), batch / queries.height]


def busy() -> None:
    """Threads that spin while they wait would cost many times as much beside other processes."""
    table = Table(DETAILS, "busy-fits", "The default fit of", "CPU time when idle", "When busy", "Ratio")
    cr.fit(cr.datasets.shop())  # compiles the kernels
    for name, data in {"The demo shop": cr.datasets.shop(), "MovieLens-100K": cr.read(ROOT / "ml-100k")}.items():
        idle = cpu_seconds(partial(cr.fit, data), runs=1)
        with busy_machine():
            loaded = cpu_seconds(partial(cr.fit, data), runs=1)
        table.add(name, duration(idle), duration(loaded), f"{loaded / idle:.2f}x")
    table.close()


def novelty() -> None:
    """The median popularity rank of the listed items, along the dial."""
    name, amounts = "MovieLens-1M", (0, 0.2, 0.4, 0.6, 0.8, 0.9, 1)
    if not model_path(name).exists():
        process(fit_command(name))
    recommender = cr.load(model_path(name))
    fitted = recommender.fitted
    ranks = 1 + np.argsort(np.argsort(-fitted.pipeline.novelty.popularity, kind="stable"))
    users = fitted.users.ids[::30]
    table = Table("context.md", "novelty", "`novelty`", *map(str, amounts))
    for label, asked, scenario in (
        ("A visitor", [None], "home"),
        (f"{len(users)} known users, `home`", users, "home"),
        ("The same, `next`", users, "next"),
    ):
        medians = []
        for amount in amounts:
            lists = (recommender.recommend(user, scenario=scenario, novelty=amount, explain=False) for user in asked)
            items = fitted.catalogue.items.indices([row["item"] for rows in lists for row in rows])
            medians.append(f"{np.median(ranks[items]):,.0f}")
        table.add(label, *medians)
    table.close()


if __name__ == "__main__":
    run_chosen({part.__name__: part for part in (fits, lists, busy, novelty)})
