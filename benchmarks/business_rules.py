"""What business rules cost a request, and how well `audience` finds an item's later users.

python benchmarks/business_rules.py [movielens] [wide] [audience] [--write]
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import generated
import numpy as np
import polars as pl
from common import Table, data_folder, duration, run_chosen

import contextrec as cr
from contextrec.data import splits
from contextrec.data.catalogue import Catalogue

REQUESTS, ROUNDS = 200, 7
AUDIENCE_ITEMS, AUDIENCE_USERS = 300, 50


def rules(highest_price: float, unwanted_brand: int = 1) -> dict[str, Any]:
    where = {"price": {"lte": highest_price}, "in_stock": True, "brand": {"not": [f"b{unwanted_brand}"]}}
    return {"where": where, "max_per": {"brand": 2}}


def add_costs(table: Table, name: str, recommender: cr.Recommender, highest_price: float) -> None:
    """The kinds of request take turns, so that a busy moment of the machine meets them all."""
    random = np.random.default_rng(0)
    users = random.choice(recommender.fitted.users.ids, REQUESTS).tolist()
    kinds: list[Callable[[], dict[str, Any]]] = [
        dict,
        lambda: rules(highest_price),
        lambda: rules(highest_price * random.uniform(0.9, 1.1), int(random.integers(generated.BRANDS))),
    ]
    seconds: list[list[float]] = [[] for _ in kinds]
    for _ in range(ROUNDS):
        for taken, options_of in zip(seconds, kinds, strict=True):
            requests = [options_of() for _ in users]
            start = time.process_time()
            for user, options in zip(users, requests, strict=True):
                recommender.recommend(user, **options)
            taken.append((time.process_time() - start) / REQUESTS)
    plain, same, changing = map(statistics.median, seconds)
    items = len(recommender.fitted.catalogue)
    passing = len(recommender.recommend(n=items, where=rules(highest_price)["where"], explain=False)) / items
    costs = [f"{duration(cost)} ({cost / plain:.2f}x)" for cost in (same, changing)]
    table.add(name, f"{passing:.0%} of {items:,}", duration(plain), *costs)


def cost_table(name: str) -> Table:
    return Table("rules.md", name, "Model", "Items that pass", "No rules", "The same rules", "New values each time")


def genres_of(films: Catalogue) -> pl.Series:
    labels = [films.features.indices[films.features.row(item)] for item in range(len(films))]
    return pl.Series([[films.labels[label][1] for label in own] for own in labels])


def movielens() -> None:
    """With the films that nobody rated, which are new items, and cost a filter more than the others."""
    folder = data_folder() / "ml-1m"
    films = cr.read(folder).catalogue
    items = generated.shop_columns(films.items.series).with_columns(title=films.title_series, genre=genres_of(films))
    data = cr.read(folder / "ratings.dat", items=items, features="genre")
    table = cost_table("movielens")
    add_costs(table, "MovieLens 1M, default", cr.fit(data, scenario="home"), highest_price=50)
    add_costs(table, "MovieLens 1M, `ease`", cr.fit(data, "ease", None), highest_price=50)
    rated = data.items.series.gather(np.unique(data.item))
    only_rated = cr.read(folder / "ratings.dat", items=items.filter(pl.col("item").is_in(rated.implode())))
    add_costs(table, "The same with no new items", cr.fit(only_rated, "ease", None), highest_price=50)
    table.close()


def wide() -> None:
    items = 400_000
    events = generated.events(2_000_000, 200_000, items).drop("c0")
    data = cr.read(events, items=generated.shop_columns(pl.int_range(items, eager=True)))
    table = cost_table("wide")
    add_costs(table, "Generated, `rp3beta`", cr.fit(data, "rp3beta", None), highest_price=1.35)
    table.close()


def audience() -> None:
    """Of the users who take an item in the held-out fifth, the share that its audience holds."""
    root = data_folder()
    divided = {
        "MovieLens 100K, at random": splits.by_share(cr.read(root / "ml-100k"), 0.2, seed=0),
        "Amazon Beauty, at random": splits.by_share(cr.read(root / "amazon-beauty/events.csv.gz"), 0.2, seed=0),
        "Online Retail, by time": splits.by_time(cr.read(root / "online-retail/orders.csv.gz"), 0.2),
    }
    columns = ["Data, and how a fifth is held out", "`audience`", "The most active users", "Time for an item"]
    table = Table("audience.md", "audience", *columns)
    for name, split in divided.items():
        train, test = split.train, split.test
        recommender = cr.fit(train, "toppop", None)
        lengths = train.histories.strengths.lengths()
        is_listed = (lengths > 0) if train.guests is None else (lengths > 0) & ~train.guests
        recalls, seconds = [], []
        for item in np.random.default_rng(0).permutation(np.intersect1d(train.item, test.item)):
            eligible = is_listed.copy()
            eligible[train.user[train.item == item]] = False
            takers = np.unique(test.user[(test.item == item) & eligible[test.user]])
            if not len(takers):
                continue
            start = time.process_time()
            rows = recommender.audience(train.items.ids[item], n=AUDIENCE_USERS)
            seconds.append(time.process_time() - start)
            most_active = np.argsort(-lengths * eligible, kind="stable")[:AUDIENCE_USERS]
            found = train.users.indices(list(rows.columns["user"]))
            recalls.append([np.isin(takers, users).mean() for users in (found, most_active)])
            if len(recalls) == AUDIENCE_ITEMS:
                break
        table.add(name, *(f"{recall:.3f}" for recall in np.mean(recalls, axis=0)), duration(statistics.median(seconds)))
    table.close()


if __name__ == "__main__":
    run_chosen({"movielens": movielens, "wide": wide, "audience": audience})
