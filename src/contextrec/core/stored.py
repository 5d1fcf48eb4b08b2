"""The components that a model file may hold. Loading builds these and nothing else.

A file knows a component by its tag, its version and its keys, and never by a Python name. Classes and fields can
therefore be renamed freely. `tests/formats/components.txt` pins all three.
"""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

Class = TypeVar("Class", bound=type)
CUSTOM_PREFIX = "custom/"


class Component(NamedTuple):
    """How one class is written to a model file."""

    cls: type
    tag: str
    version: int
    renamed: Mapping[str, str]

    def keys_by_field(self) -> dict[str, str]:
        """Return the key under which each stored field is written."""
        cls: Any = self.cls
        if issubclass(cls, tuple):
            names = list(cls._fields)
        else:
            names = [field.name for field in dataclasses.fields(cls) if field.metadata.get("stored", True)]
        return {name: self.renamed.get(name, name) for name in names}


BY_TAG: dict[str, Component] = {}
BY_CLASS: dict[type, Component] = {}


def stored(tag: str, *, version: int = 1, keys: Mapping[str, str] | None = None) -> Callable[[Class], Class]:
    """Let a dataclass or named tuple of arrays, plain values and other components be saved.

    A field with `metadata={"stored": False}` is left out.

    Args:
        tag: The component's name in a file. It never changes.
        version: Raise it when the keys or their meaning change, and add a step to `storage/migrations.py`.
        keys: The key of each field whose name differs from it.

    Returns:
        A class decorator.
    """

    def register(cls: Class) -> Class:
        if tag in BY_TAG and BY_TAG[tag].cls.__qualname__ != cls.__qualname__:
            raise TypeError(f"{BY_TAG[tag].cls} and {cls} both have the tag {tag!r}.")
        BY_TAG[tag] = BY_CLASS[cls] = Component(cls, tag, version, keys or {})
        if not issubclass(cls, tuple) and getattr(cls, "__getstate__", None) is object.__getstate__:
            cls.__getstate__ = without_caches  # type: ignore[method-assign,assignment]
        return cls

    return register


def store_if_custom(cls: type) -> None:
    """Let a user's own model or scorer be saved. With no tag to go by, a file names its module and class."""
    if not cls.__module__.startswith("contextrec."):
        stored(f"{CUSTOM_PREFIX}{cls.__module__}:{cls.__qualname__}")(cls)


def without_caches(instance: object) -> dict[str, object]:
    """Return what pickling keeps of an object: all but its cached properties, which are computed again."""
    cls = type(instance)
    return {
        name: value
        for name, value in vars(instance).items()
        if not isinstance(getattr(cls, name, None), cached_property)
    }
