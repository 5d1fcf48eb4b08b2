"""The queries of readers. Each is a constant, so that a `Source` compiles it once."""

from typing import Any

import sqlalchemy as sql

from contextrec.live.records import LiveEvent, SignIn
from contextrec.live.tables import branches, counters, erased, events, hidden, item_updates, shown, sign_ins

# Of one user, so that a request's work is bounded until the next fit.
MAX_LIVE_EVENTS = 5000
MAX_SCANNED_EVENTS = 4 * MAX_LIVE_EVENTS

_user = sql.bindparam("user", type_=sql.Text)
_session = sql.bindparam("session", type_=sql.Text)
_after = sql.bindparam("after", type_=sql.BigInteger)


def _limited(query: sql.Select[*tuple[Any, ...]], rows: int) -> sql.Select[*tuple[Any, ...]]:
    """`limit` would add parameters of its own, which a compiled query's caller does not pass."""
    return query.suffix_with(f"LIMIT {rows}")


_event_fields = [events.c[name] for name in LiveEvent._fields]
_sign_in_fields = [sign_ins.c[name] for name in SignIn._fields]
_is_users_later_event = (events.c.owner == _user) & (events.c.number > _after)
_newest_first = events.c.number.desc()

USER_SUMMARY = sql.select(
    sql.exists().where(_is_users_later_event),
    sql.select(erased.c.number).where(erased.c.user == _user).scalar_subquery(),
    counters.c.hidden_changes,
    counters.c.last_item_update,
    counters.c.last_erasure,
    counters.c.moved_to,
)
LATEST_EVENTS = _limited(
    sql.select(*_event_fields).where(_is_users_later_event).order_by(_newest_first), MAX_LIVE_EVENTS
)

# The event types take turns, so that a flood of impressions or views does not push out ratings and purchases.
_scanned = _limited(
    sql.select(events.c.number, events.c.event).where(_is_users_later_event).order_by(_newest_first), MAX_SCANNED_EVENTS
).subquery()
_turn = sql.func.row_number().over(partition_by=_scanned.c.event, order_by=_scanned.c.number.desc())
_kept = _limited(sql.select(_scanned.c.number).order_by(_turn, _scanned.c.number.desc()), MAX_LIVE_EVENTS)
LATEST_EVENTS_OF_EACH_TYPE = sql.select(*_event_fields).where(events.c.number.in_(_kept)).order_by(_newest_first)

ALL_EVENTS = sql.select(events.c.number, *_event_fields).order_by(events.c.number)
LATER_EVENTS = sql.select(events.c.owner, *_event_fields).where(events.c.number > _after).order_by(events.c.number)
SIGNED_IN_SESSIONS = sql.select(sign_ins.c.session).where(sign_ins.c.number > _after).distinct()

_start_of_next_branch = sql.func.lead(branches.c.start).over(order_by=branches.c.start)
BRANCH_ENDS = sql.select(
    branches.c.name, sql.func.coalesce(_start_of_next_branch, sql.select(counters.c.last).scalar_subquery())
)

IS_HIDDEN = sql.union_all(sql.select(hidden.c.item, sql.true()), sql.select(shown.c.item, sql.false()))
ITEM_UPDATES = item_updates.select().where(item_updates.c.number > _after).order_by(item_updates.c.number)
FIRST_ITEM_UPDATE = sql.select(sql.func.min(item_updates.c.number))
ERASURES = sql.select(erased.c.user, erased.c.number).where(erased.c.number > _after)

FIRST_SIGN_IN = _limited(
    sql.select(*_sign_in_fields)
    .where(sign_ins.c.session == _session, sign_ins.c.number > _after)
    .order_by(sign_ins.c.timestamp, sign_ins.c.number),
    1,
)
ERASED_SIGN_INS = (
    sql.select(*_sign_in_fields)
    .where(sign_ins.c.user.is_(None), sign_ins.c.erasure > _after)
    .order_by(sign_ins.c.number)
)
