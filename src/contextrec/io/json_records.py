"""JSON Lines, or a JSON array of objects, as a frame."""

import json

import numpy as np
import polars as pl

from contextrec.core.errors import DataError
from contextrec.io import nested
from contextrec.io.tables import check_width

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def is_json(text: bytes) -> bool:
    """Return whether the text starts with an object, or with an array of them."""
    return b"".join(text[:200].split()).startswith((b'{"', b'[{"'))


def parse(text: bytes, name: str) -> pl.DataFrame:
    """Return a row for each object, with the fields of inner objects as dotted columns.

    Raises:
        DataError: The text is not valid JSON.
        CapacityError: It is too deep or too wide.
    """
    if _depth(text) > nested.MAX_DEPTH:  # first, since Polars would overflow its stack
        raise nested.too_deep(name)
    is_array = text[:200].lstrip().startswith(b"[")
    frame = _parse_uniform(text, name, is_array=is_array)
    return _parse_varied(text, name, is_array=is_array) if frame is None else frame


def _depth(text: bytes) -> int:
    """Return how deep the brackets outside strings are nested."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(text.translate(None, _NOT_STRUCTURE).replace(b'""', b""), np.uint8)
    in_string = np.logical_xor.accumulate(marks == ord('"'))
    brackets = marks[~in_string & (marks != ord('"'))]
    opens = (brackets == ord("[")) | (brackets == ord("{"))
    return int(np.cumsum(np.where(opens, np.int8(1), np.int8(-1)), dtype=np.int32).max(initial=0))


def _parse_uniform(text: bytes, name: str, *, is_array: bool) -> pl.DataFrame | None:
    """Parse with Polars, or return None if some field's type varies in a way that it cannot hold."""
    try:
        if is_array:
            frame = pl.read_json(text, infer_schema_length=None)
        else:
            schema = pl.scan_ndjson(text, infer_schema_length=None).collect_schema()
            check_width(len(schema), name)
            frame = pl.read_ndjson(text, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    frame = nested.flatten(frame, name)
    # Among strings, Polars turns a list or an object into its text, which would then pass for an id.
    for column in frame.select(pl.col(pl.String)):
        for opening, closing in ("[]", "{}"):
            if column.filter(column.str.starts_with(opening)).str.ends_with(closing).any():
                return None
    return frame


def _parse_varied(text: bytes, name: str, *, is_array: bool) -> pl.DataFrame:
    documents = [text] if is_array else text.split(b"\n")
    records = []
    for line, document in enumerate(documents, start=1):
        if not document.strip():
            continue
        try:
            parsed = json.loads(document)
        except ValueError as error:
            raise DataError(
                "{name}, line {line}: the JSON is damaged or cut short ({cause}). Export it again, as an array of "
                "objects or with one object a line.",
                code="damaged_file",
                name=name,
                line=line + getattr(error, "lineno", 1) - 1,
                cause=getattr(error, "msg", str(error)),
            ) from None
        records += parsed if is_array else [parsed]
    if not all(isinstance(record, dict) for record in records):
        raise DataError("{name} holds values that are not objects. Remove them.", code="damaged_file", name=name)
    keys = dict.fromkeys(key for record in records for key in record)
    check_width(len(keys), name)
    columns = {key: nested.series_of([record.get(key) for record in records]) for key in keys}
    return nested.flatten(pl.DataFrame(columns), name)
