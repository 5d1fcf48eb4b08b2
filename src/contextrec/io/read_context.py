"""Context columns from the events, the users table and the clock."""

import numpy as np
import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import Note, counted, unknown
from contextrec.data.context import AGE_BANDS, ContextKey, Measurement
from contextrec.data.dataset import RawContext
from contextrec.data.names import plain_name
from contextrec.io import cells
from contextrec.io.joined import Joined
from contextrec.io.joined import determined as determined
from contextrec.io.options import ReadOptions
from contextrec.io.times import CALENDAR, calendar
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Ints

DEFAULT_BINS = 5
MOST_AGE_CATEGORIES = 12
FEWEST_FRACTIONS = 10
"""A column with more values that have fractions than this holds measurements, whatever else is in it."""
_LEADING_NUMBER = r"^(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?:$|\+$|-\d| to )"


def read_context(joined: Joined, options: ReadOptions, notes: list[Note]) -> tuple[RawContext, Ints]:
    """Read the context keys that the options name.

    Returns:
        The context, and each event's row in its table.

    Raises:
        DataError: A key has no column, or its numbers are mixed with text.
    """
    columns, of_events, of_users = [], [], []
    for name in options.context:
        column, codes, traits = _read_key(joined, name, options)
        if traits is None:
            from_time = isinstance(column, ContextKey) and column.from_time
            if not from_time and determined(joined.item, codes, joined.one_per_pair):
                text = (
                    "{key!r} is left out of the context: the item decides it, so it would give the answer away. "
                    "To use it as a feature of the items, pass {--features:{key}}."
                )
                notes.append(Note("context_of_item", text, key=name))
                continue
            traits = np.full(len(joined.users), -1, np.int32)
            if not from_time and determined(joined.user, codes, slice(None)):
                np.maximum.at(traits, joined.user, codes)
        missing = np.count_nonzero(codes < 0)
        if missing:
            text = "Context {key!r} is missing in {events}."
            notes.append(Note("missing_context", text, key=name, events=counted(missing, "event")))
        columns.append(column)
        of_events.append(codes)
        of_users.append(traits)
    if not columns:
        no_traits = np.zeros((len(joined.users), 0), np.int32)
        no_context = RawContext([], np.zeros((1, 0), np.int32), no_traits, options.timezone)
        return no_context, np.zeros(len(joined.user), np.int32)
    table, situation = distinct_rows(np.stack(of_events).T)
    return RawContext(columns, table, np.stack(of_users, axis=1), options.timezone), situation


def _unknown_key(joined: Joined, name: str) -> DataError:
    columns = [column for table in joined.tables_of("user") for column in table.columns]
    text = "{table}: {note}"
    if joined.item_column(name) is not None:
        text = "{table}: {note} It is a column of the items: pass it to {--features}."
    return DataError(unknown("context column", name, columns).within(text, table=joined.name))


def _read_key(joined: Joined, name: str, options: ReadOptions) -> tuple[ContextKey | Measurement, Ints, Ints | None]:
    """The key, its code on each event and, for a column of the users table, on each user."""
    of_users, of_files, of_live = joined.user_column(name), joined.event_column(name), joined.live_column(name)
    if of_users is None and of_files is None:
        if plain_name(name) in CALENDAR:
            codes, values = cells.categories(cells.coded(calendar(joined.clock(name), name, options.timezone)))
            return ContextKey(name, values, from_time=True), codes, None
        if of_live is None:
            raise _unknown_key(joined, name)

    # The files alone decide whether a column holds categories or measurements: nobody can fix a live event.
    settled = [column.to_frame("cell") for column in (of_users, of_files) if column is not None]
    if settled:
        column, codes = _typed_column(name, pl.concat(settled, how="vertical_relaxed").to_series(), options)
    else:
        column, codes = _live_only_column(name, of_live, options), np.zeros(0, np.int32)
    of_events = np.full(len(joined.user), -1, np.int32)
    if of_live is not None:
        column, codes, live_codes = _with_live(column, codes, of_live)
        of_events[len(of_events) - len(live_codes) :] = live_codes
    traits, file_codes = np.split(codes, [0 if of_users is None else len(of_users)])
    of_events[: len(file_codes)] = file_codes
    if of_users is None:
        return column, of_events, None
    # Where an event does not state a trait, the users table speaks.
    return column, np.where(of_events >= 0, of_events, traits[joined.user]), traits


