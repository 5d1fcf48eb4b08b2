"""Settings are frozen dataclasses. Their checks, `--set`, `help`, the model file and the reference derive from them."""

import inspect
import math
import numbers
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Self, Union, get_args, get_origin

from contextrec.core.errors import SettingError
from contextrec.core.notes import unknown
from contextrec.core.stored import store_if_custom

UNBOUNDED = 1e12
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": None}


class _Range(NamedTuple):
    low: float
    high: float
    above: bool

    def holds(self, number: float) -> bool:
        return self.low <= number <= self.high and not (self.above and number == self.low)

    def __str__(self) -> str:
        start = f"above {self.low:g}" if self.above else f"from {self.low:g}"
        return f"{start} up to {self.high:g}" if self.high < UNBOUNDED else start


def setting(default: Any, about: str, low: float = 0, high: float = UNBOUNDED, *, above: bool = False) -> Any:
    """Declare a field of a `Model` as a setting, which is then checked, parsed, listed by `help` and saved.

    The field's annotation says which values it takes: `int`, `float`, `bool`, `str`, a `Literal`, or a union of those
    and None.

    Args:
        default: The default value.
        about: One line that says what the setting does.
        low: The least number that it takes.
        high: The greatest number that it takes.
        above: Whether a number must lie strictly above `low`.

    Returns:
        A dataclass field.

    Example:
        >>> from dataclasses import dataclass
        >>> import contextrec as cr
        >>> @dataclass(frozen=True)
        ... class Damped(cr.TopPop):
        ...     damping: float = cr.setting(10.0, "events that every item starts with")
        >>> Damped(damping=3).damping
        3.0
    """
    return field(default=default, metadata={"about": about, "range": _Range(low, high, above)})


@dataclass(frozen=True)
class Settings:
    """The base of every model's and re-ranker's settings. A value that a setting does not take is a `SettingError`."""

    def __init_subclass__(cls) -> None:
        store_if_custom(cls)
        cls.__doc__ = _with_settings_listed(cls)

    def __new__(cls, *values: Any, **named: Any) -> Self:
        """Refuse an unknown keyword with the nearest known one, which Python's own error would not name."""
        strangers = sorted(named.keys() - {spec.name for spec in fields(cls)})
        if strangers:
            message = unknown("setting", strangers[0], cls.names())
            raise SettingError(message.within("{owner}: {note}", owner=cls.__name__), strangers[0])
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for spec in self.specs():
            object.__setattr__(self, spec.name, _checked(type(self).__name__, spec, getattr(self, spec.name)))

    @classmethod
    def specs(cls) -> list[Field[Any]]:
        """Return the fields that were declared with `setting`."""
        return [spec for spec in fields(cls) if "about" in spec.metadata]

    @classmethod
    def names(cls) -> list[str]:
        """Return the names of the settings."""
        return [spec.name for spec in cls.specs()]

    @classmethod
    def parsed(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return `values` with each text, as `--set KEY=VALUE` gives it, turned into the value that it stands for."""
        kinds = {spec.name: _kinds(spec) for spec in fields(cls)}
        return {
            name: _parsed(value, kinds[name]) if isinstance(value, str) else value for name, value in values.items()
        }

    def changes(self) -> str:
        """Return the settings that differ from the defaults, such as `factors=32, epochs=5`."""
        texts = []
        for spec in self.specs():
            value = getattr(self, spec.name)
            if value != spec.default:
                texts.append(f"{spec.name}={value:g}" if isinstance(value, float) else f"{spec.name}={value}")
        return ", ".join(texts)


def _with_settings_listed(cls: type) -> str | None:
    """The class's docstring with a section on its settings, placed before any example."""
    # This runs before `dataclass` does, so the class's own settings are still plain attributes.
    declared = getattr(cls, "__dataclass_fields__", {}) | vars(cls)
    for base in reversed(cls.__mro__[1:]):
        declared = getattr(base, "__dataclass_fields__", {}) | declared
    lines = [
        f"    {name}: {spec.metadata['about']}. Default: {spec.default!r}."
        for name, spec in declared.items()
        if isinstance(spec, Field) and "about" in spec.metadata
    ]
    if not lines:
        return cls.__doc__
    text, heading, example = inspect.cleandoc(cls.__doc__ or "").partition("\n\nExample:")
    raises = "Raises:\n    ContextRecError: A setting is unknown, or has a value that it does not take."
    return "\n\n".join([text, "\n".join(["Args:", *lines]), raises]) + heading + example


def _kinds(spec: Field[Any]) -> list[Any]:
    """The types and the literal values that a setting takes."""
    members = get_args(spec.type) if get_origin(spec.type) in (Union, UnionType) else (spec.type,)
    kinds: list[Any] = []
    for member in members:
        kinds += get_args(member) if get_origin(member) is Literal else [member]
    return kinds


def _parsed(text: str, kinds: list[Any]) -> Any:
    word = text.strip().casefold()
    if word in kinds:
        return word
    if str in kinds:
        return text
    if word in _WORDS:
        return _WORDS[word]
    try:
        return float(word)
    except ValueError:
        return text  # the check will say what the setting takes


def _checked(owner: str, spec: Field[Any], value: Any) -> Any:
    kinds, allowed_range = _kinds(spec), spec.metadata["range"]
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        if math.isfinite(value) and allowed_range.holds(float(value)):
            if float in kinds:
                return float(value)
            if int in kinds and value % 1 == 0:
                return int(float(value))
    elif type(value) in kinds or (isinstance(value, str) and value in kinds):
        return value
    wording = {
        int: f"a whole number {allowed_range}",
        float: f"a number {allowed_range}",
        bool: "true or false",
        NoneType: "none",
        str: "text",
    }
    allowed = " or ".join(wording.get(kind, repr(kind)) for kind in kinds)
    text = "{owner}: {field} is {value!r}. Give {allowed}."
    raise SettingError(text, spec.name, code="bad_setting", owner=owner, value=value, allowed=allowed)
