"""Delimited text as a frame of text cells."""

import csv
import importlib.util
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import Note
from contextrec.io import layout
from contextrec.io.roles import known_names
from contextrec.io.tables import SHOWN_CHARACTERS, check_width

DOUBLE_COLON = "\x1f"  # stands in for "::", since parsers take one character
SEPARATORS = ("\t", DOUBLE_COLON, ";", "|", ",", " ")  # of two that fit equally well, the first wins
_SELDOM_QUOTED = ("\t", DOUBLE_COLON, "|")  # where a quote is often just text
_SAMPLE_BYTES = 200_000
_JOINED_CELLS = re.compile(r"[\t;|]|,\S")
_SPACE_AFTER_QUOTE = re.compile(r'" +(?=[,;\r\n]|$)')


class Record(NamedTuple):
    """A row's cells, and the line on which it starts."""

    line: int
    cells: list[str]


def _private_csv_module() -> Any:
    """Load a second instance of the module behind `csv`, whose limit on a cell's length is not the program's."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module


_csv = _private_csv_module()


def as_utf8(content: bytes, name: str, encoding: str | None, notes: list[Note]) -> bytes:
    """Return text as UTF-8 with no byte-order mark. With no `encoding` it is detected, and any other is noted.

    Raises:
        SettingError: The text is not in `encoding`.
    """
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff").encode()
        except (LookupError, UnicodeError) as error:
            template = "{name} cannot be read with {--encoding:{encoding}}: {cause}."
            raise SettingError(template, code="bad_encoding", name=name, encoding=encoding, cause=str(error)) from None
    if content.isascii():
        return content
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252", "latin-1"])
    if decoded.original_encoding != "utf-8":
        template = "{name}: read as {encoding} ({--encoding} sets another)."
        notes.append(Note("encoding_detected", template, name=name, encoding=decoded.original_encoding))
    return (decoded.unicode_markup or "").encode()


def parse(text: bytes, name: str, expected: Sequence[str]) -> layout.Grid:
    """Find the separator and the table in UTF-8 text.

    Args:
        text: The file's content.
        name: What to call it in errors.
        expected: Column names that help to find the separator and the header.

    Raises:
        DataError: The text holds no table, or a row does not fit it.
        CapacityError: The table is too wide.
    """
    if b"\n" not in text[:_SAMPLE_BYTES]:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    separator = _find_separator(_sample(text, name), expected)
    if separator == DOUBLE_COLON:
        text = text.replace(b"::", DOUBLE_COLON.encode())
    elif separator == " ":
        text = text.replace(b"\t", b" ")

    sample = _sample(text, name)
    records = _first_records(sample, separator)
    rows = [record.cells for record in records]
    check_width(max(map(len, rows)), name)
    start = layout.table_start(rows, expected)
    first_line, width = records[start.row].line, len(rows[start.row])
    # Where most baskets hold one item, no separator is found.
    layout.refuse_baskets(rows if width > 1 else _first_rows(sample, ","), name, expected)
    if first_line > 1:
        text = text.split(b"\n", first_line - 1)[-1]
    text, footer = _split_footer(text, separator, width)

    cells = _parse_with_polars(text, separator)
    if _has_stray_quotes(text, separator, width, cells):
        cells = _parse_without_quoting(text, separator)
    elif cells is None:
        cells = _parse_row_by_row(text, separator, width, name, first_line)
    return layout.Grid(cells, first_line, start.header, footer)


def _sample(text: bytes, name: str) -> str:
    """Return the first lines, or the start of a very long one."""
    end = len(text)
    if end > _SAMPLE_BYTES:
        end = text.rfind(b"\n", 0, _SAMPLE_BYTES) + 1 or _SAMPLE_BYTES
    sample = text[:end].decode(errors="ignore")
    if "\0" in sample:
        template = "{name} is not text. Give a delimited file, xlsx, Parquet or JSON Lines, or set {--encoding}."
        raise DataError(template, code="not_text", name=name)
    if not sample.strip(" \t\r\n,;|"):
        raise DataError("{name} is empty. It needs a row for each event or entry.", code="empty_file", name=name)
    return sample


def _records(text: str, separator: str, *, strict: bool = False, quoted: bool = True) -> Iterator[Record]:
    """Yield each record. A `csv.Error` holds the line of the one that could not be parsed."""
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    lines = io.StringIO(text, newline="")
    reader = _csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict, quoting=quoting)
    line = 1
    try:
        for cells in reader:
            yield Record(line, cells)
            line = reader.line_num + 1
    except _csv.Error:
        raise csv.Error(line) from None


def _first_records(sample: str, separator: str) -> list[Record]:
    if separator == DOUBLE_COLON:
        sample = sample.replace("::", DOUBLE_COLON)
    filled = (record for record in _records(sample, separator) if record.cells)
    return list(islice(filled, layout.SAMPLE_ROWS))


def _first_rows(sample: str, separator: str) -> list[list[str]]:
    return [record.cells for record in _first_records(sample, separator)]


def _find_separator(sample: str, expected: Sequence[str]) -> str:
    """Return the separator. A space stands for any run of spaces and tabs."""
    separator = max(SEPARATORS, key=lambda candidate: _fitness(_first_rows(sample, candidate), expected))
    if separator == "\t" and _mixes_spaces_and_tabs(sample, expected):
        return " "
    return separator


def _fitness(rows: Sequence[layout.Row], expected: Sequence[str]) -> tuple[int, float, bool]:
    """Score a separator's rows: by the known column names, by how many have the usual width, and by the first cells."""
    width, regular = layout.commonest_width(rows)
    names = 0
    if 2 * regular >= len(rows) - 3:  # half of the rows, less a few for a title
        headers = [row for row in rows[: layout.HEADER_ROWS] if len(row) == width]
        names = max((known_names(row, expected) for row in headers), default=0)
    regular_share = regular / len(rows) if width > 1 else 0.0
    # `1,A|B|C` is an id and a list, and not the id `1,A` and two more cells.
    has_whole_ids = not all(_JOINED_CELLS.search(row[0]) for row in rows)
    return min(names, 2), regular_share, has_whole_ids


