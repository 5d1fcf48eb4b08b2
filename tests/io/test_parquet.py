"""Parquet folders, Delta tables, and the types that other programs write."""

from datetime import datetime
from uuid import UUID

import deltalake
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import contextrec as cr
from contextrec.io import parquet
from contextrec.io.loading import expand, load

EVENTS = pa.table({"user": ["ann", "bo", "cy"], "item": ["007", "a b/c", "007"], "place": ["home", "work", None]})
ROWS = [("ann", "007", "home"), ("bo", "a b/c", "work"), ("cy", "007", None)]


def test_partitions_become_columns_and_unfinished_writes_are_left_out(tmp_path):
    pq.write_to_dataset(EVENTS, tmp_path, partition_cols=["item", "place"])
    pq.write_to_dataset(EVENTS, tmp_path / "_temporary" / "0", partition_cols=["item", "place"])
    for source in (tmp_path, tmp_path / "**" / "*.parquet"):
        assert sorted(cr.read(source, context="place").to_polars().select("user", "item", "place").rows()) == ROWS
    assert sorted(load(tmp_path, "items").frame.rows()) == ROWS
    assert sorted(pl.concat(map(parquet.scan, expand(tmp_path))).collect().rows()) == ROWS


def test_a_delta_tables_deleted_rows_are_gone(tmp_path):
    deltalake.write_deltalake(tmp_path / "log", EVENTS)
    deltalake.DeltaTable(tmp_path / "log").delete("user = 'bo'")
    assert cr.read(tmp_path / "log").to_polars()["user"].to_list() == ["ann", "cy"]
    for around in (tmp_path, tmp_path / "log" / "*.parquet"):
        with pytest.raises(cr.ContextRecError, match="is a Delta table"):
            cr.read(around)


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16), pa.binary()])
def test_binary_ids_are_their_usual_text(tmp_path, kind):
    user = UUID("9f1c2d3e-4a5b-4c6d-8e7f-001122334455")
    table = pa.table({"user": pa.array([user.bytes] * 2, kind), "item": [b"tea", b"\xff\x01"]})
    pq.write_table(table, tmp_path / "a.parquet")
    for source in (tmp_path / "a.parquet", table, table.to_pandas()):
        assert cr.read(source).to_polars().select("user", "item").rows() == [(str(user), "tea"), (str(user), "ff01")]


def timed(kind):
    return pa.table({"user": ["ann"], "item": ["tea"], "timestamp": pa.array([datetime(2020, 1, 31, 18, 30)], kind)})


@pytest.mark.parametrize(("int96", "hours_earlier"), [(True, 0), (False, 9)])
def test_int96_is_utc_and_other_plain_times_are_local(tmp_path, int96, hours_earlier):
    pq.write_table(timed(pa.timestamp("ns")), tmp_path / "a.parquet", use_deprecated_int96_timestamps=int96)
    time = cr.read(tmp_path / "a.parquet", timezone="Asia/Tokyo").time
    assert time.tolist() == [1580495400000 - hours_earlier * 3_600_000]


@pytest.mark.parametrize("offset", ["+05:30", "-03:00"])
def test_a_fixed_offset(tmp_path, offset):
    table = timed(pa.timestamp("ms", offset))
    pq.write_table(table, tmp_path / "a.parquet")
    for source in (tmp_path / "a.parquet", table, table.to_pandas()):
        assert cr.read(source).time.tolist() == [1580495400000]


def test_a_file_that_is_cut_short(tmp_path):
    pq.write_table(EVENTS, tmp_path / "a.parquet")
    (tmp_path / "a.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:-20])
    with pytest.raises(cr.ContextRecError, match="damaged or cut short"):
        cr.read(tmp_path / "a.parquet")
