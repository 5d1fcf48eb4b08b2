"""Business rules as they are typed on the command line, turned into the library's values."""

import re
from typing import Any

from contextrec.cli.options import parse_mapping
from contextrec.core.errors import SettingError

_OPERATORS = {"=": "in", "==": "in", "!=": "not", "<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
_CONDITION = re.compile(r"(?P<column>.+?)(?P<sign><=|>=|!=|==|=|<|>)(?P<value>.*)", re.DOTALL)


def parse_conditions(texts: list[str], flag: str) -> dict[str, dict[str, Any]]:
    """Return conditions such as `price<=20` as a `where`. Several `=` on one column mean any of those values.

    Raises:
        SettingError: A text is no condition, or a column has the same bound twice.
    """
    where: dict[str, dict[str, Any]] = {}
    spellings: dict[str, str] = {}
    for text in texts:
        parts = _CONDITION.fullmatch(text)
        if parts is None:
            message = (
                "{flag} got {text!r}. Write it as NAME=VALUE, or with !=, <, <=, > or >=. "
                "In a shell, put it in quotes: 'price<=20'."
            )
            raise SettingError(message, code="not_a_pair", flag=flag, text=text)
        name, operator, value = parts["column"].strip(), _OPERATORS[parts["sign"]], parts["value"].strip()
        column = spellings.setdefault(name.casefold(), name)
        conditions = where.setdefault(column, {})
        if operator in ("in", "not"):
            conditions.setdefault(operator, []).append(value)
        elif conditions.setdefault(operator, value) != value:
            message = "{flag} got {column}{sign} twice. Keep one."
            raise SettingError(message, code="conflicting_options", flag=flag, column=column, sign=parts["sign"])
    return where


def parse_caps(texts: list[str], flag: str) -> dict[str, int | str]:
    """Return each `COLUMN=N` by column. An N that is no whole number stays text, for the library to refuse."""
    return {column: int(most) if most.isdecimal() else most for column, most in parse_mapping(texts, flag).items()}


def parse_promotions(texts: list[str], flag: str) -> list[dict[str, Any]]:
    """Return each `CONDITION:FACTOR` as a promotion.

    Raises:
        SettingError: A text does not end in a factor, or does not start with a condition.
    """
    promotions = []
    for text in texts:
        condition, _, factor = text.rpartition(":")
        try:
            promotions.append({"factor": float(factor), "where": parse_conditions([condition], flag)})
        except (ValueError, SettingError):
            message = "{flag} got {text!r}. Write it as CONDITION:FACTOR, such as 'brand=Acme:1.5'."
            raise SettingError(message, code="bad_promotion", flag=flag, text=text) from None
    return promotions
