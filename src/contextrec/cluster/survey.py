"""The first pass over the events: who is there, and enough rows to settle what the columns mean."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import polars as pl

from contextrec.cluster.client import each
from contextrec.core.errors import DataError
from contextrec.core.progress import track
from contextrec.data.dataset import Dataset
from contextrec.data.feedback import plain_name
from contextrec.data.vocabulary import Vocabulary
from contextrec.io import cells
from contextrec.io.event_table import EventTable, event_table
from contextrec.io.live_events import is_log
from contextrec.io.loading import expand, load
from contextrec.io.options import ReadOptions
from contextrec.io.reader import read
from contextrec.io.tables import Table, is_path
from contextrec.io.times import CALENDAR, calendar
from contextrec.kernels.jit import Ints

PIECE_ROWS, SAMPLE_EVENTS, MOST_DISTINCT = 250_000, 1_000_000, 50_000
DERIVED = "from the time: "


class Piece(NamedTuple):
    """Some rows of a Parquet file, or all of another file."""

    path: Path
    start: int | None = None

    def read(self, options: ReadOptions) -> EventTable:
        if self.start is None:
            return event_table(load(self.path, "events", options.expected, options.encoding, options.sheet), options)
        frame = pl.scan_parquet(self.path, glob=False, hive_partitioning=False).slice(self.start, PIECE_ROWS).collect()
        table = load(frame, "events")
        rows = pl.int_range(frame.height, eager=True) if table.kept is None else table.kept
        return event_table(replace(table, name=str(self.path), kept=rows + self.start), options)


def pieces_of(events: Any) -> Iterator[Piece]:
    for source in expand(events):
        if not is_path(source) or not (path := Path(source).resolve()).is_file() or is_log(path):
            shown = source if is_path(source) else f"a {type(source).__name__}"
            raise DataError(
                f"A cluster reads files of events, best Parquet, and {shown} is not one. Write it out first."
            )
        if path.suffix not in (".parquet", ".pq"):
            yield Piece(path)
            continue
        try:
            rows = pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
        except (pl.exceptions.PolarsError, OSError):
            raise DataError(f"{path} is damaged or cut short. Export it again.") from None
        yield from (Piece(path, start) for start in range(0, rows, PIECE_ROWS))


class Survey(NamedTuple):
    sample: Dataset
    """All the events of some users, over every item and context value."""
    users: Vocabulary
    user_events: Ints


def survey(client: Any, pieces: Sequence[Piece], options: ReadOptions, arguments: dict[str, Any]) -> Survey:
    def count(piece: Piece) -> pl.DataFrame:
        part = piece.read(options)
        found, _ = (cells.ids(part.table, part.roles[role], []) for role in ("user", "item"))
        return pl.DataFrame({"id": found.texts, "events": np.bincount(found.codes, minlength=len(found.texts))})

    counts = pl.DataFrame()
    for more in track(each(client, count, pieces), "Counting users", len(pieces)):
        counts = pl.concat([counts, more]).group_by("id").sum()
    share = min(1.0, SAMPLE_EVENTS / int(counts["events"].sum()))

    def excerpt(piece: Piece) -> tuple[Table, pl.DataFrame, list[list[str]]]:
        part = piece.read(options)
        found, table = cells.ids(part.table, part.roles["user"], []), part.table
        chosen = pl.Series(found.lookup([_sampled(text, share) for text in found.texts]) > 0)
        # Context from the time has no column of its own, yet each of its values must be in the sample too.
        derived = [
            calendar(part.times, name, options.timezone).alias(DERIVED + name)
            for name in options.context
            if plain_name(name) in CALENDAR and part.times is not None
        ]
        groups = _must_occur(part, options) + [[column.name] for column in derived]
        sample = replace(table, frame=table.frame.filter(chosen), kept=None, first_line=None)
        return sample, _witnesses(table.frame.with_columns(derived).filter(~chosen), groups), groups

    samples, witnesses = [], pl.DataFrame()
    for table, more, groups in track(each(client, excerpt, pieces), "Sampling", len(pieces)):
        samples.append(table)
        witnesses = _witnesses(
            pl.concat([witnesses, more], how="diagonal_relaxed") if witnesses.width else more, groups
        )
    frames = [
        *(table.frame for table in samples),
        witnesses.select(name for name in witnesses.columns if not name.startswith(DERIVED)),
    ]
    name = f"a sample of {pieces[0].path.parent if len({piece.path for piece in pieces}) > 1 else pieces[0].path}"
    data = read(replace(samples[0], name=name, frame=pl.concat(frames, how="diagonal_relaxed"), notes=[]), **arguments)
    users = Vocabulary.of(data.users.ids, counts["id"].to_list())
    user_events = np.bincount(users.indices(counts["id"].to_list()), counts["events"].to_numpy(), len(users)).astype(
        np.int64
    )
    # The witnesses have served their purpose, and are only a part of their users' events.
    whole = np.array([_sampled(user, share) for user in data.users.ids])[data.user]
    return Survey(data.take(whole) if whole.any() else data, users, user_events)


def _sampled(user: str, share: float) -> bool:
    return crc32(user.encode()) < share * 2**32


def _must_occur(part: EventTable, options: ReadOptions) -> list[list[str]]:
    """Groups of columns, every value of which the sample has to show."""
    table, roles = part.table, part.roles
    singles = [*map(table.find, options.context), roles.get("rating"), roles.get("event")]
    return [[roles["item"], *filter(None, map(table.find, options.features))], *([name] for name in singles if name)]


def _witnesses(frame: pl.DataFrame, groups: list[list[str]]) -> pl.DataFrame:
    """One row for each value of each group; of a measurement, only its ends."""
    keep = pl.repeat(False, frame.height, eager=True)
    for place, group in enumerate(groups):
        first, column = frame.select(pl.struct(group).is_first_distinct()).to_series(), frame[group[0]]
        if place and column.dtype.is_float() and first.sum() > MOST_DISTINCT:
            first &= ((column == column.min()) | (column == column.max())).fill_null(False)
        keep |= first
    return frame.filter(keep)
