"""Giving each column of the items table its type. Only prices may have a few cells that do not fit theirs."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import Note, counted
from contextrec.data.columns import Column, Kind, Texts
from contextrec.data.context import MISSING, folded
from contextrec.data.names import plain_name, words_of
from contextrec.io import cells, times
from contextrec.io.joined import Joined
from contextrec.io.options import ReadOptions
from contextrec.io.tables import SHOWN_CHARACTERS, Table
from contextrec.kernels.jit import Ints

PREVIEW_CELLS = 20  # most columns of text show in their first cells that they are nothing else
LARGEST_EXACT = 1e15  # a longer number is an id, whose last digits a float would lose

_NO_VALUE = [*MISSING, "unknown", "none", "-", "?"]
_BOOLEANS = {"true": True, "yes": True, "y": True, "t": True, "false": False, "no": False, "n": False, "f": False}
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR"
_NUMBER = r"^[-+\u2212]?[.,]?[0-9][0-9.,'\u2019\s]*([eE][-+][0-9]+)?$"
_CODE = r"^0[0-9]|^\+[0-9\s]{7}"  # leading zeros, or a telephone number
_PRICE_WORD = re.compile(r"price|msrp|rrp|preis|prix|precio|prezzo|costs?$|^cost[eo]$|^fees?$")
_UNIT_PRICE = re.compile(r"(line)?(items?|product)?(unit)?price")
_FREE = ["free", "gratis", "gratuit", "kostenlos", "free of charge", "no charge"]
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?i)^([0-9]{1,4}[-/][0-9]{1,2}[-/][0-9]{1,4}|[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{4}|[0-9]{4}\.[0-9]{2}\.[0-9]{2}"
    rf"|([a-z]+,? )?([0-9]{{1,2}}[- ])?{_MONTH}[- ][0-9])"
)
_LIST_ELEMENT = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"|([^,\s][^,]*)""")


def read_columns(joined: Joined, options: ReadOptions, without: Iterable[str], notes: list[Note]) -> dict[str, Column]:
    """Return the typed columns of the items table by name, less its id and the columns in `without`.

    `notes` gets one for each column of prices that has cells with no number.
    """
    side = joined.sides.get("item")
    if side is None:
        return {}
    left_out = {side.key, *map(side.table.find, without)}
    rows = np.argsort(side.index, kind="stable")
    items = side.index[rows].astype(np.int32)
    kept = _flattened(column for column in side.table.frame if column.name not in left_out)
    columns = {}
    for column in kept:
        typed = _typed_column(items, as_declared(column).gather(rows), options)
        if typed.kind == "text" and (prices := _prices(side.table, column, options, notes)) is not None:
            typed = _typed_column(items, prices.gather(rows), options)
        columns[column.name] = typed
    return columns


def prices_in_events(joined: Joined, options: ReadOptions) -> dict[str, Column]:
    """Return each item's commonest price among the events, by that column's name, unless the items table has prices.

    The commonest is the usual one: other rows hold discounts, and corrections with a price of 0.
    """
    of_events, *of_items = joined.tables_of("item")
    if any(_names_a_price(name) for table in of_items for name in table.columns):
        return {}
    taken = joined.events[0].roles.values()
    names = [name for name in of_events.columns if _UNIT_PRICE.fullmatch(plain_name(name)) and name not in taken]
    is_in_all_files = bool(names) and all(part.log or part.table.find(names[0]) for part in joined.events)
    prices = joined.event_column(names[0]) if is_in_all_files else None
    if prices is None or prices.dtype.is_nested() or prices.dtype == pl.Object:
        return {}
    counts = pl.DataFrame({"item": joined.item[: len(prices)], "price": prices}).drop_nulls().group_by(pl.all()).len()
    # `_typed_column` takes each item's first cell that is filled.
    counts = counts.sort("item", "len", "price", descending=[False, True, True])
    column = _typed_column(counts["item"].to_numpy().astype(np.int32), counts["price"], options)
    return {names[0]: column} if column.kind == "number" else {}


def _names_a_price(header: str) -> bool:
    """It goes by words, since `costume_size` names no cost."""
    return any(_PRICE_WORD.search(word) for word in words_of(header))


