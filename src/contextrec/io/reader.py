"""`read`: tables in, a `Dataset` out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from contextrec.core.errors import DataError
from contextrec.core.notes import Note, counted
from contextrec.data.context import AGE_BANDS
from contextrec.data.dataset import YEAR, Dataset, LiveSources
from contextrec.data.event_types import EventType
from contextrec.data.names import plain_name
from contextrec.io import movielens
from contextrec.io.duplicates import without_duplicates
from contextrec.io.event_table import EventTable
from contextrec.io.joined import Joined, join
from contextrec.io.live_events import is_log, read_logs, without_erased_rows, without_superseded
from contextrec.io.loading import EmptyTable, expand, load
from contextrec.io.options import ReadOptions, checked_options
from contextrec.io.plausibility import check_plausible
from contextrec.io.read_catalogue import read_catalogue
from contextrec.io.read_context import read_context
from contextrec.io.read_events import read_events
from contextrec.io.read_feedback import read_feedback
from contextrec.io.read_item_updates import with_item_updates
from contextrec.io.sequences import group_numbers, positions
from contextrec.io.sign_ins import unidentified_users, with_guests_joined
from contextrec.io.sources import sources_of
from contextrec.io.tables import Source
from contextrec.kernels.jit import Ints


def read(
    events: Source | Sequence[Source],
    *,
    users: Source | None = None,
    items: Source | None = None,
    context: str | Sequence[str] | None = None,
    features: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    feedback: Literal["ratings", "counts"] | None = None,
    positive: float | None = None,
    unrated: float | Literal["auto", "none"] | None = "auto",
    weights: Mapping[str, float] | None = None,
    bins: Mapping[str, int | Sequence[float]] | None = None,
    timezone: str = "UTC",
    dates: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Dataset:
    """Read ratings or events from files, frames or a MovieLens folder.

    Args:
        events: A table with a row for each event, or several that are read as one.
        users: A table with a row for each user.
        items: A table with a row for each item.
        context: Columns of the events or of `users`, as a list or with commas. `weekday`, `weekend`, `daypart`,
            `hour` and `month` can also come from the time.
        features: Columns of `items` or of the events that describe the items.
        columns: The column of a role, such as `{"item": "sku"}`, where the names do not show it. An empty name says
            that the role has none.
        feedback: Whether the numbers are `"ratings"` or `"counts"`. The default goes by their name and spread.
        positive: The lowest value that is a liking. The default is 70% of the way up a rating scale, or any count.
        unrated: The number that means "seen, not rated", or `"none"`. The default takes a spike at 0 for it.
        weights: How much an event of each type counts, such as `{"view": 0.5}`.
        bins: For a numeric context key, a number of bins or their edges.
        timezone: The zone of times with no offset, and of context that comes from the time.
        dates: `"dmy"` or `"mdy"`, where dates could be either.
        decimal: `"."` or `","`, where numbers could use either.
        encoding: That of text files, if it is not found rightly.
        sheet: The sheet of a workbook that holds the events.

    Returns:
        The data set. Its `notes` say how the tables were read, and count every row that was left out.

    Raises:
        DataError: A table cannot be read, or its reading is unclear or implausible.
        SettingError: An option has no usable value.

    Example:
        >>> import contextrec as cr
        >>> cr.read({"who": ["ann", "ann", "bo"], "sku": ["tea", "jam", "tea"]}, columns={"user": "who"})
        3 events, 2 users, 2 items
    """
    joined, options, notes = gather(
        events,
        users=users,
        items=items,
        context=context,
        features=features,
        columns=columns,
        feedback=feedback,
        positive=positive,
        unrated=unrated,
        weights=weights,
        bins=bins,
        timezone=timezone,
        dates=dates,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
    )
    data = assemble(joined, options, notes)
    object.__setattr__(data, "sources", sources_of(events, users, items, options))  # no copy may inherit it
    return data


def gather(
    events: Source | Sequence[Source], users: Source | None = None, items: Source | None = None, **given: Any
) -> tuple[Joined, ReadOptions, list[Note]]:
    """Load and join the tables: the first half of `read`, with its arguments.

    A MovieLens folder brings its own users, items, context and features.

    Returns:
        The tables, the checked options, and the notes so far.
    """
    sources = list(events) if isinstance(events, list | tuple) else [events]
    folder = movielens.open_folder(sources[0]) if sources else None
    if folder:
        events = [folder.events, *sources[1:]]
        users = folder.users if users is None else users
        items = folder.items if items is None else items
        if given.get("context") is None and folder.users:
            given["context"] = ["age", "gender"]
        if given.get("features") is None and items is folder.items:
            given["features"] = ["genre"]
    options = checked_options(**given)
    if folder and users is folder.users and "age" in map(plain_name, options.context):
        options = replace(options, bins={"age": AGE_BANDS, **options.bins})
    joined, notes = join_sources(_event_tables(expand(events), options), users, items, options)
    return joined, options, notes


def _event_tables(sources: list[Source], options: ReadOptions) -> list[EventTable]:
    """Return a table for each file that has rows, and then one for all events databases."""
    databases = [source for source in sources if is_log(source)]
    files = [source for source in sources if not is_log(source)]
    live = read_logs(databases, options.context) if databases else None
    tables = []
    for source in files:
        try:
            tables.append(load(source, "events", options.expected, options.encoding, options.sheet))
        except EmptyTable:
            if source is files[-1] and not tables and live is None:
                raise
    parts = [read_events(table, options) for table in tables]
    # A small file may have too few rows of a user 0 to show that it stands for guests.
    markers = frozenset(marker for part in parts for marker in part.guest_markers)
    for place, part in enumerate(parts):
        if markers and not markers.isdisjoint(part.coded("user").texts):
            parts[place] = read_events(tables[place], options, markers)
    return with_guests_joined(parts if live is None else [*parts, live])


def join_sources(
    parts: list[EventTable], users: Source | None, items: Source | None, options: ReadOptions
) -> tuple[Joined, list[Note]]:
    """Load the users and the items table, and join them to the events.

    Returns:
        The tables, and the notes so far.
    """
    if not parts:
        raise DataError("No events were given. Name a file, a folder or a frame.", code="no_events")
    if not any(len(part) for part in parts):
        if parts[0].log:
            text = "{table} holds no events. Name a file of events beside it."
        else:
            text = "{table} holds no events that can be used. {reasons}"
        raise DataError(text, code="no_events", table=parts[0].table.name, reasons=" ".join(parts[0].table.notes))
    _check_alike(parts)

    sides = {}
    for role, source in (("user", users), ("item", items)):
        if source is not None:
            sides[role] = load(source, role + "s", options.expected, options.encoding)
    if parts[-1].erased and "user" in sides:
        sides["user"] = without_erased_rows(sides["user"], parts[0].roles["user"], parts[-1].erased)

    notes = _describe(parts)
    for table in [*(part.table for part in parts), *sides.values()]:
        notes.extend(table.notes)
    return join(without_duplicates(parts, notes), sides, notes), notes


def _check_alike(parts: list[EventTable]) -> None:
    first = parts[0]
    for part in parts[1:]:
        if not part.log and ("rating" in part.roles) != ("rating" in first.roles):
            text = "Of {first} and {other}, only one has a rating column. Give both one, or pass {--column:rating=}"
            raise DataError(text, code="unlike_tables", first=first.table.name, other=part.table.name)


def _describe(parts: list[EventTable]) -> list[Note]:
    """Say which column has which role, once for all tables that agree."""
    first_of_each_layout: dict[tuple[tuple[str, str], ...], EventTable] = {}
    for part in parts:
        first_of_each_layout.setdefault(tuple(part.roles.items()), part)
    notes = [part.describe() for part in first_of_each_layout.values()]
    if len(parts) > 1:
        notes.append(Note("several_tables", "Read {count} tables as one.", count=len(parts)))
    return notes


def assemble(joined: Joined, options: ReadOptions, notes: list[Note]) -> Dataset:
    """Make the data set of what `gather` gave: the second half of `read`. Further notes are added to `notes`."""
    feedback, value, types = read_feedback(joined.events, options, notes)
    notes.append(Note("feedback", "Feedback: {feedback}.", feedback=str(feedback)))
    raw_context, situation = read_context(joined, options, notes)
    data = Dataset(
        users=joined.users,
        catalogue=read_catalogue(joined, options, notes),
        feedback=feedback,
        raw_context=raw_context,
        user=joined.user,
        item=joined.item,
        value=value,
        situation=situation,
        time=_event_times(joined, notes),
        time_problem=joined.time_problem,
        type=types,
        position=positions(joined.events),
        session=group_numbers(joined.events, "session", joined.user),
        order=group_numbers(joined.events, "order", joined.user),
        guests=joined.guests,
        live=_live_sources(joined),
        options=options,
        notes=notes,
    )
    notes.extend(check_plausible(joined, data, options))
    data = without_superseded(data, joined.events)
    late = 0 if data.time is None else np.count_nonzero(data.time > data.latest_time + YEAR)
    if late:
        text = "{events} dated over a year after the rest: left out of what is popular lately."
        notes.append(Note("late_events", text, events=counted(late, "event")))
    return with_item_updates(_without_impressions(data))


def _live_sources(joined: Joined) -> LiveSources | None:
    live = joined.events[-1].log
    unidentified = unidentified_users(joined.events, joined.users)
    return live if unidentified is None else replace(live or LiveSources(), unidentified=unidentified)


def _event_times(joined: Joined, notes: list[Note]) -> Ints | None:
    times = joined.times
    if times is None or joined.time_problem:
        return None
    if times.null_count():
        text = "{events} with no time: taken as the oldest."
        notes.append(Note("missing_times", text, events=counted(times.null_count(), "event")))
        times = times.fill_null(times.min())
    return np.asarray(times)


def _without_impressions(data: Dataset) -> Dataset:
    """Drop the events in which an item was only shown. Their users and items stay known."""
    if data.type is None:
        return data
    shown = data.type == EventType.IMPRESSION
    if not shown.any():
        return data
    text = "Left out {impressions}: that an item was shown is no sign of interest ({--weight:TYPE=N} makes it one)."
    note = Note("impressions", text, impressions=counted(shown.sum(), "impression"))
    return replace(data.take(~shown), notes=[*data.notes, note])
