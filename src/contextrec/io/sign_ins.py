"""Guests who sign in. A guest's row belongs to the next user who signs in with the guest's session or anonymous id.

What a guest does after the last signed-in row stays the guest's, since on a shared computer it may be somebody else.
`live/sign_ins.py` applies the same rule to events as they arrive.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from contextrec.core.notes import Note, counted
from contextrec.data.event_log import NO_TIME
from contextrec.data.vocabulary import Vocabulary
from contextrec.io import roles
from contextrec.io.event_table import EventTable
from contextrec.io.guests import CUSTOMER_NUMBER, stand_in_ids
from contextrec.io.live_events import survives_erasure
from contextrec.io.sequences import own_positions
from contextrec.kernels.jit import Flags

MOST_USERS_OF_A_SESSION = 3
_FIRST_LIVE_POSITION = 2**62  # within one time, live events follow those of the files
_ERASED = ""  # stands for an erased user. No id is empty.


def with_guests_joined(parts: Sequence[EventTable]) -> list[EventTable]:
    """Give guests' rows to the users who they turned out to be, and leave out the files' rows of erased users.

    Args:
        parts: The tables of events, with the live one last.
    """
    erased = parts[-1].erased if parts else {}
    kept = [np.ones(len(part), np.bool_) if part.log else survives_erasure(part, erased) for part in parts]
    owners = _owners(parts, kept)
    return [_handed_over(part, kept[place], owners[place]) for place, part in enumerate(parts)]


def unidentified_users(parts: Sequence[EventTable], users: Vocabulary) -> Flags | None:
    """Flag the users whose id is only ever that of a session or a browser, or return None if there are none."""
    flags = [_unidentified(part) for part in parts]
    if all(unidentified is None for unidentified in flags):
        return None
    is_unidentified = np.zeros(len(users), np.bool_)
    is_identified = np.zeros(len(users), np.bool_)
    for part, unidentified in zip(parts, flags, strict=True):
        coded = part.coded("user")
        user = users.indices(coded.texts)[coded.codes]
        rows = np.zeros(len(part), np.bool_) if unidentified is None else unidentified.to_numpy()
        is_unidentified[user[rows]] = True
        is_identified[user[~rows]] = True
    is_unidentified &= ~is_identified
    return is_unidentified if is_unidentified.any() else None


def _unidentified(part: EventTable) -> pl.Series | None:
    """Flag the rows that name no user, whatever stands in for one."""
    if part.unidentified is not None:
        rows = part.unidentified
    elif part.log:
        rows = part.texts("user").eq_missing(part.texts("session"))
    elif part.roles.get("session") == part.roles["user"]:
        rows = pl.repeat(value=True, n=len(part), eager=True)
    elif _has_anonymous_users(part):
        rows = ~part.texts("user").str.contains(CUSTOMER_NUMBER).fill_null(value=True)
    else:
        return part.guests
    return rows if rows.any() else None


def _has_anonymous_users(part: EventTable) -> bool:
    return bool(roles.candidates("anonymous_id", [part.roles["user"]]))


def _owners(parts: Sequence[EventTable], kept: Sequence[Flags]) -> list[pl.DataFrame]:
    """Return for each table the `row` and the `owner` of the guests' rows that have one."""
    if all(_unidentified(part) is None for part in parts) or not any(_may_sign_in(part) for part in parts):
        return [pl.DataFrame(schema={"row": pl.UInt32, "owner": pl.String})] * len(parts)
    links = [_links(part, kept[place]).with_columns(part=place) for place, part in enumerate(parts)]
    rows = pl.concat([*links, _erased_sign_ins(parts[-1])], how="diagonal_relaxed")
    # Numbers sort and group several times faster than texts.
    rows = rows.with_row_index("link").with_columns(pl.col("link").first().over("kind", "key")).drop("kind", "key")
    guests = rows.filter(pl.col("user").is_null()).drop("user")
    sign_ins = rows.drop_nulls("user").join(guests, on="link", how="semi")

    # Where two users sign in at one moment, nobody can tell whose guest came before.
    owner = pl.when(pl.col("user").n_unique() == 1).then(pl.col("user").first())
    moment = ["link", "time", "position"]
    moments = sign_ins.group_by(moment).agg(owner=owner).with_row_index("moment")
    # A guest's row has no `moment`, so it sorts before a sign-in of the same time and position.
    in_order = pl.concat([guests, moments.drop("owner")], how="diagonal").sort(*moment, "moment", nulls_last=False)
    next_moment = pl.col("moment").backward_fill().over("link")
    joined = in_order.with_columns(owner=pl.lit(moments["owner"]).gather(next_moment)).drop_nulls(["row", "owner"])
    return [joined.filter(part=place).select("row", "owner") for place in range(len(parts))]


