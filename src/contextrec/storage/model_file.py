"""The model file: safetensors arrays, and a JSON tree that says which stored classes they make up."""

import dataclasses
import json
import mmap
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32  # the standard checksum, four times as fast

from contextrec.errors import StorageError
from contextrec.ranking.fitted import Fitted
from contextrec.storage.files import StrPath, os_error, replacing
from contextrec.storage.partitioned import PartitionedHistories
from contextrec.stored import CLASSES, stored_name

FORMAT = 1
_TYPES = {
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
Arrays = dict[str, NDArray[Any]]


def save(fitted: Fitted, path: StrPath) -> None:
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
        _write(dataclasses.replace(fitted, histories=placed), draft)
        # As late as can be, so that a failed save leaves no parts, but before the file that names them appears.
        histories.copy_to(placed)
    placed.remove_older()


def _write(fitted: Fitted, draft: Path) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays: Arrays = {}
    arrays["tree"] = np.frombuffer(json.dumps(_flattened(fitted, arrays, {})).encode(), np.uint8)
    try:
        save_file(arrays, draft, metadata={"contextrec": f"{FORMAT} {_checksum(arrays)}"})
    except SafetensorError as error:
        raise os_error(error) from None


def load(path: StrPath, mapped: bool = False, beside: StrPath | None = None) -> tuple[Fitted, str]:
    """The model, and a version that changes with its content.

    A `mapped` file loads at once and is shared between processes, but must not be rewritten in place.
    """
    try:
        with Path(path).expanduser().open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(size if size < 2**26 else 0))
            version, checksum = header["__metadata__"]["contextrec"].split()
            if int(version) > FORMAT:
                raise StorageError(
                    f"{path} has format {version}, and this release reads up to {FORMAT}. Upgrade contextrec."
                )
            body = (
                np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)[8 + size :]
                if mapped
                else np.fromfile(file, np.uint8)
            )
    except OSError as error:
        raise StorageError(f"Cannot read the model {path}: {error.strerror}. Make one with contextrec fit.") from None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise StorageError(f"{path} is not a contextrec model, or is damaged. Make one with contextrec fit.") from None
    try:
        arrays = {
            name: body[slice(*entry["data_offsets"])].view(_TYPES[entry["dtype"]]).reshape(entry["shape"])
            for name, entry in header.items()
            if name != "__metadata__"
        }
        if _checksum(arrays) == checksum and isinstance(
            fitted := _built(json.loads(arrays["tree"].tobytes()), arrays, path), Fitted
        ):
            if isinstance(fitted.histories, PartitionedHistories):
                fitted = dataclasses.replace(
                    fitted, histories=fitted.histories.found_at(Path(beside or path).expanduser().resolve())
                )
            return fitted, checksum
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise StorageError(f"{path} is cut short or damaged. Copy it again, or fit the model again.")


def _checksum(arrays: Arrays) -> str:
    value = 0
    for name, array in sorted(arrays.items()):
        value = crc32(array.reshape(-1).view(np.uint8).data, crc32(f"{name}{array.dtype}{array.shape}".encode(), value))
    return f"{value:08x}"


def _flattened(value: Any, arrays: Arrays, names: dict[int, tuple[str, Any]]) -> Any:
    """Plain values stay as they are. Every JSON object is a marker of one of the other kinds."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        if id(value) not in names:  # several parts may hold one array
            names[id(value)] = str(len(arrays)), value
            arrays[str(len(arrays))] = np.ascontiguousarray(value)
        return {"array": names[id(value)][0]}
    if CLASSES.get(stored_name(type(value))) is type(value) and (
        dataclasses.is_dataclass(value) or isinstance(value, tuple)
    ):
        fields = (
            cast(Any, value)._fields
            if isinstance(value, tuple)
            else [field.name for field in dataclasses.fields(value) if field.metadata.get("stored", True)]
        )
        parts = {name: _flattened(getattr(value, name), arrays, names) for name in fields}
        return {"class": stored_name(type(value)), "fields": parts}
    if isinstance(value, list) and (lines := _as_lines(value)) is not None:
        return {"lines": _flattened(lines, arrays, names)}
    if isinstance(value, list) and all(type(part) is str or part is None for part in value):
        return {"texts": value}
    if isinstance(value, list | tuple | dict):
        kind, parts_of = (
            ("dict", value.items())
            if isinstance(value, dict)
            else ("list" if isinstance(value, list) else "tuple", value)
        )
        return {kind: [_flattened(part, arrays, names) for part in parts_of]}
    raise StorageError(
        f"A {type(value).__name__} cannot be saved. Make the scorer a dataclass of arrays and plain values."
    )


def _as_lines(values: list[Any]) -> NDArray[Any] | None:
    """Many ids are saved and loaded several times as fast as one text. None where a line break could not part them."""
    try:
        text = "\n".join(values)
    except TypeError:
        return None
    return (
        np.frombuffer(text.encode(errors="surrogatepass"), np.uint8) if 100 < text.count("\n") < len(values) else None
    )


def _built(node: Any, arrays: Arrays, path: StrPath) -> Any:
    if not isinstance(node, dict):
        return node
    if "class" in node:
        if node["class"] not in CLASSES:
            raise StorageError(
                f"{path} needs the class {node['class']}. Import the module that defines it before loading."
            )
        return CLASSES[node["class"]](**{name: _built(part, arrays, path) for name, part in node["fields"].items()})
    ((kind, content),) = node.items()
    if kind == "lines":
        return str(_built(content, arrays, path), "utf-8", "surrogatepass").split("\n")
    if kind in ("array", "texts"):
        return arrays[content] if kind == "array" else content
    return {"list": list, "tuple": tuple, "dict": dict}[kind](_built(part, arrays, path) for part in content)
