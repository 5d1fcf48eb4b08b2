"""What item updates cost, and how well new items are placed.

python benchmarks/live_catalogue.py [updates] [new-items] [displacement] [--write]
"""

import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import generated
import httpx
import numpy as np
import orjson
import polars as pl
from common import CONTEXTREC, SCRATCH, Table, data_folder, duration, run_chosen

import contextrec as cr
from contextrec.data import splits

ITEMS, BULK, WORDS = 1_000_000, 100_000, 50_000
SMALL_UPDATES = 20


def wide_model() -> str:
    """A million items with titles of six words, of which most have no events."""
    random = np.random.default_rng(0)
    words = [pl.Series(random.zipf(1.3, ITEMS) % WORDS).cast(pl.String) for _ in range(6)]
    title = pl.concat_str([pl.lit("w") + pl.lit(column) for column in words], separator=" ")
    items = generated.catalogue(ITEMS).with_columns(title=title, stock=random.integers(100, size=ITEMS))
    data = cr.read(generated.events(1_000_000, 100_000, ITEMS).drop("c0"), items=items, features="genre")
    cr.fit(data, "nncosngbr", None).save(SCRATCH / "wide.crec")
    return str(SCRATCH / "wide.crec")


def post(url: str, body: object, client: httpx.Client) -> float:
    """The seconds that one request takes."""
    content, start = orjson.dumps(body), time.perf_counter()
    client.post(url, content=content, headers={"Content-Type": "application/json"}).raise_for_status()
    return time.perf_counter() - start


def updates() -> None:
    command = [*CONTEXTREC, "serve", wide_model(), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if "Serving on" in line).split()[-1]
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                measure_updates(client)
        finally:
            server.terminate()


def measure_updates(client: httpx.Client) -> None:
    table = Table("catalogue.md", "updates", "Update", "`POST /items`", "Slowest list meanwhile")
    asked = {"user": "1", "where": {"stock": {"gt": 0}}}
    post("/recommend", asked, client)

    def add(name: str, bodies: list[list[dict[str, object]]]) -> None:
        with ThreadPoolExecutor(1) as pool:
            posting = pool.submit(lambda: [post("/items", body, client) for body in bodies])
            lists = []
            while not posting.done():
                lists.append(post("/recommend", asked, client))
                time.sleep(0.01)
        lists.append(post("/recommend", asked, client))
        table.add(name, duration(statistics.median(posting.result())), duration(max(lists)))

    add("One stock level", [[{"item": item, "stock": 200}] for item in range(SMALL_UPDATES)])
    add("One new item", [[{"item": f"new{n}", "title": f"w{n} w7", "genre": "g1"}] for n in range(SMALL_UPDATES)])
    bulks = [[{"item": item, "stock": level} for item in range(0, ITEMS, ITEMS // BULK)] for level in (1, 2, 3)]
    add(f"{BULK:,} stock levels", bulks)
    table.close()


def beauty() -> cr.Dataset:
    folder = data_folder() / "amazon-beauty"
    return cr.read(folder / "events.csv.gz", items=folder / "items.csv.gz", features=["brand", "categories"])


def new_items() -> None:
    """The design was chosen on another seed than this one."""
    rows = cr.evaluate(beauty(), split="items", at=10, seed=0).to_polars().filter(metric="recall@10")
    segments = ["among-new", "among-known", "known", "new", "all"]
    table = Table("catalogue.md", "new-items", "Recall@10", *(f"`{segment}`" for segment in segments))

    def cells(found: pl.DataFrame, sign: str) -> list[str]:
        figures = [found.filter(segment=segment).select("value", "low", "high").row(0) for segment in segments]
        return [f"{value:{sign}.4f} ({low:.4f} to {high:.4f})" for value, low, high in figures]

    for name, model in (("The default model", "auto"), ("tf-idf neighbours", "tf-idf neighbours")):
        table.add(name, *cells(rows.filter(pl.col("versus").is_null(), model=model), ""))
    table.add("Paired difference", *cells(rows.filter(model="auto", versus="tf-idf neighbours"), "+"))
    table.close()


def displacement() -> None:
    """What the known items lose to the new ones, user by user. The design was chosen on the seeds 1 and 2."""
    train, test = splits.by_item(beauty(), 0.1, seed=0)
    recommender = cr.fit(train.without_time(), scenario="home")
    new = train.items.series.filter(pl.Series(train.item_events == 0))
    is_new = pl.col("item").is_in(new.implode())
    wanted = test.to_polars().select("user", "item").unique()
    served, of_known = recommender.recommend_all(n=20), recommender.recommend_all(n=20, exclude=new)
    cases = wanted.filter(~is_new)

    def recalls(lists: pl.DataFrame) -> pl.Series:
        found = cases.join(lists, on=["user", "item"], how="left")
        return found.group_by("user").agg(recall=pl.col("rank").is_not_null().mean()).sort("user")["recall"]

    columns = ["Lists with a new item", "Hits on new items", "Hits lost on known ones", "Change in their recall"]
    table = Table("catalogue.md", "displacement", "Length", *columns)
    for length in (10, 20):
        with_new, without = (lists.filter(pl.col("rank") <= length) for lists in (served, of_known))
        changes = (recalls(with_new) - recalls(without)).to_numpy()
        random = np.random.default_rng(0)
        low, high = np.quantile([random.choice(changes, len(changes)).mean() for _ in range(2000)], [0.025, 0.975])
        reach = with_new.filter(is_new)["user"].n_unique() / with_new["user"].n_unique()
        gained = with_new.filter(is_new).join(wanted, on=["user", "item"]).height
        lost = without.join(cases, on=["user", "item"]).height - with_new.join(cases, on=["user", "item"]).height
        change = f"{changes.mean():+.5f} ({low:.5f} to {high:.5f})"
        table.add(str(length), f"{reach:.1%}", str(gained), str(lost), change)
    table.close()


if __name__ == "__main__":
    run_chosen({"updates": updates, "new-items": new_items, "displacement": displacement})