def _prices(table: Table, column: pl.Series, options: ReadOptions, notes: list[Note]) -> pl.Series | None:
    """The numbers of a column of prices in which most cells are. `Free` is 0, and any other remark is no price.

    Other columns stay text, since `XL` among the sizes 38 and 40 is a value as good as they are.
    """
    texts = as_texts(column)
    is_priced = texts.drop_nulls().head(PREVIEW_CELLS).str.contains(r"\p{Sc}")
    if not _names_a_price(column.name) and 2 * is_priced.sum() <= len(is_priced):
        return None
    lowered = texts.str.to_lowercase()
    is_number = _amounts(texts).str.contains(_NUMBER).fill_null(value=False)
    is_free = lowered.is_in(_FREE).fill_null(value=False)
    is_stray = ~(is_number | is_free | lowered.is_in(_NO_VALUE).fill_null(value=True))
    written = texts.set(~is_number, None)
    if is_number.sum() <= is_stray.sum() or not _are_numbers(written):
        return None
    numbers = _numbers(written, options)
    if numbers is None:
        return None
    if is_stray.any():
        row = int(is_stray.arg_true()[0])
        text = "{table}, {place}, column {column!r}: {value!r} is no price. Left {cells} of that kind empty."
        note = Note(
            "stray_prices",
            text,
            table=table.name,
            place=table.place(row),
            column=column.name,
            value=texts[row][:SHOWN_CHARACTERS],
            cells=counted(int(is_stray.sum()), "cell"),
        )
        notes.append(note)
    return numbers.set(is_free, 0.0)


def is_list(column: pl.Series) -> bool:
    """Return whether the cells are lists."""
    return isinstance(column.dtype, pl.List | pl.Array)


def as_declared(column: pl.Series) -> pl.Series:
    """Return the cells as lists of words if the header declares them so, as RecBole's `class:token_seq` does."""
    if is_list(column) or not column.name.endswith(":token_seq"):
        return column
    return as_texts(column).str.extract_all(r"\S+")


def as_texts(column: pl.Series) -> pl.Series:
    """Return the cells as text without surrounding spaces, and null where that is empty. An object becomes JSON."""
    if isinstance(column.dtype, pl.Struct):
        return column.struct.json_encode().replace("null", None)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration, pl.Binary):
        column = pl.Series([None if cell is None else str(cell) for cell in column.to_list()], dtype=pl.String)
    texts = column.cast(pl.String).str.strip_chars()
    return texts.set(texts == "", None)


def elements(items: Ints, lists: pl.Series) -> tuple[Ints, pl.Series]:
    """Return every element of a column of lists as text, and before that the item of each."""
    exploded = pl.DataFrame({"item": items, "element": lists}).explode("element", empty_as_null=False)
    filled = exploded.with_columns(element=as_texts(exploded["element"])).drop_nulls()
    return filled["item"].to_numpy(), filled["element"]


def split_values(texts: list[str]) -> list[list[str]]:
    """Return the values in each text. Pipes and list brackets always divide, and `,` and `;` if the parts recur."""
    at_pipes = [_split(text, r"\|") for text in texts]
    at_any_mark = [_split(text, r"[|;]|,(?!\d{3})") for text in texts]
    parts = [folded(part) for values in at_any_mark for part in values]
    further_cuts = len(parts) - sum(map(len, at_pipes))
    recurrences = len(parts) - len(set(parts))
    return at_any_mark if 0 < further_cuts <= recurrences else at_pipes


def _split(text: str, separator: str) -> list[str]:
    if text.startswith("[") and text.endswith("]"):
        return ["".join(groups).strip() for groups in _LIST_ELEMENT.findall(text[1:-1])]
    return [part.strip() for part in re.split(separator, text)]


def _flattened(columns: Iterable[pl.Series]) -> Iterator[pl.Series]:
    """Each field of an object is a column with a dotted name."""
    for column in columns:
        if isinstance(column.dtype, pl.Struct):
            yield from _flattened(field.alias(f"{column.name}.{field.name}") for field in column.struct.unnest())
        else:
            yield column


def _typed_column(items: Ints, column: pl.Series, options: ReadOptions) -> Column:
    """`items` ascend. An item with several rows takes its first cell that is filled."""
    if not (is_list(column) or _is_scalar_type(column)):
        column = _inferred(as_texts(column), options)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    filled = column.is_not_null().arg_true().to_numpy()
    rows = filled[np.diff(items[filled], prepend=-1) > 0]
    items, column = items[rows], column.gather(rows)

    if is_list(column):
        return _text_column("list", *elements(items, column))
    if column.dtype == pl.Boolean:
        return Column("boolean", items, column.to_numpy())
    if column.dtype in (pl.Date, pl.Datetime):
        return Column("date", items, _milliseconds(column, options).fill_null(column.dt.epoch("ms")).to_numpy())
    if column.dtype.is_numeric():
        numbers = column.cast(pl.Float64).to_numpy()
        if not column.dtype.is_integer() or (np.abs(numbers) < LARGEST_EXACT).all():
            return Column("number", items, numbers)
    return _text_column("text", items, column.cast(pl.String))