def _mixes_spaces_and_tabs(sample: str, expected: Sequence[str]) -> bool:
    """Return whether spaces separate cells as the tabs do, and are not just part of names or times."""
    lines = [line for line in sample.splitlines()[: layout.SAMPLE_ROWS] if line.strip()]
    by_both = [line.split() for line in lines]
    by_tabs = [line.split("\t") for line in lines]
    if "\t" not in sample or " " not in sample or '"' in sample or len(set(map(len, by_both))) > 1:
        return False
    # Spaces in the first or the last line prove nothing, since those may be a title and a footnote.
    has_inner_spaces = any(len(row) < len(by_both[0]) for row in by_tabs[1:-1])
    if has_inner_spaces and len(set(map(len, by_tabs))) > 1:
        return True
    if known_names(by_tabs[0], expected) >= 2:
        return len(by_tabs[0]) != len(by_tabs[-1])
    if len(by_tabs[0]) < len(by_both[0]) and known_names(by_both[0], expected) >= 2:
        return True
    # A first cell such as "12 507 4" is no user's name.
    first_cells = [row[0].split() for row in by_tabs]
    return all(len(words) > 1 and all(re.fullmatch(r"\w*\d[\w.]*", word) for word in words) for words in first_cells)


def _split_footer(text: bytes, separator: str, width: int) -> tuple[bytes, list[str]]:
    """Return the text without any totals and footnotes at its end, and those."""
    lines = text[-_SAMPLE_BYTES:].splitlines(keepends=True)[-layout.FOOTER_ROWS :]
    rows = []
    for line in lines:
        record = next(_records(line.decode(errors="ignore"), separator))
        rows.append(record.cells)
    footer_lines = lines[layout.table_end(rows, width) :]
    ends_a_quoted_cell = any(line.count(b'"') % 2 for line in footer_lines)
    if not footer_lines or ends_a_quoted_cell:
        return text, []
    return text[: -sum(map(len, footer_lines))], layout.footer_texts(rows[-len(footer_lines) :])


