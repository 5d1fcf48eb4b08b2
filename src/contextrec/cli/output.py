"""Where the rows of a command go, and the checks that no input is written over."""

import glob
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from contextrec.cli import terminal
from contextrec.cli.options import option
from contextrec.core.errors import StorageError
from contextrec.core.rows import EVIDENCE, Rows
from contextrec.core.urls import is_url, redact

if TYPE_CHECKING:
    from contextrec.io.output import Piece


TABLE_ROWS = 2000  # rows that are laid out together
_TABLE_SUFFIXES = (".csv", ".dat", ".data", ".item", ".user", ".parquet", ".pq")  # what is read from a folder


def keep_inputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Check the output files before any work, and never write over what is being read.

    Raises:
        StorageError: An output cannot be written, or is one of the inputs.
    """
    from contextrec.io.files import check_writable

    files = [file for source in inputs if source for file in _files_of(source)]
    for output in filter(None, outputs):
        check_writable(output)
        if _is_among(Path(output), files):
            raise _overwrites_input(output)


def _keep_input_tables(output: str, inputs: Sequence[str]) -> None:
    """Do for an output `URL#TABLE` what `keep_inputs` does for files."""
    from contextrec.io.databases import DatabaseTable
    from contextrec.live.names import is_postgresql

    target = DatabaseTable.of(output)
    for source in inputs:
        if is_postgresql(source):  # a live store, whose tables are in a schema of their own
            continue
        if is_url(source):
            is_input = target.may_be(DatabaseTable.of(source))
        else:
            is_input = target.file is not None and _is_among(target.file, _files_of(source))
        if is_input:
            raise _overwrites_input(output)
    target.check_writable()


def _files_of(source: str) -> list[Path]:
    """Return the files that are read for a source."""
    if is_url(source):
        if not source.startswith("sqlite"):
            return []
        from contextrec.io.databases import DatabaseTable

        file = DatabaseTable.of(source).file
        return [file] if file else []
    path = Path(source).expanduser()
    if path.is_dir():
        return [file for file in path.rglob("*") if file.suffix in _TABLE_SUFFIXES]
    if path.exists():
        return [path]
    workbook = Path(str(path).rpartition("#")[0])
    return [workbook, *map(Path, glob.iglob(str(path), recursive=True))]  # noqa: PTH207 (the pattern may be absolute)


def _is_among(path: Path, files: Iterable[Path]) -> bool:
    path = path.expanduser()
    return path.is_file() and any(file.is_file() and path.samefile(file) for file in files)


def _overwrites_input(output: str) -> StorageError:
    template = "{output} is one of the inputs, and would be lost. Name another output."
    return StorageError(template, code="output_is_input", output=redact(output))


@dataclass
class Output:
    """The options that say where a command's rows go."""

    format: Annotated[Literal["table", "csv", "json"] | None, option("How to print the rows [default: table].")] = None
    output: Annotated[
        str | None,
        option(
            "Write to a .csv, .tsv, .json or .parquet file, or to a database's URL#TABLE.", "FILE", "-o", "--output"
        ),
    ] = None

    def check(self, inputs: Iterable[str | None], others: Iterable[str | None] = ()) -> None:
        """Fail before any work if the output, or one of the command's `others`, is unwritable or among `inputs`."""
        from contextrec.io.output import format_of

        sources = [source for source in inputs if source]
        for output in filter(None, [self.output, *others]):
            if is_url(output):
                _keep_input_tables(output, sources)
            else:
                keep_inputs([output], sources)
        if self.output:
            format_of(self.output, self._form)

    @property
    def _form(self) -> str | None:
        return None if self.format == "table" else self.format

    @property
    def as_table(self) -> bool:
        """Whether the rows are laid out for a person to read."""
        return not self.output and not self._form

    def rows(self, rows: Rows) -> None:
        """Print the notes of `rows`, and put out the rows."""
        terminal.say(*rows.notes)
        self.pieces([rows.for_command_line()])

    def pieces(self, pieces: Iterable["Piece"]) -> None:
        """Put out rows as they are made."""
        from contextrec.io import output

        if self.output:
            output.save(pieces, self.output, self._form)
            terminal.say(f"Wrote {redact(self.output)}.")
        elif self._form:
            output.write(pieces, sys.stdout.buffer, self._form)
            sys.stdout.buffer.flush()
        else:
            for number, piece in enumerate(pieces):
                rows = (
                    piece
                    if isinstance(piece, Rows)
                    else Rows(piece.drop(EVIDENCE, strict=False).to_dict(as_series=False))
                )
                for start in range(0, max(len(rows), 1), TABLE_ROWS):
                    is_first = number == 0 and start == 0
                    terminal.show(rows[start : start + TABLE_ROWS], header=is_first)
