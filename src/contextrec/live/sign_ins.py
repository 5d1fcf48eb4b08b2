"""Guests who sign in. A guest's event belongs to the next user who signs in to its session.

Events are ordered by time, and then by arrival. What a guest does after the session's last signed-in event stays the
guest's, since on a shared computer it may be somebody else. `io/sign_ins.py` has the same rule for a fit's tables.
"""

from collections.abc import Mapping

import sqlalchemy as sql

from contextrec.live.records import LiveEvent
from contextrec.live.tables import events, sign_ins

_ERASED = ""  # stands for the owner of a guest's event that arrives after its user was erased. No id is empty.

_next_user = (
    sql.select(sql.func.coalesce(sign_ins.c.user, _ERASED))
    .where(sign_ins.c.session == events.c.session)
    .where(sql.tuple_(sign_ins.c.timestamp, sign_ins.c.number) > sql.tuple_(events.c.timestamp, events.c.number))
    .order_by(sign_ins.c.timestamp, sign_ins.c.number)
    .limit(1)
    .correlate(events)
    .scalar_subquery()
)
_is_in_sessions = events.c.user.in_(sql.bindparam("sessions", expanding=True)) & (events.c.session == events.c.user)
_HAND_OVER = events.update().where(_is_in_sessions, events.c.owner != _next_user).values(owner=_next_user)
_DELETE_OF_ERASED = events.delete().where(events.c.owner == _ERASED)
_ADD = sign_ins.insert()

_later = sign_ins.alias()
_next_erasure = (
    sql.select(_later.c.erasure)
    .where(_later.c.session == sign_ins.c.session)
    .where(sql.tuple_(_later.c.timestamp, _later.c.number) > sql.tuple_(sign_ins.c.timestamp, sign_ins.c.number))
    .order_by(_later.c.timestamp, _later.c.number)
    .limit(1)
    .correlate(sign_ins)
    .scalar_subquery()
)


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
    if rows:
        connection.execute(_ADD, rows)
    sessions = sorted({event.session for event in added.values() if event.session is not None})
    if sessions and connection.execute(_HAND_OVER, {"sessions": sessions}).rowcount:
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
