"""What the holder of the client key may ask of a list, and may be told."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from contextrec.core.errors import SettingError
from contextrec.core.notes import Note, some
from contextrec.core.rows import Rows
from contextrec.server.keys import ClientKeyRefused
from contextrec.server.served import ServedModel


def check_request(arguments: Mapping[str, Any], columns: Sequence[str]) -> None:
    """Refuse the options of a list that the client key may not use.

    A rule on a column gives its values away, since a few filters narrow any of them down. So the refusal is the same
    whether or not the column exists.

    Args:
        arguments: The request's options.
        columns: The columns that are open to the client key. The spelling must be the same, since a like name may
            be that of another column.

    Raises:
        ClientKeyRefused: A rule names another column, or the default rules are switched off.
    """
    if not arguments["default_rules"]:  # they may keep items from sale
        text = "The client key cannot switch off the default rules. Send the key of CONTEXTREC_API_KEY."
        raise ClientKeyRefused(text, "default_rules", code="client_key_refused")
    for field, column in _named_columns(arguments):
        if column not in columns:
            text = (
                "The client key cannot use the column {column!r}. It may use only those that the server was started "
                "with in --client-columns: {columns}. Add it there, or send the key of CONTEXTREC_API_KEY."
            )
            open_columns = some(map(repr, columns), most=len(columns)) or "none"
            raise ClientKeyRefused(text, field, code="client_key_refused", column=column, columns=open_columns)


def _named_columns(arguments: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each column that a rule names, after the rule's field."""
    for field in ("where", "max_per"):
        for column in arguments[field] or ():
            yield field, column
    for promotion in arguments["promote"] or ():
        for column in promotion["where"]:
            yield "promote", column


def discreet_rows(question: Callable[[ServedModel], Rows], served: ServedModel) -> Rows:
    """Return a model's rows, with no note or error that names a closed column or another domain's address.

    Raises:
        ContextRecError: The model cannot answer.
    """
    try:
        rows = question(served)
    except SettingError as error:
        if error.code != "unknown_name" or error.fields["kind"] != "column":
            raise
        text = "The items have no column {given!r}."
        raise SettingError(text, error.field, code=error.code, given=error.fields["given"]) from None
    return Rows(rows.columns, [_without_address(note) for note in rows.notes]) if rows.notes else rows


def _without_address(note: Note) -> Note:
    if note.code != "domain_left_out":
        return note
    return Note(note.code, "The domain {domain} was left out, since it failed.", domain=note.fields["domain"])
