"""Settings are frozen dataclasses. Validation, `--set`, the model file and the docs all derive from them."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from types import NoneType, UnionType
from typing import Any, Literal, Self, Union, get_args, get_origin

from contextrec.errors import SettingError, unknown
from contextrec.stored import stored

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": None}


def setting(default: Any, about: str, low: float = 0, high: float = 1e12, above: bool = False) -> Any:
    """A field with its one line of documentation. A number lies from `low` (or `above` it) to `high`."""
    return field(default=default, metadata={"about": about, "low": low, "high": high, "above": above})


@dataclass(frozen=True)
class Settings:
    def __init_subclass__(cls) -> None:
        stored(cls)

    def __new__(cls, *values: Any, **named: Any) -> Self:
        for name in named.keys() - {spec.name for spec in fields(cls)}:
            raise SettingError(f"{cls.__name__}: {unknown('setting', name, cls.names())}", name)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for spec in fields(self):
            if "about" in spec.metadata:
                object.__setattr__(self, spec.name, _checked(type(self).__name__, spec, getattr(self, spec.name)))

    @classmethod
    def names(cls) -> list[str]:
        return [spec.name for spec in fields(cls) if "about" in spec.metadata]

    @classmethod
    def parsed(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """With texts, as `--set KEY=VALUE` gives them, turned into values."""
        kinds = {spec.name: _kinds(spec) for spec in fields(cls)}
        return {
            name: _parsed(value, kinds[name]) if isinstance(value, str) else value for name, value in values.items()
        }

    def changes(self) -> str:
        """The settings that differ from the defaults."""
        values = {
            spec.name: getattr(self, spec.name)
            for spec in fields(self)
            if "about" in spec.metadata and getattr(self, spec.name) != spec.default
        }
        return ", ".join(
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}" for name, value in values.items()
        )


def _kinds(spec: Field[Any]) -> tuple[Any, ...]:
    kinds = get_args(spec.type) if get_origin(spec.type) in (Union, UnionType) else (spec.type,)
    return tuple(part for kind in kinds for part in (get_args(kind) if get_origin(kind) is Literal else [kind]))


def _parsed(text: str, kinds: tuple[Any, ...]) -> Any:
    word = text.strip().casefold()
    if word in kinds or str in kinds:
        return word if word in kinds else text
    try:
        return _WORDS[word] if word in _WORDS else float(word)
    except ValueError:
        return text


def _checked(owner: str, spec: Field[Any], value: Any) -> Any:
    kinds, low, high, above = _kinds(spec), *(spec.metadata[key] for key in ("low", "high", "above"))
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value):
        if low <= float(value) <= high and not (above and value == low):
            if float in kinds:
                return float(value)
            if int in kinds and value % 1 == 0:
                return int(float(value))
    elif (type(value) in kinds and not isinstance(value, float)) or (isinstance(value, str) and value in kinds):
        return value
    span = f"{'above' if above else 'from'} {low:g}" + (f" up to {high:g}" if high < 1e12 else "")
    wording = {
        int: f"a whole number {span}",
        float: f"a number {span}",
        bool: "true or false",
        NoneType: "none",
        str: "text",
    }
    allowed = " or ".join(wording.get(kind, repr(kind)) for kind in kinds)
    raise SettingError(f"{owner}: {spec.name} is {value!r}. Give {allowed}.", spec.name)
