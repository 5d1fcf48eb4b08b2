"""A file's bytes, unpacked if it is gzip or a zip of one table."""

import gzip
import io
import sys
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO

from contextrec.core.errors import DataError
from contextrec.core.notes import some

STANDARD_INPUT = "-"
ZIP_MAGIC = b"PK\x03\x04"
MAX_UNPACKED_BYTES = 16 * 2**30
MAX_RATIO = 200
_GZIP_MAGIC = b"\x1f\x8b"
_ALWAYS_ALLOWED_BYTES = 2**28
_CHUNK_BYTES = 2**24
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}  # of xlsx and of ods, which are zips too


def read_bytes(path: str, name: str) -> bytes:
    """Return the unpacked content of a file, or of standard input.

    Args:
        path: The file, or `-`.
        name: What to call it in errors.

    Raises:
        DataError: It cannot be read, holds several files, or unpacks to too much.
    """
    try:
        content = sys.stdin.buffer.read() if path == STANDARD_INPUT else Path(path).expanduser().read_bytes()
        limit = min(MAX_UNPACKED_BYTES, _ALWAYS_ALLOWED_BYTES + MAX_RATIO * len(content))
        if content.startswith(ZIP_MAGIC):
            content = _unzip(content, name, limit)
        if content.startswith(_GZIP_MAGIC):
            content = _read_up_to(gzip.GzipFile(fileobj=io.BytesIO(content)), name, limit)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError) as error:  # the last: an encrypted zip
        cause = getattr(error, "strerror", None) or str(error)
        template = "Cannot read {name}: {cause}. Check the file."
        raise DataError(template, code="unreadable_file", name=name, cause=cause) from None
    return content


def _unzip(content: bytes, name: str, limit: int) -> bytes:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if _WORKBOOK_MEMBERS.intersection(archive.namelist()):
            return content
        members = [member for member in archive.namelist() if _could_be_table(member)]
        if len(members) != 1:
            raise DataError(
                "{name} is an archive that does not hold just one table ({members}). Unpack it, and name the file.",
                code="archive_of_many",
                name=name,
                members=some(members) or "it has none",
            )
        with archive.open(members[0]) as file:
            return _read_up_to(file, name, limit)


def _could_be_table(member: str) -> bool:
    file_name = PurePosixPath(member).name.casefold()
    return not member.endswith("/") and not file_name.startswith((".", "readme", "license", "licence"))


def _read_up_to(file: IO[bytes] | gzip.GzipFile, name: str, limit: int) -> bytes:
    chunks = []
    size = 0
    while chunk := file.read(_CHUNK_BYTES):
        chunks.append(chunk)
        size += len(chunk)
        if size > limit:
            raise DataError(
                "{name} unpacks to over {ratio} times its size, or over {gigabytes} GB. Unpack it first.",
                code="archive_too_large",
                name=name,
                ratio=MAX_RATIO,
                gigabytes=MAX_UNPACKED_BYTES // 2**30,
            )
    return b"".join(chunks)
