"""A `Table`: named columns, whose rows remember where they came from."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import polars as pl

from contextrec.core.errors import CapacityError, DataError
from contextrec.core.notes import Note, unknown
from contextrec.core.urls import is_url
from contextrec.data.catalogue import same_name
from contextrec.data.names import plain_name

Source: TypeAlias = Any
"""A path, `-` for standard input, a database's `URL#TABLE`, or a pandas, Polars or Arrow frame."""

MAX_COLUMNS = 10_000
SHOWN_CHARACTERS = 80  # of a cell or a row in a message


@dataclass(frozen=True)
class Table:
    """The cells of one source.

    Attributes:
        name: What messages call it. It never holds a password.
        frame: The cells.
        header: Whether the source named its columns. If not, they are named by number, from 1.
        first_line: The line of the first row, for text and sheets.
        kept: Each row's index in the source, if rows were dropped or repeated.
        notes: What was skipped or guessed in reading it.
    """

    name: str
    frame: pl.DataFrame
    header: bool = True
    first_line: int | None = None
    kept: pl.Series | None = None
    notes: list[Note] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        """The columns' names."""
        return self.frame.columns

    def find(self, name: str) -> str | None:
        """Return the column of that name, whatever its case, punctuation and plural; or None."""
        columns = self.columns
        if name in columns:
            return name
        for column in columns:
            if plain_name(column) == plain_name(name):
                return column
        return next((column for column in columns if same_name(column, name)), None)

    def column(self, name: str) -> str:
        """Return the column that `find` finds.

        Raises:
            DataError: There is none.
        """
        found = self.find(name)
        if found is None:
            raise DataError(unknown("column", name, self.columns).within("{name}: {note}", name=self.name))
        return found

    def error(self, row: int, column: str, problem: str) -> DataError:
        """Return an error that gives the place and the value of a cell.

        Args:
            row: The row's index in `frame`.
            column: The column's name.
            problem: The rest of a sentence that starts with the value. A `Note` gives the error its code.
        """
        value = self.frame[column][row]
        if isinstance(value, pl.Series):
            value = value.to_list()
        return DataError(
            "{name}, {place}, column {column!r}: {value} {problem}",
            code=problem.code if isinstance(problem, Note) else "bad_cell",
            name=self.name,
            place=self.place(row),
            column=column,
            value="the empty cell" if value is None else repr(str(value)[:SHOWN_CHARACTERS]),
            problem=problem,
        )

    def place(self, row: int) -> str:
        """Return where a row of `frame` is in the source, such as `line 5`."""
        index = row if self.kept is None else self.kept[row]
        if self.first_line is None:
            return f"row {index + 1}"
        line_breaks = self.frame.head(row).select(pl.col(pl.String).str.count_matches("\n").sum()).row(0)
        return f"line {self.first_line + index + sum(line_breaks)}"


def is_path(source: Source) -> bool:
    """Return whether a source names something on disk, and is neither a URL nor a frame."""
    return isinstance(source, str | os.PathLike) and not is_url(source)


def check_width(width: int, name: str) -> None:
    """Raise a `CapacityError` if the table `name` has over `MAX_COLUMNS` columns."""
    if width > MAX_COLUMNS:
        raise CapacityError(
            "{name} has over {limit:,} columns, which is the limit. Keep only those that you need. If it is a matrix "
            "of users by items, write one row for each user and item.",
            code="too_many_columns",
            name=name,
            limit=MAX_COLUMNS,
        )


def distinct_names(titles: Sequence[str | None]) -> list[str]:
    """Return a name for each column: its title, or else its number, from 1."""
    names: dict[str, None] = {}
    for index, title in enumerate(titles):
        name = (title or "").strip() or str(index + 1)
        if name in names:
            name += " " * index  # spaces keep a repeated title a candidate for its role
        names[name] = None
    return list(names)
