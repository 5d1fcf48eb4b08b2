"""The three layouts in which GroupLens publishes MovieLens."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from contextrec.io.loading import load
from contextrec.io.tables import Source, Table, is_path

_EVENTS = ["user", "item", "rating", "timestamp"]
_GENRES_100K = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror Musical "
    "Mystery Romance Sci-Fi Thriller War Western"
).split()


class Folder(NamedTuple):
    """The tables of a MovieLens folder."""

    events: Table
    users: Table | None
    items: Table


def open_folder(source: Source) -> Folder | None:
    """Return the tables of a MovieLens folder, or None for any other source."""
    if not is_path(source):
        return None
    folder = Path(source).expanduser()
    if _holds(folder, "ratings.dat", "movies.dat"):
        return _open_1m(folder)
    if _holds(folder, "u.data", "u.item", "u.user"):
        return _open_100k(folder)
    if _holds(folder, "ratings.csv", "movies.csv"):
        return Folder(load(folder / "ratings.csv", "events"), users=None, items=load(folder / "movies.csv", "items"))
    return None


def _holds(folder: Path, *names: str) -> bool:
    return all((folder / name).is_file() for name in names)


def _open_1m(folder: Path) -> Folder:
    users = None
    if _holds(folder, "users.dat"):
        users = _load_as(folder / "users.dat", ["user", "gender", "age", "occupation", "zip"])
    movies = _load_as(folder / "movies.dat", ["item", "title", "genre"])
    return Folder(_load_as(folder / "ratings.dat", _EVENTS), users, movies)


def _open_100k(folder: Path) -> Folder:
    movies = _load_as(folder / "u.item", ["item", "title"])
    # The last columns hold a 0 or a 1 for each genre.
    flags = zip(movies.columns[-len(_GENRES_100K) :], _GENRES_100K, strict=False)
    genres = [pl.when(pl.col(column) == "1").then(pl.lit(genre)) for column, genre in flags]
    frame = movies.frame.select("item", "title", genre=pl.concat_str(genres, separator="|", ignore_nulls=True))
    users = _load_as(folder / "u.user", ["user", "age", "gender", "occupation", "zip"])
    return Folder(_load_as(folder / "u.data", _EVENTS), users, replace(movies, frame=frame))


def _load_as(file: Path, columns: list[str]) -> Table:
    """Load a file that has no header, and name its first columns."""
    table = load(file, "rows")
    frame = table.frame.rename(dict(zip(table.columns, columns, strict=False)))
    return replace(table, frame=frame, header=True, notes=[])
