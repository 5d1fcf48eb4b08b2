"""Results as rows, and as tables in which users' text stays text."""

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from contextrec.core.notes import Note, counted

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from rich.table import Table

SHOWN = 40  # rows, when a result is printed
EVIDENCE = "evidence"  # the column that holds each reason as data, which tables for people leave out

# The types of the columns that may have no cell to tell them by.
_INTEGER_COLUMNS = {"rank", "count", "cases", "query"}
_FLOAT_COLUMNS = {"score", "prediction", "support", "confidence", "lift", "low", "high", "published"}
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Row(dict[str, Any]):
    """A dictionary whose columns are attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Rows(Sequence[Row]):
    """A result: a sequence of rows, each a dictionary whose columns are attributes too. It prints as a table.

    Attributes:
        notes: What a caller should know of the result, such as that the user was unknown.

    Example:
        >>> rows = Rows({"item": ["a", "b"], "score": [0.9, 0.4]})
        >>> rows[0].item, rows[0]["score"]
        ('a', 0.9)
        >>> rows.columns["item"]
        ['a', 'b']
        >>> rows.to_polars().shape
        (2, 2)
    """

    def __init__(self, columns: Mapping[str, Sequence[Any]], notes: Sequence[Note] = ()) -> None:
        """Make rows from columns.

        Args:
            columns: The cells of each column, by name. All have one length.
            notes: What a caller should know of the result.
        """
        self._columns = columns
        self.notes = notes

    @property
    def columns(self) -> Mapping[str, Sequence[Any]]:
        """The cells of each column, by name."""
        return self._columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __iter__(self) -> Iterator[Row]:
        names = list(self.columns)
        return (Row(zip(names, cells, strict=True)) for cells in zip(*self.columns.values(), strict=True))

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> "Rows": ...
    def __getitem__(self, index: int | slice) -> "Row | Rows":
        if isinstance(index, slice):
            return Rows(self._columns_in(index), self.notes)
        return Row({name: column[index] for name, column in self.columns.items()})

    def _columns_in(self, rows: slice) -> Mapping[str, Sequence[Any]]:
        return {name: column[rows] for name, column in self.columns.items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def first(self, n: int, noun: str) -> "Rows":
        """Return the first rows, with a note if that leaves any out.

        Args:
            n: How many to keep.
            noun: What the note calls a row, such as `rule`.
        """
        notes = list(self.notes)
        if len(self) > n:
            text = "These are the first {shown:,} of {total}."
            notes.append(Note("first_rows", text, shown=n, total=counted(len(self), noun)))
        return Rows(self[:n].columns, notes)

    def for_command_line(self) -> "Rows":
        """Return rows in which each cell that is a `Note` spells its options as they are typed in a shell."""
        respelt = {
            name: [cell.for_command_line() if isinstance(cell, Note) else cell for cell in cells]
            for name, cells in self.columns.items()
            if any(issubclass(kind, Note) for kind in set(map(type, cells)))
        }
        return Rows({**self.columns, **respelt}, self.notes) if respelt else self

    def to_polars(self) -> "pl.DataFrame":
        """Return the rows as a Polars frame. A column of dictionaries becomes one of structs."""
        import polars as pl

        return pl.DataFrame([_series(name, cells) for name, cells in self.columns.items()])

    def to_pandas(self) -> "pd.DataFrame":
        """Return the rows as a pandas frame. This needs pandas, but not PyArrow."""
        import pandas as pd

        return pd.DataFrame({name: list(cells) for name, cells in self.columns.items()})

    def table(self, most: int | None = None) -> "Table":
        """Return a Rich table of all rows, or of the first `most`, without `evidence` and the empty columns."""
        from rich import box
        from rich.table import Table
        from rich.text import Text

        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        shown = self._shown(most)
        for name, cells in shown.items():
            numeric = any(isinstance(cell, int | float) for cell in cells)
            header = Text(printable(name))
            table.add_column(header, justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
        for cells in zip(*shown.values(), strict=True):
            table.add_row(*(Text(printable(as_text(cell))) for cell in cells))
        return table

    def _shown(self, most: int | None) -> dict[str, Sequence[Any]]:
        shown = {}
        for name, cells in self._columns_in(slice(most)).items():
            if name == EVIDENCE:
                continue
            is_blank = len(cells) > 0 and all(cell is None for cell in cells)
            if not is_blank or name == "prediction":  # a missing prediction is itself the answer
                shown[name] = cells
        return shown

    def _footnotes(self) -> list[str]:
        if len(self) > SHOWN:
            return [f"... and {len(self) - SHOWN:,} more rows", *self.notes]
        return list(self.notes)

    def __repr__(self) -> str:
        from io import StringIO

        from rich.console import Console

        text = StringIO()
        Console(file=text, width=140, color_system=None, force_jupyter=False).print(self.table(SHOWN))
        lines = [line.rstrip() for line in text.getvalue().splitlines()]
        return "\n".join([*lines, *map(printable, self._footnotes())])

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Sequence[Any]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(as_text(cell))}</{tag}>" for cell in cells) + "</tr>"

        shown = self._shown(SHOWN)
        body = "".join(line("td", cells) for cells in zip(*shown.values(), strict=True))
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._footnotes())
        return f"<table><thead>{line('th', list(shown))}</thead><tbody>{body}</tbody></table>{notes}"


def evidence_type() -> "pl.Struct":
    """Return the type of the column `evidence`. It is fixed, so that the frames of any two results can be joined."""
    import polars as pl

    return pl.Struct(
        {
            "kind": pl.String,
            "items": pl.List(pl.String),
            "count": pl.Int64,
            "interval_days": pl.Float64,
            "rating": pl.Float64,
            "support": pl.Float64,
            "confidence": pl.Float64,
            "lift": pl.Float64,
            "context_kind": pl.String,
            "context": pl.List(pl.Struct({"key": pl.String, "value": pl.String})),
            "context_feature": pl.String,
            "context_value": pl.String,
            "context_lift": pl.Float64,
            "lesser_known": pl.Boolean,
            "pinned": pl.Boolean,
            "promotion": pl.Float64,
        }
    )


def _series(name: str, cells: Sequence[Any]) -> "pl.Series":
    import polars as pl

    if name == EVIDENCE:
        return pl.Series(name, cells, evidence_type())
    example = next((cell for cell in cells if cell is not None), None)
    if isinstance(example, dict):
        keys = dict.fromkeys(key for cell in cells for key in cell)
        # A field is named afterwards, so that one called `count` does not get the type of such a column.
        fields = [_series("", [cell.get(key) for cell in cells]).alias(key) for key in keys]
        return pl.DataFrame(fields).to_struct(name)
    if example is not None:
        return pl.Series(name, cells, strict=False)
    if name in _INTEGER_COLUMNS:
        return pl.Series(name, cells, pl.Int64)
    return pl.Series(name, cells, pl.Float64 if name in _FLOAT_COLUMNS else pl.String)


def picked(cells: Sequence[Any], places: Any) -> list[Any]:
    """Return the cells at an array of places. For many places, NumPy is several times as fast as a loop."""
    import numpy as np

    if len(places) < len(cells):
        return [cells[place] for place in places.tolist()]
    taken: list[Any] = np.fromiter(cells, object, len(cells)).take(places).tolist()
    return taken


def as_text(cell: Any) -> str:
    """Return a cell as a table shows it."""
    if isinstance(cell, dict):
        return ", ".join(f"{key}={value}" for key, value in cell.items() if value is not None)
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.4g}"
    return "" if cell is None else str(cell)


def printable(text: str) -> str:
    """Return the text without the control characters that a terminal would obey."""
    return _CONTROL.sub(lambda found: " " if found[0] in "\t\r" else "\ufffd", text)
