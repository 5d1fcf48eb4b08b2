"""The first pass over the events: who is there, and enough rows to settle what the columns mean."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import polars as pl

from contextrec.cluster.client import each
from contextrec.cluster.live_piece import LivePiece
from contextrec.cluster.pieces import Piece
from contextrec.core.notes import Note, counted
from contextrec.core.progress import track
from contextrec.data.dataset import Dataset
from contextrec.data.names import plain_name
from contextrec.data.vocabulary import Vocabulary
from contextrec.io.event_table import EventTable
from contextrec.io.options import ReadOptions
from contextrec.io.reader import assemble, join_sources
from contextrec.io.sign_ins import unidentified_users
from contextrec.io.tables import Source, Table
from contextrec.io.times import CALENDAR, calendar
from contextrec.kernels.jit import Flags, Ints

SAMPLE_EVENTS = 1_000_000
MOST_DISTINCT = 50_000
"""Of a measurement with more values than this, the sample needs only the least and the greatest."""

# While rows are sampled, what was worked out for each travels with it in columns that no table can have.
_DERIVED = "\x1f"
_TIME = _DERIVED + "time"
_GUEST = _DERIVED + "guest"


class Survey(NamedTuple):
    """What the first pass found."""

    pieces: list[Piece]
    live: LivePiece | None
    roles: dict[str, str]
    """The column of each role that has one."""
    sample: Dataset
    """All the events of some users, over every item and context value."""
    users: Vocabulary
    user_events: Ints
    """Each user's number of events."""
    guests: Flags | None
    unidentified: Flags | None
    """As in `LiveSources`."""
    notes: list[Note]
    """On all the rows. The sample's own notes count only the sample."""


class _Census(NamedTuple):
    """The users of some pieces."""

    users: pl.DataFrame
    """For each `id`, its `events`, how many of those are `guest_events`, and in how many pieces it is `identified`."""
    guest_markers: frozenset[str]
    rows_left_out: int


class _Excerpt(NamedTuple):
    """What one piece gives to the sample."""

    layout: EventTable
    """With no rows."""
    rows: pl.DataFrame
    """Those of the sampled users."""
    examples: pl.DataFrame
    """Other rows, one for each value of each of the `groups`."""
    groups: list[list[str]]


def survey(
    client: Any,
    pieces: Sequence[Piece],
    live: LivePiece | None,
    options: ReadOptions,
    *,
    users: Source | None,
    items: Source | None,
) -> Survey:
    """Count the users, and read a sample of them in the usual way.

    Args:
        client: A Dask client.
        pieces: The events of the files.
        live: Those of the live stores, if any are read.
        options: How to read them.
        users: The users table, if there is one.
        items: The items table, if there is one.
    """
    if live is not None:
        pieces = [piece._replace(sign_ins=live.sign_ins) for piece in pieces]
    census = _count_users(client, pieces, options)
    pieces = [piece._replace(guest_markers=census.guest_markers) for piece in pieces]
    if census.users["id"].is_in(census.guest_markers).any():  # some pieces were too small to show it
        census = _count_users(client, pieces, options)
    live_tables = [] if live is None else [live.read(options)]
    counts = pl.concat([census.users, *map(_users_of, live_tables)])
    census = census._replace(users=counts.group_by("id").sum())

    share = min(1.0, SAMPLE_EVENTS / max(int(census.users["events"].sum()), 1))
    joined, notes = join_sources([_sample_events(client, pieces, options, share), *live_tables], users, items, options)
    sample = assemble(joined, options, notes)

    counted_ids = census.users["id"].to_list()
    all_users = Vocabulary.of(sample.users.ids, counted_ids)
    indices = all_users.indices(counted_ids)
    user_events = np.zeros(len(all_users), np.int64)
    user_events[indices] = census.users["events"].to_numpy()
    is_guest = census.users["guest_events"] == census.users["events"]
    guests = None
    if is_guest.any() and not is_guest.all():
        guests = np.zeros(len(all_users), np.bool_)
        guests[indices] = is_guest.to_numpy()
    unidentified = None
    if not census.users["identified"].gt(0).all():
        unidentified = np.zeros(len(all_users), np.bool_)
        unidentified[indices] = census.users["identified"].to_numpy() == 0

    # The examples have served their purpose, and are only a part of their users' events.
    is_whole = np.array([_is_sampled(user, share) for user in sample.users.ids])[sample.user]
    if is_whole.any():
        sample = sample.take(is_whole)
    return Survey(
        pieces=pieces,
        live=live,
        roles={role: column for part in reversed(joined.events) for role, column in part.roles.items()},
        sample=sample,
        users=all_users,
        user_events=user_events,
        guests=guests,
        unidentified=unidentified,
        notes=_notes(census),
    )


def _notes(census: _Census) -> list[Note]:
    notes = []
    guest_rows = int(census.users["guest_events"].sum())
    if guest_rows:
        guests = counted(int((census.users["guest_events"] > 0).sum()), "guest")
        text = "{rows} with no user: taken as {guests}."
        notes.append(Note("guests", text, rows=counted(guest_rows, "row"), guests=guests))
    if census.rows_left_out:
        text = "Left out {rows} with no user, with no item, of cancelled orders, or of erased users."
        notes.append(Note("rows_left_out", text, rows=counted(census.rows_left_out, "row")))
    return notes