def _may_sign_in(part: EventTable) -> bool:
    if part.erased_sign_ins:
        return True
    if part.roles.keys().isdisjoint({"session", "anonymous_id"}):
        return False
    unidentified = _unidentified(part)
    return unidentified is None or not unidentified.all()


def _user_ids(part: EventTable) -> pl.Series:
    """Return each row's user. Where there are guests the column holds the ids already, and coding them is slow."""
    return part.texts("user") if part.guests is None else part.column("user").clone()


def _links(part: EventTable, kept: Flags) -> pl.DataFrame:
    """Return a table's guests' rows, with no `user`, and its signed-in rows, once for each key that can link them."""
    unidentified = _unidentified(part)
    # One live id may be either: an application sends as the session whatever it knows a visitor by.
    session = part.texts("session") if part.log else stand_in_ids(part, "session")
    anonymous_id = stand_in_ids(part, "user" if _has_anonymous_users(part) else "anonymous_id")
    frame = pl.DataFrame({"user": _user_ids(part), "session": session, "kept": kept}).with_columns(
        anonymous_id=session if part.log else anonymous_id,
        is_guest=pl.lit(value=False) if unidentified is None else unidentified,
        time=pl.lit(NO_TIME, pl.Int64) if part.times is None else part.times.fill_null(NO_TIME),
        position=_FIRST_LIVE_POSITION + np.arange(len(part)) if part.log else own_positions(part),
    )
    frame = frame.with_row_index("row")
    if not part.log and _sessions_repeat(frame):
        frame = frame.with_columns(session=pl.lit(None, pl.String))

    # An anonymous id is the surer key: some trackers' session ids are only unique within one.
    by_session = pl.col("anonymous_id").is_null() | pl.lit(part.log is not None)
    guests = frame.filter("is_guest", "kept").with_columns(
        kind=pl.when(by_session).then(pl.lit("session")).otherwise(pl.lit("anonymous_id")),
        key=pl.coalesce("anonymous_id", "session"),
        user=pl.lit(None, pl.String),
    )
    signed_in = frame.filter(~pl.col("is_guest")).with_columns(
        user=pl.when("kept").then("user").otherwise(pl.lit(_ERASED))
    )
    by_kind = [signed_in.with_columns(kind=pl.lit(kind), key=pl.col(kind)) for kind in ("session", "anonymous_id")]
    return pl.concat([guests, *by_kind]).drop_nulls("key").select("kind", "key", "time", "position", "row", "user")


def _sessions_repeat(frame: pl.DataFrame) -> bool:
    """Whether a session id says nothing of the browser, as where each user's sessions are numbered from 1."""
    signed_in = frame.filter(~pl.col("is_guest")).drop_nulls("session")
    is_crowded = pl.col("user").n_unique().over("session") > MOST_USERS_OF_A_SESSION
    return bool(signed_in.select(is_crowded.sum()).item() > len(signed_in) / 2)


def _erased_sign_ins(live: EventTable) -> pl.DataFrame:
    rows = [
        (kind, sign_in.session, sign_in.timestamp, _FIRST_LIVE_POSITION - 1, _ERASED)
        for sign_in in live.erased_sign_ins
        for kind in ("session", "anonymous_id")
    ]
    schema = {"kind": pl.String, "key": pl.String, "time": pl.Int64, "position": pl.Int64, "user": pl.String}
    return pl.DataFrame(rows, schema=schema, orient="row")


def _handed_over(part: EventTable, kept: Flags, owners: pl.DataFrame) -> EventTable:
    """Return the rows that are kept and belong to no erased user, each with its owner as its user."""
    kept = kept.copy()
    kept[owners.filter(owner=_ERASED)["row"].to_numpy()] = False
    owners = owners.filter(pl.col("owner") != _ERASED).sort("row")
    if len(owners):
        part = _with_users(part, owners["row"], owners["owner"])
    return part if kept.all() else part.filter(kept)


def _with_users(part: EventTable, rows: pl.Series, users: pl.Series) -> EventTable:
    column = part.roles["user"]
    frame, found = part.table.frame, dict(part.roles)
    for role in ("session", "order"):
        if found.get(role) == column:  # it keeps its ids
            found[role] = f"{column} (as the {role})"
            frame = frame.with_columns(frame[column].alias(found[role]))
    frame = frame.with_columns(_user_ids(part).scatter(rows, users).alias(column))

    unidentified = _unidentified(part)
    assert unidentified is not None
    unidentified = unidentified.clone().scatter(rows, values=False)
    has_guests = part.guests is not None and unidentified.any()

    text = "{table}: gave {rows} of guests to the {users} who then signed in."
    fields = {"rows": counted(len(rows), "row"), "users": counted(users.n_unique(), "user")}
    return replace(
        part,
        table=replace(part.table, frame=frame),
        roles=found,
        guests=unidentified if has_guests else None,
        unidentified=unidentified,
    ).with_note(Note("guests_joined", text, table=part.table.name, **fields))
