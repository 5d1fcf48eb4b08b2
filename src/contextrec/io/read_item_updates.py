"""Checking rows of item updates against a catalogue, and applying a store's updates to a data set."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import Note, counted
from contextrec.data.catalogue import Catalogue, same_name
from contextrec.data.catalogue_edits import cells_of, edited
from contextrec.data.columns import Column, Kind
from contextrec.data.context import folded
from contextrec.data.dataset import Dataset
from contextrec.data.item_updates import (
    DESCRIPTION,
    TITLE,
    ColumnUpdates,
    ItemUpdates,
    Value,
    are_alike,
    is_same,
    merged,
)
from contextrec.data.names import plain_name
from contextrec.data.vocabulary import Vocabulary, as_id
from contextrec.io import roles, times
from contextrec.io.read_columns import LARGEST_EXACT
from contextrec.io.tables import Table
from contextrec.kernels.sparse import count_pairs
from contextrec.live.address import reopen

LONGEST_ID, LONGEST_NAME, LONGEST_TEXT = 1000, 200, 100_000
MOST_COLUMNS = 1000
DEEPEST_OBJECT = 10

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?")
_WANTED: dict[Kind, str] = {
    "text": "a text",
    "list": "a text or an array of texts",
    "number": "a number of up to 15 digits",
    "boolean": "true or false",
    "date": "a date such as 2020-01-31 or 2020-01-31T18:30",
}

Cells = dict[int, Any]
"""The values that were sent for one column, by the position of their row."""


def read_item_updates(
    rows: Sequence[Any], catalogues: Sequence[Catalogue], *, timezone: str, log: str, time: int
) -> ItemUpdates:
    """Check rows of an `item` and any columns, and give each value its column's type.

    Args:
        rows: The rows. Of two values for one cell, the later wins. None or a blank text empties a cell.
        catalogues: That of each model that is served, as it is now. The first decides names and types.
        timezone: The zone of dates with no offset.
        log: See `ItemUpdates.log`.
        time: The time of the update.

    Raises:
        SettingError: A row or a value cannot be used. The error's field starts with the row's position.
    """
    catalogue = catalogues[0]
    ids = [_item_id(row, position) for position, row in enumerate(rows)]
    indices = catalogue.items.indices(ids)
    is_new = indices < 0
    for other in catalogues[1:]:
        is_new |= other.items.indices(ids) < 0

    columns = {}
    for name, (spelling, sent) in _sent_columns(rows, catalogue).items():
        if _is_only_a_feature(catalogue, name):
            sent = {position: _as_feature_value(value) for position, value in sent.items()}
        kind = _kind(catalogue, name, sent)
        values = _typed(_flags_as_numbers(sent, catalogue.columns.get(name)), kind, spelling, timezone)
        positions = list({ids[position]: position for position in sent}.values())
        columns[name] = ColumnUpdates(
            kind=kind,
            items=[ids[position] for position in positions],
            values=[values[position] for position in positions],
            times=[time] * len(positions),
            replaced=[[old] for old in cells_of(catalogue, name, indices[positions])],
        )
    added = dict.fromkeys(ids[position] for position in np.flatnonzero(is_new).tolist())
    return ItemUpdates(log, time, list(added), columns)


def _refusal(position: int, column: str | None, text: str, code: str, **fields: Any) -> SettingError:
    note = Note(code, text, column=column, **fields).within("Row {row}: {note} Nothing was stored.", row=position)
    return SettingError(note, str(position) if column is None else f"{position}.{column}")


def _item_id(row: Any, position: int) -> str:
    if not isinstance(row, Mapping):
        raise _refusal(
            position, None, "It is no object. Give one such as {example}.", "bad_row", example='{"item": "a"}'
        )
    given = row.get("item")
    text = as_id(given) if type(given) in (str, int, float) else ""
    if not text or "\n" in text or len(text) > LONGEST_ID:
        problem = "Give its id as item: a number, or one line of 1 to {most} characters."
        raise _refusal(position, "item", problem, "bad_id", most=LONGEST_ID)
    return text


def _sent_columns(rows: Sequence[Mapping[str, Any]], catalogue: Catalogue) -> dict[str, tuple[str, Cells]]:
    """By each column's name in the catalogue: its name as it was first sent, and its values."""
    columns: dict[str, tuple[str, Cells]] = {}
    by_spelling: dict[str, Cells] = {}
    for position, row in enumerate(rows):
        for spelling, value in _fields(row):
            if spelling not in by_spelling:
                if not spelling or len(spelling) > LONGEST_NAME or spelling.startswith(":"):
                    text = "A column's name needs 1 to {most} characters, and must not start with a colon."
                    raise _refusal(position, None, text, "bad_column_name", most=LONGEST_NAME)
                name = _column_name(catalogue, spelling, others=list(columns))
                by_spelling[spelling] = columns.setdefault(name, (spelling, {}))[1]
                if name not in catalogue.columns and len(catalogue.columns.keys() | columns.keys()) > MOST_COLUMNS:
                    text = "Items can have {most:,} columns, and {column!r} would be one more."
                    raise _refusal(position, spelling, text, "too_many_columns", most=MOST_COLUMNS)
            by_spelling[spelling][position] = value
    return columns


