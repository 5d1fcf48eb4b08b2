"""The model file: a safetensors file of arrays, one of which is the JSON tree that says what they make up."""

import dataclasses
import json
import mmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32  # the standard checksum, four times as fast

from contextrec.core.errors import StorageError
from contextrec.io.files import StrPath, os_error, replacing
from contextrec.pipeline.fitted import FittedModel
from contextrec.storage.components import register_components
from contextrec.storage.migrations import FORMAT, migrate
from contextrec.storage.partitioned import PartitionedHistories
from contextrec.storage.tree import Arrays, TreeWriter, build

LARGEST_HEADER = 2**26
# What reading JSON and arrays raises on bytes that are not what they claim to be.
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError)
_DTYPES = {
    "BOOL": "?",
    "U8": "u1",
    "I8": "i1",
    "I16": "<i2",
    "U16": "<u2",
    "I32": "<i4",
    "U32": "<u4",
    "I64": "<i8",
    "U64": "<u8",
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
}


def save(fitted: FittedModel, path: StrPath) -> None:
    """Write the model file, whole or not at all, with the folder of its histories if they are in parts.

    Raises:
        StorageError: The model holds something that cannot be saved, or the file cannot be written.
    """
    histories = fitted.histories
    if not isinstance(histories, PartitionedHistories):
        with replacing(path, private=True) as draft:
            _write(fitted, draft)
        return
    placed = histories.beside(Path(path).expanduser().resolve().with_name(Path(path).name))
    with replacing(path, private=True) as draft:
        _write(_with_parts(fitted, placed), draft)
        # As late as can be, so that a failed save leaves no parts, but before the file that names them appears.
        histories.copy_to(placed)
    placed.remove_older()


def load(path: StrPath, *, mapped: bool = False, beside: StrPath | None = None) -> tuple[FittedModel, str]:
    """Read a model file of any format up to the current one.

    Args:
        path: The file.
        mapped: Map it into memory in place of reading it. It must then not be rewritten in place.
        beside: For a copy: the original, beside which any parts lie.

    Returns:
        The model, and a version that changes with its content.

    Raises:
        StorageError: The file is missing, damaged or newer than this release, or needs a class that is not imported.
    """
    header, body, file_format, checksum = _read(path, mapped=mapped)
    register_components()
    fitted = None
    try:
        arrays = {name: _array(entry, body) for name, entry in header.items()}
        if _checksum(arrays) == checksum:
            fitted = build(migrate(json.loads(arrays["tree"].tobytes()), file_format), arrays)
    except StorageError as error:
        raise StorageError(error.note.within("{path} {note}", path=path)) from None
    except _MALFORMED:
        pass
    if not isinstance(fitted, FittedModel):
        text = "{path} is cut short or damaged. Copy it again, or fit the model again."
        raise StorageError(text, code="damaged_model", path=path)
    if isinstance(fitted.histories, PartitionedHistories):
        fitted = _with_parts(fitted, fitted.histories.found_at(Path(beside or path).expanduser().resolve()))
    return fitted, checksum


def _with_parts(fitted: FittedModel, parts: PartitionedHistories) -> FittedModel:
    """Parts hold both the histories and their events."""
    return dataclasses.replace(fitted, histories=parts, events=parts)


def _write(fitted: FittedModel, draft: Path) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    writer = TreeWriter()
    tree = json.dumps(writer.node(fitted)).encode()
    arrays = writer.arrays | {"tree": np.frombuffer(tree, np.uint8)}
    try:
        save_file(arrays, draft, metadata={"contextrec": f"{FORMAT} {_checksum(arrays)}"})
    except SafetensorError as error:
        raise os_error(error) from None


def _read(path: StrPath, *, mapped: bool) -> tuple[dict[str, Any], NDArray[np.uint8], int, str]:
    """The header's entries, the bytes after it, the format version and the checksum.

    The library's own reader would copy every array, and kernels cannot take the read-only ones that it can map.
    """
    try:
        with Path(path).expanduser().open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(size if size < LARGEST_HEADER else 0))
            file_format, checksum = header.pop("__metadata__")["contextrec"].split()
            if int(file_format) > FORMAT:
                text = "{path} has format {found}, and this release reads up to {known}. Upgrade contextrec."
                raise StorageError(text, code="newer_format", path=path, found=int(file_format), known=FORMAT)
            if mapped:
                body = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)[8 + size :]
            else:
                body = np.fromfile(file, np.uint8)
            return header, body, int(file_format), checksum
    except OSError as error:
        text = "Cannot read the model {path}: {cause}. Make one with contextrec fit."
        raise StorageError(text, code="unreadable_model", path=path, cause=error.strerror) from None
    except _MALFORMED:
        text = "{path} is not a contextrec model, or is damaged. Make one with contextrec fit."
        raise StorageError(text, code="not_a_model", path=path) from None


def _array(entry: dict[str, Any], body: NDArray[np.uint8]) -> NDArray[Any]:
    start, stop = entry["data_offsets"]
    return body[start:stop].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])


def _checksum(arrays: Arrays) -> str:
    value = 0
    for name, array in sorted(arrays.items()):
        value = crc32(f"{name}{array.dtype}{array.shape}".encode(), value)
        value = crc32(array.reshape(-1).view(np.uint8).data, value)
    return f"{value:08x}"
