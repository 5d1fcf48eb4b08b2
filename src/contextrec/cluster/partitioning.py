"""The second pass over the events: shuffling them into parts by user."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from contextrec.cluster.client import shuffled
from contextrec.cluster.live_piece import MERGE_DTYPES, LivePiece, is_exported, merge_columns
from contextrec.cluster.partition_store import PartitionStore, dump
from contextrec.cluster.pieces import Piece
from contextrec.cluster.survey import Survey
from contextrec.data.dataset import EVENT_COLUMNS, Dataset, RawContext
from contextrec.data.event_types import EventType
from contextrec.io import cells
from contextrec.io.align import lay_context
from contextrec.io.duplicates import repeats_event_id
from contextrec.io.live_events import is_superseded
from contextrec.io.read_feedback import values_on
from contextrec.io.sequences import number_groups, positions
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Flags, Ints
from contextrec.storage.partitioned import write_part

# These travel as text, since a vocabulary of all orders would not fit on the driver. Each part numbers its own.
_TEXT_ROLES = ("session", "order", "event_id")


def partition_by_user(
    client: Any, survey: Survey, starts: Ints, half_life: float | None, folder: Path
) -> tuple[PartitionStore, Ints]:
    """Write the events into parts.

    Args:
        client: A Dask client.
        survey: What the first pass found.
        starts: The first user of each part, and then the number of users.
        half_life: See `Dataset.half_life`.
        folder: The place for the parts, which every worker can reach.

    Returns:
        The parts, and all users' traits.
    """
    store = PartitionStore(folder, starts)
    store.save_template(_template(survey, half_life))
    dtypes = _dtypes(survey)
    is_trait = np.asarray((survey.sample.context.traits >= 0).any(axis=0))
    written = shuffled(
        client,
        partial(_encode, store, dtypes),
        survey.pieces if survey.live is None else [*survey.pieces, survey.live],
        dtypes,
        len(starts) - 1,
        keep=partial(_write_part, store, is_trait),
    )
    checksums, traits = zip(*written, strict=True)
    return replace(store, checksums=checksums), np.concatenate(traits)


def _template(survey: Survey, half_life: float | None) -> Dataset:
    """A data set of all users and no events, with the sample's scale and bins."""
    sample, context = survey.sample, survey.sample.context
    in_sample = sample.users.indices(survey.users.ids)
    traits = np.where(in_sample[:, None] >= 0, context.traits[in_sample], -1)
    return replace(
        sample.take(np.zeros(0, np.int64)),
        users=survey.users,
        guests=survey.guests,
        raw_context=RawContext(list(context.keys), sample.situations, traits, context.timezone),
        half_life=half_life,
        latest=None if sample.time is None else sample.latest_time,
    )


def _dtypes(survey: Survey) -> dict[str, str]:
    """The columns that are shuffled."""
    dtypes = {"user": "int32", "item": "int32", "value": "float32", "type": "int8"}
    if survey.sample.time is not None:
        dtypes["time"] = "int64"
    if "position" in survey.roles:
        dtypes["position"] = "int64"
    dtypes |= {role: "object" for role in _TEXT_ROLES if role in survey.roles}
    if survey.live is not None:
        dtypes |= MERGE_DTYPES
    return dtypes | {_key_column(place): "int32" for place in range(len(survey.sample.context.keys))}


def _key_column(place: int) -> str:
    return f"key{place}"


def _encode(store: PartitionStore, dtypes: dict[str, str], piece: Piece | LivePiece) -> dict[str, Any]:
    """Return a piece's events as columns, with the `part` that each belongs to."""
    template = store.template()
    assert template.options is not None
    events = piece.read(template.options)
    users, items = events.ids("user", []), events.ids("item", [])
    user = users.lookup(template.users.indices(users.texts))
    if events.log:
        ratings, names = events.column("rating").to_list(), events.column("event").to_list()
        value, types = template.feedback.live_values(ratings, names, events.scales)
    else:
        value, types = values_on(template.feedback, events, template.options)
    position = positions([events])
    zeros = np.zeros(len(events), np.int64)
    columns = {
        "user": user,
        "item": items.lookup(template.items.indices(items.texts)),
        "value": value,
        "type": types,
        "time": zeros if events.times is None else events.times.fill_null(0).to_numpy(),
        "position": zeros if position is None else position,
        "part": np.searchsorted(store.starts, user, side="right") - 1,
    }
    for role in _TEXT_ROLES:
        if role in dtypes:
            columns[role] = events.texts(role).fill_null("").to_numpy()
    if "arrival" in dtypes:
        columns |= merge_columns(events)

    # A trait that the sample's events showed is read from each event again, as on one machine.
    codes = template.context.traits[user]
    lay_context(template.context, events.table, events.times, codes, [])
    for place, column in enumerate(codes.T):
        columns[_key_column(place)] = column

    keep = types != EventType.IMPRESSION
    return _rows(columns, keep)


