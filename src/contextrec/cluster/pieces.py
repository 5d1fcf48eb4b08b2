"""The events' files, cut into pieces that one task can read."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from contextrec.cluster.partition_store import load_dumped
from contextrec.core.errors import DataError
from contextrec.io import parquet
from contextrec.io.event_table import EventTable
from contextrec.io.loading import expand, load
from contextrec.io.options import ReadOptions
from contextrec.io.read_events import read_events
from contextrec.io.sign_ins import with_guests_joined
from contextrec.io.tables import Table, is_path

PIECE_ROWS = 250_000


class Piece(NamedTuple):
    """Some rows of a Parquet file, or all of another file."""

    source: Path | parquet.Part
    start: int | None = None
    """For Parquet: the first row."""
    guest_markers: frozenset[str] = frozenset()
    """User ids that other pieces have shown to stand for nobody."""
    sign_ins: Path | None = None
    """That of the `LivePiece`, if there is one."""

    @property
    def path(self) -> Path:
        """The file."""
        return Path(self.source)

    def load(self, options: ReadOptions) -> Table:
        """Return the rows as they are written."""
        if self.start is None:
            return load(self.path, "events", options.expected, options.encoding, options.sheet)
        with parquet.reading(str(self.path)):
            rows = parquet.scan(self.source)
            assert rows is not None
            frame = rows.slice(self.start, PIECE_ROWS).collect()
        table = load(frame, "events")
        places = pl.int_range(table.frame.height, eager=True) if table.kept is None else table.kept
        return replace(table, name=str(self.path), kept=places + self.start)

    def read(self, options: ReadOptions) -> EventTable:
        """Return the rows as events."""
        return self.events_of(self.load(options), options)

    def events_of(self, table: Table, options: ReadOptions) -> EventTable:
        """Return the events of the rows that `load` gave, without those of erased users."""
        parts = [read_events(table, options, self.guest_markers)]
        if self.sign_ins is not None:
            parts.append(load_dumped(self.sign_ins))
        return with_guests_joined(parts)[0]


def pieces_of(events: Any) -> Iterator[Piece]:
    """Cut the events, as `read` takes them, into pieces.

    Raises:
        DataError: A source is not a file, or is damaged.
    """
    for source in expand(events):
        path = Path(source).resolve() if is_path(source) else None
        if path is None or not path.is_file():
            text = "A cluster reads events only from files, and {source} is not one. Write it to Parquet first."
            shown = f"a {type(source).__name__}" if path is None else source
            raise DataError(text, code="not_a_file", source=shown)
        file = replace(source, path=path) if isinstance(source, parquet.Part) else path
        with parquet.reading(str(path)):
            frame = parquet.scan(file)
            rows = None if frame is None else frame.select(pl.len()).collect().item()
        if rows is None:
            yield Piece(file)
        else:
            yield from (Piece(file, start) for start in range(0, rows, PIECE_ROWS))