def _parse_with_polars(text: bytes, separator: str) -> pl.DataFrame | None:
    """Return None wherever Polars refuses the text, or could take it otherwise than a person would."""
    if separator == " ":
        return None
    try:
        cells = pl.read_csv(text, has_header=False, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    if cells.to_series(-1).null_count() and _has_short_rows(text, separator, cells):
        return None
    if b'"' in text and f'{separator} "'.encode() in text and _has_quote_after_space(cells):
        return None
    return cells


def _has_quote_after_space(cells: pl.DataFrame) -> bool:
    """Polars takes a quote that follows a space for text, and not for the start of a quoted cell."""
    return any(cells.select(pl.all().str.starts_with(' "').any()).row(0))


def _has_short_rows(text: bytes, separator: str, cells: pl.DataFrame) -> bool:
    """Polars pads a short row with nulls, and only the count of separators tells those from empty cells."""
    between_cells = text.count(separator.encode())
    if b'"' in text:
        between_cells -= sum(cells.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0))
    per_row = cells.width - 1
    blank_rows = cells.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
    if between_cells == (cells.height - blank_rows) * per_row:
        return False
    # A spreadsheet writes a blank row with all its separators.
    return not (blank_rows and between_cells == cells.height * per_row and separator.encode() * per_row in text)


def _has_stray_quotes(text: bytes, separator: str, width: int, cells: pl.DataFrame | None) -> bool:
    """Return whether quotes seem to join lines although each line is a whole row. `cells` is the quoted reading."""
    if separator not in _SELDOM_QUOTED or width < 2 or b'"' not in text:
        return False
    line_count = text.count(b"\n") + (not text.endswith(b"\n"))
    if cells is not None and cells.height == line_count:
        return False
    lines = [line for line in text.split(b"\n") if line.strip()]
    mark = separator.encode()
    return all(line.count(mark) == width - 1 for line in lines) and any(line.count(b'"') % 2 for line in lines)


def _parse_without_quoting(text: bytes, separator: str) -> pl.DataFrame:
    """Take each line for a row. A cell that is quoted at both ends still loses its quotes."""
    cells = pl.read_csv(
        text, has_header=False, separator=separator, infer_schema=False, quote_char=None, truncate_ragged_lines=True
    )
    unquoted = pl.all().str.extract(r'^"((?:[^"]|"")*)"$').str.replace_all('""', '"', literal=True)
    return cells.select(unquoted.fill_null(pl.all()))


def _parse_row_by_row(text: bytes, separator: str, width: int, name: str, first_line: int) -> pl.DataFrame:
    """Parse in Python, which is slow but allows spaces round cells and knows the line of a fault."""
    records = _all_records(text.decode(), separator, name, first_line)
    # Separators at the end of the first line add no columns.
    header = records[0].cells
    while width > 1 and not header[width - 1].strip() and any(0 < len(row) < width for _, row in records):
        width -= 1
    for line, row in records:
        is_short = len(row) < width and "".join(row).strip()
        is_long = len(row) > width and "".join(row[width:]).strip()
        if is_short or is_long:
            raise DataError(
                "{name}, line {line}: the row {row!r} {fault}, but the table has {width} columns. "
                "Fix the row; quote any cell that holds the separator.",
                code="ragged_row",
                name=name,
                line=first_line + line - 1,
                row=separator.join(row).replace(DOUBLE_COLON, "::")[:SHOWN_CHARACTERS],
                fault=f"ends after column {len(row)}" if is_short else f"has {len(row)} cells",
                width=width,
            )
    columns = []
    for index in range(width):
        cells = [row[index] if index < len(row) and row[index] else None for _, row in records]
        columns.append(pl.Series(f"column_{index}", cells, pl.String))
    return pl.DataFrame(columns)


def _all_records(text: str, separator: str, name: str, first_line: int) -> list[Record]:
    try:
        return list(_records(text, separator, strict=True))
    except csv.Error as error:
        line = first_line + error.args[0] - 1
    try:
        return list(_records(_SPACE_AFTER_QUOTE.sub('"', text), separator, strict=True))
    except csv.Error:
        if separator in _SELDOM_QUOTED:
            return list(_records(text, separator, quoted=False))
        template = "{name}, line {line}: a quote is not closed. Close it, or write it twice."
        raise DataError(template, code="unclosed_quote", name=name, line=line) from None
