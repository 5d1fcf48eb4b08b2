"""The options that the stages of a ranking take, and the checks of a caller's plain options."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from contextrec.core.errors import SettingError
from contextrec.core.notes import Note, counted, some
from contextrec.data.catalogue import Catalogue
from contextrec.data.vocabulary import as_id
from contextrec.kernels.jit import Flags, Floats, Ints


class ListOptions(NamedTuple):
    """What the stages apply to every list of a batch."""

    n: int = 10
    novelty: float | None = None
    """None means the model's default."""
    allowed: Flags | None = None
    """The items that may be listed, or None for all."""
    include_seen: bool = False
    promotion: Floats | None = None
    """One positive float32 factor an item, which scales its final score. None if all would be 1."""


def item_indices(catalogue: Catalogue, ids: Sequence[Any], field: str, notes: list[Note]) -> Ints:
    """Return the index of each id. An unknown one gets -1, and a note that names the request's `field`."""
    indices = catalogue.items.indices([as_id(item) for item in ids])
    missing = [repr(item) for item, index in zip(ids, indices.tolist(), strict=True) if index < 0]
    if missing:
        notes.append(unknown_items(missing, field))
    return indices


def unknown_items(shown: Sequence[str], field: str) -> Note:
    """Return the note on the items of a request's `field` that the model does not know."""
    text = "Ignored {count} in {field}: {items}."
    return Note("unknown_items", text, count=counted(len(shown), "unknown item"), field=field, items=some(shown))


def listed(values: Any) -> list[Any]:
    """Return one value or several as a list. A text is one value."""
    if type(values) is list:  # the usual case, and much quicker to tell
        return values.copy()
    if isinstance(values, Iterable) and not isinstance(values, str | bytes):
        return list(values)
    return [values]


def is_whole(value: Any) -> bool:
    """Return whether a value is an integer, and not a boolean."""
    return type(value) is int or (isinstance(value, numbers.Integral) and not isinstance(value, bool))


def checked_offset(offset: Any) -> int:
    """Return `offset` if it is a usable number of items to skip."""
    if not is_whole(offset) or offset < 0:
        text = "offset is {offset!r}. Give a whole number of items to skip, 0 or more."
        raise SettingError(text, "offset", code="bad_offset", offset=offset)
    return min(int(offset), 2**31 - 1)


def checked_count(n: Any) -> int:
    """Return `n` if it is a usable length of a list."""
    if not is_whole(n) or n < 1:
        raise SettingError("n is {n!r}. Ask for a whole number of items, 1 or more.", "n", code="bad_count", n=n)
    return min(int(n), 2**31 - 1)


def checked_novelty(novelty: float | None) -> float | None:
    """Return `novelty` if it is None or lies from 0 to 1."""
    if novelty is not None and not (isinstance(novelty, numbers.Real) and 0 <= novelty <= 1):
        text = "novelty is {novelty!r}. Give a number from 0 (best sellers) to 1 (long tail)."
        raise SettingError(text, "novelty", code="bad_novelty", novelty=novelty)
    return novelty


def checked_mapping(given: Any, field: str) -> dict[str, Any]:
    """Return the request's `field` as a dictionary with texts for keys."""
    if not hasattr(given, "items"):
        text = "{field} is {given!r}. Give a dictionary of names and values."
        raise SettingError(text, field, code="not_a_dictionary", given=given)
    return {str(name): value for name, value in given.items()}
