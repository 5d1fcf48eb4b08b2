"""Reading the items' features: columns of categories, of lists, or of 0 and 1."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from contextrec.data.catalogue import PLACEHOLDERS
from contextrec.data.context import folded
from contextrec.io import cells
from contextrec.io.joined import Joined
from contextrec.io.options import ReadOptions
from contextrec.io.read_columns import as_declared, elements, is_list, split_values
from contextrec.io.read_titles import unknown_item_column
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import Sparse, count_pairs

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}


class FeatureValue(NamedTuple):
    """A value of a feature, with items that have it."""

    text: str
    items: Ints


def read_features(joined: Joined, options: ReadOptions) -> tuple[list[tuple[str, str]], Sparse]:
    """Return the labels, which are (feature, value) pairs, and the items x labels matrix of ones.

    Raises:
        DataError: No column holds one of the features that `options` names.
    """
    spellings: dict[tuple[str, str], list[FeatureValue]] = defaultdict(list)
    for feature in options.features:
        for value in _feature_values(joined, feature, options):
            if folded(value.text) not in PLACEHOLDERS:
                spellings[feature, folded(value.text)].append(value)

    labels, items_by_label = [], []
    for (feature, _), values in sorted(spellings.items()):
        labels.append((feature, min(value.text for value in values)))
        items_by_label.append(np.concatenate([value.items for value in values]))
    item = np.concatenate([*items_by_label, np.zeros(0, np.int32)])
    label = np.repeat(np.arange(len(labels)), [len(items) for items in items_by_label])
    counts, _ = count_pairs(item, label, len(joined.items), len(labels))
    return labels, counts.with_values(counts.values > 0)


def _feature_values(joined: Joined, feature: str, options: ReadOptions) -> list[FeatureValue]:
    found = joined.item_column(feature)
    if found is None:
        return _one_hot_values(joined, feature, options)
    items, column = found
    column = as_declared(column)
    if is_list(column):  # its elements are whole values already, whatever marks they hold
        return _distinct_cells(*elements(items, column))
    distinct = _distinct_cells(items, column)
    texts = [cell.text for cell in distinct]
    if _are_flags(texts):
        return [FeatureValue(feature, cell.items) for cell in distinct if _FLAGS[folded(cell.text)]]
    cells_with_parts = zip(distinct, split_values(texts), strict=True)
    return [FeatureValue(part, cell.items) for cell, parts in cells_with_parts for part in parts]


def _distinct_cells(items: Ints, column: pl.Series) -> list[FeatureValue]:
    if column.is_empty():
        return []
    codes, texts = cells.coded(column)
    pairs, _ = distinct_rows(np.stack([codes, items]).T)
    items_by_code = np.split(pairs[:, 1], np.flatnonzero(np.diff(pairs[:, 0])) + 1)
    return [FeatureValue(*pair) for pair in zip(texts, items_by_code, strict=True)]


def _are_flags(values: Iterable[object]) -> bool:
    return all(folded(value) in _FLAGS for value in values)


def _one_hot_values(joined: Joined, feature: str, options: ReadOptions) -> list[FeatureValue]:
    """A feature that no column is named for has one column of 0 and 1 for each of its values."""
    table = joined.tables_of("item")[-1]
    used = {*map(table.find, options.expected), *joined.events[0].roles.values()}
    flags = {}
    for column in table.frame:
        if column.name not in used and _are_flags(column.head(50)):
            found = cells.coded(column)
            if _are_flags(found.texts):
                flags[column.name] = found.lookup([_FLAGS[folded(text)] for text in found.texts]) > 0

    # Where some columns are named like `genre_Comedy`, the other flags are not genres.
    prefix = re.compile(rf"{re.escape(feature.removesuffix('s'))}s?[\W_]+", re.IGNORECASE)
    flags = {name: is_set for name, is_set in flags.items() if prefix.match(name)} or flags
    if len(flags) < 2:
        raise unknown_item_column(joined, "feature column", feature)
    items = joined.sides["item"].index if "item" in joined.sides else joined.item[: table.frame.height]
    return [FeatureValue(prefix.sub("", name, count=1), items[is_set]) for name, is_set in flags.items()]