def _fields(row: Mapping[str, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """All but the id. Each field of an object is a column with a dotted name, as in an items table."""
    for name, value in row.items():
        if isinstance(value, dict) and depth < DEEPEST_OBJECT:
            yield from _fields(value, f"{prefix}{name}.", depth + 1)
        elif prefix or name != "item":
            yield prefix + name, value


def _column_name(catalogue: Catalogue, spelling: str, others: list[str]) -> str:
    """Names are matched as in filters. `title` and `text` always work, whatever the items table calls the two."""
    if spelling in catalogue.columns:
        return spelling
    for name, header in ((TITLE, catalogue.title_header), (DESCRIPTION, catalogue.description_header)):
        if header is not None and same_name(header, spelling):
            return name
    for name in [*catalogue.columns, *catalogue.labels_by_feature, *others]:
        if same_name(name, spelling) and not name.startswith(":"):
            return name
    for name, role, header in ((TITLE, "title", catalogue.title_header), (DESCRIPTION, "text", None)):
        is_likely = header is None and plain_name(spelling) in roles.LIKELY[role]
        if is_likely or plain_name(spelling) in roles.CERTAIN[role]:
            return name
    return spelling


def _kind(catalogue: Catalogue, name: str, sent: Cells) -> Kind:
    """That of the column. A column with no value yet takes the type of the first that is sent."""
    if name in (TITLE, DESCRIPTION):
        return "text"
    filled = [value for value in sent.values() if value is not None and value != ""]
    has_lists = any(isinstance(value, list) for value in filled)
    column = catalogue.columns.get(name)
    if column is not None and len(column.items):
        return "list" if column.kind == "text" and has_lists else column.kind
    if _is_only_a_feature(catalogue, name):
        return "list" if has_lists else "text"
    if filled and isinstance(filled[0], bool):
        return "boolean"
    if filled and isinstance(filled[0], int | float):
        return "number"
    if filled and all(isinstance(value, str) and _ISO_DATE.fullmatch(value) for value in filled):
        return "date"
    return "list" if has_lists else "text"


def _is_only_a_feature(catalogue: Catalogue, name: str) -> bool:
    return name not in (TITLE, DESCRIPTION) and catalogue.is_only_a_feature(name)


def _as_feature_value(value: Any) -> Any:
    """A feature's values are texts, whatever they were read from."""
    return as_id(value) if isinstance(value, int | float) else value


def _flags_as_numbers(sent: Cells, column: Column | None) -> Cells:
    """A column of 0 and 1 also takes true and false, as a filter on it does."""
    if column is None or column.kind != "number" or not len(column.values) or bool not in map(type, sent.values()):
        return sent
    if not np.isin(column.values, (0, 1)).all():
        return sent
    return {position: int(value) if isinstance(value, bool) else value for position, value in sent.items()}


def _typed(sent: Cells, kind: Kind, column: str, timezone: str) -> dict[int, Value]:
    values: dict[int, Value] = {}
    moments: dict[str, int | None] = _moments(sent, timezone) if kind == "date" else {}
    for position, value in sent.items():
        if value is None or (isinstance(value, str) and not value.strip()):
            values[position] = None
        elif _is_as_stored(value, kind):
            values[position] = value
        elif kind == "date" and isinstance(value, str) and moments.get(value) is not None:
            values[position] = moments[value]
        elif kind == "text" and _is_text(value):
            values[position] = value.strip()
        elif kind == "list" and (_is_text(value) or (isinstance(value, list) and all(map(_is_text, value)))):
            parts = value.split("|") if isinstance(value, str) else value
            values[position] = [part.strip() for part in parts if part.strip()] or None
        elif isinstance(value, str) and not _is_text(value):
            text = "{column} has over {most:,} characters. Shorten it."
            raise _refusal(position, column, text, "text_too_long", most=LONGEST_TEXT)
        else:
            text = "{column} is {value}. Give {wanted}, or null to empty it."
            raise _refusal(position, column, text, "wrong_type", value=repr(value)[:100], wanted=_WANTED[kind])
    return values


def _is_as_stored(value: Any, kind: Kind) -> bool:
    if kind == "number":
        return type(value) in (int, float) and abs(value) < LARGEST_EXACT
    return kind == "boolean" and isinstance(value, bool)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= LONGEST_TEXT


def _moments(sent: Cells, timezone: str) -> dict[str, int | None]:
    """The milliseconds of each text that is a date, up to the first that looks like one and is none."""
    texts = list(dict.fromkeys(text for text in sent.values() if isinstance(text, str) and _ISO_DATE.fullmatch(text)))
    found: dict[str, int | None] = {}

    def parse(part: list[str]) -> bool:
        table = Table("", pl.DataFrame({"date": part}, schema={"date": pl.String}))
        try:
            found.update(zip(part, times.milliseconds(table, "date", timezone).to_list(), strict=True))
        except DataError:  # halving finds the text at fault
            half = len(part) // 2
            return half > 0 and parse(part[:half]) and parse(part[half:])
        return True

    if texts:
        parse(texts)
    return found


def with_item_updates(data: Dataset) -> Dataset:
    """Return the data set with the items and cells of the live stores that it was read from.

    An update stands unless the items table has moved on since, to a value that no update has replaced.
    """
    if data.live is None:
        return data
    log = []
    for name in data.live.paths:
        with closing(reopen(name)) as store:
            if entries := store.item_updates():
                log.append(merged([ItemUpdates.from_json(entry.body) for entry in entries]))
    if not log:
        return data
    log.sort(key=lambda updates: updates.time)
    catalogue, applied, outdated = data.catalogue, 0, 0
    for updates in log:
        standing = {name: _standing(data.catalogue, name, column) for name, column in updates.columns.items()}
        catalogue = edited(catalogue, replace(updates, columns=standing)).catalogue
        applied += sum(len(column.items) for column in standing.values())
        outdated += sum(len(column.items) - len(standing[name].items) for name, column in updates.columns.items())

    text = "Live item updates: {cells} set, {items} added."
    if outdated:
        text += " The items table has newer values for {outdated}."
    note = Note(
        "item_updates",
        text,
        cells=counted(applied, "cell"),
        items=counted(len(catalogue) - len(data.catalogue), "item"),
        outdated=counted(outdated, "cell"),
    )
    taken = {updates.log: updates.time for updates in log}
    items = Vocabulary.of(catalogue.items.ids)
    return replace(
        data,
        catalogue=_with_sorted_labels(catalogue.take(items)),
        item=items.indices(data.items.ids)[data.item],
        live=replace(data.live, item_updates=taken),
        notes=[*data.notes, note],
    )


def _standing(catalogue: Catalogue, name: str, updates: ColumnUpdates) -> ColumnUpdates:
    column = catalogue.columns.get(name)
    if column is not None and len(column.items) and not are_alike(column.kind, updates.kind):
        return updates.take([])
    in_table = cells_of(catalogue, name, catalogue.items.indices(updates.items))
    cells = []
    for cell, value in enumerate(in_table):
        if value is None or any(is_same(value, known) for known in [updates.values[cell], *updates.replaced[cell]]):
            cells.append(cell)
    return updates.take(cells)


def _with_sorted_labels(catalogue: Catalogue) -> Catalogue:
    """Leave the labels as reading a table would: in order, and each with an item."""
    labels, features = catalogue.labels, catalogue.features
    used = np.flatnonzero(features.column_sums()).tolist()
    used.sort(key=lambda label: (labels[label][0], folded(labels[label][1])))
    places = np.zeros(len(labels), np.int32)
    places[used] = np.arange(len(used))
    renumbered, _ = count_pairs(features.rows(), places[features.indices], len(catalogue), len(used))
    return replace(catalogue, labels=[labels[label] for label in used], features=renumbered)