def _rows(columns: dict[str, Any], rows: Flags | Ints) -> dict[str, Any]:
    return {name: column[rows] for name, column in columns.items()}


def _write_part(store: PartitionStore, is_trait: Flags, number: int, columns: dict[str, Any]) -> tuple[int, Ints]:
    """Write one part. Returns the checksum of its histories, and its users' traits."""
    columns["user"] -= store.starts[number].astype(np.int32)
    has_live = "arrival" in columns
    if has_live:
        columns = _rows(columns, np.argsort(columns["arrival"], kind="stable"))
        columns = _rows(columns, ~is_exported(columns))
    if "event_id" in columns:
        event_id = _text_series(columns.pop("event_id")).replace("", None)
        repeats = repeats_event_id(
            pl.DataFrame({"event_id": event_id, "user": columns["user"], "item": columns["item"]})
        )
        columns = _rows(columns, ~repeats)
    for role in ("session", "order"):
        if role in columns:
            columns[role] = number_groups(cells.coded(_text_series(columns[role])), columns["user"])

    codes = np.empty((len(columns["user"]), len(is_trait)), np.int32, order="F")
    for place in range(len(is_trait)):
        codes[:, place] = columns.pop(_key_column(place))
    columns["table"], columns["situation"] = distinct_rows(codes)
    if has_live:
        columns = _with_live_events_merged(store, number, columns)
        codes = columns["table"][columns["situation"]]
    part = store.dataset(number, columns)
    dump(columns, store.events_path(number))

    # Users outside the sample get their traits from their events.
    traits = part.raw_context.traits.copy()
    for trait in np.flatnonzero(is_trait):
        is_unknown = traits[part.user, trait] < 0
        np.maximum.at(traits[:, trait], part.user, np.where(is_unknown, codes[:, trait], -1))

    log = part.log
    if log.situation is not None:
        # A model knows only the sample's rows of context, while each part has numbered its own.
        rows = _matching_rows(part.situations[:, ~is_trait], store.template().situations[:, ~is_trait])
        log = replace(log, situation=rows[log.situation])
    return write_part(part.histories, log, store.histories_path(number)), traits


def _with_live_events_merged(store: PartitionStore, number: int, columns: dict[str, Any]) -> dict[str, Any]:
    """As on one machine, live events come after the files' positions, and a live rating replaces older ones."""
    template = store.template()
    events = {name: columns[name] for name in EVENT_COLUMNS if columns.get(name) is not None}
    is_live = columns["arrival"] > 0
    times = columns["time"]
    if template.time is None:
        del events["time"]
    if "position" in events:
        _, ranks = np.unique(times[is_live], return_inverse=True)
        events["position"][is_live] = events["position"].max(initial=0) + 1 + ranks
    table = {"table": columns["table"]}
    if template.feedback.rated:
        events = _rows(events, ~is_superseded(store.dataset(number, events | table), times, is_live))
    return events | table


def _matching_rows(rows: Ints, table: Ints) -> Ints:
    """For each of the rows, the place of an equal row in the table, or -1."""
    distinct, number = distinct_rows(np.vstack([table, rows]))
    places = np.full(len(distinct), -1, np.int32)
    places[number[: len(table)]] = np.arange(len(table))
    return places[number[len(table) :]]


def _text_series(texts: np.ndarray) -> pl.Series:
    return pl.Series(texts.tolist(), dtype=pl.String)
