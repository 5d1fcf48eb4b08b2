"""Files and frames to a `Table`."""

import glob
import gzip
import io
import os
import sys
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.forks import check_polars_works
from contextrec.core.notes import counted, some, unknown
from contextrec.io import delimited
from contextrec.io.tables import Source, Table, is_path

LARGEST_UNPACKED = 16 * 2**30


class EmptyTable(DataError):
    """It has columns but no rows, which is no fault in one part of several."""


def expand(sources: Source) -> list[Source]:
    """One source for each file that a list, a pattern or a folder of parts stands for."""
    if isinstance(sources, list | tuple) and all(is_path(part) or hasattr(part, "columns") for part in sources):
        return [file for source in sources for file in expand(source)]
    if not is_path(sources):
        return [sources]
    path = Path(sources).expanduser()
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file() and file.name[0] not in "._")
        if parts := [file for file in files if file.suffix in {".parquet", ".pq"}]:
            return parts
        raise DataError(
            f"{path} is a folder with neither Parquet parts nor a MovieLens layout. "
            f"Name the events file in it: {some(file.name for file in files) or 'it is empty'}."
        )
    matches = glob.iglob(str(path), recursive=True)  # noqa: PTH207 (Path.glob takes no absolute pattern)
    return [sources] if path.exists() else sorted(matches) or [sources]


def load(
    source: Source,
    what: str,
    expected: Sequence[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    keep_empty: bool = False,
) -> Table:
    """Read one table. `expected` holds column names that help to find its header."""
    check_polars_works()
    if isinstance(source, Table):
        return source
    table = _from_file(os.fspath(source), expected, encoding, sheet) if is_path(source) else _from_frame(source, what)
    table = table if keep_empty else _without_empty_rows(table)
    if table.frame.is_empty():
        raise EmptyTable(f"{table.name} has no rows{' below its header' * bool(table.columns)}. Add the {what}.")
    return table


def _from_frame(source: Any, what: str) -> Table:
    name = f"the {what} table"
    try:
        if hasattr(source, "read"):
            raise TypeError("an open file has no name to report")
        if isinstance(source, pl.LazyFrame):
            source = source.collect()
        if type(source).__module__.partition(".")[0] == "pandas":
            source = source.reset_index(drop=not any(source.index.names))
            source = pl.DataFrame([_from_pandas(str(label), column) for label, column in source.items()])
        rows = isinstance(source, list | tuple) and len(source) > 0 and isinstance(source[0], list | tuple)
        frame = pl.DataFrame(source, strict=False, orient="row" if rows else None, infer_schema_length=None)
    except (TypeError, ValueError, AttributeError, pl.exceptions.PolarsError) as error:
        raise DataError(f"Cannot read {name} ({type(source).__name__}): {error}. Give a path or a frame.") from None
    unnamed = all(column.removeprefix("column_").isdecimal() for column in frame.columns)
    return Table(name, _named(frame, None if unnamed else frame.columns), header=not unnamed)


def _from_pandas(name: str, column: Any) -> pl.Series:
    if column.dtype.kind != "O" and "pyarrow" in sys.modules:
        return pl.Series(name, column)
    cells = [None if missing else cell for cell, missing in zip(column.tolist(), column.isna(), strict=True)]
    # A column of objects may mix numbers and text, which Polars would coerce to the first that it meets.
    mixed = column.dtype.kind == "O" and len({type(cell) for cell in cells if cell is not None}) > 1
    return pl.Series(name, [cell if cell is None else str(cell) for cell in cells] if mixed else cells, strict=False)


def _from_file(name: str, expected: Sequence[str], encoding: str | None, sheet: str | None) -> Table:
    if "#" in name and not Path(name).exists():
        name, _, sheet = name.rpartition("#")
    raw, notes = _bytes(name), list[str]()
    name = "standard input" if name == "-" else name
    try:
        if raw.startswith(b"PAR1"):
            return replace(_from_frame(pl.read_parquet(raw), name), name=name)
        if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _from_workbook(raw, name, expected, sheet)
        raw = delimited.as_utf8(raw, name, encoding, notes)
        if (opening := b"".join(raw[:200].split())).startswith((b'{"', b'[{"')):
            reader = pl.read_ndjson if opening.startswith(b"{") else pl.read_json
            return replace(_from_frame(reader(raw, infer_schema_length=None), name), name=name, notes=notes)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise DataError(f"{name} is damaged or cut short: {str(error).splitlines()[0]}. Export it again.") from None
    return _from_cells(name, *delimited.parse(raw, name, expected), notes)


def _bytes(name: str) -> bytes:
    try:
        raw = sys.stdin.buffer.read() if name == "-" else Path(name).expanduser().read_bytes()
        if not raw.startswith(b"\x1f\x8b"):
            return raw
        chunks, size, packed = [], 0, gzip.GzipFile(fileobj=io.BytesIO(raw))
        while chunk := packed.read(2**24):
            chunks.append(chunk)
            size += len(chunk)
            if size > min(LARGEST_UNPACKED, 2**28 + 200 * len(raw)):
                raise DataError(f"{name} unpacks to over 200 times its size, or over 16 GB. Unpack it first.")
        return b"".join(chunks)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}. Check the file.") from None


