"""`read`: tables in, a `Dataset` out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from contextrec.core.errors import DataError
from contextrec.core.notes import counted
from contextrec.data.context import AGE_BANDS
from contextrec.data.dataset import YEAR, Dataset
from contextrec.data.event_types import EventType
from contextrec.data.feedback import plain_name
from contextrec.io import movielens
from contextrec.io.event_table import EventTable, event_table, key_column
from contextrec.io.joined import Joined, join
from contextrec.io.live_events import is_log, read_logs, without_erased, without_superseded
from contextrec.io.loading import EmptyTable, expand, load
from contextrec.io.options import ReadOptions
from contextrec.io.read_catalogue import prose, read_catalogue
from contextrec.io.read_context import read_context
from contextrec.io.read_feedback import read_feedback
from contextrec.io.tables import Source, Table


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

    `context` names columns of the events or of `users`, and `features` names columns of `items` or of the
    events. `columns` maps a role to its column where the name does not show it. The other options settle
    what a table leaves open; `docs/input.md` gives each. The result's `notes` say how the tables were taken.
    """
    return assemble(*gather(**locals()))  # the parameters, which are spelt out for help and type checkers


def gather(
    events: Source | Sequence[Source], users: Source | None = None, items: Source | None = None, **given: Any
) -> tuple[Joined, ReadOptions, list[str]]:
    """Load and join the tables. A MovieLens folder brings its own users, items, context and features."""
    sources = list(events) if isinstance(events, list | tuple) else [events]
    if folder := movielens.open_folder(sources[0]) if sources else None:
        events = [folder.events, *sources[1:]]
        users = folder.users if users is None else users
        items = folder.items if items is None else items
        if given.get("context") is None and folder.users:
            given["context"] = ["age", "gender"]
        if given.get("features") is None and items is folder.items:
            given["features"] = ["genre"]
    options = ReadOptions.of(**given)
    if folder and users is folder.users and "age" in map(plain_name, options.context):
        options = replace(options, bins={"age": AGE_BANDS, **options.bins})

    def table(source: Source, what: str, sheet: str | None = None) -> Table:
        return load(source, what, options.expected, options.encoding, sheet)

    sources = expand(events)
    databases = [source for source in sources if is_log(source)]
    logs = [read_logs(databases, options.context)] if databases else []
    parts, files = [], [source for source in sources if not is_log(source)]
    for source in files:
        try:
            parts.append(event_table(table(source, "events", options.sheet), options))
        except EmptyTable:
            if source is files[-1] and not (parts or logs):
                raise
    erased = logs[0].erased if logs else {}
    parts = [without_erased(part, erased) for part in parts] + logs
    if not parts:
        raise DataError("No events were given. Name a file, a folder or a frame.")
    if not any(part.table.frame.height for part in parts):
        raise DataError(f"{parts[0].table.name} holds no events. Name a file of events beside it.")
    sides = {
        role: table(source, role + "s") for role, source in {"user": users, "item": items}.items() if source is not None
    }
    if erased and "user" in sides:
        key = key_column(sides["user"], "user", parts[0].roles["user"])
        sides["user"] = without_erased(EventTable(sides["user"], {"user": key}), erased).table
    notes = [note for table in (*(part.table for part in parts), *sides.values()) for note in table.notes]
    return join(parts, sides, notes), options, [*_described(parts), *notes]


def _described(parts: list[EventTable]) -> list[str]:
    for part in parts[1:]:
        if not part.log and ("rating" in part.roles) != ("rating" in parts[0].roles):
            names = f"{parts[0].table.name} and {part.table.name}"
            raise DataError(f"Of {names}, only one has a rating column. Give both one, or pass --column rating=")
    unlike = {tuple(part.roles.items()): part for part in reversed(parts)}
    return [part.describe() for part in reversed(unlike.values())] + [f"Read {len(parts)} tables as one."] * (
        len(parts) > 1
    )


def assemble(joined: Joined, options: ReadOptions, notes: list[str]) -> Dataset:
    feedback, value, types = read_feedback(joined.events, options, notes)
    notes.append(f"Feedback: {feedback}.")
    raw_context, situation = read_context(joined, options, notes)
    time = None
    if (times := joined.times) is not None and not joined.time_problem:
        if times.null_count():
            notes.append(f"{counted(times.null_count(), 'event')} with no time: taken as the oldest.")
        time = np.asarray(times.fill_null(times.min()) if times.null_count() else times)
    data = Dataset(
        joined.users,
        read_catalogue(joined, options),
        feedback,
        raw_context,
        joined.user,
        joined.item,
        value,
        situation,
        time,
        joined.time_problem,
        prose(joined, "text", options),
        type=types,
        live=joined.events[-1].log,
        options=options,
        notes=notes,
    )
    data = without_superseded(data, joined.events)
    if data.time is not None and (late := np.count_nonzero(data.time > data.latest_time + YEAR)):
        notes.append(f"{counted(late, 'event')} dated over a year after the rest: not counted as recent.")
    return without_impressions(data)


def without_impressions(data: Dataset) -> Dataset:
    """Drop the events in which an item was only shown. Their users and items stay known."""
    if data.type is None or not (shown := data.type == EventType.IMPRESSION).any():
        return data
    note = (
        f"Left out {counted(int(shown.sum()), 'impression')}: that an item was shown is no sign of interest "
        "(--weight TYPE=N makes it one)."
    )
    return replace(data.take(~shown), notes=[*data.notes, note])
