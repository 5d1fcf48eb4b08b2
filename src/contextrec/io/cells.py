"""A column's cells as ids, categories or numbers. Slow rules run once for each distinct value."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

import numpy as np
import polars as pl

from contextrec.core.notes import Note, counted
from contextrec.data.context import folded
from contextrec.data.vocabulary import as_id
from contextrec.io.tables import Table
from contextrec.kernels.codes import renumber
from contextrec.kernels.jit import Floats, Ints

_LARGEST_NUMBER = 1e15
_PROBE_ROWS = 20  # enough to see that a column is not of whole numbers, before converting it all
_UUID_BYTES = 16
_ROUNDED_ID = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d\d")
_WHOLE_WITH_COMMA = re.compile(r"-?\d+,0")
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ",."}
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3})")
_OTHER_MARK = {",": ".", ".": ","}
_BOOLEANS = {"true": 1.0, "false": 0.0}


class Coded(NamedTuple):
    """A column as codes into its distinct texts. An empty cell has the empty text."""

    codes: Ints
    texts: list[str]

    def lookup(self, results: Sequence[int] | Ints) -> Ints:
        """Return for each row the result of its text, given one result for each of `texts`."""
        return np.asarray(results, np.int32).take(self.codes)

    def cells(self) -> list[str]:
        """Return each row's text."""
        return [self.texts[code] for code in self.codes.tolist()]

    def first_row(self, text: int) -> int:
        """Return the first row that has the code `text`."""
        return int(np.argmax(self.codes == text))


def coded(column: pl.Series) -> Coded:
    """Return a column of any type as codes into its texts, each spelt as an id."""
    small = _code_small_integers(column)
    if small is not None:
        return small
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif column.dtype == pl.Binary:
        values = column.drop_nulls().unique()
        texts = pl.Series(values=[_binary_text(value) for value in values], dtype=pl.String)
        column = column.replace_strict(values, texts, default=None, return_dtype=pl.String)
    elif column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration):
        column = pl.Series([None if cell is None else str(cell) for cell in column.to_list()], dtype=pl.String)
    column = column.cast(pl.String).fill_null("")
    distinct = column.unique()
    codes = column.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int32)
    return Coded(codes, [as_id(text) for text in distinct.to_list()])


def _binary_text(value: bytes) -> str:
    """Return bytes as they are usually written: as the text that they spell, as a UUID, or in hexadecimal."""
    with suppress(UnicodeDecodeError):
        text = value.decode()
        if text.isprintable():
            return text
    return str(UUID(bytes=value)) if len(value) == _UUID_BYTES else value.hex()


def _code_small_integers(column: pl.Series) -> Coded | None:
    """Code a column without hashing if it holds small whole numbers, as most ids are."""
    if column.null_count() or column.is_empty() or not (column.dtype == pl.String or column.dtype.is_integer()):
        return None
    if column.head(_PROBE_ROWS).cast(pl.UInt32, strict=False).null_count():
        return None
    integers = column.cast(pl.Int32, strict=False)
    values = np.require(integers.to_numpy(), requirements="W")
    largest_allowed = 4 * len(values) + 100_000  # there is a counter for every number up to the largest
    if integers.null_count() or values.min() < 0 or values.max() > largest_allowed:
        return None
    counts = renumber(values)
    used = np.flatnonzero(counts)
    texts = list(map(str, used.tolist()))
    if column.dtype == pl.String:
        # "007" and "+7" are longer than the numbers that they stand for. Polars sums the lengths in 32 bits.
        plain_length = int(counts[used] @ list(map(len, texts)))
        if plain_length % 2**32 != int(column.str.len_bytes().sum()) % 2**32:
            return None
    return Coded(values, texts)


def _without_decimal_commas(found: Coded) -> Coded:
    """`7,0` is the id 7 if the whole column is written so, as whole numbers are when exported with decimal commas."""
    if not all(not text or _WHOLE_WITH_COMMA.fullmatch(text) for text in found.texts):
        return found
    return Coded(found.codes, [text.removesuffix(",0") for text in found.texts])


