"""Rows as CSV, JSON, Parquet or a database's table, a piece at a time."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, BinaryIO, TypeAlias

from contextrec.core.errors import SettingError
from contextrec.core.rows import EVIDENCE, Rows, as_text
from contextrec.core.urls import is_url
from contextrec.io.files import TEMPORARY_FOLDER, StrPath, os_error, replacing, writing_to

if TYPE_CHECKING:
    import polars as pl

Piece: TypeAlias = "Rows | pl.DataFrame"
EXTENSIONS = {".csv": "csv", ".tsv": "tsv", ".json": "json", ".parquet": "parquet", ".pq": "parquet"}
_ID_COLUMNS = ("user", "item", "similar")
_FORMULA = r"^([=+\-@\t\r])"
# Ids such as -5, +4420 or @ann cannot call anything, so they stay as they are for programs to read.
_FORMULA_AS_ID = r"^(=|[+\-@].*[^\w.@\-])"


def format_of(path: StrPath, asked: str | None = None) -> str:
    """Return the format that a file's extension names, or else `asked`. That of a URL is `database`.

    Raises:
        SettingError: Neither names one, and the path is not that of a pipe or a device.
    """
    if is_url(path):
        return "database"
    file = Path(path)
    form = EXTENSIONS.get(file.suffix.lower(), asked)
    if form is None and (file.suffix or not file.exists()):
        raise SettingError(
            "{path} has no extension that names a format. End it in one of {extensions}, or pass {--format}.",
            code="unknown_format",
            path=str(path),
            extensions=", ".join(EXTENSIONS),
        )
    return form or "csv"


def save(pieces: Iterable[Piece], path: StrPath, form: str | None = None) -> None:
    """Replace a file, or the table `URL#TABLE`, with all the rows or not at all.

    Args:
        pieces: The rows.
        path: Where to write them.
        form: The format, for a file whose extension names none.

    Raises:
        SettingError: The format is unknown, or the URL is malformed.
        StorageError: The rows cannot be written.
    """
    if is_url(path):
        from contextrec.io.databases import DatabaseTable

        DatabaseTable.of(str(path)).replace(_as_frame(_with_evidence_as_text(piece)) for piece in pieces)
        return
    form = format_of(path, form)
    with replacing(path) as draft, draft.open("wb") as file:
        write(pieces, file, form)


def write(pieces: Iterable[Piece], file: BinaryIO, form: str) -> None:
    """Write rows to an open file, as `csv`, `tsv`, `json` or `parquet`."""
    if form == "json":
        _write_json(pieces, file)
    elif form == "parquet":
        _write_parquet(pieces, file)
    else:
        separator = "\t" if form == "tsv" else ","
        for number, piece in enumerate(pieces):
            text = _escape_formulas(_with_evidence_as_text(piece)).write_csv(
                include_header=number == 0, separator=separator
            )
            file.write(text.encode())


def _as_frame(piece: Piece) -> "pl.DataFrame":
    return piece.to_polars() if isinstance(piece, Rows) else piece


def _with_evidence_as_text(piece: Piece) -> Piece:
    """For formats whose cells cannot nest, write the evidence as JSON."""
    if EVIDENCE not in piece.columns:
        return piece
    frame = _as_frame(piece)
    return frame.with_columns(frame[EVIDENCE].struct.json_encode())


def _escape_formulas(piece: Piece) -> "pl.DataFrame":
    """Put an apostrophe before text that a spreadsheet would run."""
    import polars as pl

    if isinstance(piece, Rows):
        flat = {
            name: [as_text(cell) for cell in cells] if name == "context" else cells
            for name, cells in piece.columns.items()
        }
        piece = Rows(flat).to_polars()
    texts = [name for name, kind in piece.schema.items() if kind == pl.String]
    return piece.with_columns(
        pl.col(name).str.replace(_FORMULA_AS_ID if name in _ID_COLUMNS else _FORMULA, "'$1") for name in texts
    )


def _write_json(pieces: Iterable[Piece], file: BinaryIO) -> None:
    separator = b""
    file.write(b"[")
    for piece in pieces:
        if len(piece):
            text = json.dumps(list(piece), allow_nan=False) if isinstance(piece, Rows) else piece.write_json()
            file.write(separator + text[1:-1].encode())
            separator = b",\n"
    file.write(b"]\n")


def _write_parquet(pieces: Iterable[Piece], file: BinaryIO) -> None:
    """Polars pulls rows from a thread of its own, so the pieces are made first and wait on disk.

    Their file has no name, so nothing of it is left however the process ends.
    """
    import polars as pl
    from polars.io.plugins import register_io_source

    with ExitStack() as stack:
        with writing_to(TEMPORARY_FOLDER):
            spool = stack.enter_context(TemporaryFile())
        sizes: list[int] = []
        schema = pl.Schema()
        for piece in pieces:
            frame = _as_frame(piece)
            if not sizes:  # from the first piece with rows, since an empty one may not know its columns' types
                schema = frame.schema
            if len(frame):
                content = frame.write_ipc(None, compression="lz4").getbuffer()
                sizes.append(len(content))
                with writing_to(TEMPORARY_FOLDER):
                    _write_all(content, spool)

        def frames(*_: object) -> Iterator[pl.DataFrame]:
            spool.seek(0)
            for size in sizes:
                yield pl.read_ipc(spool.read(size))

        try:
            register_io_source(frames, schema=schema, validate_schema=True).sink_parquet(file)
        except pl.exceptions.ComputeError as error:
            raise os_error(error) from None


def _write_all(content: memoryview, file: IO[bytes]) -> None:
    """Write past the file's buffer, where a failed write would stay and fail again on closing."""
    while content:
        content = content[os.write(file.fileno(), content) :]
