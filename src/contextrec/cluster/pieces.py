"""The events' files, cut into pieces that one task can read."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from contextrec.core.errors import DataError
from contextrec.io.event_table import EventTable
from contextrec.io.live_events import is_log
from contextrec.io.loading import expand, load
from contextrec.io.options import ReadOptions
from contextrec.io.read_events import read_events
from contextrec.io.tables import Table, is_path

PIECE_ROWS = 250_000


class Piece(NamedTuple):
    """Some rows of a Parquet file, or all of another file."""

    path: Path
    start: int | None = None
    """For Parquet: the first row."""
    guest_markers: frozenset[str] = frozenset()
    """User ids that other pieces have shown to stand for nobody."""

    def load(self, options: ReadOptions) -> Table:
        """Return the rows as they are written."""
        if self.start is None:
            return load(self.path, "events", options.expected, options.encoding, options.sheet)
        rows = pl.scan_parquet(self.path, glob=False, hive_partitioning=False).slice(self.start, PIECE_ROWS)
        table = load(rows.collect(), "events")
        places = pl.int_range(table.frame.height, eager=True) if table.kept is None else table.kept
        return replace(table, name=str(self.path), kept=places + self.start)

    def read(self, options: ReadOptions) -> EventTable:
        """Return the rows as events."""
        return read_events(self.load(options), options, self.guest_markers)


def pieces_of(events: Any) -> Iterator[Piece]:
    """Cut the events, as `read` takes them, into pieces.

    Raises:
        DataError: A source is not a file, or is damaged.
    """
    for source in expand(events):
        path = Path(source).resolve() if is_path(source) else None
        if path is None or not path.is_file() or is_log(path):
            text = "A cluster reads files of events, best Parquet, and {source} is not one. Write it out first."
            shown = f"a {type(source).__name__}" if path is None else source
            raise DataError(text, code="not_a_file", source=shown)
        if path.suffix not in (".parquet", ".pq"):
            yield Piece(path)
            continue
        try:
            rows = pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
        except (pl.exceptions.PolarsError, OSError):
            raise DataError("{path} is damaged or cut short. Export it again.", code="damaged", path=path) from None
        for start in range(0, rows, PIECE_ROWS):
            yield Piece(path, start)
