"""A column's cells as ids, categories or numbers. Slow rules run once for each distinct value."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from contextrec.core.notes import counted
from contextrec.data.context import folded
from contextrec.data.vocabulary import as_id
from contextrec.io.tables import Table
from contextrec.kernels.codes import renumber
from contextrec.kernels.jit import Floats, Ints

_MANGLED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d\d")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ",."}


class Coded(NamedTuple):
    """A column as codes into its distinct texts. An empty cell has the empty text."""

    codes: Ints
    texts: list[str]

    def lookup(self, results: Sequence[int] | Ints) -> Ints:
        """For each row, the result of its text."""
        return np.asarray(results, np.int32).take(self.codes)

    def cells(self) -> list[str]:
        return [self.texts[code] for code in self.codes.tolist()]

    def first_row(self, text: int) -> int:
        return int(np.argmax(self.codes == text))


def coded(column: pl.Series) -> Coded:
    if (small := _small_whole_numbers(column)) is not None:
        return small
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration, pl.Binary):
        column = pl.Series([None if cell is None else str(cell) for cell in column.to_list()], dtype=pl.String)
    column = column.cast(pl.String).fill_null("")
    distinct = column.unique()
    codes = column.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int32)
    return Coded(codes, [as_id(text) for text in distinct.to_list()])


def _small_whole_numbers(column: pl.Series) -> Coded | None:
    """Most ids are plain numbers, which need no hashing."""
    if column.null_count() or column.is_empty() or not (column.dtype == pl.String or column.dtype.is_integer()):
        return None
    if column.head(20).cast(pl.UInt32, strict=False).null_count():
        return None
    numbers = column.cast(pl.Int32, strict=False)
    values = np.require(numbers.to_numpy(), requirements="W")
    if numbers.null_count() or values.min() < 0 or values.max() > 4 * len(values) + 100_000:
        return None
    counts = renumber(values)
    used = np.flatnonzero(counts)
    texts = list(map(str, used.tolist()))
    # "007" and "+7" are longer than the numbers that they stand for.
    if (
        column.dtype == pl.String
        and (int(counts[used] @ list(map(len, texts))) - int(column.str.len_bytes().sum())) % 2**32
    ):
        return None
    return Coded(values, texts)


def ids(table: Table, column: str, notes: list[str], required: bool = True) -> Coded:
    found = coded(table.frame[column])
    if required and "" in found.texts:
        empty = found.lookup([not text for text in found.texts])
        also = f" ({counted(int(empty.sum()), 'row')} in all)" * bool(empty.sum() > 1)
        raise table.error(int(empty.argmax()), column, f"is no id{also}. Fill it in, or remove the row.")
    if broken := [place for place, text in enumerate(found.texts) if "\n" in text]:
        raise table.error(
            found.first_row(broken[0]), column, "runs over several lines. Remove the stray quote at its start."
        )
    if mangled := [text for text in found.texts if "+" in text and _MANGLED.fullmatch(text)]:
        rows = int(found.lookup([bool(_MANGLED.fullmatch(text)) for text in found.texts]).sum())
        notes.append(
            f"{table.name}: {counted(len(mangled), 'id')} in column {column!r} ({counted(rows, 'row')}) look "
            f"rounded by a spreadsheet, such as {min(mangled)}. Export the column as text to tell them apart."
        )
    return found


def categories(found: Coded) -> tuple[Ints, list[str]]:
    """Codes that ignore letter case, with -1 for a missing value; and the commonest spelling of each."""
    counts = np.bincount(found.codes, minlength=len(found.texts)).tolist()
    spelling: dict[str, str] = {}
    for _, text in sorted(zip((-count for count in counts), found.texts, strict=True)):
        spelling.setdefault(folded(text), text)
    keys = sorted(filter(None, spelling), key=lambda key: (len(key) if key.isdecimal() else 99, key))
    places = {key: place for place, key in enumerate(keys)}
    return found.lookup([places.get(folded(text), -1) for text in found.texts]), [spelling[key] for key in keys]


def numbers(table: Table, column: str, decimal: str | None = None) -> Floats:
    """NaN for a missing value; an error for any other cell that is no number."""
    cells = table.frame[column]
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        values = cells.cast(pl.Float64).to_numpy()
    elif (whole := _whole_numbers(cells)) is not None:
        return whole
    else:
        found = coded(cells)
        mark = decimal or decimal_mark(found.texts)
        if mark is None:
            doubtful = next(place for place, text in enumerate(found.texts) if "," in text or "." in text)
            problem = "may hold a decimal mark or a thousands mark. Say which with --decimal . or --decimal ,"
            raise table.error(found.first_row(doubtful), column, problem)
        values = np.array([as_number(text, mark) for text in found.texts]).take(found.codes)
    if (wrong := np.abs(values) > 1e15).any():
        raise table.error(int(wrong.argmax()), column, "is not a usable number. Write a number, or leave it empty.")
    return values


def _whole_numbers(cells: pl.Series) -> Floats | None:
    if cells.dtype != pl.String or cells.head(20).cast(pl.Int16, strict=False).null_count():
        return None
    whole = cells.cast(pl.Int16, strict=False)
    return whole.cast(pl.Float32).to_numpy() if whole.null_count() == cells.null_count() else None


def decimal_mark(texts: Sequence[str]) -> str | None:
    """The decimal mark of a column, or None if it could be either, as in `1,234`."""
    marked = [text for text in texts if "," in text or "." in text]
    for text in marked:
        mark = "," if text.rfind(",") > text.rfind(".") else "."
        if text.count(mark) > 1:
            return "." if mark == "," else ","
        if not _GROUPED[mark].fullmatch(text):
            return mark
    return "." if not marked or (len(marked) == len(texts) and "." in marked[0]) else None


def as_number(text: str, decimal: str) -> float:
    """NaN if missing, and infinity if it is no number."""
    if not folded(text):
        return np.nan
    group = "," if decimal == "." else "."
    text = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3})", "", text).replace("\u2212", "-")
    whole, mark, fraction = text.partition(decimal)
    if _GROUPED[group].fullmatch(whole):
        whole = whole.replace(group, "")
    text = {"true": "1", "false": "0"}.get(text.casefold(), whole + "." * len(mark) + fraction)
    try:
        return np.inf if "_" in text else float(text)
    except ValueError:
        return np.inf
