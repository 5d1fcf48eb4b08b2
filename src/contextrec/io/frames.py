"""A caller's pandas, Polars or Arrow frame, or plain rows, as a Polars frame."""

import sys
from typing import Any

import polars as pl

from contextrec.core.errors import DataError
from contextrec.io import nested, parquet
from contextrec.io.tables import check_width


def to_polars(source: Any, name: str) -> pl.DataFrame:
    """Convert whatever holds a table in memory.

    Raises:
        DataError: It is no table.
        CapacityError: It is too deep or too wide.
    """
    try:
        return _convert(source, name)
    except RecursionError:
        raise nested.too_deep(name) from None
    except (TypeError, ValueError, AttributeError, pl.exceptions.PolarsError) as error:
        raise DataError(
            "Cannot read {name} ({type}): {cause}. Give a path or a frame.",
            code="not_a_table",
            name=name,
            type=type(source).__name__,
            cause=str(error),
        ) from None


def _convert(source: Any, name: str) -> pl.DataFrame:
    library = type(source).__module__.partition(".")[0]
    if hasattr(source, "read"):
        raise TypeError("an open file has no name to report")
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    if library == "pandas":
        source = source.reset_index(drop=not any(source.index.names))
        check_width(len(source.columns), name)
        return pl.DataFrame([_from_pandas(column).alias(str(label)) for label, column in source.items()])
    if library == "pyarrow" and hasattr(source, "set_column"):
        source = parquet.offsets_as_utc(source)
    is_rows = isinstance(source, list | tuple) and len(source) > 0 and isinstance(source[0], list | tuple)
    return pl.DataFrame(source, strict=False, orient="row" if is_rows else None, infer_schema_length=None)


def _from_pandas(column: Any) -> pl.Series:
    if getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_convert("UTC")
    if column.dtype.kind != "O" and "pyarrow" in sys.modules:
        return pl.Series(values=column)
    # A column of objects may mix numbers and text, which Polars would coerce to the first that it meets.
    cells = [None if missing else cell for cell, missing in zip(column.tolist(), column.isna(), strict=True)]
    return nested.series_of(cells)


def with_plain_types(frame: pl.DataFrame) -> pl.DataFrame:
    """Replace columns of Python objects, and of Arrow's extension types such as UUID, by Polars' own types."""
    plain = []
    for column in frame:
        if column.dtype == pl.Object:
            plain.append(nested.series_of(column.to_list()).alias(column.name))
        elif isinstance(column.dtype, pl.BaseExtension):
            plain.append(column.ext.storage())
    return frame.with_columns(plain) if plain else frame
