"""Times as milliseconds since 1970, and the context that follows from them."""

from collections.abc import Sequence
from datetime import date, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl

from contextrec.core.errors import DataError, SettingError
from contextrec.data.context import MISSING
from contextrec.data.feedback import plain_name
from contextrec.io.tables import Table

SPREADSHEET_1970 = 25_569
DATE_ORDERS = ("dmy", "mdy")
_DAYPARTS = ["night"] * 6 + ["morning"] * 6 + ["afternoon"] * 6 + ["evening"] * 6
CALENDAR = {
    "weekday": lambda time: time.dt.strftime("%A"),
    "weekend": lambda time: (time.dt.weekday() > 5).replace_strict({True: "weekend", False: "weekday"}),
    "daypart": lambda time: time.dt.hour().replace_strict(dict(enumerate(_DAYPARTS))),
    "hour": lambda time: time.dt.hour().cast(pl.String),
    "month": lambda time: time.dt.strftime("%B"),
}
_CLOCKS = (" %H:%M:%S%.f", " %H:%M", "", " %I:%M:%S %p", " %I:%M %p")
_PLAIN = ("%Y-%m-%d", "%d-%B-%y", "%d-%B-%Y", "%d %B %Y", "%B %d %Y", "%A %d %B %Y", "%A %B %d %Y")
_ORDERED = {"dmy": ("%d-%m-%y", "%d-%m-%Y"), "mdy": ("%m-%d-%y", "%m-%d-%Y")}


def checked_zone(name: str) -> str:
    try:
        return name if name == "UTC" else ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError, TypeError):
        raise SettingError(f"Unknown time zone {name!r}. Use a name such as Europe/Rome or UTC.") from None


def milliseconds(table: Table, column: str, zone: str = "UTC", order: str | None = None) -> pl.Series:
    """Null where the cell is missing. A date or time with no offset is taken to be in `zone`."""
    cells = table.frame[column]
    if cells.dtype == pl.Date or isinstance(cells.dtype, pl.Datetime):
        return _epoch(cells if cells.dtype != pl.Date else cells.cast(pl.Datetime("ms")), zone)
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Duration, pl.Binary):
        raise table.error(0, column, "is not a time. Give dates, or seconds since 1970.")
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String)
        if (whole := cells.cast(pl.Int64, strict=False)).null_count() == cells.null_count():
            return _from_numbers(whole, zone)
        cells = cells.str.strip_chars()
        cells = cells.set(cells.str.to_lowercase().is_in(list(MISSING)).fill_null(False), None)
        if (rounded := cells.str.contains(r"^\d[.,]\d{1,5}[eE]\+\d+$")).any():
            raise table.error(rounded.arg_true()[0], column, "was rounded by a spreadsheet. Export it in full.")
        plain = cells.str.replace(r"^(\d+),(\d+)$", "$1.$2").str.replace_all(
            r"^(\d{1,3})[,. ](\d{3})[,. ](\d{3})(?:[,. ](\d{3}))?$", "$1$2$3$4"
        )
        numbers = plain.cast(pl.Float64, strict=False)
        if 2 * numbers.count() <= cells.count():
            return _from_text(table, column, cells, zone, order)
        _refuse_unread(table, column, cells, numbers)
        cells = numbers
    return _from_numbers(cells.fill_nan(None) if cells.dtype.is_float() else cells, zone)


def _refuse_unread(table: Table, column: str, cells: pl.Series, read: pl.Series) -> None:
    if (unread := cells.is_not_null() & read.is_null()).any():
        problem = "is not a time that can be read. Write it as 2020-01-31 18:30, or as seconds since 1970."
        raise table.error(unread.arg_true()[0], column, problem)


