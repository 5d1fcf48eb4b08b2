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

BRANDS = ("Acorn", "Bluebell", "Corner Shop", "Daisy")
USUAL_PRICES = {"Breakfast": 3, "Dinner": 3, "Baking": 4, "Home": 4, "Garden": 8, "Drinks": 2}
OUT_OF_STOCK = ("jam", "salsa", "vanilla", "foil", "twine", "cider")
WEATHER_OF_AISLE = {"Garden": "sunny", "Drinks": "sunny", "Baking": "rainy", "Home": "cold", "Dinner": "cold"}
"""The weather in which an order from this aisle tends to be placed."""
HOUSEHOLD_OF_AISLE = {"Baking": "family", "Dinner": "family", "Garden": "couple", "Home": "couple", "Drinks": "single"}
"""The household of a customer who buys most from this aisle, apart from breakfast."""
WEATHER_CHANCE = 0.7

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


def with_context(lines: pl.DataFrame, products: pl.DataFrame, seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the lines with each order's `weather`, and a table of the customers with their `household`."""
    random = np.random.default_rng(seed)
    telling = lines.join(products, on="item").filter(pl.col("aisle").is_in(list(WEATHER_OF_AISLE)))
    main_aisle = pl.col("aisle").mode().sort().first()
    aisle_of_order = dict(telling.group_by("order").agg(main_aisle).iter_rows())
    weathers = sorted(set(WEATHER_OF_AISLE.values()))
    weather_of_order = {}
    for order in lines["order"].unique(maintain_order=True):
        if order in aisle_of_order and random.random() < WEATHER_CHANCE:
            weather_of_order[order] = WEATHER_OF_AISLE[aisle_of_order[order]]
        else:
            weather_of_order[order] = str(random.choice(weathers))

    households = main_aisle.replace_strict(HOUSEHOLD_OF_AISLE)
    customers = telling.drop_nulls("user").group_by("user").agg(household=households).sort("user")
    return lines.with_columns(weather=pl.col("order").replace_strict(weather_of_order)), customers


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
    random = np.random.default_rng(0)  # the products are the same under every seed
    rows = []
    for aisle, names in AISLES.items():
        for name in names.split(", "):
            item = name.replace(" ", "-")
            price = round(USUAL_PRICES[aisle] * random.uniform(0.4, 1.8), 1) - 0.01
            brand = str(random.choice(BRANDS))
            rows.append((item, name.capitalize(), aisle, brand, round(price, 2), item not in OUT_OF_STOCK))
    return pl.DataFrame(rows, schema=["item", "title", "aisle", "brand", "price", "in_stock"], orient="row")
