"""Checking the options of `read`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from contextrec.core.errors import SettingError
from contextrec.core.notes import Option, unknown
from contextrec.data.feedback import LARGEST_NUMBER
from contextrec.data.names import plain_name
from contextrec.data.read_options import ReadOptions as ReadOptions
from contextrec.io.roles import ROLES
from contextrec.io.times import DATE_ORDERS, checked_zone

MOST_CONTEXT_KEYS = 64
MOST_BINS = 1000
_DICTIONARIES = ("columns", "weights", "bins")
_CHOICES = {"feedback": ("ratings", "counts"), "dates": DATE_ORDERS, "decimal": (".", ",")}


def name_list(names: str | Sequence[str] | None) -> list[str]:
    """Return the distinct names in a list, or in a text with commas."""
    if names is None:
        return []
    if isinstance(names, str) or not isinstance(names, Iterable):
        names = str(names).split(",")
    stripped = [str(name).strip() for name in names]
    return list({plain_name(name): name for name in stripped if name}.values())


def checked_options(**given: Any) -> ReadOptions:
    """Check the keywords of `read`, less its tables.

    Raises:
        SettingError: An option is unknown, or has no usable value.
    """
    _check_kinds(given)
    raw = ReadOptions(**given)
    options = replace(
        raw,
        context=name_list(raw.context),
        features=name_list(raw.features),
        columns=_checked_columns(raw.columns or {}),
        positive=None if raw.positive is None else _number(raw.positive, "positive"),
        weights={plain_name(name): _number(weight, "weight") for name, weight in (raw.weights or {}).items()},
        bins={plain_name(name): _checked_bins(name, bins) for name, bins in (raw.bins or {}).items()},
        timezone=checked_zone(raw.timezone),
    )
    unrated = given.get("unrated", "auto")
    if unrated != "auto":
        options = replace(options, unrated=None if unrated in (None, "none") else _number(unrated, "unrated"))
    _check_context(options)
    return options


def _check_kinds(given: Mapping[str, Any]) -> None:
    names = [field.name for field in fields(ReadOptions)]
    for name, value in given.items():
        if name not in names:
            raise SettingError(unknown("data option", name, ["users", "items", *names]), name)
        if name in _DICTIONARIES and not isinstance(value, Mapping | None):
            raise SettingError("{field} is {value!r}. Give a dictionary.", name, code="bad_option", value=value)
        if name in _CHOICES and value not in (None, *_CHOICES[name]):
            note = unknown("value", value, _CHOICES[name])
            raise SettingError(note.within("{option}: {note}", option=Option(name)), name)


def _check_context(options: ReadOptions) -> None:
    keys = {plain_name(name) for name in options.context}
    for name in options.bins:
        if name not in keys:
            raise SettingError(unknown("context key", name, options.context).within("{--bins}: {note}"), "bins")
    if len(keys) > MOST_CONTEXT_KEYS:
        text = "{count} context columns were named. Name at most {most}."
        raise SettingError(text, code="too_many_context_keys", count=len(keys), most=MOST_CONTEXT_KEYS)


def _checked_columns(columns: Mapping[str, str]) -> dict[str, str]:
    for role in columns:
        if role not in ROLES:
            raise SettingError(unknown("role", role, ROLES).within("{--column}: {note}"), "columns")
    return {role: str(name) for role, name in columns.items()}


def _number(value: Any, option: str) -> float:
    try:
        if abs(float(value)) < LARGEST_NUMBER:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise SettingError("{option} got {value!r}. Give a number.", code="bad_option", option=Option(option), value=value)


def _checked_bins(name: str, bins: Any) -> int | list[float]:
    """Return a number of bins, or their edges."""
    if isinstance(bins, int):
        if 2 <= bins <= MOST_BINS:
            return bins
    else:
        given_edges = bins if isinstance(bins, Sequence) else [bins]
        edges = sorted({_number(edge, "bins") for edge in given_edges})
        if 0 < len(edges) < MOST_BINS:
            return edges
    text = "{--bins} got {bins!r} for {name}. Give a count from 2 to {most}, or a list of edges."
    raise SettingError(text, "bins", code="bad_option", name=name, bins=bins, most=MOST_BINS)