def _from_numbers(numbers: pl.Series, zone: str) -> pl.Series:
    low, high = float(numbers.min() or 0), float(numbers.max() or 0)  # type: ignore[arg-type]
    for zeros, pattern in ((0, "%Y%m%d"), (4, "%Y%m%d%H%M"), (6, "%Y%m%d%H%M%S")):
        if low >= 19_000_101 * 10**zeros and high < 21_001_232 * 10**zeros:
            days = numbers.cast(pl.Int64).cast(pl.String).str.to_datetime(pattern, time_unit="ms", strict=False)
            if days.null_count() == numbers.null_count():
                return _epoch(days, zone)
    if low >= 30_000 and high < 60_000:  # a spreadsheet's days, from 1982 to 2064
        return _epoch(
            (((numbers - SPREADSHEET_1970) * 86_400.0).round() * 1000).cast(pl.Int64).cast(pl.Datetime("ms")), zone
        )
    if high < 1e11:
        return (numbers.cast(pl.Int64) * 1000 if numbers.dtype.is_integer() else (numbers * 1000).round()).cast(
            pl.Int64, strict=False
        )
    # Size tells the unit of each value, so that logs which mix seconds and milliseconds still agree.
    size = np.log10(np.abs(numbers.cast(pl.Float64).fill_null(1).to_numpy()) + 1)
    scaled = numbers.cast(pl.Float64) * pl.Series(1000.0 ** (1 - np.searchsorted([11, 14, 17], size)))
    return scaled.round().cast(pl.Int64, strict=False)


def _from_text(table: Table, column: str, cells: pl.Series, zone: str, order: str | None) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    tidy = (
        distinct.str.replace(r"^(\d{1,4})[./](\d{1,2})[./](\d{1,4})", "$1-$2-$3")
        .str.replace(r"(\d)T(\d)", "$1 $2")
        .str.replace(r" ?(Z|UTC|GMT)$", "+00:00")
        .str.replace_all(r"[,\s]+", " ")
    )
    plain = _parsed(tidy, _PLAIN, zone)
    readings = {
        name: plain.fill_null(_parsed(tidy, _ORDERED[name], zone)) if plain.null_count() else plain
        for name in ([order] if order else DATE_ORDERS)
    }
    best, *others = sorted(readings.values(), key=lambda reading: reading.null_count())
    times = cells.replace_strict(distinct, best, default=None, return_dtype=pl.Int64)
    _refuse_unread(table, column, cells, times)
    if others and not others[0].null_count() and not best.equals(others[0]):
        row = cells.is_in(distinct.filter(best != others[0]).implode()).arg_true()[0]
        raise table.error(
            row, column, "may give the day or the month first. Say which with --dates dmy or --dates mdy."
        )
    return times


def _parsed(texts: pl.Series, dates: Sequence[str], zone: str) -> pl.Series:
    times = pl.Series(values=[None] * len(texts), dtype=pl.Int64)
    for pattern in (day + clock for day in dates for clock in (*_CLOCKS, " %H:%M:%S%.f%#z", " %H:%M%#z")):
        waiting = times.is_null().arg_true()
        if waiting.is_empty():
            break
        read = texts[waiting].str.to_datetime(pattern, time_unit="ms", strict=False)
        # "%Y" also takes a year of two digits, which would turn 05-10-20 into the year 5.
        read = read.set((read.dt.year() < 1000).fill_null(False), None)
        times = times.scatter(waiting, _epoch(read, zone))
    return times


def _epoch(times: pl.Series, zone: str) -> pl.Series:
    if isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone is None and zone != "UTC":
        # A time that the clocks skipped in spring is read as the hour after it.
        local = [
            (times + pl.Series([hours * 3_600_000]).cast(pl.Duration("ms"))).dt.replace_time_zone(
                zone, ambiguous="earliest", non_existent="null"
            )
            for hours in (0, 1)
        ]
        times = local[0].fill_null(local[1])
    return times.dt.epoch("ms")


def calendar(times: pl.Series, name: str, zone: str) -> pl.Series:
    # Every zone's offset is a whole number of quarter hours, so these few values decide all.
    quarters = times // 900_000
    distinct = quarters.drop_nulls().unique()
    local = (distinct * 900_000).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone)
    return quarters.replace_strict(distinct, CALENDAR[plain_name(name)](local), default=None, return_dtype=pl.String)


def moment(value: object, zone: str) -> int:
    """One time, as a query or a live event gives it."""
    cell = value.isoformat() if isinstance(value, datetime | date) else str(value)
    try:
        time = milliseconds(Table("", pl.DataFrame({"timestamp": [cell]})), "timestamp", zone)[0]
    except DataError:
        time = None
    if time is None or not -1e13 < time < 1e14:
        problem = f"The timestamp {value!r} cannot be read. Write it as 2020-01-31T18:30, or as seconds since 1970."
        raise SettingError(problem, "timestamp")
    return int(time)


def calendar_of(time: int, names: Sequence[str], zone: str) -> dict[str, object]:
    """Return the values of the calendar keys `names` at a time in milliseconds."""
    return {name: calendar(pl.Series([time]), name, zone)[0] for name in names}
