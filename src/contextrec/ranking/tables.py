"""Tables of questions: the queries of `--queries`, and the pairs of `predict`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from contextrec.data import cells, roles
from contextrec.data.events import assign
from contextrec.data.histories import Trace
from contextrec.data.later import lay_context
from contextrec.data.loading import load
from contextrec.data.tables import Source, Table, is_path
from contextrec.data.times import milliseconds
from contextrec.errors import DataError, counted, some, unknown
from contextrec.kernels.jit import Ints
from contextrec.kernels.threads import spans
from contextrec.ranking.fitted import Fitted
from contextrec.ranking.overlay import Live
from contextrec.ranking.queries import CHUNK, gone, of_users, overlaid
from contextrec.ranking.ranker import Queries
from contextrec.rows import picked


def read_queries(
    fitted: Fitted, source: Source, context: Mapping[str, Any] | None, trace: Trace, changes: Mapping[str, Live]
) -> tuple[Ints, Iterator[Queries]]:
    """Each query's row in the table, from 1, and the queries in chunks.

    A column wins over `context`, and that over the user's traits.
    """
    names = [key.name for key in fitted.context.keys]
    table = load(source, "queries", names, keep_empty=not is_path(source))
    if not table.header:
        first = some((repr(cell) for cell in table.frame.row(0)), 8)
        raise DataError(f"{table.name} starts with {first}. Start it with a header of: {some(['user', *names], 12)}.")
    trace.notes.extend(table.notes)
    others = [column for column in table.columns if column not in map(table.find, names)]
    user_column = roles.match("user", others, table.name)
    ids: list[str | None] = [None] * table.frame.height
    users: Ints = np.full(len(ids), -1, np.int32)
    if user_column:
        found = cells.ids(table, user_column, trace.notes, required=False)
        indices = fitted.users.indices(found.texts)
        unknown_ids = {text for text, index in zip(found.texts, indices, strict=True) if text and index < 0}
        indices[[text in changes and changes[text].erased for text in found.texts]] = -1
        users, ids = found.lookup(indices), [text or None for text in found.cells()]
        if strangers := sorted(unknown_ids - changes.keys()):
            trace.notes.append(f"{counted(len(strangers), 'unknown user')}, taken as new: {some(strangers)}.")
    situations = overlaid(fitted, np.where(users[:, None] >= 0, fitted.context.traits[users], -1), context, trace.notes)
    clock = roles.match("timestamp", others, table.name) if fitted.context.timed else None
    for column in others:
        if column not in (user_column, clock):
            raise DataError(
                f"{table.name}: {unknown('column', column, ['user', *names, *['timestamp'] * fitted.context.timed])}"
            )
    times = milliseconds(table, clock, fitted.context.timezone) if clock else None
    lay_context(fitted.context, table, times, situations, trace.notes)
    numbers = np.arange(1, len(ids) + 1) if table.kept is None else table.kept.to_numpy().astype(np.int64) + 1
    if erased := set(gone(changes)):
        kept = np.flatnonzero([user not in erased for user in ids])
        numbers, users, situations, ids = numbers[kept], users[kept], situations[kept], picked(ids, kept)
    chunks = (slice(*span) for span in spans(len(ids), CHUNK))
    return numbers, (Queries(of_users(fitted, users[rows], ids[rows], trace), situations[rows]) for rows in chunks)


def read_pairs(source: Source, notes: list[str]) -> tuple[cells.Coded, cells.Coded]:
    """The users and the items of a table of pairs."""
    if isinstance(source, list | tuple) and all(isinstance(pair, list | tuple) and len(pair) >= 2 for pair in source):
        texts = {
            role: [None if pair[place] is None else str(pair[place]) for pair in source]
            for place, role in enumerate(("user", "item"))
        }
        table = Table("the pairs", pl.DataFrame(texts, schema=dict.fromkeys(texts, pl.String)))
    else:
        table = load(source, "pairs")
    try:
        found = assign(table, ("user", "item"), {})
    except DataError:
        raise DataError(
            f"{table.name} has the columns {some(map(repr, table.columns), 12)}. Call one 'user' and one 'item'."
        ) from None
    notes.extend(table.notes)
    return cells.ids(table, found["user"], notes), cells.ids(table, found["item"], notes)
