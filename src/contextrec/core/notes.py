"""Typed messages: a code for programs, the values that it concerns, and a text for people.

A text is written as a template in the syntax of `str.format`. It names an option as `{--min-support}`, or with a
value as `{--dates:dmy}`, and each interface then spells that option in its own way.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from string import Formatter
from typing import Any, NamedTuple, SupportsInt

_FORMATTER = Formatter()
_PYTHON_LITERAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?|True|False|None")
# In Python these options take a dictionary, under these names.
_DICTIONARIES = {
    "bins": "bins",
    "column": "columns",
    "context": "context",
    "remote": "remote",
    "weight": "weights",
    "where": "where",
}


class Option(NamedTuple):
    """An option that a message names."""

    name: str
    """As on the command line, without the leading dashes."""
    value: str = ""
    """As on the command line. `True` stands for a flag."""

    def for_command_line(self) -> str:
        """Return the option as it is typed in a shell, such as `--dates dmy`."""
        return f"--{self.name}" if self.value in ("", "True") else f"--{self.name} {self.value}"

    def for_python(self) -> str:
        """Return the option as a keyword argument, such as `dates="dmy"`."""
        keyword = _DICTIONARIES.get(self.name, self.name.replace("-", "_"))
        key, equals, value = self.value.partition("=")
        if not self.value:
            return f"`{keyword}`"
        if self.name == "set":
            return f"`{key}={_as_python(value)}`"
        if self.name in _DICTIONARIES and equals:
            return f'`{keyword}={{"{key}": {_as_python(value)}}}`'
        return f"`{keyword}={_as_python(self.value)}`"


def _as_python(value: str) -> str:
    literal = value.capitalize() if value in ("true", "false") else value
    return literal if _PYTHON_LITERAL.fullmatch(literal) else f'"{value}"'


class Note(str):
    """Something that a caller should know. It is its own text, in Python's spelling, so it prints like one.

    Programs should go by `code` and `fields`, since the wording may change.

    Attributes:
        code: What kind of note this is, such as `unknown_user`.
        fields: The values that the text was made from, by name.
        parts: The text, divided at the options that it names.

    Example:
        >>> note = Note("few_rules", "Only {count:,} rules. Lower {--min-support}.", count=3)
        >>> note.code, note.fields
        ('few_rules', {'count': 3})
        >>> note.for_command_line()
        'Only 3 rules. Lower --min-support.'
    """

    code: str
    fields: Mapping[str, Any]
    parts: tuple[str | Option, ...]

    def __new__(cls, code: str, template: str, /, **fields: Any) -> "Note":
        """Fill in a template.

        Args:
            code: The kind of note.
            template: A constant text. Whatever comes from a user belongs in `fields`, where it stays plain text.
            **fields: The template's values. One that is itself a `Note` or an `Option` keeps its options.
        """
        return cls.of_parts(code, fields, _filled(template, fields))

    @classmethod
    def of_parts(cls, code: str, fields: Mapping[str, Any], parts: Iterable[str | Option]) -> "Note":
        """Return the note whose text is `parts`, joined."""
        parts = tuple(parts)
        note = str.__new__(cls, "".join(part.for_python() if isinstance(part, Option) else part for part in parts))
        note.code, note.fields, note.parts = code, fields, parts
        return note

    def __reduce__(self) -> tuple[Any, ...]:
        return Note.of_parts, (self.code, self.fields, self.parts)

    def for_command_line(self) -> str:
        """Return the text with its options as they are typed in a shell."""
        return "".join(part.for_command_line() if isinstance(part, Option) else part for part in self.parts)

    def within(self, template: str, /, **fields: Any) -> "Note":
        """Return a note of the same kind whose text is `template`, in which `{note}` stands for this one."""
        return Note.of_parts(self.code, {**self.fields, **fields}, _filled(template, {"note": self, **fields}))


def _filled(template: str, fields: Mapping[str, Any]) -> Iterator[str | Option]:
    for literal, name, specification, conversion in _FORMATTER.parse(template):
        yield literal
        if name is None:
            continue
        if name.startswith("--"):
            yield Option(name.removeprefix("--"), (specification or "").format_map(fields))
        elif isinstance(fields[name], Note):
            yield from fields[name].parts
        elif isinstance(fields[name], Option):
            yield fields[name]
        else:
            yield format(_FORMATTER.convert_field(fields[name], conversion), specification or "")


def unknown(kind: str, given: object, choices: Iterable[str]) -> Note:
    """Return the message for a name that is not among `choices`, with the nearest one."""
    by_folded = {choice.casefold(): choice for choice in choices}
    template = "Unknown {kind} {given!r}. Did you mean {nearest!r}? Choose from: {choices}."
    matches = get_close_matches(str(given).casefold(), by_folded, n=1, cutoff=0.5)
    if not by_folded:
        template = "Unknown {kind} {given!r}: there are none to choose from."
    elif not matches:
        template = "Unknown {kind} {given!r}. Choose from: {choices}."
    nearest = by_folded[matches[0]] if matches else None
    return Note("unknown_name", template, kind=kind, given=given, nearest=nearest, choices=some(by_folded.values(), 30))


def some(values: Iterable[object], most: int = 5) -> str:
    """Return the first few values as text for a message, such as `a, b and 3 more`."""
    texts = [str(value) for value in values]
    shown = ", ".join(texts[:most])
    return f"{shown} and {len(texts) - most:,} more" if len(texts) > most else shown


def counted(number: SupportsInt, noun: str) -> str:
    """Return a number with its noun, such as `1 user` or `1,200 users`."""
    return f"1 {noun}" if int(number) == 1 else f"{int(number):,} {noun}s"
