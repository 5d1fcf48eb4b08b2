"""The classes that a model file may name. Loading builds these and nothing else."""

from functools import cached_property
from typing import TypeVar

Class = TypeVar("Class", bound=type)

CLASSES: dict[str, type] = {}


def stored(cls: Class) -> Class:
    """Let a dataclass or named tuple of arrays, numbers, text and other stored classes be saved.

    The name of the class and of its fields are part of the file format.
    """
    twin = CLASSES.get(cls.__name__, cls)
    if stored_name(cls) == cls.__name__ and twin.__module__ != cls.__module__:
        raise TypeError(f"{twin} and {cls} would have one name in a model file.")
    CLASSES[stored_name(cls)] = cls
    if not issubclass(cls, tuple) and getattr(cls, "__getstate__", None) is object.__getstate__:
        cls.__getstate__ = without_caches  # type: ignore[method-assign,assignment]
    return cls


def without_caches(instance: object) -> dict[str, object]:
    """Return what pickling keeps of an object: all but its cached properties, which are computed again."""
    cls = type(instance)
    return {
        name: value
        for name, value in vars(instance).items()
        if not isinstance(getattr(cls, name, None), cached_property)
    }


def stored_name(cls: type) -> str:
    ours = cls.__module__.startswith("contextrec.")
    return cls.__name__ if ours else f"custom.{cls.__name__}"