def _live_only_column(name: str, of_live: pl.Series | None, options: ReadOptions) -> ContextKey | Measurement:
    """An empty column for a key that no file has. It is a measurement if bins were asked for, or most values are."""
    assert of_live is not None
    numbers = of_live.drop_nulls().cast(pl.Float64, strict=False)
    fractions = int((numbers % 1 > 0).sum())
    bins = options.bins.get(plain_name(name))
    if bins is not None or fractions > max(FEWEST_FRACTIONS, len(numbers) / 2):
        return Measurement(name, np.zeros(0), bins or DEFAULT_BINS)
    return ContextKey(name, [])


def _with_live(
    column: ContextKey | Measurement, codes: Ints, of_live: pl.Series
) -> tuple[ContextKey | Measurement, Ints, Ints]:
    """The column with the live events' values added, the files' codes in it, and the live events' codes."""
    if isinstance(column, ContextKey):
        live_codes, live_values = cells.categories(cells.coded(of_live))
        new_values = [value for value in live_values if column.code(value) < 0]
        column = ContextKey(column.name, column.values + new_values)
        recoded = np.array([*map(column.code, live_values), -1], np.int32)  # the last entry serves code -1
        return column, codes, recoded[live_codes]

    # The label of a bin counts as that bin's first number, and any other text as missing.
    numbers = of_live.str.extract(_LEADING_NUMBER).cast(pl.Float64).to_numpy(writable=True)
    if len(column.numbers):
        numbers[of_live.str.starts_with("under ").fill_null(value=False).to_numpy()] = column.numbers[0]
    given = np.isfinite(numbers)
    distinct = np.union1d(column.numbers, numbers[given])
    renumbered = np.append(np.searchsorted(distinct, column.numbers), -1).astype(np.int32)
    live_codes = np.where(given, np.searchsorted(distinct, numbers), -1).astype(np.int32)
    return Measurement(column.name, distinct, column.bins), renumbered[codes], live_codes


def _typed_column(name: str, column: pl.Series, options: ReadOptions) -> tuple[ContextKey | Measurement, Ints]:
    """Take a column as categories or as measurements. Also returns each cell's code."""
    codes, values = cells.categories(cells.coded(column))
    bins = options.bins.get(plain_name(name))
    mark = options.decimal or cells.decimal_mark(values)
    if mark is None:
        mark = "," if any("," in value for value in values) else "."
    numbers = np.array([cells.as_number(value, mark) for value in values])
    is_number = np.isfinite(numbers)
    fractions = np.count_nonzero(numbers[is_number] % 1)

    if not is_number.all():
        words = [values[code] for code in np.flatnonzero(~is_number)]
        if bins is not None or fractions > max(FEWEST_FRACTIONS, 5 * len(words)):
            text = "Context {key!r} holds numbers, but also {value!r}. Fix it, or leave it empty."
            raise DataError(text, code="text_among_numbers", key=name, value=words[0])
        return ContextKey(name, values), codes

    if bins is None and plain_name(name) == "age" and len(values) > MOST_AGE_CATEGORIES:
        bins = AGE_BANDS
    if not values or (bins is None and not fractions):
        return ContextKey(name, values), codes
    distinct, places = np.unique(numbers, return_inverse=True)
    recoded = np.append(places, -1).astype(np.int32)  # the last entry serves code -1
    return Measurement(name, distinct, bins or DEFAULT_BINS), recoded[codes]
