"""Tables of questions: the queries of `recommend_many`, and the pairs of `predict`."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import Note, counted, some, unknown
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Context
from contextrec.data.event_log import NO_TIME
from contextrec.data.query import Trace
from contextrec.io import cells, roles
from contextrec.io.align import lay_context
from contextrec.io.event_table import assign
from contextrec.io.loading import load
from contextrec.io.tables import Source, Table, is_path
from contextrec.io.times import milliseconds
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import offsets
from contextrec.kernels.threads import spans
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.later_events import history_events
from contextrec.pipeline.options import unknown_items
from contextrec.pipeline.overlay import Live
from contextrec.pipeline.queries import CHUNK, carts_of, erased_users, given_context, of_users
from contextrec.pipeline.results import Chunk

NOT_GIVEN = -2  # unlike -1, which is a value that the model has not seen
ITEM_COLUMNS = ("history", "cart")
SEPARATOR = "|"


class Queries(NamedTuple):
    """The queries of a table."""

    size: int
    chunks: Iterator[Chunk]
    has_carts: bool
    """Whether the table has a `cart` column, however many of its cells are empty."""


class ItemLists(NamedTuple):
    """A column that holds some items for each query."""

    indptr: Ints
    """Where each query's items start, and then their end."""
    items: Ints

    def take(self, queries: Ints) -> tuple[Ints, Ints]:
        """Return, for each item of these queries, its query's place among them and the item."""
        starts = self.indptr[queries]
        lengths = self.indptr[queries + 1] - starts
        rows = np.repeat(np.arange(len(queries), dtype=np.int32), lengths)
        return rows, self.items[np.arange(len(rows)) + (starts - offsets(lengths)[:-1])[rows]]


def read_queries(
    fitted: FittedModel, source: Source, context: Mapping[str, Any] | None, changes: Mapping[str, Live], trace: Trace
) -> Queries:
    """Read a table with any of the columns `user`, `history` and `cart`, and those of the context.

    Args:
        fitted: The model.
        source: The table.
        context: Values for all queries. A column wins over them, and they win over the user's traits.
        changes: The live state of the users who have any. The rows of erased users are left out.
        trace: The request that the queries belong to.

    Returns:
        The queries, which are made a chunk at a time as they are needed.

    Raises:
        DataError: The table cannot be read, or has a column that is no part of a query.
    """
    keys = [key.name for key in fitted.context.keys]
    table = load(source, "queries", [*keys, *ITEM_COLUMNS], keep_empty=not is_path(source))
    trace.notes.extend(table.notes)
    columns = _query_columns(table, fitted.context)
    user_column, time_column = columns["user"], columns["timestamp"]
    height = table.frame.height

    ids: list[str | None] = [None] * height
    if user_column:
        found = cells.ids(table, user_column, trace.notes, required=False)
        ids = [user or None for user in found.cells()]
        _note_unknown_users(fitted, set(found.texts) - changes.keys() - {""}, trace.notes)

    histories = _item_lists(table, columns["history"], fitted.catalogue, trace.notes)
    carts = _item_lists(table, columns["cart"], fitted.catalogue, trace.notes)

    for_all = given_context(fitted.context, {} if context is None else context, trace.notes)
    given = for_all.over(np.full((height, len(keys)), NOT_GIVEN, np.int32))
    times = None if for_all.time is None else np.full(height, for_all.time)
    own_times = milliseconds(table, time_column, fitted.context.timezone) if time_column else None
    lay_context(fitted.context, table, own_times, given, trace.notes)
    if own_times is not None:
        times = own_times.fill_null(NO_TIME if for_all.time is None else for_all.time).to_numpy()

    numbers = 1 + (np.arange(height) if table.kept is None else table.kept.to_numpy().astype(np.int64))
    gone = erased_users(changes)
    kept = np.flatnonzero([user not in gone for user in ids]) if gone else np.arange(height)

    def chunks() -> Iterator[Chunk]:
        for start, stop in spans(len(kept), CHUNK):
            rows = kept[start:stop]
            users = [ids[row] for row in rows.tolist()]
            batch = of_users(
                fitted,
                users,
                changes,
                trace,
                histories=history_events(fitted.feedback, *histories.take(rows)) if histories else None,
                carts=carts_of(*carts.take(rows), queries=len(rows), width=len(fitted.catalogue)) if carts else None,
            )
            assert batch.context is not None
            codes = np.where(given[rows] == NOT_GIVEN, batch.context, given[rows])
            yield Chunk(
                batch._replace(context=codes, times=None if times is None else times[rows]), users, numbers[rows]
            )

    if carts and (empty := np.count_nonzero(np.diff(carts.indptr)[kept] == 0)):
        text = "The cart has no known item in {rows}, whose lists go by the user alone."
        trace.notes.append(Note("empty_cart", text, rows=counted(empty, "row")))
    return Queries(len(kept), chunks(), has_carts=carts is not None)


