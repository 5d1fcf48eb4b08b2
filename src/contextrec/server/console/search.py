"""Finding items by the words of their titles, or by their ids."""

from typing import TypeVar

import numpy as np
import polars as pl

from contextrec.data.catalogue import Catalogue
from contextrec.data.vocabulary import as_id
from contextrec.kernels.jit import Flags, Floats

ARTICLES = ("the", "a", "an")
MAX_WORDS = 12
# Letters that Unicode does not split into a plain letter and an accent.
PLAIN_LETTERS = {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "\u0131": "i"}

Texts = TypeVar("Texts", pl.Series, pl.Expr)


def as_words(texts: Texts) -> Texts:
    """Return each text as lower-case words without accents, with a space on both sides of every word."""
    lowercase = texts.str.normalize("NFKD").str.to_lowercase().str.replace_many(PLAIN_LETTERS)
    letters = lowercase.str.replace_all("[\u0300-\u036f'\u2019.]", "")  # accents, apostrophes and the dots of "E.T."
    return (" " + letters + " ").str.replace_all(r"[^\p{L}\p{N}\p{M}]+", " ")


def words_of(text: str) -> list[str]:
    """Return the words of what someone typed, in the form of `as_words`."""
    spaced: str = as_words(pl.Series([text])).item()
    return spaced.split()[:MAX_WORDS]


class ItemSearch:
    """An index of a catalogue's titles.

    Case, accents, punctuation and the order of words do not count, so "The Matrix" finds "Matrix, The (1999)".

    Args:
        catalogue: The items.
        popularity: How many people know each item. Items beyond its end are new, and count as unknown.
        earlier: The index of the same model's catalogue before an update. Only what changed is then indexed anew.
    """

    def __init__(self, catalogue: Catalogue, popularity: Floats, earlier: "ItemSearch | None" = None) -> None:
        self._items = catalogue.items
        self._titles = catalogue.titles
        items = pl.DataFrame(
            {
                "item": catalogue.items.series.str.to_lowercase(),
                "title": pl.Series(catalogue.titles or [None] * len(catalogue), dtype=pl.String),
                "popularity": np.pad(popularity, (0, len(catalogue) - len(popularity))),
            }
        ).with_row_index()
        parts = []
        if earlier is not None:
            unchanged = earlier._table.join(items, on=["index", "item", "title"], how="semi", nulls_equal=True)
            items = items.join(unchanged, on="index", how="anti")
            parts.append(unchanged)
        name = as_words(pl.col("title").str.replace(r"\s\(.*", ""))  # without a year or a second title
        without_articles = name.str.replace_many([f" {article} " for article in ARTICLES], [" "])
        # Sorting first lays the words out in memory in the order in which a search reads them.
        items = _most_popular_first(items)
        parts.append(items.with_columns(words=as_words(pl.col("title")), name=without_articles))
        self._table: pl.DataFrame = _most_popular_first(pl.concat(parts))

    def covers(self, catalogue: Catalogue) -> bool:
        """Return whether the index holds this catalogue's ids and titles, as it does after a change of prices."""
        return catalogue.items.ids == self._items.ids and catalogue.titles == self._titles

    def find(self, text: str, limit: int, shown: Flags | None = None) -> list[int]:
        """Return the indices of the items that match a text.

        Args:
            text: Words of a title, or an id. With none, every item matches.
            limit: The most items to return.
            shown: The items that may be returned, or None for all.

        Returns:
            The item with that very id, then the closest titles. Among equals, the most popular comes first.
        """
        item_id = as_id(text)
        table = self._table
        if shown is not None:
            table = table.filter(shown[table["index"].to_numpy()])
        if not item_id:
            return table["index"].head(limit).to_list()

        found = []
        exact = self._items.index(item_id)
        if exact >= 0 and (shown is None or shown[exact]):
            found.append(exact)
        found += table.filter(pl.col("item") == item_id.lower())["index"].to_list()
        found += _matching_titles(table, words_of(text), limit)
        found += table.filter(pl.col("item").str.starts_with(item_id.lower()))["index"].head(limit).to_list()
        return list(dict.fromkeys(found))[:limit]


def _most_popular_first(items: pl.DataFrame) -> pl.DataFrame:
    return items.sort("popularity", "index", descending=[True, False])


def _matching_titles(table: pl.DataFrame, typed: list[str], limit: int) -> list[int]:
    """The titles that hold all the words, from the closest kind of match to the loosest. They may repeat."""
    words = [word for word in typed if word not in ARTICLES] or typed
    if not words:
        return []

    def has_all(column: str, pattern: str) -> pl.Expr:
        return pl.all_horizontal(pl.col(column).str.contains(pattern.format(word), literal=True) for word in words)

    very_title = pl.col("words") == f" {' '.join(typed)} "
    no_other_words = has_all("name", " {} ") & (pl.col("name").str.len_chars() == len(f" {' '.join(words)} "))
    whole_words = has_all("words", " {} ")
    starts_of_words = has_all("words", " {}")
    parts_of_words = has_all("words", "{}")

    # The longest word is likely the rarest, so it leaves the least for the other checks.
    candidates = table.filter(pl.col("words").str.contains(max(words, key=len), literal=True))
    found: list[int] = []
    for match in (very_title, no_other_words, whole_words, starts_of_words, parts_of_words):
        found += candidates.filter(match)["index"].head(limit).to_list()
        if len(set(found)) >= limit:
            break
    return found
