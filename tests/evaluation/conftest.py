from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def orders():
    """Half a year of a small shop. A fifth of the orders are guests', and what people buy depends on the hour."""
    random, rows = np.random.default_rng(0), []
    for number in range(600):
        user, time = int(random.integers(40)), datetime(2024, 1, 1) + timedelta(hours=7 * number)
        name = None if random.random() < 0.2 else f"u{user}"
        first = 5 * (user % 4) + 20 * (time.hour // 12)
        items = (first + random.geometric(0.2, size=random.integers(1, 7))) % 40
        rows += [(name, f"i{item}", number, time) for item in np.unique(items)]
    return pl.DataFrame(rows, schema=["user", "item", "order", "timestamp"], orient="row")