def _is_scalar_type(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime)


def _text_column(kind: Kind, items: Ints, texts: pl.Series) -> Column:
    codes = texts.rank("dense").cast(pl.Int32) - 1
    return Column(kind, items, codes.to_numpy(), Texts.of(texts.unique().sort().to_list()))


def _inferred(texts: pl.Series, options: ReadOptions) -> pl.Series:
    """The texts as booleans, numbers, dates or lists, if they all are. A mark such as `NA` is then an empty cell."""
    is_mark = texts.str.to_lowercase().is_in(_NO_VALUE)
    values = texts.set(is_mark.fill_null(value=False), None)
    preview = values.drop_nulls().head(PREVIEW_CELLS)
    if preview.is_empty():
        return texts
    for matches, parse in _TYPES:
        if matches(preview) and matches(values):
            parsed = parse(values, options)
            if parsed is not None:
                return parsed
    return _lists_at_pipes(texts)


def _are_booleans(texts: pl.Series) -> bool:
    return texts.str.to_lowercase().is_in(list(_BOOLEANS)).all()


def _booleans(texts: pl.Series, options: ReadOptions) -> pl.Series | None:
    lowered = texts.str.to_lowercase()
    if lowered.drop_nulls().unique().to_list() in (["f"], ["n"], ["t"], ["y"]):
        return None  # one letter alone may as well be a code, such as F for female
    return lowered.replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)


def _amounts(texts: pl.Series) -> pl.Series:
    return texts.str.replace(rf"^(-?)(?:{_CURRENCY})\s*|\s*(?:{_CURRENCY})$", "${1}")


def _are_numbers(texts: pl.Series) -> bool:
    amounts = _amounts(texts.unique())
    return amounts.str.contains(_NUMBER).all() and not amounts.str.contains(_CODE).any()


def _numbers(texts: pl.Series, options: ReadOptions) -> pl.Series | None:
    distinct = texts.drop_nulls().unique()
    if distinct.str.extract(_CURRENCY, 0).drop_nulls().n_unique() > 1:
        return None  # amounts in different currencies cannot be compared
    amounts = _amounts(distinct)
    numbers = amounts.cast(pl.Float64, strict=False)
    if numbers.null_count() or options.decimal == ",":
        written = amounts.sort().to_list()
        mark = options.decimal or cells.decimal_mark(written)
        if mark is None:
            return None
        numbers = pl.Series([cells.as_number(text, mark) for text in amounts], dtype=pl.Float64)
    if not (numbers.abs() < LARGEST_EXACT).all():
        return None
    return texts.replace_strict(distinct, numbers, default=None, return_dtype=pl.Float64)


def _are_dates(texts: pl.Series) -> bool:
    return texts.str.contains(_DATE).all()


def _dates(texts: pl.Series, options: ReadOptions) -> pl.Series | None:
    try:
        return _milliseconds(texts, options).cast(pl.Datetime("ms", "UTC"))
    except DataError:  # a cell is no date, or the day and the month could change places
        return None


def _milliseconds(column: pl.Series, options: ReadOptions) -> pl.Series:
    return times.milliseconds(Table("", column.to_frame("date")), "date", options.timezone, options.dates)


def _are_bracketed(texts: pl.Series) -> bool:
    """Lists as Python and JSON print them, which is how a data frame writes them to a text file."""
    return texts.str.contains(r"""(?s)^\[(['"].*['"])?\]$""").all()


def _bracketed_lists(texts: pl.Series, options: ReadOptions) -> pl.Series:
    return pl.Series([text and _split(text, ",") for text in texts], dtype=pl.List(pl.String))


def _lists_at_pipes(texts: pl.Series) -> pl.Series:
    """Lists if the parts between pipes recur, as genres do. A pipe in a slogan leaves it a text."""
    if not texts.str.contains("|", literal=True).any():
        return texts
    parts = texts.drop_nulls().unique().str.split("|").explode(empty_as_null=False).str.strip_chars()
    cuts = len(parts) - texts.drop_nulls().n_unique()
    recurrences = len(parts) - parts.n_unique()
    return texts.str.split("|") if 2 * recurrences >= cuts else texts


# For each type: a quick test of the cells' form, and a parser that may still give up.
_TYPES = (
    (_are_booleans, _booleans),
    (_are_numbers, _numbers),
    (_are_dates, _dates),
    (_are_bracketed, _bracketed_lists),
)
