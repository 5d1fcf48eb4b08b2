"""The three layouts in which GroupLens publishes MovieLens."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from contextrec.io.loading import load
from contextrec.io.tables import Source, Table, is_path

_EVENTS = ["user", "item", "rating", "timestamp"]
_GENRES_100K = [
    "unknown",
    "Action",
    "Adventure",
    "Animation",
    "Children's",
    "Comedy",
    "Crime",
    "Documentary",
    "Drama",
    "Fantasy",
    "Film-Noir",
    "Horror",
    "Musical",
    "Mystery",
    "Romance",
    "Sci-Fi",
    "Thriller",
    "War",
    "Western",
]


class Folder(NamedTuple):
    events: Table
    users: Table | None
    items: Table


def open_folder(source: Source) -> Folder | None:
    """The tables of a MovieLens folder, or None for any other source."""
    if not is_path(source):
        return None
    folder = Path(source).expanduser()

    def has(*names: str) -> bool:
        return all((folder / name).is_file() for name in names)

    def named(file: str, columns: list[str]) -> Table:
        table = load(folder / file, "rows")
        frame = table.frame.rename(dict(zip(table.columns, columns, strict=False)))
        return replace(table, frame=frame, header=True, notes=[])

    if has("ratings.dat", "movies.dat"):
        users = named("users.dat", ["user", "gender", "age", "occupation", "zip"]) if has("users.dat") else None
        return Folder(named("ratings.dat", _EVENTS), users, named("movies.dat", ["item", "title", "genre"]))
    if has("u.data", "u.item", "u.user"):
        films = named("u.item", ["item", "title"])
        flags = zip(films.columns[-len(_GENRES_100K) :], _GENRES_100K, strict=False)
        genres = [pl.when(pl.col(column) == "1").then(pl.lit(genre)) for column, genre in flags]
        frame = films.frame.select("item", "title", genre=pl.concat_str(genres, separator="|", ignore_nulls=True))
        users = named("u.user", ["user", "age", "gender", "occupation", "zip"])
        return Folder(named("u.data", _EVENTS), users, replace(films, frame=frame))
    if has("ratings.csv", "movies.csv"):
        return Folder(load(folder / "ratings.csv", "events"), None, load(folder / "movies.csv", "items"))
    return None
