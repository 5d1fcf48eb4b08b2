"""Context columns from the events, the users table and the clock."""

import numpy as np
import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import counted, unknown
from contextrec.data.context import AGE_BANDS, ContextKey, Measurement
from contextrec.data.dataset import RawContext
from contextrec.data.feedback import plain_name
from contextrec.io import cells
from contextrec.io.joined import Joined
from contextrec.io.options import ReadOptions
from contextrec.io.times import CALENDAR, calendar
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Ints

DEFAULT_BINS = 5


def read_context(joined: Joined, options: ReadOptions, notes: list[str]) -> tuple[RawContext, Ints]:
    """The context, and each event's row in its table."""
    columns, of_events, of_users = [], [], []
    for name in options.context:
        column, codes, traits = _one_key(joined, name, options)
        if traits is None:
            from_time = isinstance(column, ContextKey) and column.from_time
            if not from_time and determined(joined.item, codes, joined.one_per_pair):
                notes.append(
                    f"{name!r} is left out of the context: the item decides it, so it would give the answer "
                    f"away. To use it as a feature of the items, pass --features {name}."
                )
                continue
            traits = np.full(len(joined.users), -1, np.int32)
            if not from_time and determined(joined.user, codes, slice(None)):
                np.maximum.at(traits, joined.user, codes)
        if missing := np.count_nonzero(codes < 0):
            notes.append(f"Context {name!r} is missing in {counted(missing, 'event')}.")
        columns.append(column)
        of_events.append(codes)
        of_users.append(traits)
    if not columns:
        none = RawContext([], np.zeros((1, 0), np.int32), np.zeros((len(joined.users), 0), np.int32))
        return none, np.zeros(len(joined.user), np.int32)
    table, situation = distinct_rows(np.stack(of_events).T)
    return RawContext(columns, table, np.stack(of_users, axis=1), options.timezone), situation


def _one_key(joined: Joined, name: str, options: ReadOptions) -> tuple[ContextKey | Measurement, Ints, Ints | None]:
    """The key, its code on each event and, for a column of the users table, on each user."""
    of_users, of_files, of_live = joined.user_column(name), joined.event_column(name), joined.live_column(name)
    if of_users is None and of_files is None:
        if plain_name(name) in CALENDAR:
            codes, values = cells.categories(cells.coded(calendar(joined.clock(name), name, options.timezone)))
            return ContextKey(name, values, from_time=True), codes, None
        if of_live is None:
            names = [column for table in joined.tables_of("user") for column in table.columns]
            hint = "" if joined.item_column(name) is None else " It is a column of the items: pass it to --features."
            raise DataError(f"{joined.name}: {unknown('context column', name, names)}{hint}")

    # The files alone decide whether a column holds categories or measurements: nobody can fix a live event.
    settled = [column.to_frame("cell") for column in (of_users, of_files) if column is not None]
    if settled:
        column, codes = _column(name, pl.concat(settled, how="vertical_relaxed").to_series(), options)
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
    if bins is not None or fractions > max(10, len(numbers) / 2):
        return Measurement(name, np.zeros(0), bins or DEFAULT_BINS)
    return ContextKey(name, [])


def _with_live(
    column: ContextKey | Measurement, codes: Ints, of_live: pl.Series
) -> tuple[ContextKey | Measurement, Ints, Ints]:
    """The column with the live events' values added, the files' codes in it, and the live events' codes."""
    if isinstance(column, ContextKey):
        live_codes, live_values = cells.categories(cells.coded(of_live))
        column = ContextKey(column.name, column.values + [value for value in live_values if column.code(value) < 0])
        return column, codes, np.array([*map(column.code, live_values), -1], np.int32)[live_codes]

    # The label of a bin counts as that bin's first number, and any other text as missing.
    leading_number = r"^(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?:$|\+$|-\d| to )"
    numbers = of_live.str.extract(leading_number).cast(pl.Float64).to_numpy(writable=True)
    if len(column.numbers):
        numbers[of_live.str.starts_with("under ").fill_null(value=False).to_numpy()] = column.numbers[0]
    given = np.isfinite(numbers)
    distinct = np.union1d(column.numbers, numbers[given])
    renumbered = np.append(np.searchsorted(distinct, column.numbers), -1).astype(np.int32)
    live_codes = np.where(given, np.searchsorted(distinct, numbers), -1).astype(np.int32)
    return Measurement(column.name, distinct, column.bins), renumbered[codes], live_codes


def _column(name: str, column: pl.Series, options: ReadOptions) -> tuple[ContextKey | Measurement, Ints]:
    codes, values = cells.categories(cells.coded(column))
    bins = options.bins.get(plain_name(name))
    mark = options.decimal or cells.decimal_mark(values) or ("," if any("," in value for value in values) else ".")
    numbers = np.array([cells.as_number(value, mark) for value in values])
    if not np.isfinite(numbers).all():
        stray = [value for value, number in zip(values, numbers, strict=True) if not np.isfinite(number)]
        measured = np.count_nonzero(numbers[np.isfinite(numbers)] % 1) > max(10, 5 * len(stray))
        if bins is not None or measured:
            raise DataError(f"Context {name!r} holds numbers, but also {stray[0]!r}. Mend it, or leave it empty.")
    elif len(values):
        if bins is None and plain_name(name) == "age" and len(values) > 12:
            bins = AGE_BANDS
        if bins is not None or (numbers % 1).any():
            distinct, place = np.unique(numbers, return_inverse=True)
            return Measurement(name, distinct, bins or DEFAULT_BINS), np.append(place, -1).astype(np.int32)[codes]
    return ContextKey(name, values), codes


def determined(owner: Ints, codes: Ints, rows: Ints | slice) -> bool:
    """Whether each owner keeps to one value, in so many repeats that chance would have shown another."""
    owner, codes = owner[rows], codes[rows]
    owner, codes = owner[codes >= 0], codes[codes >= 0]
    if not len(codes):
        return False
    value = np.full(owner.max() + 1, -1, np.int32)
    np.maximum.at(value, owner, codes)
    repeats = len(owner) - np.count_nonzero(value >= 0)
    by_chance = repeats * (1 - np.sum((np.bincount(codes) / len(codes)) ** 2))
    return bool(by_chance >= 10 and np.count_nonzero(codes != value[owner]) <= 0.01 * by_chance)
