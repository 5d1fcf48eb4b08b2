"""Columns that are never suggested as context: personal data, ids and prices.

Context values end up in rules and reasons, which other users read. A header can mislead or be in any language, so
the values are checked as well.
"""

import re

import numpy as np

from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Ints

LEAST_USERS_A_VALUE = 3
FEW_VALUES = 7  # so few are categories, such as the days of the week, however few the users are

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_PERSONAL_WORDS = frozenset(
    "email mail phone telephone tel address street zip zipcode postcode postal ip birth birthday birthdate dob born "
    "surname firstname lastname fullname nickname username password ssn iban".split()
)
_PERSON_WORDS = frozenset(
    "first last middle full given family display user customer client member buyer reviewer profile contact "
    "billing shipping traits context".split()
)
_ID_WORDS = frozenset("id ids uuid guid no nr number key token sku #".split())
_JOINED_ID = re.compile(r"(user|customer|visitor|session|order|transaction|item|product|store)id")
_PRICE_WORDS = frozenset("price unitprice cost amount total subtotal tax taxes revenue fee discount shipping".split())
_YES_OR_NO = frozenset({"yes", "no", "true", "false", "y", "n", "0", "1"})

_CONTACT = re.compile(
    r"""
      [^@\s]+ @ [^@\s]+ \. \w+                   # an e-mail address
    | \+ \d [\d\s().-]{7,}                       # an international telephone number
    | \(? \d{3} \)? [\s.-] \d{3} [\s.-] \d{4}    # a national one
    | (\d{1,3} \.){3} \d{1,3}                    # an IP address
    """,
    re.VERBOSE,
)
_DATE = re.compile(r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}([ T].*)?|\d{1,2}[- ][^\W\d]{3,}[- ]\d{2,4}")
_ID = re.compile(r"[A-Z]{0,4}[-_#']?\d{5,}|(?=.*\d)[0-9a-f-]{16,}|\d{6,}\.\d{6,}|\w+://\S+", re.IGNORECASE)
_NUMBER = re.compile(r"-?[\d.,\s]+")
_WITH_CURRENCY = re.compile(r"-?[$€£¥₹]\s?[\d.,\s]+|-?[\d.,\s]+[$€£¥₹]")
_PRICE_POINT = re.compile(r"\d+[.,]\d[059]")


def holds_contacts(values: list[str]) -> bool:
    """Return whether any of a column's distinct values is an e-mail address, a telephone number or an IP address."""
    return any(_CONTACT.fullmatch(value) for value in values)


def is_unfit_as_context(name: str, values: list[str]) -> bool:
    """Return whether a column's header or its distinct values show personal data, dates, ids or prices."""
    if {value.casefold() for value in values} <= _YES_OR_NO:
        return False  # such as `email_opt_in`
    words = [word.lower() for word in _WORD.findall(name)]
    return _names_personal_data(words) or _are_ids(words, values) or _are_prices(words, values) or _most(_DATE, values)


def singles_users_out(codes: Ints, users: Ints) -> bool:
    """Return whether a value belongs to hardly more than one user, as a name, a session or an order does.

    Args:
        codes: Each row's value, numbered from 0, or -1 where it is missing.
        users: Each row's user.
    """
    value_count = int(codes.max()) + 1
    if value_count <= FEW_VALUES:
        return False
    pairs, _ = distinct_rows(np.stack([codes, users]).T[codes >= 0])
    return bool(np.median(np.bincount(pairs[:, 0])) < LEAST_USERS_A_VALUE)


def _names_personal_data(words: list[str]) -> bool:
    is_persons_name = "name" in words and set(words) - {"name"} <= _PERSON_WORDS
    return is_persons_name or not _PERSONAL_WORDS.isdisjoint(words)


def _are_ids(words: list[str], values: list[str]) -> bool:
    last_word = words[-1] if words else ""
    return last_word in _ID_WORDS or bool(_JOINED_ID.fullmatch(last_word)) or _most(_ID, values)


def _are_prices(words: list[str], values: list[str]) -> bool:
    if not _PRICE_WORDS.isdisjoint(words) and _most(_NUMBER, values):
        return True
    return _most(_WITH_CURRENCY, values) or _most(_PRICE_POINT, values)


def _most(pattern: re.Pattern[str], values: list[str]) -> bool:
    return sum(1 for value in values if pattern.fullmatch(value)) > len(values) / 2
