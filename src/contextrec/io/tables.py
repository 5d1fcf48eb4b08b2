"""A `Table`: named columns, whose rows remember where they came from."""

import os
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import unknown
from contextrec.data.catalogue import same_name
from contextrec.data.feedback import plain_name

Source: TypeAlias = Any
"""A path, `-` for standard input, or a pandas, Polars or Arrow frame."""


@dataclass(frozen=True)
class Table:
    name: str
    frame: pl.DataFrame
    header: bool = True
    first_line: int | None = None
    """The line of the first row, for text and sheets."""
    kept: pl.Series | None = None
    """Each row's place before empty ones were dropped."""
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    def find(self, name: str) -> str | None:
        """The column of that name, whatever its case and punctuation."""
        if name in self.columns:
            return name
        found = [column for column in self.columns if plain_name(column) == plain_name(name)]
        return next(iter(found or (column for column in self.columns if same_name(column, name))), None)

    def column(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise DataError(f"{self.name}: {unknown('column', name, self.columns)}")
        return found

    def error(self, row: int, column: str, problem: str) -> DataError:
        """An error that gives the place and the value of a cell."""
        place = row if self.kept is None else self.kept[row]
        where = f"row {place + 1}"
        if self.first_line is not None:
            breaks = self.frame.head(row).select(pl.col(pl.String).str.count_matches("\n").sum()).row(0)
            where = f"line {self.first_line + place + sum(breaks)}"
        value = self.frame[column][row]
        shown = "the empty cell" if value is None else repr(str(value)[:80])
        return DataError(f"{self.name}, {where}, column {column!r}: {shown} {problem}")


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)
