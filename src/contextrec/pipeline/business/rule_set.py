"""A caller's business rules in one checked, hashable form. Nothing here knows the catalogue.

Values are kept as text, as the command line gives them. The column that a value meets decides its type.
"""

import numbers
from collections.abc import Mapping, Sized
from datetime import date
from typing import Any, NamedTuple

from contextrec.core.errors import SettingError
from contextrec.core.notes import unknown
from contextrec.core.request import MOST_PINS, MOST_RULES, Request
from contextrec.data.vocabulary import as_id
from contextrec.pipeline.options import checked_mapping, is_whole, listed

RANGE_OPERATORS = ("gt", "gte", "lt", "lte")
OPERATORS = ("in", "not", *RANGE_OPERATORS)
NO_VALUE = ""
"""Stands for an empty cell."""
LEAST_FACTOR, LARGEST_FACTOR = 1e-6, 1e6

_NUMBER_OR_BOOLEAN = (int, float)
_NESTED = (dict, list, tuple, set)


class Condition(NamedTuple):
    """One test of a column. A range operator has one value."""

    column: str
    operator: str
    values: tuple[str, ...]


class Promotion(NamedTuple):
    """A factor on the scores of the items that meet all the conditions."""

    where: tuple[Condition, ...]
    factor: float


class RuleSet(NamedTuple):
    """The business rules of a request, or a model's default ones. The fields are those of `Request`."""

    where: tuple[Condition, ...] = ()
    exclude: tuple[str, ...] = ()
    only: tuple[str, ...] | None = None
    max_per: tuple[tuple[str, int], ...] = ()
    promote: tuple[Promotion, ...] = ()
    pin: tuple[str, ...] = ()

    @classmethod
    def of(cls, request: Request) -> "RuleSet":
        """Return the rules of a request.

        Raises:
            SettingError: A rule does not have the form that it needs, or is past a limit.
        """
        where = () if request.where is None else _conditions(request.where, "where")
        exclude = () if request.exclude is None else _ids(request.exclude)
        only = None if request.only is None else _ids(request.only)
        max_per = () if request.max_per is None else _caps(request.max_per)
        promote = () if request.promote is None else _promotions(request.promote)
        pin = () if request.pin is None else _pins(request.pin)
        return cls(where, exclude, only, max_per, promote, pin)

    def arguments(self) -> dict[str, Any]:
        """Return the rules that are set as keyword arguments, in values that JSON can hold."""
        arguments = {
            "where": _as_where(self.where),
            "exclude": list(self.exclude),
            "max_per": dict(self.max_per),
            "promote": [{"where": _as_where(where), "factor": factor} for where, factor in self.promote],
            "pin": list(self.pin),
        }
        given = {name: value for name, value in arguments.items() if value}
        return given if self.only is None else {**given, "only": list(self.only)}


NO_RULES = RuleSet()


def _as_where(conditions: tuple[Condition, ...]) -> dict[str, dict[str, Any]]:
    where: dict[str, dict[str, Any]] = {}
    for column, operator, values in conditions:
        where.setdefault(column, {})[operator] = values[0] if operator in RANGE_OPERATORS else list(values)
    return where


def _ids(items: Any) -> tuple[str, ...]:
    return tuple(map(as_id, listed(items)))


def _pins(items: Any) -> tuple[str, ...]:
    ids = _ids(items)
    _check_size(ids, MOST_PINS, "pin")
    return ids


def _conditions(where: Any, field: str) -> tuple[Condition, ...]:
    by_column = checked_mapping(where, field)
    _check_size(by_column, MOST_RULES, field)
    conditions = []
    for column, wanted in by_column.items():
        by_operator = wanted if isinstance(wanted, dict) else {"in": wanted}
        if not by_operator:
            text = "The condition on {column!r} is empty. Give a value, or one of: {operators}."
            raise SettingError(text, field, code="empty_condition", column=column, operators=", ".join(OPERATORS))
        for operator, given in by_operator.items():
            conditions.append(_condition(column, operator, given, field))
    return tuple(conditions)


def _condition(column: str, operator: str, given: Any, field: str) -> Condition:
    if operator not in OPERATORS:
        raise SettingError(unknown("operator", operator, OPERATORS), field)
    if isinstance(given, _NUMBER_OR_BOOLEAN):
        return Condition(column, operator, (as_id(given),))
    values = [given] if isinstance(given, str) else _flat_list(given)
    is_range = operator in RANGE_OPERATORS
    if values is not None:
        texts = tuple(map(_as_text, values))
        if not is_range or (len(texts) == 1 and texts[0] != NO_VALUE):
            return Condition(column, operator, texts)
    wanted = "one number or date" if is_range else "a value or a flat list of values"
    text = "{operator!r} on {column!r} got {given!r}. Give {wanted}."
    raise SettingError(text, field, code="bad_condition", operator=operator, column=column, given=given, wanted=wanted)


def _flat_list(given: Any) -> list[Any] | None:
    """One value or several as a list, or None if they are nested."""
    if type(given) is list:  # the usual case, and much quicker to tell
        values = given
    elif isinstance(given, Mapping):
        return None
    else:
        values = listed(given)
    for value in values:
        if isinstance(value, _NESTED):
            return None
    return values


def _as_text(value: Any) -> str:
    if value is None:
        return NO_VALUE
    return value.isoformat() if isinstance(value, date) else as_id(value)


def _caps(max_per: Any) -> tuple[tuple[str, int], ...]:
    by_column = checked_mapping(max_per, "max_per")
    _check_size(by_column, MOST_RULES, "max_per")
    caps = []
    for column, most in by_column.items():
        if not is_whole(most) or most < 1:
            text = "The cap on {column!r} is {most!r}. Give a whole number of items, 1 or more."
            raise SettingError(text, "max_per", code="bad_cap", column=column, most=most)
        caps.append((column, int(most)))
    return tuple(caps)


def _promotions(promote: Any) -> tuple[Promotion, ...]:
    entries = [promote] if isinstance(promote, Mapping) else listed(promote)
    _check_size(entries, MOST_RULES, "promote")
    return tuple(map(_promotion, entries))


def _promotion(entry: Any) -> Promotion:
    if not isinstance(entry, Mapping) or entry.keys() != {"where", "factor"} or not entry["where"]:
        text = "A promotion is {entry!r}. Write it as {example}."
        example = '{"where": {"brand": "Acme"}, "factor": 1.5}'
        raise SettingError(text, "promote", code="bad_promotion", entry=entry, example=example)
    factor = entry["factor"]
    is_number = isinstance(factor, float | int | numbers.Real) and not isinstance(factor, bool)
    if not (is_number and LEAST_FACTOR <= factor <= LARGEST_FACTOR):
        text = (
            "A promotion's factor is {factor!r}. Give a number from {least:f} to {largest:,.0f}: above 1 promotes, "
            "and below 1 buries. To leave items out, use {--where}."
        )
        limits = {"least": LEAST_FACTOR, "largest": LARGEST_FACTOR}
        raise SettingError(text, "promote", code="bad_factor", factor=factor, **limits)
    return Promotion(_conditions(entry["where"], "promote"), float(factor))


def _check_size(entries: Sized, most: int, field: str) -> None:
    if len(entries) > most:
        text = "{field} has {count:,} entries. Give {most:,} at most."
        raise SettingError(text, field, code="too_many_rules", count=len(entries), most=most)