def _item_lists(table: Table, column: str | None, catalogue: Catalogue, notes: list[Note]) -> ItemLists | None:
    """The known items in a column whose cells are lists of ids, or ids joined by `SEPARATOR`."""
    if column is None:
        return None
    lists = table.frame[column]
    if not lists.dtype.is_nested():
        texts = lists.cast(pl.String)
        is_one_id = texts.is_in([item for item in catalogue.items.ids if SEPARATOR in item])
        lists = pl.select(
            pl.when(is_one_id).then(pl.concat_list(texts)).otherwise(texts.str.split(SEPARATOR))
        ).to_series()
    lines = pl.DataFrame({"item": lists}).with_row_index("row")
    if isinstance(lists.dtype, pl.List | pl.Array):
        lines = lines.explode("item", empty_as_null=False)
    if lines["item"].dtype.is_nested():
        text = "{table}: column {column!r} holds objects or lists of lists. Give each row a list of ids."
        raise DataError(text, code="nested_id", table=table.name, column=column)

    found = cells.coded(lines["item"])
    indices = catalogue.items.indices(found.texts)
    missing = [repr(text) for text, index in zip(found.texts, indices.tolist(), strict=True) if text and index < 0]
    if missing:
        notes.append(unknown_items(sorted(missing), column))
    items = indices[found.codes]
    rows = lines["row"].to_numpy()[items >= 0]
    return ItemLists(np.searchsorted(rows, np.arange(len(lists) + 1)), items[items >= 0])


def _query_columns(table: Table, context: Context) -> dict[str, str | None]:
    """The columns of the user, the history, the cart and the time. Every other column must be a context key."""
    keys = [key.name for key in context.keys]
    if not table.header:
        raise DataError(
            "{table} starts with {first_row}. Start it with a header of: {columns}.",
            code="no_header",
            table=table.name,
            first_row=some(map(repr, table.frame.row(0)), 8),
            columns=some(["user", *ITEM_COLUMNS, *keys], 12),
        )
    context_columns = {table.find(key) for key in keys}
    others = [column for column in table.columns if column not in context_columns]
    columns = {name: table.find(name) if table.find(name) in others else None for name in ITEM_COLUMNS}
    others = [column for column in others if column not in columns.values()]
    columns["user"] = roles.match("user", others, table.name)
    columns["timestamp"] = roles.match("timestamp", others, table.name) if context.timed else None
    for column in others:
        if column not in columns.values():
            choices = ["user", *ITEM_COLUMNS, *keys]
            if context.timed:
                choices.append("timestamp")
            raise DataError(unknown("column", column, choices).within("{table}: {note}", table=table.name))
    return columns


def _note_unknown_users(fitted: FittedModel, users: set[str], notes: list[Note]) -> None:
    ids = sorted(users)
    strangers = [user for user, index in zip(ids, fitted.users.indices(ids).tolist(), strict=True) if index < 0]
    if strangers:
        count = counted(len(strangers), "unknown user")
        notes.append(Note("unknown_users", "{count}, taken as new: {users}.", count=count, users=some(strangers)))


def read_pairs(source: Source, notes: list[Note]) -> tuple[cells.Coded, cells.Coded]:
    """Return the users and the items of a table of pairs, or of a list of `(user, item)`.

    Raises:
        DataError: The table cannot be read, or lacks one of the two columns.
    """
    if isinstance(source, list | tuple) and all(isinstance(pair, list | tuple) and len(pair) >= 2 for pair in source):
        columns = {
            role: [None if pair[place] is None else str(pair[place]) for pair in source]
            for place, role in enumerate(("user", "item"))
        }
        table = Table("the pairs", pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String)))
    else:
        table = load(source, "pairs")
    try:
        found = assign(table, ("user", "item"), {})
    except DataError:
        text = "{table} has the columns {columns}. Call one 'user' and one 'item'."
        names = some(map(repr, table.columns), 12)
        raise DataError(text, code="missing_column", table=table.name, columns=names) from None
    notes.extend(table.notes)
    return cells.ids(table, found["user"], notes), cells.ids(table, found["item"], notes)
