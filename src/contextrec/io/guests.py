"""Rows with no identified user. They must never become one giant user."""

from dataclasses import replace

import numpy as np
import polars as pl

from contextrec.core.notes import Note, counted, some
from contextrec.data.names import guest_id
from contextrec.io import cells
from contextrec.io.event_table import EventTable

CUSTOMER_NUMBER = r"^\d{1,12}$"
_NO_ID = {"", "NULL", "\\N", "<NA>", "#N/A", "(not set)"}
# These could also be somebody's id, so the number of their rows decides.
_PLACEHOLDER_WORDS = {"na", "n/a", "null", "nan", "none", "undefined", "unknown", "guest", "anonymous", "-", "-1"}
_PLACEHOLDERS = {spelling for word in _PLACEHOLDER_WORDS for spelling in (word, word.upper(), word.title())} | {"NaN"}
_STAND_INS = {"anonymous_id": "anonymous id", "session": "session", "order": "order"}
"""The roles that tell guests apart, best first."""
FEWEST_PLACEHOLDER_ROWS = 5
FEWEST_OTHER_USERS = 3
FAR_FROM_ZERO = 1000


def with_guests(events: EventTable, known_markers: frozenset[str]) -> EventTable:
    """Make each anonymous id, session or order with no user a visitor of its own, and leave out the other such rows.

    Args:
        events: The events.
        known_markers: User ids that stand for nobody, however few rows they have here.
    """
    users = events.coded("user")
    markers = _guest_markers(events, users) | known_markers.intersection(users.texts)
    if not markers:
        return events
    is_guest = pl.Series(users.lookup([text in markers for text in users.texts]) > 0)
    visitors, used = _visitor_ids(events, is_guest)
    user = visitors.zip_with(is_guest, events.texts("user"))
    if not user.count() and markers == {""}:
        return events  # the error for an empty id says more than a note would

    notes = _notes(events, markers, is_guest, visitors, used)
    table = replace(
        events.table,
        frame=events.table.frame.with_columns(user.alias(events.roles["user"])),
        notes=[*events.table.notes, *notes],
    )
    guests = is_guest if visitors.count() else None
    return replace(events, table=table, guests=guests, guest_markers=frozenset(markers)).filter(user.is_not_null())


def stand_in_ids(events: EventTable, role: str) -> pl.Series:
    """Return the ids of a role that tells guests apart, with null wherever a cell stands for nothing."""
    return events.texts(role).replace(list(_NO_ID | _PLACEHOLDERS), None)


def _guest_markers(events: EventTable, users: cells.Coded) -> set[str]:
    """Return the texts of the user column that stand for nobody."""
    suspects = (_NO_ID | _PLACEHOLDERS | {"0"}).intersection(users.texts)
    markers = suspects & _NO_ID
    if suspects == markers or len(users.texts) - len(suspects) < FEWEST_OTHER_USERS:
        return markers

    rows = np.bincount(users.codes, minlength=len(users.texts))
    codes = {text: users.texts.index(text) for text in suspects}
    rows_of_others = np.delete(rows, list(codes.values()))
    least = max(FEWEST_PLACEHOLDER_ROWS, 2 * np.median(rows_of_others) + 1)
    markers |= {text for text in suspects if rows[codes[text]] >= least}
    if "0" in markers:
        # Many data sets number their users from 0, so it takes more to make 0 a placeholder.
        zero_rows, most_rows = rows[codes["0"]], rows_of_others.max()
        dominates = zero_rows > 3 * most_rows and _stand_in_roles(events)
        if not dominates and not (zero_rows > most_rows and _zero_stands_apart(users.texts)):
            markers.remove("0")
    return markers


def _zero_stands_apart(ids: list[str]) -> bool:
    numbers = pl.Series(ids, dtype=pl.String).cast(pl.Int64, strict=False)
    return not numbers.is_between(1, FAR_FROM_ZERO).any()


def _stand_in_roles(events: EventTable) -> list[str]:
    return [role for role in _STAND_INS if events.roles.get(role) not in (None, events.roles["user"])]


def _visitor_ids(events: EventTable, is_guest: pl.Series) -> tuple[pl.Series, list[str]]:
    """Return an id for each guest's row, or null; and the roles that gave them."""
    visitors = pl.repeat(None, len(events), dtype=pl.String, eager=True)
    used = []
    for role in _stand_in_roles(events):
        ids = stand_in_ids(events, role)
        rows = is_guest & visitors.is_null() & ids.is_not_null()
        if not rows.any():
            continue
        names = guest_id(role, "") + ids
        if role == "anonymous_id":
            # Live events and requests know a visitor by this id, so it stays unless it could be a customer's number.
            names = names.zip_with(ids.str.contains(CUSTOMER_NUMBER).fill_null(value=False), ids)
        visitors = names.zip_with(rows, visitors)
        used.append(role)
    return visitors, used


def _notes(
    events: EventTable, markers: set[str], is_guest: pl.Series, visitors: pl.Series, used: list[str]
) -> list[Note]:
    fields = {
        "table": events.table.name,
        "column": events.roles["user"],
        "markers": some(repr(text) if text else "empty" for text in sorted(markers)),
    }
    notes = []
    if visitors.count():
        text = "{table}: {rows} with no user ({column!r} is {markers}): taken as {guests}, one for each {unit}."
        guests = counted(visitors.drop_nulls().n_unique(), "guest")
        unit = " or ".join(_STAND_INS[role] for role in used)
        notes.append(Note("guests", text, rows=counted(visitors.count(), "row"), guests=guests, unit=unit, **fields))
    left_out = is_guest.sum() - visitors.count()
    if left_out:
        text = (
            "{table}: left out {rows} with no user ({column!r} is {markers}). A session or an order column would "
            "make them guests."
        )
        notes.append(Note("rows_without_user", text, rows=counted(left_out, "row"), **fields))
    return notes
