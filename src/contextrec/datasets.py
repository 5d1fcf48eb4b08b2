"""Data to try things on: MovieLens, found or downloaded, and a small synthetic set."""

import os
from pathlib import Path

from contextrec.core.errors import DataError, SettingError, StorageError
from contextrec.core.notes import unknown
from contextrec.data.dataset import Dataset
from contextrec.io.reader import read
from contextrec.io.synthetic import demo_tables

BASE_URL = "https://files.grouplens.org/datasets/movielens/"
CHECKSUMS = {
    "ml-100k": "md5:0e33842e24a9c977be4e0107933c0723",
    "ml-1m": "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "ml-latest-small": "sha256:696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
}


def folder(name: str = "ml-1m") -> Path:
    """The data set's folder under `CONTEXTREC_DATA`, or else in the user's cache, downloaded once.

    MovieLens belongs to GroupLens. Its terms are in the README of each folder.
    """
    name = name if str(name).startswith("ml-") else f"ml-{name}"
    if name not in CHECKSUMS:
        raise SettingError(unknown("data set", name, CHECKSUMS))
    if (root := os.environ.get("CONTEXTREC_DATA")) and Path(root, name).is_dir():
        return Path(root, name)
    import pooch

    cache, url = Path(pooch.os_cache("contextrec")), f"{BASE_URL}{name}.zip"
    try:
        pooch.retrieve(url, CHECKSUMS[name], f"{name}.zip", cache, pooch.Unzip(extract_dir=f"{name}.unpacked"))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if "hash" in str(error) else type(error).__name__
        raise DataError(
            f"Cannot get {url} ({cause}). Unpack it into a folder, and point CONTEXTREC_DATA there."
        ) from None
    return cache / f"{name}.unpacked" / name


def movielens(name: str = "ml-1m") -> Dataset:
    """`ml-100k`, `ml-1m` or `ml-latest-small`, with age band and gender as context where they are published."""
    return read(folder(name))


def demo(seed: int = 0) -> Dataset:
    """Synthetic film ratings, with planted effects of companion, age and gender."""
    events, users, items = demo_tables(seed)
    return read(events, users=users, items=items, context=["companion", "age", "gender"], features=["genre"])


def write_demo(folder: str | os.PathLike[str]) -> None:
    """The demo's tables as ratings.csv, users.csv and films.csv. No file is written over."""
    paths = [Path(folder, f"{name}.csv") for name in ("ratings", "users", "films")]
    if taken := [path for path in paths if path.exists()]:
        raise StorageError(f"{taken[0]} exists already. Name another folder.")
    try:
        Path(folder).mkdir(exist_ok=True)
        for path, table in zip(paths, demo_tables(), strict=True):
            table.write_csv(path)
    except OSError as error:
        raise StorageError(f"Cannot write to {folder}: {error.strerror}. Name another folder.") from None
