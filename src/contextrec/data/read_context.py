"""Context columns from the events, the users table and the clock."""

import numpy as np
import polars as pl

from contextrec.data import cells
from contextrec.data.context import AGE_BANDS, ContextKey, Measurement
from contextrec.data.dataset import Circumstances
from contextrec.data.feedback import plain_name
from contextrec.data.joined import Joined
from contextrec.data.options import ReadOptions
from contextrec.data.times import CALENDAR, calendar
from contextrec.errors import DataError, counted, unknown
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Ints

DEFAULT_BINS = 5


def read_context(joined: Joined, options: ReadOptions, notes: list[str]) -> tuple[Circumstances, Ints]:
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
        none = Circumstances([], np.zeros((1, 0), np.int32), np.zeros((len(joined.users), 0), np.int32))
        return none, np.zeros(len(joined.user), np.int32)
    table, situation = distinct_rows(np.stack(of_events).T)
    return Circumstances(columns, table, np.stack(of_users, axis=1), options.timezone), situation


def _one_key(joined: Joined, name: str, options: ReadOptions) -> tuple[ContextKey | Measurement, Ints, Ints | None]:
    """The key, its code on each event and, for a column of the users table, on each user."""
    of_events, of_users = joined.event_column(name), joined.user_column(name)
    if of_users is not None:
        # Live events may carry a trait too. Where they do not, the users table speaks.
        column, codes = (
            _column(name, of_users, options)
            if of_events is None
            else _with_live(joined, name, of_users, of_events, options)
        )
        traits, own = codes[: len(of_users)], codes[len(of_users) :]
        return column, np.where(own >= 0, own, traits[joined.user]) if len(own) else traits[joined.user], traits
    if plain_name(name) in CALENDAR and (of_events is None or not joined.events[0].table.find(name)):
        codes, values = cells.categories(cells.coded(calendar(joined.clock(name), name, options.timezone)))
        return ContextKey(name, values, from_time=True), codes, None
    if of_events is None:
        names = [column for table in joined.tables_of("user") for column in table.columns]
        hint = " It is a column of the items: pass it to --features." * bool(joined.item_column(name) is not None)
        raise DataError(f"{joined.name}: {unknown('context column', name, names)}{hint}")
    return *_with_live(joined, name, of_events[:0], of_events, options), None


def _with_live(
    joined: Joined, name: str, of_users: pl.Series, of_events: pl.Series, options: ReadOptions
) -> tuple[ContextKey | Measurement, Ints]:
    """Nobody can mend a live event. In a column of numbers, its bin label counts as that bin's first number
    and any other text as missing.
    """
    live = sum(part.table.frame.height for part in joined.events if part.log)
    column = pl.concat([of_users.to_frame("cell"), of_events.to_frame("cell")], how="vertical_relaxed").to_series()
    settled = len(column) - live
    if live and settled and isinstance(own := _column(name, column[:settled], options)[0], Measurement):
        late = column[settled:].cast(pl.String)
        numbers = late.str.extract(r"^(-?\d+(?:\.\d+)?)(?:$|\+$|-\d| to )")
        numbers = numbers.set(late.str.starts_with("under ").fill_null(False), str(own.numbers[0]))
        column = pl.concat([column[:settled].cast(pl.String), numbers])
    return _column(name, column, options)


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
