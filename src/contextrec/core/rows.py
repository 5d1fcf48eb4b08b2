"""Results as rows, and as tables in which users' text stays text."""

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from contextrec.core.notes import counted

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from rich.table import Table

SHOWN = 40
_WHOLE = {"rank", "count", "cases", "query"}
_REAL = {"score", "prediction", "support", "confidence", "lift", "low", "high", "published"}
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Row(dict[str, Any]):
    """A dictionary whose columns are attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Rows(Sequence[Row]):
    """A result. `notes` say what a caller should know of it, such as that the user was unknown."""

    def __init__(self, columns: Mapping[str, Sequence[Any]], notes: Sequence[str] = ()) -> None:
        self._columns, self.notes = columns, notes

    @property
    def columns(self) -> Mapping[str, Sequence[Any]]:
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
        """With a note, if that leaves rows out."""
        cut = [f"These are the first {n:,} of {counted(len(self), noun)}."] if len(self) > n else []
        return Rows(self[:n].columns, [*self.notes, *cut])

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        def series(name: str, cells: Sequence[Any]) -> pl.Series:
            example = next((cell for cell in cells if cell is not None), None)
            if isinstance(example, dict):
                keys = dict.fromkeys(key for cell in cells for key in cell)
                return pl.DataFrame(
                    [series("", [cell.get(key) for cell in cells]).alias(key) for key in keys]
                ).to_struct(name)
            kind = pl.Int64 if name in _WHOLE else pl.Float64 if name in _REAL else pl.String
            return pl.Series(name, cells, kind if example is None else None, strict=False)

        return pl.DataFrame([series(name, cells) for name, cells in self.columns.items()])

    def to_pandas(self) -> "pd.DataFrame":
        """Needs pandas, but not PyArrow."""
        import pandas as pd

        return pd.DataFrame({name: list(cells) for name, cells in self.columns.items()})

    def table(self, most: int | None = None) -> "Table":
        """For a terminal. Columns that are empty throughout are left out."""
        from rich import box
        from rich.table import Table
        from rich.text import Text

        table, shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False), self._shown(most)
        for name, cells in shown.items():
            numeric = any(isinstance(cell, int | float) for cell in cells)
            table.add_column(
                Text(printable(name)), justify="right" if numeric else "left", no_wrap=numeric, overflow="fold"
            )
        for cells in zip(*shown.values(), strict=True):
            table.add_row(*(Text(printable(as_text(cell))) for cell in cells))
        return table

    def _shown(self, most: int | None) -> dict[str, Sequence[Any]]:
        columns = self._columns_in(slice(most))
        return {
            name: cells
            for name, cells in columns.items()
            if not len(cells) or any(cell is not None for cell in cells) or name == "prediction"
        }

    def _footnotes(self) -> list[str]:
        return [f"... and {len(self) - SHOWN:,} more rows"] * (len(self) > SHOWN) + list(self.notes)

    def __repr__(self) -> str:
        from io import StringIO

        from rich.console import Console

        Console(file=(text := StringIO()), width=140, color_system=None, force_jupyter=False).print(self.table(SHOWN))
        return "\n".join([*map(str.rstrip, text.getvalue().splitlines()), *map(printable, self._footnotes())])

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Sequence[Any]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(as_text(cell))}</{tag}>" for cell in cells) + "</tr>"

        shown = self._shown(SHOWN)
        body = "".join(line("td", cells) for cells in zip(*shown.values(), strict=True))
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._footnotes())
        return f"<table><thead>{line('th', list(shown))}</thead><tbody>{body}</tbody></table>{notes}"


def picked(cells: Sequence[Any], places: Any) -> list[Any]:
    """The cells at an array of places. For many places, NumPy is several times as fast as a loop."""
    import numpy as np

    if len(places) < len(cells):
        return [cells[place] for place in places.tolist()]
    taken: list[Any] = np.fromiter(cells, object, len(cells)).take(places).tolist()
    return taken


def as_text(cell: Any) -> str:
    if isinstance(cell, dict):
        return ", ".join(f"{key}={value}" for key, value in cell.items() if value is not None)
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.4g}"
    return "" if cell is None else str(cell)


def printable(text: str) -> str:
    """Without the characters that a terminal would obey."""
    return _CONTROL.sub(lambda found: " " if found[0] in "\t\r" else "\ufffd", text)
