"""Where the rows of a command go, and the checks that no input is written over."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from contextrec.cli import terminal
from contextrec.cli.options import option
from contextrec.core.errors import StorageError
from contextrec.core.rows import Rows

if TYPE_CHECKING:
    from contextrec.io.output import Piece


TABLE_ROWS = 2000  # rows that are laid out together


def keep_inputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Check the outputs before any work, and never write over what is being read."""
    from contextrec.io.files import check_writable

    sources = [path for name in inputs if name and (path := Path(name)).exists()]
    sources += [
        file
        for path in sources
        if path.is_dir()
        for file in path.iterdir()
        if file.suffix in (".csv", ".dat", ".data", ".item", ".user", ".parquet") and file.exists()
    ]
    for output in filter(None, outputs):
        check_writable(output)
        if Path(output).is_file() and any(Path(output).samefile(source) for source in sources):
            raise StorageError(f"{output} is one of the inputs, and would be lost. Name another output file.")


@dataclass
class Output:
    format: Annotated[Literal["table", "csv", "json"] | None, option("How to print the rows [default: table].")] = None
    output: Annotated[
        str | None, option("Write to a .csv, .tsv, .json or .parquet file.", "FILE", "-o", "--output")
    ] = None

    def check(self, inputs: Iterable[str | None], others: Iterable[str | None] = ()) -> None:
        from contextrec.io.output import format_of

        keep_inputs([self.output, *others], inputs)
        if self.output:
            format_of(self.output, self._form)

    @property
    def _form(self) -> str | None:
        return None if self.format == "table" else self.format

    @property
    def as_table(self) -> bool:
        return not self.output and not self._form

    def rows(self, rows: Rows) -> None:
        terminal.say(*rows.notes)
        self.pieces([rows])

    def pieces(self, pieces: Iterable["Piece"]) -> None:
        from contextrec.io import output

        if self.output:
            output.save(pieces, self.output, self._form)
            terminal.say(f"Wrote {self.output}.")
        elif self._form:
            output.write(pieces, sys.stdout.buffer, self._form)
            sys.stdout.buffer.flush()
        else:
            for number, piece in enumerate(pieces):
                rows = piece if isinstance(piece, Rows) else Rows(piece.to_dict(as_series=False))
                for start in range(0, max(len(rows), 1), TABLE_ROWS):
                    terminal.show(rows[start : start + TABLE_ROWS], header=number == start == 0)
