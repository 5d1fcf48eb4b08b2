"""Nested values as flat columns: an object's fields get dotted names, and a list of items gives a row for each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from contextrec.core.errors import CapacityError, DataError
from contextrec.core.notes import Note, counted, some
from contextrec.data.names import plain_name
from contextrec.io import roles
from contextrec.io.tables import Table, check_width, distinct_names

MAX_DEPTH = 100
MAX_FIELDS = 1_000  # an object with more is a mapping whose keys are data, and stays one column
_LARGEST_EXACT_FLOAT = 2**53
_SCALAR_TYPES = (str, int, float, bytes, date, Decimal, np.generic)
_ITEM_LIST_NAME = re.compile(r"(line|order|cart|basket)?(items|products|lines)|cart|basket|contents")


def too_deep(name: str) -> CapacityError:
    """Return the error for values that are nested beyond `MAX_DEPTH`."""
    return CapacityError(
        "{name} is nested over {limit} levels deep, which is the limit. Export only the fields that you need.",
        code="too_deep",
        name=name,
        limit=MAX_DEPTH,
    )


def series_of(values: Sequence[Any]) -> pl.Series:
    """Return Python values as a column, whatever mix of types they are.

    Among lists, any other value is a list of one. Among objects, any other value is a field with no name. Any other
    mix is text.
    """
    types = set(map(type, values)) - {type(None)}
    if types & {np.ndarray, tuple}:
        return series_of([list(value) if isinstance(value, np.ndarray | tuple) else value for value in values])
    if list in types and any(isinstance(value, list) and value for value in values):
        return _list_series(values)
    if list in types:  # all are empty, which is also how some programs write an empty object
        return series_of([None if isinstance(value, list) else value for value in values])
    if dict in types:
        return _struct_series(values)
    if types == {int, float} and all(abs(value) < _LARGEST_EXACT_FLOAT for value in values if value is not None):
        return pl.Series(values=values, dtype=pl.Float64, strict=False)
    if len(types) > 1 or not all(issubclass(kind, _SCALAR_TYPES) for kind in types):
        return pl.Series(values=[None if value is None else str(value) for value in values], dtype=pl.String)
    if types == {datetime} and any(value.tzinfo for value in values if value is not None):
        return pl.Series(values=values, dtype=pl.Datetime("us", "UTC"))
    return pl.Series(values=values, strict=False)


def _list_series(values: Sequence[Any]) -> pl.Series:
    rows: list[int] = []
    elements: list[Any] = []
    for row, value in enumerate(values):
        if value is not None:
            own = value if isinstance(value, list) else [value]
            rows += [row] * len(own)
            elements += own
    lists = pl.DataFrame({"row": rows, "list": series_of(elements)}).group_by("row").agg("list")
    all_rows = pl.DataFrame({"row": range(len(values))})
    return all_rows.join(lists, on="row", how="left", maintain_order="left")["list"]


def _struct_series(values: Sequence[Any]) -> pl.Series:
    objects = [value if isinstance(value, dict) else {} if value is None else {"": value} for value in values]
    keys = dict.fromkeys(key for entry in objects for key in entry)
    if not keys:
        return pl.Series(values=[None] * len(values))
    fields = [series_of([entry.get(key) for entry in objects]).alias(str(key)) for key in keys]
    return pl.DataFrame({field.name: field for field in fields}).to_struct()


def flatten(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    """Replace each column of objects by its fields, as `device.category`. Lists stay lists.

    Raises:
        CapacityError: The table `name` is too deep or too wide.
    """
    if not any(isinstance(dtype, pl.Struct) for dtype in frame.dtypes):
        return frame
    columns = [leaf for column in frame for leaf in _leaves(column, name, depth=1)]
    check_width(len(columns), name)
    names = distinct_names([column.name for column in columns])
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _leaves(column: pl.Series, table_name: str, depth: int) -> Iterator[pl.Series]:
    if depth > MAX_DEPTH:
        raise too_deep(table_name)
    if not isinstance(column.dtype, pl.Struct) or not 0 < len(column.dtype.fields) <= MAX_FIELDS:
        yield column
        return
    for field in column.struct.unnest():
        dotted_name = f"{column.name}.{field.name}" if field.name else column.name
        yield from _leaves(field.alias(dotted_name), table_name, depth + 1)


def explode_items(table: Table, expected: Sequence[str]) -> Table:
    """Give an event one row for each object in its list of items. Other lists stay as they are.

    Args:
        table: Flattened events.
        expected: The column names that the user gave. One that lies inside a list picks that list.

    Raises:
        DataError: Several lists could hold the items.
    """
    list_name = _item_list(table, expected)
    if list_name is None:
        return table
    lengths = table.frame[list_name].list.len().fill_null(0).to_numpy()
    # An event with no list may name its one item in a column, as a view does beside an order.
    counts = np.where(_names_one_item(table.frame), np.maximum(lengths, 1), lengths)
    rows = pl.Series(np.repeat(np.arange(len(counts)), counts))
    frame = table.frame.filter(counts > 0).explode(list_name, empty_as_null=True)
    frame = _merge_item_fields(flatten(frame, table.name), list_name, expected)

    template = "{name}: each element of {column!r} is a row."
    notes = [*table.notes, Note("item_list", template, name=table.name, column=list_name)]
    if skipped := int(np.count_nonzero(counts == 0)):
        template = "{name}: skipped {events} with nothing in {column!r}."
        notes.append(Note("no_items", template, name=table.name, events=counted(skipped, "event"), column=list_name))
    return replace(table, frame=frame, kept=rows if table.kept is None else table.kept.gather(rows), notes=notes)


def _item_list(table: Table, expected: Sequence[str]) -> str | None:
    """Return the column of lists that holds the events' items, if there is one."""
    lists = {
        name: dtype.inner
        for name, dtype in table.frame.schema.items()
        if isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct)
    }
    if not lists:
        return None
    by_name = [name for name in lists if _ITEM_LIST_NAME.fullmatch(plain_name(_last_part(name)))]
    by_field = [name for name, element in lists.items() if any(_is_item_id(field.name) for field in element.fields)]
    asked = [name for name in lists if any(given.casefold().startswith(f"{name.casefold()}.") for given in expected)]
    for name in asked:
        if name in by_name or name in by_field:
            return name
    # A list beside the event's own item holds something else, such as related products.
    has_item = _names_one_item(table.frame)
    for candidates in (by_name, by_field, asked):
        found = [name for name in candidates if not (table.frame[name].filter(has_item).list.len() > 0).any()]
        if len(found) > 1:
            raise DataError(
                "{name}: the lists {lists} could each hold the items. Choose with {--column:item=LIST.FIELD}.",
                code="ambiguous_column",
                name=table.name,
                lists=some(map(repr, found)),
            )
        if found:
            return found[0]
    return None


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]


