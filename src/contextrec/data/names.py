"""Comparing the names of columns and of event types, however they are spelt."""

import re

_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z\d])(?=[A-Z])")
_WORD = re.compile(r"[^\W_]+")


def plain_name(name: str) -> str:
    """Return a name without its letter case, spaces and punctuation."""
    return "".join(filter(str.isalnum, name.casefold())) or name


def words_of(name: str) -> list[str]:
    """Return a name's words in lower case: `addToCart` and `Add-to-cart` both give add, to, cart."""
    return _WORD.findall(_CAMEL_CASE_BOUNDARY.sub(" ", name).casefold())


def guest_id(role: str, key: str) -> str:
    """Return the user id of the guest who is known only by this session, order or anonymous id."""
    return f"guest:{role}:{key}"
