"""The text `URL#TABLE`, which names a table of a database."""

import re

_SCHEME = r"[A-Za-z][\w+]+://"
# It runs to the last "@", so that a password that was not escaped goes whole.
_PASSWORD = re.compile(rf"({_SCHEME}[^:/]*):.*@", re.DOTALL)
_SECRET_PARAMETER = re.compile(r"(?<=[?&])\w*(?:pass|pwd|secret|token|odbc_connect)\w*=[^&]*&?", re.IGNORECASE)


def is_url(source: object) -> bool:
    """Return whether a source or an output is a URL, and not a path or a frame."""
    return isinstance(source, str) and re.match(_SCHEME, source) is not None


def split_table(text: str) -> tuple[str, str]:
    """Return the URL and the table's name, which is empty if there is none."""
    url, mark, table = text.rpartition("#")
    is_in_password = "@" in table and "@" not in url and _PASSWORD.search(text) is not None
    if not mark or is_in_password:
        return text, ""
    return url, table


def redact(text: str) -> str:
    """Return a source, an output or a word of a command line without the password of any URL in it.

    Example:
        >>> redact("--items=postgresql://ann:secret@db/shop#products")
        '--items=postgresql://ann@db/shop#products'
    """
    if not re.search(_SCHEME, text):
        return text
    url, table = split_table(text)
    url = _SECRET_PARAMETER.sub("", url).rstrip("?&")
    url = _PASSWORD.sub(r"\1@", url)
    return f"{url}#{table}" if table else url