def _is_item_id(name: str) -> bool:
    names = [_last_part(name)]
    return roles.match("item", names, name) is not None and roles.match("title", names, name) is None


def _names_one_item(frame: pl.DataFrame) -> pl.Series:
    """Return whether each row has an item id outside any list."""
    found = pl.repeat(value=False, n=frame.height, eager=True)
    for column in frame:
        if not column.dtype.is_nested() and _is_item_id(column.name):
            found |= column.is_not_null()
    return found


def _merge_item_fields(frame: pl.DataFrame, list_name: str, expected: Sequence[str]) -> pl.DataFrame:
    """Move `order.products.sku` into `order.sku`, where some events have the one and the rest the other."""
    parent = list_name.removesuffix(_last_part(list_name))
    for inner in frame.columns:
        outer = parent + inner.removeprefix(f"{list_name}.")
        if not inner.startswith(f"{list_name}.") or outer not in frame.columns:
            continue
        is_nested = frame[inner].dtype.is_nested() or frame[outer].dtype.is_nested()
        if is_nested or (frame[inner].is_not_null() & frame[outer].is_not_null()).any():
            continue
        kept, dropped = (inner, outer) if inner in expected else (outer, inner)
        frame = frame.with_columns(pl.coalesce(kept, dropped)).drop(dropped)
    return frame
