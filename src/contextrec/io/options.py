"""The options of `read`, checked once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from contextrec.core.errors import SettingError
from contextrec.core.notes import unknown
from contextrec.data.feedback import plain_name
from contextrec.io.roles import checked_roles
from contextrec.io.times import DATE_ORDERS, checked_zone

MOST_CONTEXT_KEYS = 64
DICTIONARIES = ("columns", "weights", "bins")


def name_list(names: str | Sequence[str] | None) -> list[str]:
    parts = (
        names
        if isinstance(names, Iterable) and not isinstance(names, str)
        else str("" if names is None else names).split(",")
    )
    return list({plain_name(str(name)): str(name).strip() for name in parts if str(name).strip()}.values())


@dataclass
class ReadOptions:
    context: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    feedback: Literal["ratings", "counts"] | None = None
    positive: float | None = None
    unrated: float | Literal["auto", "none"] | None = "auto"
    weights: Mapping[str, float] = field(default_factory=dict)
    bins: Mapping[str, int | Sequence[float]] = field(default_factory=dict)
    timezone: str = "UTC"
    dates: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        self.columns = checked_roles(self.columns)
        self.timezone = checked_zone(self.timezone)
        self.weights = {plain_name(name): _number(weight, "--weight") for name, weight in self.weights.items()}
        self.bins = {plain_name(name): _bins(name, bins) for name, bins in self.bins.items()}
        self.positive = None if self.positive is None else _number(self.positive, "--positive")
        if self.unrated != "auto":
            self.unrated = None if self.unrated in (None, "none") else _number(self.unrated, "--unrated")
        for name, choices in {"feedback": ("ratings", "counts"), "dates": DATE_ORDERS, "decimal": ".,"}.items():
            if getattr(self, name) not in (None, *choices):
                raise SettingError(unknown(f"--{name}", getattr(self, name), choices), name)
        for name in self.bins.keys() - map(plain_name, self.context):
            raise SettingError(unknown("context key in --bins", name, self.context), "bins")
        if len(self.context) > MOST_CONTEXT_KEYS:
            raise SettingError(f"{len(self.context)} context columns were named. Name at most {MOST_CONTEXT_KEYS}.")

    @classmethod
    def of(cls, context: Any = None, features: Any = None, **given: Any) -> "ReadOptions":
        """From the keywords of `read`, less its tables."""
        names = [spec.name for spec in fields(cls)]
        for name, value in given.items():
            if name not in names:
                raise SettingError(unknown("data option", name, ["users", "items", *names]), name)
            if name in DICTIONARIES and not isinstance(value, Mapping | None):
                raise SettingError(f"{name} is {value!r}. Give a dictionary.", name)
        given |= {name: given.get(name) or {} for name in DICTIONARIES}
        return cls(name_list(context), name_list(features), **given)

    @property
    def expected(self) -> list[str]:
        return [*self.columns.values(), *self.context, *self.features]


def _number(value: Any, option: str) -> float:
    try:
        if abs(float(value)) < 1e15:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise SettingError(f"{option} got {value!r}. Give a number.")


def _bins(name: str, bins: Any) -> int | list[float]:
    if not isinstance(bins, int):
        edges = sorted({_number(edge, "--bins") for edge in (bins if isinstance(bins, Sequence) else [bins])})
        if 0 < len(edges) < 1000:
            return edges
    elif 2 <= bins <= 1000:
        return bins
    raise SettingError(f"--bins {name} got {bins!r}. Give a count from 2 to 1000, or a list of edges.", "bins")
