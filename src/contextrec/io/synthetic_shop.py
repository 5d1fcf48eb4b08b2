"""A small, made-up grocery. Rhythms, bundles and a trend are planted, so that every scenario has something to find."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from contextrec.core.forks import check_polars_works

AISLES = {
    "Breakfast": "coffee, filter papers, tea, honey, oats, milk, bread, butter, jam, eggs",
    "Dinner": "pasta, tomato sauce, parmesan, rice, curry paste, coconut milk, tortillas, salsa, beans, olive oil",
    "Baking": "flour, yeast, sugar, cocoa, vanilla, almonds, raisins, loaf tin, bread knife, cooling rack",
    "Home": "soap, sponges, bin bags, candles, matches, batteries, torch, napkins, foil, light bulbs",
    "Garden": "seeds, compost, pots, gloves, twine, trowel, watering can, bird food, secateurs, plant food",
    "Drinks": "lemonade, cola, tonic, limes, apple juice, cider, ginger beer, soda water, iced tea, cordial",
}
BUNDLES = (
    ("coffee", "filter-papers"),
    ("pasta", "tomato-sauce", "parmesan"),
    ("rice", "curry-paste", "coconut-milk"),
    ("tortillas", "salsa"),
    ("flour", "yeast"),
    ("candles", "matches"),
    ("torch", "batteries"),
    ("seeds", "compost"),
    ("tonic", "limes"),
)
"""An order with one of these items tends to have the others."""
RHYTHMS = {"milk": 7, "bread": 7, "eggs": 14, "coffee": 21, "oats": 28, "soap": 35}
"""The days between two orders of a customer who buys the item regularly."""
FOLLOW_UPS = {"loaf-tin": "cooling-rack", "pots": "watering-can", "trowel": "gloves"}
"""What a customer tends to buy in the order after one with this item."""
RISING = "iced-tea"
"""Hardly bought until the last `RISING_DAYS`."""

START = datetime(2024, 1, 1, tzinfo=UTC)
DAYS, RISING_DAYS = 140, 14
CUSTOMERS, GUESTS = 80, 100
BUNDLE_CHANCE, FOLLOW_UP_CHANCE, RISING_CHANCE = 0.8, 0.8, 0.5


def shop_tables(seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the tables of the orders' lines and of the products."""
    check_polars_works()
    random = np.random.default_rng(seed)
    products = _products()
    visits = []
    for number in range(1, CUSTOMERS + GUESTS + 1):
        is_guest = number > CUSTOMERS
        for day, items in _orders_of_one(random, products, is_guest=is_guest):
            time = START + timedelta(days=day, minutes=int(random.integers(8 * 60, 21 * 60)))
            visits.append((time, None if is_guest else str(number), items))
    visits.sort(key=lambda visit: visit[0])

    lines = []
    for order, (time, customer, items) in enumerate(visits, start=1001):
        lines += [(customer, order, item, time) for item in items]
    schema = {"user": pl.String, "order": pl.Int64, "item": pl.String, "timestamp": pl.Datetime("ms", "UTC")}
    return pl.DataFrame(lines, schema=pl.Schema(schema), orient="row"), products  # type: ignore[arg-type]


def _orders_of_one(
    random: np.random.Generator, products: pl.DataFrame, *, is_guest: bool
) -> list[tuple[int, list[str]]]:
    """The day and the items of each order. A customer shops in most weeks, and a guest once."""
    ids = products["item"].to_list()
    aisle_tastes = random.dirichlet(np.full(len(AISLES), 0.5))
    tastes = np.repeat(aisle_tastes, len(ids) // len(AISLES))
    tastes[ids.index(RISING)] *= 0.1
    tastes /= tastes.sum()
    days = [int(random.integers(DAYS))]
    due = {}
    if not is_guest:
        days = [day for day in range(random.integers(7), DAYS, 7) if random.random() < 0.7]
        due = {str(item): 0 for item in random.choice(list(RHYTHMS), 2, replace=False)}

    orders = []
    items: set[str] = set()
    for day in days:
        follow_ups = [FOLLOW_UPS[item] for item in sorted(items) if item in FOLLOW_UPS]
        items = {item for item in follow_ups if random.random() < FOLLOW_UP_CHANCE}
        items.add(ids[random.choice(len(ids), p=tastes)])
        for item in due:
            if day >= due[item]:
                items.add(item)
                due[item] = day + RHYTHMS[item]
        for bundle in BUNDLES:
            if items.intersection(bundle) and random.random() < BUNDLE_CHANCE:
                items.update(bundle)
        if day >= DAYS - RISING_DAYS and random.random() < RISING_CHANCE:
            items.add(RISING)
        orders.append((day, sorted(items)))
    return orders


def _products() -> pl.DataFrame:
    rows = []
    for aisle, names in AISLES.items():
        rows += [(name.replace(" ", "-"), name.capitalize(), aisle) for name in names.split(", ")]
    return pl.DataFrame(rows, schema=["item", "title", "aisle"], orient="row")
