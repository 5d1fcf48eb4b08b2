"""Finding and reading the items' titles and descriptions."""

import re
from collections import Counter
from enum import IntEnum

import numpy as np
import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import unknown
from contextrec.data.catalogue import PLACEHOLDERS
from contextrec.data.names import plain_name
from contextrec.io import roles
from contextrec.io.joined import Joined
from contextrec.io.options import ReadOptions
from contextrec.io.read_columns import as_texts, is_list
from contextrec.kernels.jit import Ints

SAMPLED_EVENTS = 20_000
LEAST_AGREEMENT = 0.8  # real exports rename products, and put remarks such as "damaged" in the name's place
LONGEST_TITLE = 100  # characters, on average
LEAST_ITEMS_TO_GUESS = 20
MOST_NAMESAKES = 5  # a few films are really called "Unknown"

_ITEM_WORDS = "item|lineitem|product|movie|film|book|song|track|article|business|game|video|hotel|app|anime|recipe"


class Header(IntEnum):
    """How strongly a header of the events suggests the item's title."""

    SILENT = 0
    """Such as `Bezeichnung`: only the values can tell."""
    VAGUE = 1
    """Such as `name` or `Description`, which could belong to the user, the order or a brand."""
    CLEAR = 2
    """Such as `title` or `Lineitem name`."""


def text_column(joined: Joined, role: str, options: ReadOptions) -> str | None:
    """Return the name of the column that holds the items' `title` or `text`, if there is one.

    Raises:
        DataError: Two columns of the items table could have the role.
    """
    if role in options.columns:
        return options.columns[role] or None
    if "item" in joined.sides:
        table = joined.sides["item"].table
        name = roles.match(role, table.columns, table.name)
        if name:
            return name
    # A `text` in the events is the review's, so only a title is looked for there.
    return _title_in_events(joined, options) if role == "title" else None


def item_texts(joined: Joined, name: str) -> list[str | None]:
    """Return each item's commonest text in a column. The elements of a list are joined into one text.

    Raises:
        DataError: There is no such column.
    """
    found = joined.item_column(name)
    if found is None:
        raise unknown_item_column(joined, "column", name)
    items, column = found
    if is_list(column):
        column = column.cast(pl.List(pl.String)).list.join(" ")
    commonest = _commonest_texts(items, column)
    texts = pl.repeat(None, len(joined.items), dtype=pl.String, eager=True)
    return texts.scatter(commonest["item"], commonest["text"]).to_list()


def item_titles(joined: Joined, name: str) -> list[str | None]:
    """Return each item's title. A word such as "unknown" that stands for many items is none, so their ids are used.

    Raises:
        DataError: There is no such column.
    """
    titles = item_texts(joined, name)
    counts = Counter(title for title in titles if title and title.lower() in PLACEHOLDERS)
    placeholders = {title for title, count in counts.items() if count > MOST_NAMESAKES}
    return [None if title in placeholders else title for title in titles]


def unknown_item_column(joined: Joined, kind: str, name: str) -> DataError:
    """Return the error for a name that neither the items table nor the events have."""
    tables = joined.tables_of("item")
    columns = [column for table in tables for column in table.columns]
    return DataError(unknown(kind, name, columns).within("{table}: {note}", table=tables[-1].name))


def _commonest_texts(items: Ints, column: pl.Series) -> pl.DataFrame:
    """One row for each `item` with a text: its commonest `text`, that text's `count`, and the `total` of its texts."""
    cells = pl.DataFrame({"item": items, "text": as_texts(column)}).drop_nulls()
    if np.bincount(items).max(initial=0) <= 1:
        return cells.with_columns(count=1, total=1)
    counts = cells.group_by("item", "text").len("count").with_columns(total=pl.col("count").sum().over("item"))
    return counts.sort("count", "text", descending=[True, False]).unique("item", keep="first")


def _title_in_events(joined: Joined, options: ReadOptions) -> str | None:
    """The column of the events that the item decides and that reads as a name, by the clearest header."""
    events = joined.events[0]
    table = events.table
    named = {table.find(name) for name in options.expected}
    headers = {}
    for column in table.frame:
        if column.name in events.roles.values() or column.dtype.is_nested():
            continue
        header = _header(column.name, item_column=events.roles["item"])
        if header == Header.CLEAR or (column.name not in named and _reads_as_names(column, header)):
            headers[column.name] = header
    if not headers:
        return None

    # Whole items are sampled, so that their rows can be compared with each other.
    items = joined.item[: table.frame.height]
    step = max(1, min(len(items) // SAMPLED_EVENTS, len(joined.items) // 100))
    rows = np.flatnonzero(items % step == 0)
    for name in sorted(headers, key=headers.__getitem__, reverse=True):
        if _names_the_item(_commonest_texts(items[rows], table.frame[name].gather(rows)), headers[name]):
            return name
    return None


def _header(name: str, item_column: str) -> Header:
    field = plain_name(name.rpartition(".")[2])
    own_word = re.escape(re.sub(r"(id|code|no)$", "", plain_name(item_column)))
    if field == "title" or re.search(rf"({_ITEM_WORDS}|^{own_word})s?(name|title)$", plain_name(name)):
        return Header.CLEAR
    return Header.VAGUE if field.endswith(("name", "title", "description")) else Header.SILENT


def _reads_as_names(column: pl.Series, header: Header) -> bool:
    """Whether the first cells are short texts with words in them, unlike numbers, dates, links and reviews."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    texts = as_texts(column.drop_nulls().head(200)).drop_nulls()
    wording = r"\p{L}{2}.* \p{L}{2}" if header == Header.SILENT else r"\p{L}"
    is_name = texts.str.contains(wording) & ~texts.str.contains("://", literal=True)
    return is_name.sum() > len(texts) / 2 and texts.str.len_chars().sum() <= LONGEST_TITLE * len(texts)


def _names_the_item(commonest: pl.DataFrame, header: Header) -> bool:
    """Whether each item keeps to a text of its own. The less the header says, the more the values must show."""
    items = commonest.height
    repeats = int(commonest["total"].sum()) - items
    agreeing = int(commonest["count"].sum()) - items
    if not items or agreeing < LEAST_AGREEMENT * repeats:
        return False
    if header == Header.CLEAR:
        return True
    # A category or a brand is decided by the item too, but many items share it.
    distinct_share = commonest["text"].n_unique() / items
    if header == Header.VAGUE:
        return repeats > 0 and distinct_share > 0.7
    return min(items, repeats) >= LEAST_ITEMS_TO_GUESS and distinct_share > 0.9
