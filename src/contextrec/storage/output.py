"""Rows as CSV, JSON or Parquet, a piece at a time."""

import json
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

from contextrec.errors import SettingError
from contextrec.rows import Rows, as_text
from contextrec.storage.files import StrPath, replacing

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
    import polars as pl

    with TemporaryDirectory() as folder:
        parts = []
        for number, piece in enumerate(pieces):
            parts.append(Path(folder, f"{number}.arrow"))
            (piece.to_polars() if isinstance(piece, Rows) else piece).write_ipc(parts[-1], compression="lz4")
        pl.scan_ipc(parts).sink_parquet(file)
