"""Delimited text to a frame of text cells: where the table starts, and what parts its cells."""

import csv
import importlib.util
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from contextrec.core.errors import DataError, SettingError
from contextrec.io.roles import known_names

PAIRED_COLONS = "\x1f"  # stands in for "::", since parsers take one character
SEPARATORS = ("\t", PAIRED_COLONS, ";", "|", ",", " ")
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")


def _private_csv_parser() -> Any:
    """Load a second instance of the module behind `csv`, whose limit on a cell's length is not the program's."""
    spec: Any = importlib.util.find_spec("_csv")
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(2**31 - 1)
    return parser


_parser = _private_csv_parser()


class Start(NamedTuple):
    row: int
    header: bool


def as_utf8(raw: bytes, name: str, encoding: str | None, notes: list[str]) -> bytes:
    if encoding:
        try:
            return raw.decode(encoding).removeprefix("\ufeff").encode()
        except (LookupError, UnicodeError) as error:
            raise SettingError(f"{name} cannot be read with --encoding {encoding}: {error}.") from None
    if raw.isascii():
        return raw
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252", "latin-1"])
    if decoded.original_encoding != "utf-8":
        notes.append(f"{name}: read as {decoded.original_encoding} (--encoding sets another).")
    return (decoded.unicode_markup or "").encode()


def table_start(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> Start:
    """The first row below any title, and whether it names the columns."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    wide = [place for place, cells in enumerate(filled) if cells >= min(2, max(filled))]
    for place in wide[:12]:
        if known_names(rows[place], expected) >= 2:
            return Start(place, True)
    width = Counter(len(rows[place]) for place in wide).most_common(1)[0][0]
    first, *below = [place for place in wide if len(rows[place]) == width or _has_number(rows[place])]
    if _has_number(rows[first]):
        return Start(first, False)
    return Start(first, known_names(rows[first], expected) > 0 or any(_has_number(rows[row]) for row in below[:5]))


def _has_number(row: Sequence[str]) -> bool:
    return any(_NUMBER.fullmatch(cell.strip()) for cell in row)


def parse(text: bytes, name: str, expected: Sequence[str]) -> tuple[pl.DataFrame, int, bool]:
    """The cells from the table's first row on; that row's line; and whether it is a header."""
    if b"\n" not in text[:100_000]:
        text = text.replace(b"\r", b"\n")
    sample = text[: text.rfind(b"\n", 0, 200_000) + 1 if len(text) > 200_000 else None].decode()
    if "\0" in sample:
        raise DataError(f"{name} is not text. Give a delimited file, xlsx, Parquet or JSON Lines, or set --encoding.")
    if not sample.strip(" \t\r\n,;|"):
        raise DataError(f"{name} is empty. It needs a row for each event or entry.")
    separator = max(SEPARATORS, key=lambda candidate: _fitness(sample, candidate, expected))
    lines, rows = zip(*_sample_rows(sample, separator), strict=True)
    start = table_start(rows, expected)
    if separator == PAIRED_COLONS:
        text = text.replace(b"::", separator.encode())
    line, width = lines[start.row], len(rows[start.row])
    if line > 1:
        text = text.split(b"\n", line - 1)[-1]
    cells = _parse_quickly(text, separator)
    return (_parse_carefully(text, separator, width, name, line) if cells is None else cells, line, start.header)


def _records(text: str, separator: str, strict: bool = False, quoted: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts."""
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    lines = io.StringIO(text, newline="")
    reader = _parser.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict, quoting=quoting)
    line = 1
    try:
        for record in reader:
            yield line, record
            line = reader.line_num + 1
    except _parser.Error:
        raise csv.Error(line) from None


def _sample_rows(sample: str, separator: str) -> list[tuple[int, list[str]]]:
    text = sample.replace("::", separator) if separator == PAIRED_COLONS else sample
    return list(islice((record for record in _records(text, separator) if record[1]), 100))


def _fitness(sample: str, separator: str, expected: Sequence[str]) -> tuple[int, float]:
    """First, how many known column names the separator lays bare; then how regular it makes the rows."""
    rows = [row for _, row in _sample_rows(sample, separator)]
    width, regular = Counter(map(len, rows)).most_common(1)[0]
    named = max((known_names(row, expected) for row in rows[:12] if len(row) == width), default=0)
    return min(named, 2) * (2 * regular >= len(rows) - 3), regular / len(rows) if width > 1 else 0.0


def _parse_quickly(text: bytes, separator: str) -> pl.DataFrame | None:
    """None wherever Polars refuses the text, or could take it otherwise than a person would."""
    mark, quoted = separator.encode(), b'"' in text
    if separator == " " or (quoted and mark + b' "' in text):
        return None
    try:
        cells = pl.read_csv(text, has_header=False, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    if cells.to_series(-1).null_count():
        # Polars pads a short row with nulls; only the count of separators tells it from empty cells.
        inside = cells.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0) if quoted else ()
        blank = cells.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
        heights = (cells.height - blank, cells.height) if blank and mark * (cells.width - 1) in text else None
        between = text.count(mark) - sum(inside)
        if all(between != height * (cells.width - 1) for height in heights or [cells.height - blank]):
            return None
    return cells


def _parse_carefully(text: bytes, separator: str, width: int, name: str, first_line: int) -> pl.DataFrame:
    try:
        records = list(_records(text.decode(), separator, strict=True))
    except csv.Error as error:
        try:
            records = list(_records(re.sub(r'" +(?=[,;\r\n]|$)', '"', text.decode()), separator, strict=True))
        except csv.Error:
            if separator in ",; ":
                line = first_line + error.args[0] - 1
                raise DataError(f"{name}, line {line}: a quote is not closed. Close it, or write it twice.") from None
            # Programs that write tabs, pipes or colons seldom quote, so here a quote is just text.
            records = list(_records(text.decode(), separator, quoted=False))
    while width > 1 and not records[0][1][width - 1].strip() and any(0 < len(row) < width for _, row in records):
        width -= 1  # a separator at the end of the first line
    for line, row in records:
        if len(row) != width and "".join(row[width:] if len(row) > width else row).strip():
            fault = f"ends after column {len(row)}" if len(row) < width else f"has {len(row)} cells"
            shown = (separator if separator != PAIRED_COLONS else "::").join(row)[:80]
            raise DataError(
                f"{name}, line {first_line + line - 1}: the row {shown!r} {fault}, but the table has {width} "
                "columns. Mend the row; quote any cell that holds the separator."
            )
    columns = [[(row[place] or None) if place < len(row) else None for _, row in records] for place in range(width)]
    return pl.DataFrame([pl.Series(f"column_{place}", cells, pl.String) for place, cells in enumerate(columns)])
