"""Any source as a `Table`: files, folders, databases and frames."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.forks import check_polars_works
from contextrec.core.notes import Note, counted
from contextrec.core.urls import is_url
from contextrec.io import archives, delimited, frames, json_records, nested, parquet, workbooks
from contextrec.io.layout import Grid
from contextrec.io.tables import SHOWN_CHARACTERS, Source, Table, check_width, distinct_names, is_path

_WILDCARD = re.compile(r"[*?\[]")


class EmptyTable(DataError):
    """A table has columns but no rows, which is no fault in one part of several."""


def expand(sources: Source) -> list[Source]:
    """Return one source for each file that a list, a pattern or a folder of parts stands for.

    A Delta table stays one source, as does a frame or a database's table.

    Raises:
        DataError: A folder holds no table.
    """
    if isinstance(sources, list | tuple) and all(map(_is_whole_source, sources)):
        return [file for source in sources for file in expand(source)]
    if not is_path(sources):
        return [sources]
    path = Path(sources).expanduser()
    if path.is_dir() and not parquet.is_delta(path):
        return list(parquet.parts_in(path))
    if path.exists():
        return [sources]
    return _matches(path) or [sources]


def _is_whole_source(element: object) -> bool:
    """Tell a list of sources from a list of rows."""
    return isinstance(element, str | os.PathLike) or hasattr(element, "columns")


def _matches(pattern: Path) -> list[Source]:
    matches = sorted(glob.iglob(str(pattern), recursive=True))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    if not matches or not all(match.endswith(parquet.SUFFIXES) for match in matches):
        return list(matches)
    root = Path(*takewhile(lambda name: not _WILDCARD.search(name), pattern.parts))
    return list(parquet.parts_among(map(Path, matches), root))


def load(
    source: Source,
    what: str,
    expected: Sequence[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    *,
    keep_empty: bool = False,
) -> Table:
    """Read one table, with nested fields as dotted columns.

    Args:
        source: Where the table is.
        what: What its rows are, such as `items`. If it ends in `events`, a list of items gives a row for each.
        expected: Column names that the user gave. They help to find the header, and the list of items.
        encoding: That of a text file. By default it is detected.
        sheet: That of a workbook. By default, the first visible one.
        keep_empty: Whether to keep rows in which every cell is empty.

    Raises:
        EmptyTable: It has no rows.
        DataError: It cannot be read.
        CapacityError: It has too many columns, or is nested too deep.
    """
    check_polars_works()
    if isinstance(source, Table):
        return source
    if is_url(source):
        from contextrec.io.databases import DatabaseTable

        stored = DatabaseTable.of(source)
        table = _from_frame(stored.read(), stored.name)
    elif is_path(source):
        table = _from_path(source, expected, encoding, sheet)
    else:
        name = f"the {what} table"
        table = _from_frame(frames.to_polars(source, name), name)
    if not keep_empty:
        table = _without_empty_rows(table)
    if what.endswith("events"):
        table = nested.explode_items(table, expected)
    if table.frame.is_empty():
        template = "{name} has no rows. Add the {what}."
        if table.columns:
            template = "{name} has no rows below its header. Add the {what}."
        raise EmptyTable(template, code="no_rows", name=table.name, what=what)
    return table


def _from_path(source: Source, expected: Sequence[str], encoding: str | None, sheet: str | None) -> Table:
    path = os.fspath(source)
    with parquet.reading(path):
        typed = parquet.scan(source)
        if typed is not None:
            return _from_frame(typed.collect(), path)
    if "#" in path and not Path(path).exists():
        path, _, sheet = path.rpartition("#")
    name = "standard input" if path == archives.STANDARD_INPUT else path
    content = archives.read_bytes(path, name)
    notes: list[Note] = []
    if content.startswith(parquet.MAGIC):
        with parquet.reading(name):
            return _from_frame(parquet.scan_file(content).collect(), name)
    if content.startswith(workbooks.MAGICS):
        return _from_grid(workbooks.parse(content, name, expected, sheet, notes), name, notes)
    text = delimited.as_utf8(content, name, encoding, notes)
    if json_records.is_json(text):
        return replace(_from_frame(json_records.parse(text, name), name), notes=notes)
    return _from_grid(delimited.parse(text, name, expected), name, notes)


def _from_frame(frame: pl.DataFrame, name: str) -> Table:
    check_width(frame.width, name)
    frame = frames.with_plain_types(nested.flatten(frames.with_plain_types(frame), name))
    header = not all(column.removeprefix("column_").isdecimal() for column in frame.columns)
    return Table(name, _renamed(frame, frame.columns if header else None), header=header)


def _from_grid(grid: Grid, name: str, notes: list[Note]) -> Table:
    check_width(grid.cells.width, name)
    if grid.first_line > 1:
        template = "{name}: skipped {lines} above the table."
        notes.append(Note("skipped_title", template, name=name, lines=counted(grid.first_line - 1, "line")))
    if grid.footer:
        template = "{name}: skipped {lines} below the table, from {text!r}."
        lines = counted(len(grid.footer), "line")
        notes.append(Note("skipped_footer", template, name=name, lines=lines, text=grid.footer[0][:SHOWN_CHARACTERS]))
    cells = pl.DataFrame([column for column in grid.cells if column.null_count() < len(column)])
    if not grid.header:
        return Table(name, _renamed(cells, None), header=False, first_line=grid.first_line, notes=notes)
    return Table(name, _renamed(cells.slice(1), cells.row(0)), first_line=grid.first_line + 1, notes=notes)


def _renamed(frame: pl.DataFrame, titles: Sequence[str | None] | None) -> pl.DataFrame:
    renamed = frame.clone()
    renamed.columns = distinct_names(titles or [None] * frame.width)
    return renamed


def _without_empty_rows(table: Table) -> Table:
    """Drop empty rows, and the further headers of files that were joined end to end."""
    frame = table.frame
    if frame.is_empty():
        return table
    # Most tables have neither, which the first column alone shows.
    first = frame.to_series(0)
    may_have_empty = first.null_count() > 0
    may_repeat_header = False
    if first.dtype == pl.String:
        # Spaces sort before digits and digits before letters, so the two ends of a column of numbers rule out both.
        least, greatest = frame.select(least=pl.nth(0).min(), greatest=pl.nth(0).max()).row(0)
        may_have_empty = may_have_empty or least[:1] <= " "
        if table.header and frame.width > 1 and set(frame.dtypes) == {pl.String()}:
            may_repeat_header = (greatest or "") >= first.name and (first == first.name).any()
    if not may_have_empty and not may_repeat_header:
        return table

    cells = [
        pl.nth(index).str.strip_chars().replace("", None) if dtype == pl.String else pl.nth(index)
        for index, dtype in enumerate(frame.dtypes)
    ]
    is_data = pl.any_horizontal(cell.is_not_null() for cell in cells)
    template = "{name}: skipped {rows}."
    if may_repeat_header:
        is_data &= ~pl.all_horizontal(cell.eq_missing(name) for cell, name in zip(cells, frame.columns, strict=True))
        template = "{name}: skipped {rows}. A repeated header counts as one."
    keep = frame.select(is_data).to_series()
    if keep.all():
        return table
    note = Note("skipped_rows", template, name=table.name, rows=counted((~keep).sum(), "empty row"))
    return replace(table, frame=frame.filter(keep), kept=keep.arg_true(), notes=[*table.notes, note])
