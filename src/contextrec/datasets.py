"""Data to try things on: MovieLens, found or downloaded, and two small synthetic sets."""

import os
from pathlib import Path

import polars as pl

from contextrec.core.errors import DataError, SettingError, StorageError
from contextrec.core.notes import unknown
from contextrec.data.dataset import Dataset
from contextrec.io.reader import read
from contextrec.io.synthetic import demo_tables
from contextrec.io.synthetic_shop import shop_tables, with_context

BASE_URL = "https://files.grouplens.org/datasets/movielens/"
CHECKSUMS = {
    "ml-100k": "md5:0e33842e24a9c977be4e0107933c0723",
    "ml-1m": "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "ml-latest-small": "sha256:696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
}


def folder(name: str = "ml-1m") -> Path:
    """Return a MovieLens folder: under `CONTEXTREC_DATA`, or else in the user's cache, downloaded once.

    MovieLens belongs to GroupLens. Its terms are in the README of each folder.

    Args:
        name: `ml-100k`, `ml-1m` or `ml-latest-small`.

    Raises:
        SettingError: The name is unknown.
        DataError: The download failed, or its checksum is wrong.
    """
    name = name if str(name).startswith("ml-") else f"ml-{name}"
    if name not in CHECKSUMS:
        raise SettingError(unknown("data set", name, CHECKSUMS))
    root = os.environ.get("CONTEXTREC_DATA")
    if root and Path(root, name).is_dir():
        return Path(root, name)
    import pooch

    cache = Path(pooch.os_cache("contextrec"))
    url = f"{BASE_URL}{name}.zip"
    unzip = pooch.Unzip(extract_dir=f"{name}.unpacked")
    try:
        pooch.retrieve(url, known_hash=CHECKSUMS[name], fname=f"{name}.zip", path=cache, processor=unzip)
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if "hash" in str(error) else type(error).__name__
        text = "Cannot get {url} ({cause}). Unpack it into a folder, and point CONTEXTREC_DATA there."
        raise DataError(text, code="download_failed", url=url, cause=cause) from None
    return cache / f"{name}.unpacked" / name


def movielens(name: str = "ml-1m") -> Dataset:
    """Return a MovieLens data set, with age band and gender as context where they are published.

    Args:
        name: `ml-100k`, `ml-1m` or `ml-latest-small`.

    Raises:
        SettingError: The name is unknown.
        DataError: The download failed, or its checksum is wrong.
    """
    return read(folder(name))


def demo(seed: int = 0) -> Dataset:
    """Return synthetic film ratings, with planted effects of companion, age and gender.

    Args:
        seed: The same seed gives the same data.

    Example:
        >>> import contextrec as cr
        >>> [key.name for key in cr.datasets.demo().context.keys]
        ['companion', 'age', 'gender']
    """
    events, users, items = demo_tables(seed)
    return read(events, users=users, items=items, context=["companion", "age", "gender"], features=["genre"])


def shop(seed: int = 0, *, context: bool = False) -> Dataset:
    """Return a synthetic grocery's orders, which support every scenario.

    Customers reorder some items in a rhythm, some items are bought together or one after the other, and one is
    rising. Some orders are guests'. Products have an `aisle`, a `brand`, a `price` and `in_stock`.

    Args:
        seed: The same seed gives the same data.
        context: Add each order's `weather` and each customer's `household`, which both bear on the aisle.

    Example:
        >>> import contextrec as cr
        >>> cr.fit(cr.datasets.shop(), scenario="cart").recommend(cart=["flour"])[0].title
        'Yeast'
    """
    lines, products = shop_tables(seed)
    if not context:
        return read(lines, items=products, features=["aisle"])
    lines, customers = with_context(lines, products, seed)
    return read(lines, users=customers, items=products, context=["weather", "household"], features=["aisle"])


def write_demo(folder: str | os.PathLike[str]) -> None:
    """Write the demo's tables as ratings.csv, users.csv and films.csv.

    Args:
        folder: Where to write them. It is made if it is missing.

    Raises:
        StorageError: One of the files exists already, or cannot be written.
    """
    ratings, users, films = demo_tables()
    _write_tables(folder, {"ratings.csv": ratings, "users.csv": users, "films.csv": films})


def write_shop(folder: str | os.PathLike[str]) -> None:
    """Write the synthetic shop as a shop would export it: orders.csv, products.csv and customers.csv.

    Args:
        folder: Where to write them. It is made if it is missing.

    Raises:
        StorageError: One of the files exists already, or cannot be written.
    """
    lines, products = shop_tables()
    lines, customers = with_context(lines, products)
    date = pl.col("timestamp").dt.strftime("%Y-%m-%d %H:%M")
    tables = {
        "orders.csv": lines.select(order_id="order", customer_id="user", sku="item", date=date, weather="weather"),
        "products.csv": products.rename({"item": "sku"}),
        "customers.csv": customers.rename({"user": "customer_id"}),
    }
    _write_tables(folder, tables)


def _write_tables(folder: str | os.PathLike[str], tables: dict[str, pl.DataFrame]) -> None:
    paths = [Path(folder, name) for name in tables]
    for path in paths:
        if path.exists():
            raise StorageError("{path} exists already. Name another folder.", code="file_exists", path=path)
    try:
        Path(folder).mkdir(exist_ok=True)
        for path, table in zip(paths, tables.values(), strict=True):
            table.write_csv(path)
    except OSError as error:
        text = "Cannot write to {folder}: {cause}. Name another folder."
        raise StorageError(text, code="cannot_write", folder=folder, cause=error.strerror) from None
