"""Guests who sign in. A guest's event belongs to the next user who signs in to its session.

Events are ordered by time, and then by arrival. What a guest does after the session's last signed-in event stays the
guest's, since on a shared computer it may be somebody else. `io/sign_ins.py` has the same rule for a fit's tables.
"""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sql

from contextrec.live.records import LiveEvent
from contextrec.live.tables import events, sign_ins

_ERASED = ""  # stands for the owner of a guest's event that arrives after its user was erased. No id is empty.

_later = sign_ins.alias()


def _of_next_sign_in(value: sql.ColumnElement[Any], rows: sql.Table) -> sql.ScalarSelect[Any]:
    """A subquery that gives each of `rows` a `value` of `_later`, the next sign-in to that row's session."""
    return (
        sql.select(value)
        .where(_later.c.session == rows.c.session)
        .where(sql.tuple_(_later.c.timestamp, _later.c.number) > sql.tuple_(rows.c.timestamp, rows.c.number))
        .order_by(_later.c.timestamp, _later.c.number)
        .limit(1)
        .correlate(rows)
        .scalar_subquery()
    )


_next_user = _of_next_sign_in(sql.func.coalesce(_later.c.user, _ERASED), events)
_next_erasure = _of_next_sign_in(_later.c.erasure, sign_ins)

_hand_over = events.update().where(events.c.session == events.c.user, events.c.owner != _next_user)
_hand_over = _hand_over.values(owner=_next_user)
_HAND_OVER_SESSIONS = _hand_over.where(events.c.user.in_(sql.bindparam("sessions", expanding=True)))
_HAND_OVER_EVENTS = _hand_over.where(events.c.number.in_(sql.bindparam("numbers", expanding=True)))
_DELETE_OF_ERASED = events.delete().where(events.c.owner == _ERASED)
_ADD = sign_ins.insert()


def join_guests(connection: sql.Connection, added: Mapping[int, LiveEvent]) -> None:
    """Record the sign-ins among events that were just stored, and give their sessions' guest events their owners.

    Args:
        connection: The transaction that stored the events.
        added: The events by number.
    """
    rows = [
        {"number": number, "session": event.session, "user": event.user, "timestamp": event.timestamp}
        for number, event in added.items()
        if event.signs_in
    ]
    handed_over = 0
    if rows:
        connection.execute(_ADD, rows)
        sessions = list({row["session"] for row in rows})
        handed_over += connection.execute(_HAND_OVER_SESSIONS, {"sessions": sessions}).rowcount
    # A guest's event may arrive after the sign-in that it came before. The session's other events keep their owners.
    of_guests = [number for number, event in added.items() if event.session == event.user]
    if of_guests:
        handed_over += connection.execute(_HAND_OVER_EVENTS, {"numbers": of_guests}).rowcount
    if handed_over:
        connection.execute(_DELETE_OF_ERASED)


def forget_user(connection: sql.Connection, user: str, erasure: int) -> list[str]:
    """Take a user's name off their sign-ins, and keep only the last of each unbroken run of them.

    Args:
        connection: The transaction that erases the user.
        user: The user.
        erasure: The erasure's number.

    Returns:
        The sessions that they had signed in to.
    """
    anonymous = sign_ins.update().where(sign_ins.c.user == user).values(user=None, erasure=erasure)
    sessions = set(connection.scalars(anonymous.returning(sign_ins.c.session)))
    is_theirs = sign_ins.c.user.is_(None) & (sign_ins.c.erasure == erasure)
    connection.execute(sign_ins.delete().where(is_theirs, _next_erasure == erasure))
    return sorted(sessions)
