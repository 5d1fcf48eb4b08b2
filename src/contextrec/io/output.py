"""Rows as CSV, JSON or Parquet, a piece at a time."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, BinaryIO, TypeAlias

from contextrec.core.errors import SettingError
from contextrec.core.rows import Rows, as_text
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
    """The extension decides; where it is none that we know, `asked` does."""
    form = EXTENSIONS.get(Path(path).suffix.lower(), asked)
    if form is None and (Path(path).suffix or not Path(path).exists()):
        raise SettingError(
            f"{path} has no extension that names a format. End it in one of {', '.join(EXTENSIONS)}, or pass --format."
        )
    return form or "csv"


def save(pieces: Iterable[Piece], path: StrPath, form: str | None = None) -> None:
    form = format_of(path, form)
    with replacing(path) as draft, draft.open("wb") as file:
        write(pieces, file, form)


def write(pieces: Iterable[Piece], file: BinaryIO, form: str) -> None:
    if form == "json":
        _write_json(pieces, file)
    elif form == "parquet":
        _write_parquet(pieces, file)
    else:
        for number, piece in enumerate(pieces):
            text = _inert(piece).write_csv(include_header=number == 0, separator="\t" if form == "tsv" else ",")
            file.write(text.encode())


def _inert(piece: Piece) -> "pl.DataFrame":
    """An apostrophe keeps text that a spreadsheet would run as text."""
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
            frame = piece.to_polars() if isinstance(piece, Rows) else piece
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
    """Past the file's buffer, where a failed write would stay and fail again on closing."""
    while content:
        content = content[os.write(file.fileno(), content) :]
