"""Times as milliseconds since 1970, and the context that follows from them."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl

from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import Note
from contextrec.data.context import MISSING
from contextrec.data.names import plain_name
from contextrec.io.tables import Table

DATE_ORDERS = ("dmy", "mdy")
_DAYPARTS = {hour: ("night", "morning", "afternoon", "evening")[hour // 6] for hour in range(24)}
CALENDAR = {
    "weekday": lambda time: time.dt.strftime("%A"),
    "weekend": lambda time: (time.dt.weekday() > 5).replace_strict({True: "weekend", False: "weekday"}),
    "daypart": lambda time: time.dt.hour().replace_strict(_DAYPARTS),
    "hour": lambda time: time.dt.hour().cast(pl.String),
    "month": lambda time: time.dt.strftime("%B"),
}

_CLOCK_FORMATS = (" %H:%M:%S%.f", " %H:%M", "", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f%#z", " %H:%M%#z")
_UNAMBIGUOUS_FORMATS = ("%Y-%m-%d", "%d-%B-%y", "%d-%B-%Y", "%d %B %Y", "%B %d %Y", "%A %d %B %Y", "%A %B %d %Y")
_FORMATS_BY_ORDER = {"dmy": ("%d-%m-%y", "%d-%m-%Y"), "mdy": ("%m-%d-%y", "%m-%d-%Y")}
# Dates written as one number, with what the digits of their clock multiply them by.
_COMPACT_FORMATS = {"%Y%m%d": 1, "%Y%m%d%H%M": 10**4, "%Y%m%d%H%M%S": 10**6}
_COMPACT_DATES = range(1900_01_01, 2100_12_32)
_SPREADSHEET_DAYS = range(30_000, 60_000)  # from 1982 to 2064
_SPREADSHEET_DAY_OF_1970 = 25_569
_UNIT_DIGITS = (11, 14, 17)  # with more digits than these, a number is of milli-, micro- and nanoseconds
_QUARTER_HOUR = 900_000
_EARLIEST, _LATEST = -(10**13), 10**14  # about the years 1650 and 5100

# What programs write for a time that was never set: Go and .NET the year 1, MySQL the year 0, and many 0.
_UNSET_TEXT = r"^(000[01]-0[01]-0[01]|0?1[/.]0?1[/.]0001|0$)"
_YEAR_ONE_SECONDS = -62_135_596_800
_LARGEST_COUNTER_STEP = 10**7


def checked_zone(name: str) -> str:
    """Return the name of a time zone.

    Raises:
        SettingError: There is no such zone.
    """
    try:
        return name if name == "UTC" else ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError, TypeError):
        template = "Unknown time zone {zone!r}. Use a name such as Europe/Rome or UTC."
        raise SettingError(template, code="unknown_timezone", zone=name) from None


def milliseconds(table: Table, column: str, zone: str = "UTC", order: str | None = None) -> pl.Series:
    """Return a column as milliseconds since 1970, with null where the time is missing or was never set.

    Args:
        table: The table.
        column: The column's name.
        zone: The time zone of dates and times that have no offset.
        order: One of `DATE_ORDERS`, for dates such as 05/10/2020.

    Raises:
        DataError: A cell is no time, or the dates could give the day or the month first.
    """
    cells = table.frame[column]
    if cells.dtype == pl.Date:
        cells = cells.cast(pl.Datetime("ms"))
    if isinstance(cells.dtype, pl.Datetime):
        times = _epoch(cells, zone)
        return _without(times, times < _EARLIEST)
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Duration, pl.Binary):
        raise table.error(0, column, Note("not_a_time", "is not a time. Give dates, or seconds since 1970."))
    if cells.dtype.is_numeric():
        return _from_numbers(cells.fill_nan(None) if cells.dtype.is_float() else cells, zone)
    return _from_text(table, column, zone, order)


def _without(cells: pl.Series, is_missing: pl.Series) -> pl.Series:
    if not is_missing.any():
        return cells
    return pl.select(pl.when(~is_missing).then(cells)).to_series()


def _from_text(table: Table, column: str, zone: str, order: str | None) -> pl.Series:
    cells = table.frame[column].cast(pl.String)
    integers = cells.cast(pl.Int64, strict=False)
    if integers.null_count() == cells.null_count():
        return _from_numbers(integers, zone)
    cells = cells.str.strip_chars()
    cells = _without(cells, cells.str.to_lowercase().is_in(list(MISSING)))
    is_rounded = cells.str.contains(r"^\d[.,]\d{1,5}[eE]\+\d+$")
    if is_rounded.any():
        problem = Note("rounded_time", "was rounded by a spreadsheet. Export it in full.")
        raise table.error(is_rounded.arg_true()[0], column, problem)
    with_points = cells.str.replace(r"^(\d+),(\d+)$", "$1.$2")
    ungrouped = with_points.str.replace_all(r"^(\d{1,3})[,. ](\d{3})[,. ](\d{3})(?:[,. ](\d{3}))?$", "$1$2$3$4")
    numbers = ungrouped.cast(pl.Float64, strict=False)
    zeros = int((numbers == 0).sum())  # they may stand among dates too
    if 2 * (numbers.count() - zeros) <= cells.count() - zeros:
        return _from_dates(table, column, cells, zone, order)
    _refuse_unread(table, column, cells, numbers)
    return _from_numbers(numbers.fill_nan(None), zone)


def _refuse_unread(table: Table, column: str, cells: pl.Series, parsed: pl.Series) -> None:
    is_unread = cells.is_not_null() & parsed.is_null()
    if is_unread.any():
        template = "is not a time that can be read. Write it as 2020-01-31 18:30, or as seconds since 1970."
        raise table.error(is_unread.arg_true()[0], column, Note("not_a_time", template))


def _bounds(numbers: pl.Series) -> tuple[float, float]:
    return float(numbers.min() or 0), float(numbers.max() or 0)  # type: ignore[arg-type]


def _from_numbers(numbers: pl.Series, zone: str) -> pl.Series:
    low, high = _bounds(numbers)
    if low <= 0:
        numbers = _without_unset_numbers(numbers)
        low, high = _bounds(numbers)
    for pattern, scale in _COMPACT_FORMATS.items():
        if low >= _COMPACT_DATES.start * scale and high < _COMPACT_DATES.stop * scale:
            dates = numbers.cast(pl.Int64).cast(pl.String).str.to_datetime(pattern, time_unit="ms", strict=False)
            if dates.null_count() == numbers.null_count():
                return _epoch(dates, zone)
    if low >= _SPREADSHEET_DAYS.start and high < _SPREADSHEET_DAYS.stop:
        seconds = ((numbers - _SPREADSHEET_DAY_OF_1970) * timedelta(days=1).total_seconds()).round()
        return _epoch((seconds * 1000).cast(pl.Int64).cast(pl.Datetime("ms")), zone)
    if high < 10 ** _UNIT_DIGITS[0]:
        if numbers.dtype.is_integer():
            return numbers.cast(pl.Int64) * 1000
        return (numbers * 1000).round().cast(pl.Int64, strict=False)
    # Size tells the unit of each value, so that logs which mix seconds and milliseconds still agree.
    floats = numbers.cast(pl.Float64)
    digits = np.log10(np.abs(floats.fill_null(1).to_numpy()) + 1)
    milliseconds_per_unit = 1000.0 ** (1 - np.searchsorted(_UNIT_DIGITS, digits))
    return (floats * pl.Series(milliseconds_per_unit)).round().cast(pl.Int64, strict=False)


def _without_unset_numbers(numbers: pl.Series) -> pl.Series:
    """Take 0 for missing beside real times, but not where it starts a count such as 0, 1, 2."""
    floats = numbers.cast(pl.Float64)
    is_year_one = (floats == _YEAR_ONE_SECONDS) | (floats == _YEAR_ONE_SECONDS * 1000)
    others = floats.filter((floats != 0) & ~is_year_one)
    low, high = _bounds(others.abs())
    is_spreadsheet = low >= _SPREADSHEET_DAYS.start and high < _SPREADSHEET_DAYS.stop
    if others.is_empty() or is_spreadsheet or low > _LARGEST_COUNTER_STEP:
        return _without(numbers, is_year_one | (floats == 0))
    return _without(numbers, is_year_one)


def _from_dates(table: Table, column: str, cells: pl.Series, zone: str, order: str | None) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    is_unset = distinct.str.contains(_UNSET_TEXT)
    if is_unset.any():
        cells = _without(cells, cells.is_in(distinct.filter(is_unset).implode()))
        distinct = distinct.filter(~is_unset)
    tidy = (
        distinct.str.replace(r"^(\d{1,4})[./](\d{1,2})[./](\d{1,4})", "$1-$2-$3")
        .str.replace(r"(\d)T(\d)", "$1 $2")
        .str.replace(r" ?(Z|UTC|GMT)$", "+00:00")
        .str.replace_all(r"[,\s]+", " ")
    )
    unambiguous = _parse(tidy, _UNAMBIGUOUS_FORMATS, zone)
    readings = [unambiguous]
    if unambiguous.null_count():
        orders = [order] if order else DATE_ORDERS
        readings = [unambiguous.fill_null(_parse(tidy, _FORMATS_BY_ORDER[name], zone)) for name in orders]
    best, *others = sorted(readings, key=lambda reading: reading.null_count())
    times = cells.replace_strict(distinct, best, default=None, return_dtype=pl.Int64)
    _refuse_unread(table, column, cells, times)
    for other in others:
        if not other.null_count() and not best.equals(other):
            row = cells.is_in(distinct.filter(best != other).implode()).arg_true()[0]
            template = "may give the day or the month first. Say which with {--dates:dmy} or {--dates:mdy}."
            raise table.error(row, column, Note("ambiguous_date", template))
    return times


def _parse(texts: pl.Series, date_formats: Sequence[str], zone: str) -> pl.Series:
    """Read each text in the first format that fits it, or as null."""
    times = pl.repeat(None, len(texts), dtype=pl.Int64, eager=True)
    for date_format, clock_format in product(date_formats, _CLOCK_FORMATS):
        unread = times.is_null().arg_true()
        if unread.is_empty():
            break
        parsed = texts[unread].str.to_datetime(date_format + clock_format, time_unit="ms", strict=False)
        # "%Y" also takes a year of two digits, which would turn 05-10-20 into the year 5.
        parsed = _without(parsed, parsed.dt.year() < 1000)
        times = times.scatter(unread, _epoch(parsed, zone))
    return times


def _epoch(times: pl.Series, zone: str) -> pl.Series:
    is_local = isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone is None
    if is_local and zone != "UTC":
        # A time that the clocks skipped in spring is read as the hour after it.
        times = _in_zone(times, zone).fill_null(_in_zone(times.dt.offset_by("1h"), zone))
    return times.dt.epoch("ms")


def _in_zone(times: pl.Series, zone: str) -> pl.Series:
    return times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")


def calendar(times: pl.Series, name: str, zone: str) -> pl.Series:
    """Return the values of the calendar key `name`, such as the weekday in `zone`, at times in milliseconds."""
    # Every zone's offset is a whole number of quarter hours, so these few values decide all.
    quarters = times // _QUARTER_HOUR
    distinct = quarters.drop_nulls().unique()
    local = (distinct * _QUARTER_HOUR).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone)
    return quarters.replace_strict(distinct, CALENDAR[plain_name(name)](local), default=None, return_dtype=pl.String)


def calendar_of(time: int, names: Sequence[str], zone: str) -> dict[str, object]:
    """Return the values of the calendar keys `names` at a time in milliseconds."""
    return {name: calendar(pl.Series([time]), name, zone)[0] for name in names}


def moment(value: object, zone: str) -> int:
    """Return one time, as a query or a live event gives it, in milliseconds.

    Raises:
        SettingError: It is no time.
    """
    cell = value.isoformat() if isinstance(value, datetime | date) else str(value)
    # A caller with no time leaves it out, so here the start of 1970 is meant.
    if cell in ("0", "0.0"):
        return 0
    try:
        time = milliseconds(Table("", pl.DataFrame({"timestamp": [cell]})), "timestamp", zone)[0]
    except DataError:
        time = None
    if time is None or not _EARLIEST < time < _LATEST:
        template = "The timestamp {value!r} cannot be read. Write it as 2020-01-31T18:30, or as seconds since 1970."
        raise SettingError(template, "timestamp", code="not_a_time", value=value)
    return int(time)
