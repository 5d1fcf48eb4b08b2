"""Applying item updates to a catalogue.

The result shares all that did not change. What did is copied as whole arrays, with no step in Python for each item.
"""

import re
from typing import NamedTuple

import numpy as np

from contextrec.data.catalogue import PLACEHOLDERS, Catalogue
from contextrec.data.columns import Column, Texts
from contextrec.data.context import folded
from contextrec.data.item_updates import DESCRIPTION, TITLE, ColumnUpdates, ItemUpdates, Value, are_alike
from contextrec.data.row_edits import padded_rows, with_rows
from contextrec.data.vocabulary import as_id
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import Sparse, offsets

_FLAGS = {"true": True, "1": True, "false": False, "0": False}


class Edited(NamedTuple):
    """A catalogue after some updates."""

    catalogue: Catalogue
    reworded: Ints
    """The items that were added or got another title, description or feature, in ascending order."""
    changed: dict[str, Ints]
    """For each column with new values, their items in ascending order."""


def edited(catalogue: Catalogue, updates: ItemUpdates) -> Edited:
    """Apply updates. Items keep their indices, and added ones come after them.

    A cell is passed over if its item is unknown, or if its column has another type by now.
    """
    old_size = len(catalogue)
    known = (catalogue.items.indices(updates.added) >= 0).tolist()
    added = [item for item, is_known in zip(updates.added, known, strict=True) if not is_known]
    if added:
        catalogue = _with_items(catalogue, added)

    reworded = [np.arange(old_size, len(catalogue))]
    changed = {}
    for name, column in updates.columns.items():
        items, values = _changed_cells(catalogue, name, column)
        if not values:
            continue
        feature = None if name in (TITLE, DESCRIPTION) else catalogue.feature_named(name)
        if name == TITLE:
            catalogue = _with_titles(catalogue, items, values)
        elif name == DESCRIPTION:
            descriptions = catalogue.descriptions or Texts.of([]).padded(len(catalogue))
            catalogue = catalogue.changed(descriptions=descriptions.with_texts(items, values))
        elif not catalogue.is_only_a_feature(name):  # a column of just these cells would hide the other items' values
            old = catalogue.columns.get(name)
            if old is None or not len(old.items):
                old = Column.empty(column.kind)
            catalogue = catalogue.changed(columns=catalogue.columns | {name: old.with_cells(items, values)})
            changed[name] = items
        if feature is not None:
            catalogue = _with_feature(catalogue, feature, items, values)
        if feature is not None or name in (TITLE, DESCRIPTION):
            reworded.append(items)
    return Edited(catalogue, np.unique(np.concatenate(reworded)), changed)


def cells_of(catalogue: Catalogue, name: str, items: Ints) -> list[Value]:
    """Return what some items hold under one of the names of `ItemUpdates`. The index -1 holds nothing."""
    if name in (TITLE, DESCRIPTION):
        texts = catalogue.titles if name == TITLE else catalogue.descriptions
        return [texts[item] if texts and item >= 0 else None for item in items.tolist()]
    if name in catalogue.columns:
        return catalogue.columns[name].plain_cells(items)
    return [None] * len(items)


def _changed_cells(catalogue: Catalogue, name: str, updates: ColumnUpdates) -> tuple[Ints, list[Value]]:
    """The items, in ascending order, with their new values. Shops often send whole rows of which little is new."""
    column = catalogue.columns.get(name)
    if column is not None and len(column.items) and not are_alike(column.kind, updates.kind):
        return np.zeros(0, np.int32), []
    items = catalogue.items.indices(updates.items)
    places = np.argsort(items)
    places = places[items[places] >= 0]
    values = [updates.values[place] for place in places.tolist()]
    # An empty cell may stand for a feature that came from the events, so emptying it is a change.
    old_values = cells_of(catalogue, name, items[places])
    differs = [old is None or old != new for old, new in zip(old_values, values, strict=True)]
    changed_values = [value for value, is_new in zip(values, differs, strict=True) if is_new]
    return items[places][np.array(differs, np.bool_)], changed_values


def _with_items(catalogue: Catalogue, added: list[str]) -> Catalogue:
    size = len(catalogue) + len(added)
    longer = catalogue.changed(
        items=catalogue.items.with_ids(added),
        titles=None if catalogue.titles is None else catalogue.titles + [None] * len(added),
        features=padded_rows(catalogue.features, size),
        descriptions=None if catalogue.descriptions is None else catalogue.descriptions.padded(size),
    )
    longer.remember(names=catalogue.names + added)
    return longer


def _with_titles(catalogue: Catalogue, items: Ints, values: list[str | None]) -> Catalogue:
    titles: list[str | None] = catalogue.titles.copy() if catalogue.titles else [None] * len(catalogue)
    names = catalogue.names.copy()
    for item, title in zip(items.tolist(), values, strict=True):
        titles[item] = title
        names[item] = title or catalogue.items.ids[item]
    retitled = catalogue.changed(titles=titles)
    retitled.remember(names=names)
    return retitled


def _with_feature(catalogue: Catalogue, feature: str, items: Ints, values: list[Value]) -> Catalogue:
    """A value that no item had becomes a label after all others."""
    labels, label_of = catalogue.labels.copy(), catalogue.values_of(feature).copy()
    is_flag = list(label_of) == [folded(feature)]
    old_rows = catalogue.features.take(items)
    rows = []
    for place, value in enumerate(values):
        row = {label for label in old_rows.indices[old_rows.row(place)].tolist() if labels[label][0] != feature}
        for text in _feature_values(feature, value, label_of, is_flag=is_flag):
            key = folded(text)
            if key in PLACEHOLDERS:
                continue
            if key not in label_of:
                label_of[key] = len(labels)
                labels.append((feature, text))
            row.add(label_of[key])
        rows.append(sorted(row))

    indices = np.array([label for row in rows for label in row], np.uint32)
    lengths = np.array([len(row) for row in rows])
    new_rows = Sparse(offsets(lengths), indices, np.ones(len(indices), np.float32), len(labels))
    changed = catalogue.changed(labels=labels, features=with_rows(catalogue.features, items, new_rows))
    changed.remember(labels_by_feature=catalogue.labels_by_feature | {feature: label_of})
    return changed


def _feature_values(feature: str, value: Value, known: dict[str, int], *, is_flag: bool) -> list[str]:
    """Pipes always divide a text. Commas and semicolons do if the whole is no known value, and a part is."""
    if value is None:
        return []
    if isinstance(value, list):
        return value
    if isinstance(value, bool):
        return [feature] if value else []
    if is_flag and folded(as_id(value)) in _FLAGS:
        return [feature] if _FLAGS[folded(as_id(value))] else []
    texts: list[str] = []
    for whole in as_id(value).split("|"):
        parts = re.split(r";|,(?!\d{3})", whole)
        is_several = folded(whole) not in known and any(folded(part) in known for part in parts)
        texts += parts if is_several else [whole]
    return [text.strip() for text in texts]
