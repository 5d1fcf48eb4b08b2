"""The columns that group events and put them in order: sessions, orders and positions."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from contextrec.core.notes import Note
from contextrec.data.context import MISSING
from contextrec.io import cells
from contextrec.io.event_table import EventTable
from contextrec.kernels.codes import distinct_rows, renumber
from contextrec.kernels.jit import Ints

_DIGITS = 20
"""Runs of digits are padded to this length, so that they sort as numbers."""


def group_numbers(parts: Sequence[EventTable], role: str, user: Ints) -> Ints | None:
    """Number the sessions or the orders of several tables. See `number_groups`.

    Args:
        parts: The tables.
        role: `session` or `order`.
        user: The user of each of their events.
    """
    if not any(role in part.roles for part in parts):
        return None
    codes, texts = [], list[str]()
    for part in parts:
        found = part.coded(role) if role in part.roles else cells.Coded(np.zeros(len(part), np.int32), [""])
        codes.append(found.codes + len(texts))
        texts += found.texts
    return number_groups(cells.Coded(np.concatenate(codes), texts), user)


def number_groups(ids: cells.Coded, user: Ints) -> Ints | None:
    """Give each user's sessions or orders numbers that sort as their ids do, with 2 before 10.

    Two users who each have a basket 1 get different numbers.

    Returns:
        Each event's number, or -1 where it has no id. None if no event has one.
    """
    ranks = _natural_ranks(ids.texts)[ids.codes]
    has_id = ranks >= 0
    if not has_id.any():
        return None
    if has_id.all():
        return _pair_numbers(ranks, user)
    numbers = np.full(len(ranks), -1, np.int32)
    numbers[has_id] = _pair_numbers(ranks[has_id], user[has_id])
    return numbers


def _pair_numbers(ranks: Ints, user: Ints) -> Ints:
    """Number the distinct pairs of a rank and a user, in that order."""
    owner = np.empty(ranks.max() + 1, np.int32)
    owner[ranks] = user
    if np.array_equal(owner[ranks], user):  # the usual case, which needs no sorting
        renumber(ranks)
        return ranks
    return distinct_rows(np.stack([ranks, user]).T)[1]


def _natural_ranks(texts: list[str]) -> Ints:
    """Rank texts with their runs of digits compared as numbers. A missing value has rank -1."""
    ids = pl.Series(texts, dtype=pl.String)
    numbers = ids.cast(pl.UInt64, strict=False)
    if (numbers.cast(pl.String) == ids).all(ignore_nulls=False):
        return numbers.rank("dense").to_numpy().astype(np.int32)
    zeros_before_digits = ids.str.replace_all("[0-9]+", "0" * _DIGITS + "${0}")
    padded = zeros_before_digits.str.replace_all(f"0*([0-9]{{{_DIGITS},}})", "$1")
    ranks = (padded + "\0" + ids).rank("dense").to_numpy().astype(np.int32)  # `07` and `7` stay apart
    return np.where(ids.str.to_lowercase().is_in(MISSING).to_numpy(), np.int32(-1), ranks)


def positions(parts: Sequence[EventTable]) -> Ints | None:
    """Return the position of each event of several tables, or None if no table has any.

    Raises:
        DataError: A position is not a whole number.
    """
    if not any("position" in part.roles for part in parts):
        return None
    pieces: list[Ints] = []
    for part in parts:
        if part.log and part.times is not None:
            # Live events follow those of the files, which may have no times to show it.
            last = max(int(piece.max(initial=0)) for piece in pieces)
            pieces.append(last + part.times.rank("dense").to_numpy().astype(np.int64))
        else:
            pieces.append(own_positions(part))
    return np.concatenate(pieces)


def own_positions(part: EventTable) -> Ints:
    """Return the positions that a table gives its events, or zeros."""
    if "position" not in part.roles:
        return np.zeros(len(part), np.int64)
    plain = part.column("position").cast(pl.String).cast(pl.Int64, strict=False)
    if not plain.null_count():
        return plain.to_numpy()
    numbers = np.nan_to_num(cells.numbers(part.table, part.roles["position"]))
    whole = numbers.astype(np.int64)
    is_fraction = whole != numbers
    if is_fraction.any():
        problem = Note("bad_position", "is not a whole number. Fix it, or pass {--column:position=} to use none.")
        raise part.table.error(int(is_fraction.argmax()), part.roles["position"], problem)
    return whole