def _from_workbook(raw: bytes, name: str, expected: Sequence[str], sheet: str | None) -> Table:
    import fastexcel

    try:
        book = fastexcel.read_excel(raw)
        names = {title.casefold(): title for title in book.sheet_names}
        if sheet is not None and sheet.casefold() not in names:
            raise DataError(f"{name}: {unknown('sheet', sheet, book.sheet_names)}")
        title = names[sheet.casefold()] if sheet else book.sheet_names[0]
        cells = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string").to_polars()
    except fastexcel.FastExcelError:
        raise DataError(f"{name} is an archive or a damaged workbook. Unpack it, or save it again as xlsx.") from None
    if cells.is_empty():
        raise DataError(f"{name}: the sheet {title!r} is empty. Choose another with FILE#SHEET.")
    start = delimited.table_start(cells.head(100).fill_null("").rows(), expected)
    notes = [f"{name}: read the sheet {title!r} (FILE#SHEET names another)."] * (len(names) > 1 and not sheet)
    return _from_cells(name, cells.slice(start.row), start.row + 1, start.header, notes)


def _from_cells(name: str, cells: pl.DataFrame, line: int, header: bool, notes: list[str]) -> Table:
    if line > 1:
        notes.append(f"{name}: skipped {counted(line - 1, 'line')} above the table.")
    cells = cells.select(column for column in cells if column.null_count() < len(column))
    if not header:
        return Table(name, _named(cells, None), False, line, notes=notes)
    return Table(name, _named(cells.slice(1), cells.row(0)), True, line + 1, notes=notes)


def _named(frame: pl.DataFrame, titles: Sequence[str | None] | None) -> pl.DataFrame:
    """Columns without a title are named by their number, from 1."""
    names: list[str] = []
    for place in range(frame.width):
        name = ((titles[place] or "").strip() if titles else "") or str(place + 1)
        names.append(name + " " * place if name in names else name)  # a twin stays a candidate for its role
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def _without_empty_rows(table: Table) -> Table:
    frame = table.frame
    if frame.is_empty():
        return table
    texts = [place for place, kind in enumerate(frame.dtypes) if kind == pl.String]
    cells = [
        pl.nth(place).str.strip_chars().replace("", None) if place in texts else pl.nth(place)
        for place in range(frame.width)
    ]
    # Most tables have no empty row and no second header, which the first column alone shows.
    first = frame.to_series(0)
    # Numbers sort before letters and after spaces, so the two ends of a column of them rule both out.
    least, most = frame.select(least=pl.nth(0).min(), most=pl.nth(0).max()).row(0) if 0 in texts else ("0", "")
    repeated = (
        table.header and len(texts) == frame.width > 1 and (most or "") >= first.name and (first == first.name).any()
    )
    if not repeated and not first.null_count() and (least or "")[:1] > " ":
        return table
    filled = frame.select(pl.any_horizontal(cell.is_not_null() for cell in cells)).to_series()
    if repeated:  # two files, joined end to end
        filled &= ~frame.select(
            pl.all_horizontal(cell.eq_missing(name) for cell, name in zip(cells, frame.columns, strict=True))
        ).to_series()
    if filled.all():
        return table
    note = (
        f"{table.name}: skipped {counted(len(filled) - int(filled.sum()), 'empty row')}"
        + " or repeated header" * repeated
        + "."
    )
    return replace(table, frame=frame.filter(filled), kept=filled.arg_true(), notes=[*table.notes, note])