def ids(table: Table, column: str, notes: list[Note], *, required: bool = True) -> Coded:
    """Return a column as ids.

    Args:
        table: The table.
        column: The column's name.
        notes: Gains a note if a spreadsheet seems to have rounded some ids.
        required: Whether an empty cell is an error.

    Raises:
        DataError: A cell is empty, is a list or an object, or runs over several lines.
    """
    cells = table.frame[column]
    if cells.dtype.is_nested():
        template = "is a list or an object, and so no id. Name a field in it, as in {--column:item=items.id}, or "
        template += "write one row for each id."
        raise table.error(cells.is_not_null().arg_max() or 0, column, Note("nested_id", template))
    found = _without_decimal_commas(coded(cells))
    if required and "" in found.texts:
        is_empty = found.lookup([not text for text in found.texts])
        template = "is no id. Fill it in, or remove the row."
        if is_empty.sum() > 1:
            template = "is no id ({rows} in all). Fill it in, or remove the row."
        problem = Note("missing_id", template, rows=counted(is_empty.sum(), "row"))
        raise table.error(int(is_empty.argmax()), column, problem)
    multiline = [code for code, text in enumerate(found.texts) if "\n" in text]
    if multiline:
        problem = Note("multiline_id", "runs over several lines. Remove the stray quote at its start.")
        raise table.error(found.first_row(multiline[0]), column, problem)
    rounded = {text for text in found.texts if "+" in text and _ROUNDED_ID.fullmatch(text)}
    if rounded:
        note = Note(
            "rounded_ids",
            "{name}: {ids} in column {column!r} ({rows}) look rounded by a spreadsheet, such as {example}. "
            "Export the column as text to tell them apart.",
            name=table.name,
            ids=counted(len(rounded), "id"),
            column=column,
            rows=counted(found.lookup([text in rounded for text in found.texts]).sum(), "row"),
            example=min(rounded),
        )
        notes.append(note)
    return found


def categories(found: Coded) -> tuple[Ints, list[str]]:
    """Return codes that ignore letter case, with -1 for a missing value; and the commonest spelling of each."""
    counts = np.bincount(found.codes, minlength=len(found.texts)).tolist()
    commonest_first = sorted(zip((-count for count in counts), found.texts, strict=True))
    spellings: dict[str, str] = {}
    for _, text in commonest_first:
        spellings.setdefault(folded(text), text)
    keys = sorted((key for key in spellings if key), key=_numbers_first)
    codes = {key: code for code, key in enumerate(keys)}
    return found.lookup([codes.get(folded(text), -1) for text in found.texts]), [spellings[key] for key in keys]


def _numbers_first(text: str) -> tuple[float, str]:
    """Sort whole numbers by size, and before any words."""
    return len(text) if text.isdecimal() else np.inf, text


def numbers(table: Table, column: str, decimal: str | None = None) -> Floats:
    """Return a column as numbers, with NaN for a missing value.

    Args:
        table: The table.
        column: The column's name.
        decimal: The decimal mark. By default it is detected.

    Raises:
        DataError: A cell is no number, or the decimal mark could be either.
    """
    cells = table.frame[column]
    integers = _small_integers(cells)
    if integers is not None:
        return integers
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        values = cells.cast(pl.Float64).to_numpy()
    else:
        found = coded(cells)
        mark = decimal or decimal_mark(found.texts)
        if mark is None:
            doubtful = next(code for code, text in enumerate(found.texts) if "," in text or "." in text)
            template = "may hold a decimal mark or a thousands mark. Say which with {--decimal:.} or {--decimal:,}"
            raise table.error(found.first_row(doubtful), column, Note("ambiguous_decimal", template))
        values = np.array([as_number(text, mark) for text in found.texts]).take(found.codes)
    is_unusable = np.abs(values) > _LARGEST_NUMBER
    if is_unusable.any():
        problem = Note("not_a_number", "is not a usable number. Write a number, or leave it empty.")
        raise table.error(int(is_unusable.argmax()), column, problem)
    return values


def _small_integers(cells: pl.Series) -> Floats | None:
    """Convert text at once if it is all small whole numbers, as most ratings are."""
    if cells.dtype != pl.String or cells.head(_PROBE_ROWS).cast(pl.Int16, strict=False).null_count():
        return None
    integers = cells.cast(pl.Int16, strict=False)
    return integers.cast(pl.Float32).to_numpy() if integers.null_count() == cells.null_count() else None


def decimal_mark(texts: Sequence[str]) -> str | None:
    """Return the decimal mark of a column, or None if it could be either, as in `1,234`."""
    marked = [text for text in texts if "," in text or "." in text]
    for text in marked:
        last_mark = "," if text.rfind(",") > text.rfind(".") else "."
        if text.count(last_mark) > 1:
            return _OTHER_MARK[last_mark]
        if not _THOUSANDS[last_mark].fullmatch(text):
            return last_mark
    # A column in which every value is like 4.500 was written with three decimals.
    if not marked or (len(marked) == len(texts) and "." in marked[0]):
        return "."
    return None


def as_number(text: str, decimal: str) -> float:
    """Return a text's number, given the decimal mark: NaN if it is missing, and infinity if it is no number."""
    if not folded(text):
        return np.nan
    if text.casefold() in _BOOLEANS:
        return _BOOLEANS[text.casefold()]
    if "_" in text:  # Python would read 1_0 as ten
        return np.inf
    text = _THOUSANDS_SPACE.sub("", text).replace("\N{MINUS SIGN}", "-")
    whole, has_fraction, fraction = text.partition(decimal)
    thousands_mark = _OTHER_MARK[decimal]
    if _THOUSANDS[thousands_mark].fullmatch(whole):
        whole = whole.replace(thousands_mark, "")
    try:
        return float(f"{whole}.{fraction}" if has_fraction else whole)
    except ValueError:
        return np.inf
