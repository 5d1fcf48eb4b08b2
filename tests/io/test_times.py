"""Times in every spelling."""

from datetime import UTC, date, datetime

import polars as pl
import pytest
from support import ids

import contextrec as cr
from contextrec.io.tables import Table
from contextrec.io.times import milliseconds, moment


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "events.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return cr.read(tmp_path / "events.txt", **options)

    return read


@pytest.mark.parametrize(
    "cell",
    [
        "1580495400",
        "1580495400000",
        "1580495400.0",
        "202001311830",
        "20200131183000",
        "43861.7708333",
        "2020-01-31T18:30:00Z",
        "2020-01-31 19:30:00+01:00",
        "31/01/2020 18:30",
        "1/31/20 6:30 PM",
        "31 Jan 2020 18:30",
        "31.01.2020 18:30:00",
    ],
)
def test_times(read, cell):
    assert read(f"user,item,timestamp\nu,a,{cell}\n").time.tolist() == [1580495400000]


def test_an_ambiguous_date_matters_only_where_time_is_used(read):
    content = "user,item,date\nu,a,05-10-2020\nv,b,06-10-2020\n"
    assert ids(cr.fit(read(content), "toppop").recommend("u")) == ["b"]
    with pytest.raises(cr.ContextRecError, match=r"line 2.*dates.*dmy"):
        cr.fit(read(content))
    assert read(content, dates="dmy").time[0] == datetime(2020, 10, 5, tzinfo=UTC).timestamp() * 1000


def times_of(cells, zone="UTC"):
    return milliseconds(Table("times", pl.DataFrame({"time": cells})), "time", zone).to_list()


@pytest.mark.parametrize(
    "cells",
    [
        ["0001-01-01T00:00:00Z", "2020-01-31T00:00:00Z"],
        ["0000-00-00 00:00:00", "31/01/2020"],
        ["0", "2020-01-31"],
        ["0", "20200131"],
        [0, 1580428800],
        [0.0, 43861.0],
        [-62135596800, 1580428800],
        [date.min, date(2020, 1, 31)],
    ],
)
def test_a_time_that_was_never_set_is_missing(cells):
    assert times_of(cells) == [None, 1580428800000]


def test_zero_is_a_time_where_it_starts_a_count_or_is_sent_by_a_caller():
    assert times_of([0, 1, 2]) == [0, 1000, 2000]
    assert moment(0, "UTC") == 0


def test_a_time_that_the_clocks_skipped_is_the_hour_after():
    assert times_of(["2020-03-29 02:30"], "Europe/Rome") == times_of(["2020-03-29 01:30"])