def _count_users(client: Any, pieces: Sequence[Piece], options: ReadOptions) -> _Census:
    total = _Census(pl.DataFrame(), frozenset(), 0)
    for more in track(each(client, partial(_census_of, options), pieces), "Counting users", len(pieces)):
        total = _Census(
            users=pl.concat([total.users, more.users]).group_by("id").sum(),
            guest_markers=total.guest_markers | more.guest_markers,
            rows_left_out=total.rows_left_out + more.rows_left_out,
        )
    return total


def _census_of(options: ReadOptions, piece: Piece) -> _Census:
    table = piece.load(options)
    events = piece.events_of(table, options)
    counts = _users_of(events)
    events.ids("item", [])  # a missing item is reported now, with its place in the file
    return _Census(counts, events.guest_markers, table.frame.height - len(events))


def _users_of(events: EventTable) -> pl.DataFrame:
    """Return the `users` of a `_Census` of one table."""
    users = events.ids("user", [])
    vocabulary = Vocabulary.of(users.texts)
    unidentified = unidentified_users([events], vocabulary)
    identified = np.ones(len(vocabulary), np.int64) if unidentified is None else (~unidentified).astype(np.int64)
    guest_codes = users.codes[:0] if events.guests is None else users.codes[events.guests.to_numpy()]
    counts = {
        "id": pl.Series(users.texts, dtype=pl.String),
        "events": np.bincount(users.codes, minlength=len(users.texts)),
        "guest_events": np.bincount(guest_codes, minlength=len(users.texts)),
        "identified": identified[vocabulary.indices(users.texts)],
    }
    return pl.DataFrame(counts)


def _sample_events(client: Any, pieces: Sequence[Piece], options: ReadOptions, share: float) -> EventTable:
    """Return all events of a share of the users, and an example of each value that those lack."""
    layouts, frames, examples = [], [], pl.DataFrame()
    for excerpt in track(each(client, partial(_excerpt_of, options, share), pieces), "Sampling", len(pieces)):
        layouts.append(excerpt.layout)
        frames.append(excerpt.rows)
        so_far = [examples, excerpt.examples] if examples.width else [excerpt.examples]
        examples = _examples(pl.concat(so_far, how="diagonal_relaxed"), excerpt.groups)
    frame = pl.concat([*frames, examples], how="diagonal_relaxed")

    several_files = len({piece.path for piece in pieces}) > 1
    name = f"a sample of {pieces[0].path.parent if several_files else pieces[0].path}"
    written = frame.select(column for column in frame.columns if not column.startswith(_DERIVED))
    return EventTable(
        Table(name, written, header=layouts[0].table.header),
        roles={role: column for layout in reversed(layouts) for role, column in layout.roles.items()},
        times=frame.get_column(_TIME, default=None),
        time_problem=next((layout.time_problem for layout in layouts if layout.time_problem), None),
        guests=frame[_GUEST].fill_null(value=False) if _GUEST in frame.columns else None,
    )


def _excerpt_of(options: ReadOptions, share: float, piece: Piece) -> _Excerpt:
    events = piece.read(options)
    frame, groups = events.table.frame, _required_groups(events, options)
    if events.guests is not None:
        frame = frame.with_columns(events.guests.alias(_GUEST))
    if events.times is not None:
        frame = frame.with_columns(events.times.alias(_TIME))
        # Context from the time has no column of its own, yet each of its values must be in the sample too.
        for name in options.context:
            if plain_name(name) in CALENDAR:
                frame = frame.with_columns(calendar(events.times, name, options.timezone).alias(_DERIVED + name))
                groups.append([_DERIVED + name])
    users = events.coded("user")
    is_sampled = pl.Series(users.lookup([_is_sampled(text, share) for text in users.texts]) > 0)
    no_rows = replace(events.table, frame=frame.clear(), kept=None)
    layout = EventTable(no_rows, events.roles, time_problem=events.time_problem)
    return _Excerpt(layout, frame.filter(is_sampled), _examples(frame.filter(~is_sampled), groups), groups)


def _is_sampled(user: str, share: float) -> bool:
    return crc32(user.encode()) < share * 2**32


def _required_groups(events: EventTable, options: ReadOptions) -> list[list[str]]:
    """Groups of columns, every value of which the sample has to show. The item's comes first."""
    features = [events.table.find(name) for name in options.features]
    singles = [events.table.find(name) for name in options.context]
    singles += [events.roles.get("rating"), events.roles.get("event")]
    item_group = [events.roles["item"], *(name for name in features if name)]
    return [item_group, *([name] for name in singles if name)]


def _examples(frame: pl.DataFrame, groups: list[list[str]]) -> pl.DataFrame:
    """One row for each value of each group; of a measurement, only its ends."""
    keep = pl.repeat(value=False, n=frame.height, eager=True)
    for group in groups:
        is_first = frame.select(pl.struct(group).is_first_distinct()).to_series()
        column = frame[group[0]]
        if group is not groups[0] and column.dtype.is_float() and is_first.sum() > MOST_DISTINCT:
            is_end = (column == column.min()) | (column == column.max())
            is_first &= is_end.fill_null(value=False)
        keep |= is_first
    return frame.filter(keep)
