"""The server's events databases, read as one more table of events."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from contextrec.core.notes import Note, counted
from contextrec.core.urls import redact
from contextrec.data.catalogue import same_name
from contextrec.data.dataset import Dataset, LiveSources
from contextrec.data.event_log import NO_TIME
from contextrec.data.pooling import credible, superseded_ratings
from contextrec.io import cells
from contextrec.io.event_table import EventTable, filter_table, key_column
from contextrec.io.tables import Source, Table, is_path
from contextrec.kernels.jit import Flags, Ints
from contextrec.live.address import open_reader
from contextrec.live.names import is_postgresql
from contextrec.live.records import LiveEvent, Snapshot

ROLES = {"user": pl.String, "item": pl.String, "rating": pl.Float64, "event": pl.String, "timestamp": pl.Int64}
_OPTIONAL_FIELDS = {"session": "session", "order": "order", "event_id": "id"}
"""The roles that only some live events have, with their fields in `LiveEvent`."""


def is_log(source: Source) -> bool:
    """Return whether the source is a live store: an SQLite file, or a PostgreSQL URL that names no table."""
    if is_postgresql(source):
        return True
    if not (is_path(source) and (path := Path(source).expanduser()).is_file()):
        return False
    try:
        with path.open("rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    except OSError:
        return False  # reading it as a table will say why


def read_logs(sources: Sequence[Source], context_keys: Sequence[str]) -> EventTable:
    """Read events databases as one table, in which an event that several of them hold stands once.

    Args:
        sources: The stores' paths or URLs.
        context_keys: The context to take from the events. Each key that an event has becomes a column.
    """
    readers = [open_reader(source) for source in sources]
    snapshots = [reader.everything() for reader in readers]
    erased = _merged_erasures(snapshots)
    events = _merged_events(snapshots, erased)

    types = ROLES | {"scale": pl.String}
    frame = pl.DataFrame({name: [getattr(event, name) for event in events] for name in types}, schema=types)
    scales = frame.drop_in_place("scale")
    frame = frame.with_columns(_context_columns(events, context_keys))
    roles = {role: role for role in ROLES}
    for role, field in _OPTIONAL_FIELDS.items():
        column = pl.Series(f"live {role}", [getattr(event, field) for event in events], pl.String)
        if column.count():
            frame = frame.with_columns(column)
            roles[role] = column.name

    positions: dict[str, int] = {}
    for snapshot in snapshots:
        for branch, end in snapshot.branch_ends.items():
            positions[branch] = max(end, positions.get(branch, 0))
    hidden = sorted({item for snapshot in snapshots for item in snapshot.hidden})
    name = " and ".join(dict.fromkeys(redact(str(source)) for source in sources))
    note = Note(
        "live_events",
        "{table}: {events}, {erased}.",
        table=name,
        events=counted(len(events), "live event"),
        erased=counted(len(erased), "erased user"),
    )
    return EventTable(
        Table(name, frame, notes=[note]),
        roles=roles,
        times=frame["timestamp"],
        log=LiveSources(positions, [reader.name for reader in readers], hidden),
        erased=erased,
        erased_sign_ins=[sign_in for snapshot in snapshots for sign_in in snapshot.erased_sign_ins],
        scales=scales.to_list(),
    )


def _context_columns(events: Sequence[LiveEvent], keys: Sequence[str]) -> list[pl.Series]:
    """Return a column for each key that an event has, however it spelt the key."""
    contexts = [json.loads(event.context) for event in events]
    sent_keys = sorted({key for context in contexts for key in context})
    columns = []
    for name in keys:
        spellings = [key for key in sent_keys if same_name(key, name)]
        if spellings and name not in ROLES:
            values = [next((context[key] for key in spellings if context.get(key)), None) for context in contexts]
            columns.append(pl.Series(name, values, pl.String))
    return columns


def _merged_erasures(snapshots: Sequence[Snapshot]) -> dict[str, int | None]:
    """Each user's latest erasure. One of unknown time covers everything, so it wins."""
    erased: dict[str, int | None] = {}
    for snapshot in snapshots:
        for user, when in snapshot.erased.items():
            other = erased.get(user, when)
            erased[user] = None if when is None or other is None else max(when, other)
    return erased


def _merged_events(snapshots: Sequence[Snapshot], erased: Mapping[str, int | None]) -> list[LiveEvent]:
    """Databases that began as copies share their early events, and each may have erased what the other still has."""
    distinct: dict[tuple[object, ...], LiveEvent] = {}
    for snapshot in snapshots:
        erased_elsewhere = dict(erased.items() - snapshot.erased.items())
        for number, event in snapshot.events.items():
            if event.user in erased_elsewhere:
                when = erased_elsewhere[event.user]
                if when is None or event.timestamp <= when:
                    continue
            identity = (number, event.item, event.timestamp) if event.id is None else (event.id,)
            distinct.setdefault((event.user, *identity), event)
    return list(distinct.values())


def survives_erasure(part: EventTable, erased: Mapping[str, int | None]) -> Flags:
    """Flag the rows that are not of an erased user, or are dated after the erasure."""
    if not erased:
        return np.ones(len(part), np.bool_)
    users = part.coded("user")
    keep = users.lookup([user not in erased for user in users.texts]) > 0
    if part.times is not None:
        never = np.iinfo(np.int64).max
        erased_at = np.array([erased.get(user) or never for user in users.texts], np.int64)
        keep |= credible(part.times.fill_null(NO_TIME).to_numpy()) > erased_at[users.codes]
    return keep


def without_erased_rows(users: Table, events_name: str, erased: Mapping[str, int | None]) -> Table:
    """Drop erased users from a users table. `events_name` is what the events call their user column."""
    ids = cells.coded(users.frame[key_column(users, "user", events_name)])
    return filter_table(users, pl.Series(ids.lookup([user not in erased for user in ids.texts]) > 0))


def without_superseded(data: Dataset, parts: Sequence[EventTable]) -> Dataset:
    """Drop each rating that a newer one replaces, as the server does, unless the newer names another context.

    Args:
        data: The events of `parts`, in their order.
        parts: The tables of events, with the live one last.
    """
    if not (parts[-1].log and data.feedback.rated):
        return data
    times = np.full(len(data), NO_TIME)
    start = 0
    for part in parts:
        stop = start + len(part)
        if part.times is not None:
            times[start:stop] = part.times.fill_null(NO_TIME).to_numpy()
        start = stop
    live = np.arange(len(data)) >= len(data) - len(parts[-1])
    return data.take(~is_superseded(data, times, live))


def is_superseded(data: Dataset, times: Ints, live: Flags) -> Flags:
    """Flag the ratings that `without_superseded` drops, given each event's time and whether it is a live one."""
    older, newer = superseded_ratings(data.pairs[1], data.value, times, live)
    stated = [not getattr(column, "from_time", False) for column in data.raw_context.columns]
    old_context = data.raw_context.table[data.situation[older]][:, stated]
    new_context = data.raw_context.table[data.situation[newer]][:, stated]
    same_context = ((new_context < 0) | (new_context == old_context)).all(axis=1)
    superseded = np.zeros(len(data), np.bool_)
    superseded[older[same_context]] = True
    return superseded
