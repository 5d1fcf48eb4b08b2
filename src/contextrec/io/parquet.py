"""Parquet files, folders of them with their Hive partitions, and Delta tables, as lazy frames."""

import base64
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import some
from contextrec.io.tables import Source, is_path

MAGIC = b"PAR1"
SUFFIXES = (".parquet", ".pq")
_DELTA_LOG = "_delta_log"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_PART_HOUR_OFFSET = re.compile(rb"[+-]\d\d:(?!00)\d\d")


@dataclass(frozen=True)
class Part(os.PathLike[str]):
    """A file of a Parquet folder, with the columns that its `key=value` folders stand for."""

    path: Path
    partition: tuple[tuple[str, str | None], ...]

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)


def is_delta(folder: Path) -> bool:
    """Return whether a folder is a Delta table, whose log says which of its files and rows count."""
    return (folder / _DELTA_LOG).is_dir()


def parts_in(folder: Path) -> list[Part]:
    """Return the Parquet files in a folder and below it.

    Raises:
        DataError: There are none.
    """
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    parts = parts_among([file for file in files if file.suffix in SUFFIXES], folder)
    if not parts:
        raise DataError(
            "{folder} is a folder with neither Parquet parts nor a MovieLens layout. "
            "Name the events file in it: {files}.",
            code="folder_without_table",
            folder=str(folder),
            files=some(file.name for file in files if not _is_hidden(file.name)) or "it is empty",
        )
    return parts


def parts_among(files: Iterable[Path], root: Path) -> list[Part]:
    """Return files below `root` as parts, less those of unfinished writes, such as Spark's `_temporary/`.

    Raises:
        DataError: A file belongs to a Delta table, so some of its rows may have been deleted.
    """
    parts = []
    for file in files:
        relative = file.relative_to(root)
        if any(_is_hidden(name) for name in relative.parts):
            continue
        for folder in relative.parents:
            if is_delta(root / folder):
                raise DataError(
                    "{folder} is a Delta table, whose files also hold deleted rows. Name that folder itself.",
                    code="inside_delta_table",
                    folder=str(root / folder),
                )
        parts.append(Part(file, tuple(_partition(relative))))
    return parts


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def _partition(file: Path) -> Iterator[tuple[str, str | None]]:
    """Yield each folder's key and value. Values stay text, where Polars would read the id `007` as 7."""
    for folder in file.parent.parts:
        key, equals, value = folder.partition("=")
        if key and equals:
            yield unquote(key), None if value == _HIVE_NULL else unquote(value)


def scan(source: Source) -> pl.LazyFrame | None:
    """Return a Parquet file, part or folder, or a Delta table, as a lazy frame; or None for any other source.

    Call it, and collect its result, within `reading`.

    Raises:
        DataError: A folder holds no table.
        SettingError: A Delta table needs an extra that is not installed.
    """
    if not is_path(source):
        return None
    path = Path(source).expanduser()
    if path.is_dir():
        if is_delta(path):
            return _scan_delta(path)
        return pl.concat([_scan_part(part) for part in parts_in(path)], how="diagonal_relaxed")
    if not path.is_file():  # a pipe can be read only once
        return None
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            return None
    return _scan_part(source) if isinstance(source, Part) else scan_file(path)


def _scan_part(part: Part) -> pl.LazyFrame:
    frame = scan_file(part.path)
    stored = frame.collect_schema()
    return frame.with_columns(pl.lit(value, pl.String).alias(key) for key, value in part.partition if key not in stored)


def scan_file(file: Path | bytes) -> pl.LazyFrame:
    """Return one Parquet file, or its content, as a lazy frame."""
    if _has_part_hour_offset(file):
        import pyarrow.parquet

        return pl.DataFrame(offsets_as_utc(pyarrow.parquet.ParquetFile(_openable(file)).read())).lazy()
    frame = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    # Spark and Hive write instants as INT96, which Polars takes for local times in nanoseconds.
    local = [name for name, dtype in frame.collect_schema().items() if dtype == pl.Datetime("ns", None)]
    if not local:
        return frame
    import pyarrow.parquet

    columns = pyarrow.parquet.read_metadata(_openable(file)).schema
    instants = [column.path for column in columns if column.physical_type == "INT96" and column.path in local]
    return frame.with_columns(pl.col(instants).dt.replace_time_zone("UTC"))


def _openable(file: Path | bytes) -> Path | io.BytesIO:
    return io.BytesIO(file) if isinstance(file, bytes) else file


def _has_part_hour_offset(file: Path | bytes) -> bool:
    """Return whether a time zone is an offset such as +05:30, at which Polars panics."""
    arrow_schema = pl.read_parquet_metadata(_openable(file)).get("ARROW:schema", "")
    return _PART_HOUR_OFFSET.search(base64.b64decode(arrow_schema)) is not None


def offsets_as_utc(table: Any) -> Any:
    """Return an Arrow table with the same instants in UTC, since Polars knows time zones only by name."""
    import pyarrow

    for index, field in enumerate(table.schema):
        if pyarrow.types.is_timestamp(field.type) and field.type.tz:
            in_utc = table.column(index).cast(pyarrow.timestamp(field.type.unit, "UTC"))
            table = table.set_column(index, field.name, in_utc)
    return table


def _scan_delta(folder: Path) -> pl.LazyFrame:
    try:
        import deltalake
    except ImportError:
        raise SettingError(
            "{folder} is a Delta table, which needs an extra. Run: pip install 'contextrec[delta]'",
            code="missing_extra",
            folder=str(folder),
        ) from None
    try:
        return pl.scan_delta(deltalake.DeltaTable(folder.resolve()))
    except deltalake.exceptions.DeltaError as error:
        raise _damaged(str(folder), error) from None


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn the readers' errors within the block into a `DataError` that names the source."""
    try:
        yield
    except PermissionError as error:
        raise DataError(
            "Cannot read {name}: {cause}. Check the file.", code="unreadable_file", name=name, cause=error.strerror
        ) from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        raise _damaged(name, error) from None


def _damaged(name: str, error: BaseException) -> DataError:
    cause = str(error).partition("\n")[0]
    template = "{name} is damaged or cut short: {cause}. Export it again."
    return DataError(template, code="damaged_file", name=name, cause=cause)
