"""Power-law event logs with planted taste and context, at any size."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import contextrec as cr

TASTES, CONTEXT_KEYS, BRANDS = 40, 10, 200
FOLDER = Path(tempfile.gettempdir()) / "contextrec-generated"


def events(count: int, users: int, items: int, seed: int = 0) -> pl.DataFrame:
    """Exactly `count` distinct pairs. Each user has two tastes, and the context `c0` brings a third."""
    random = np.random.default_rng(seed)
    activity, tastes = np.cumsum(random.lognormal(0, 1, users)), random.integers(0, TASTES, (users, 2))
    popularity = np.cumsum((np.arange(items // TASTES) + 2.0) ** -1.05)
    found = pl.DataFrame()
    while len(found) < count:
        size = min(count, 10_000_000)
        user = np.searchsorted(activity, np.sort(random.random(size)) * activity[-1])
        draw, mood = random.random(size), random.integers(0, 4, size, np.int8)
        own = draw < 0.6
        taste = np.where(
            own, tastes[user, (draw < 0.2).astype(int)], np.where(draw < 0.7, mood, random.integers(0, TASTES, size))
        )
        item = np.searchsorted(popularity, random.random(size) * popularity[-1]) * TASTES + taste
        rating = np.clip(np.round(3 + own + random.normal(0, 0.9, size)), 1, 5).astype(np.int8)
        part = pl.DataFrame(
            {"user": user.astype(np.int32), "item": item.astype(np.int32), "rating": rating, "c0": mood}
        )
        found = pl.concat([found, part]).unique(["user", "item"], keep="first", maintain_order=True)
    return found.head(count)


def with_noise(table: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Plus context columns of three values that say nothing."""
    random = np.random.default_rng(0)
    return table.with_columns(pl.Series(name, random.integers(0, 3, len(table), np.int8)) for name in names)


def catalogue(items: int) -> pl.DataFrame:
    return pl.DataFrame({"item": range(items), "genre": [f"g{item % TASTES // 2}" for item in range(items)]})


def shop_columns(items: pl.Series) -> pl.DataFrame:
    """Prices spread evenly from 0 to 100, four fifths in stock, and brands of which a few are large."""
    random = np.random.default_rng(0)
    shares = 1 / np.arange(2, BRANDS + 2)
    brands = random.choice(BRANDS, len(items), p=shares / shares.sum())
    return pl.DataFrame(
        {
            "item": items,
            "price": random.uniform(0, 100, len(items)).round(2),
            "in_stock": random.random(len(items)) < 0.8,
            "brand": [f"b{brand}" for brand in brands],
        }
    )


def as_orders(table: pl.DataFrame) -> pl.DataFrame:
    """The events as orders of about three lines over a year. A fifth of the lines are bought a second time."""
    random = np.random.default_rng(0)
    lines = pl.concat([table, table.sample(fraction=0.2, seed=0)]).select("user", "item")
    lines = lines.with_columns(draw=random.random(len(lines)))
    order_of_user = (pl.col("draw") * (pl.len().over("user") / 3).ceil()).cast(pl.Int64)
    order = lines.select(pl.col("user").cast(pl.Int64) * 10**6 + order_of_user).to_series().rank("dense").to_numpy()
    seconds = 1_700_000_000 + random.integers(0, 365 * 86_400, order.max() + 1)
    return lines.select("user", "item", order=order, timestamp=seconds[order])


def with_hubs(table: pl.DataFrame) -> pl.DataFrame:
    """Plus one user who has every item, and one item that every user has."""
    everything = table.select(pl.col("item").unique()).select(pl.lit(-1, pl.Int32).alias("user"), "item")
    everyone = table.select(pl.col("user").unique()).with_columns(item=pl.lit(-1, pl.Int32))
    return pl.concat(
        [table, pl.concat([everything, everyone]).with_columns(rating=pl.lit(4, pl.Int8), c0=pl.lit(0, pl.Int8))]
    )


SHAPES = {
    "2.5M": lambda: events(2_500_000, 16_000, 60_000),
    "25M": lambda: events(25_000_000, 160_000, 60_000),
    "wide": lambda: events(5_000_000, 1_000_000, 500_000),
    "100K items": lambda: events(1_000_000, 100_000, 125_000),
    "1M items": lambda: events(10_000_000, 1_000_000, 1_460_000),
    "shop": lambda: as_orders(events(2_000_000, 200_000, 400_000)),
    "1M items shop": lambda: as_orders(events(8_400_000, 1_000_000, 1_700_000)),
    "hubs": lambda: with_hubs(events(1_000_000, 50_000, 20_000)),
}


def file_of(shape: str) -> Path:
    """Written once, as CSV."""
    if not (path := FOLDER / f"{shape}-events.csv").exists():
        FOLDER.mkdir(exist_ok=True)
        SHAPES[shape]().write_csv(path)
    return path


def dataset(shape: str) -> cr.Dataset:
    """With its context and the items' genres."""
    table = pl.read_csv(file_of(shape))
    items = catalogue(table["item"].max() + 1).filter(pl.col("item").is_in(table["item"].unique().implode()))
    return cr.read(table, items=items, context="c0", features="genre")
