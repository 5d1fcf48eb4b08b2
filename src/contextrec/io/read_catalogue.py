"""Titles, texts and features, from the items table or from the events."""

import re

import numpy as np
import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import unknown
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import folded
from contextrec.data.feedback import plain_name
from contextrec.io import cells, roles
from contextrec.io.joined import Joined
from contextrec.io.options import ReadOptions
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import count_pairs

PLACEHOLDERS = frozenset({"", "(no genres listed)", "unknown", "none", "-", "?"})
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"|([^,\s][^,]*)""")

Tagged = list[tuple[Ints, str]]
"""Values, each with the items that have it."""


def read_catalogue(joined: Joined, options: ReadOptions) -> Catalogue:
    found: dict[tuple[str, str], tuple[str, list[Ints]]] = {}
    for name in options.features:
        for items, value in _values(joined, name, options):
            if folded(value) not in PLACEHOLDERS:
                spelling, holders = found.get((name, folded(value)), (value, []))
                holders.append(items)
                found[name, folded(value)] = min(spelling, value), holders
    keys = sorted(found)
    groups = [np.concatenate(found[key][1]) for key in keys]
    item = np.concatenate([*groups, np.zeros(0, np.int32)])
    label = np.repeat(np.arange(len(keys)), [len(group) for group in groups])
    features, _ = count_pairs(item, label, len(joined.items), len(keys))
    labels = [(key[0], found[key][0]) for key in keys]
    return Catalogue(joined.items, prose(joined, "title", options), labels, features.with_values(features.values > 0))


def prose(joined: Joined, role: str, options: ReadOptions) -> list[str | None] | None:
    """Each item's title or text."""
    name = options.columns.get(role)
    if name is None:
        table, taken = joined.tables_of("item")[-1], joined.events[0].roles.values()
        # In the events, a bare "name" or "text" is as likely the user's or the review's.
        free = [
            column
            for column in table.columns
            if "item" in joined.sides
            or (column not in taken and role == "title" and plain_name(column) in roles.CERTAIN[role])
        ]
        name = roles.match(role, free, table.name)
    if not name:
        return None
    if (found := joined.item_column(name)) is None:
        raise DataError(f"{joined.tables_of('item')[-1].name}: {unknown('column', name, _columns(joined))}")
    frame = pl.DataFrame({"item": found[0], "text": found[1].cast(pl.String).str.strip_chars().replace("", None)})
    texts: list[str | None] = [None] * len(joined.items)
    for item, text in frame.group_by("item").agg(pl.col("text").min()).iter_rows():
        texts[item] = text
    return texts


def _columns(joined: Joined) -> list[str]:
    return [column for table in joined.tables_of("item") for column in table.columns]


def _values(joined: Joined, name: str, options: ReadOptions) -> Tagged:
    if (found := joined.item_column(name)) is None:
        return _one_hot(joined, name, options)
    items, column = found
    if isinstance(column.dtype, pl.List | pl.Array):
        column = column.cast(pl.List(pl.String)).list.join("|")
    codes, texts = cells.coded(column)
    pairs, _ = distinct_rows(np.stack([codes, items]).T)
    holders = np.split(pairs[:, 1], np.flatnonzero(np.diff(pairs[:, 0])) + 1)
    if {folded(text) for text in texts} <= _FLAGS.keys():
        return [(held, name) for held, text in zip(holders, texts, strict=True) if _FLAGS[folded(text)]]
    return [(held, value) for held, values in zip(holders, split_values(texts), strict=True) for value in values]


def split_values(texts: list[str]) -> list[list[str]]:
    """A pipe and list brackets always part values. A comma or a semicolon does if its parts recur."""

    def parted(marks: str) -> list[list[str]]:
        return [
            ["".join(groups).strip() for groups in _QUOTED.findall(text[1:-1])]
            if text[:1] + text[-1:] == "[]"
            else [part.strip() for part in re.split(marks, text)]
            for text in texts
        ]

    plain, eager = parted(r"\|"), parted(r"[|;]|,(?!\d{3})")
    pieces = [folded(value) for values in eager for value in values]
    cut = len(pieces) - sum(map(len, plain))
    return eager if cut and len(pieces) - len(set(pieces)) >= cut else plain


def _one_hot(joined: Joined, name: str, options: ReadOptions) -> Tagged:
    """A feature that no column is named for: one column of 0 and 1 for each value."""
    table = joined.tables_of("item")[-1]
    used = {*map(table.find, options.expected), *joined.events[0].roles.values()}
    flags = {}
    for column in table.columns:
        if column not in used and {folded(cell) for cell in table.frame[column].head(50)} <= _FLAGS.keys():
            found = cells.coded(table.frame[column])
            if {folded(text) for text in found.texts} <= _FLAGS.keys():
                flags[column] = found.lookup([_FLAGS[folded(text)] for text in found.texts]) > 0
    prefix = re.compile(rf"{re.escape(name.removesuffix('s'))}s?[\W_]+", re.IGNORECASE)
    flags = {column: held for column, held in flags.items() if prefix.match(column)} or flags
    if len(flags) < 2:
        raise DataError(f"{table.name}: {unknown('feature column', name, _columns(joined))}")
    items = joined.sides["item"].index if "item" in joined.sides else joined.item[: table.frame.height]
    return [(items[held], prefix.sub("", column, count=1)) for column, held in flags.items()]
