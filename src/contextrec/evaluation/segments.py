"""The parts of the held-out cases that are measured apart."""

from collections.abc import Sequence

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.data.dataset import Dataset
from contextrec.kernels.jit import Flags, Ints
from contextrec.metrics.lists import Segment

MAX_SLICES = 500


def segments_of(train: Dataset, contexts: Ints, new_users: Flags, by: Sequence[int]) -> list[Segment]:
    """Return the segments `all`, `head`, `tail` and `cold`, and then the slices.

    Args:
        train: The training side, which decides what is popular and what is new.
        contexts: Queries x context keys.
        new_users: The queries whose user has no history.
        by: The positions of the context keys to slice by.

    Raises:
        SettingError: A key has too many values to slice by.
    """
    segments = [
        Segment("all"),
        Segment("head", items=train.head),
        Segment("tail", items=~train.head),
        Segment("cold", queries=new_users | _has_unseen_value(train, contexts)),
    ]
    for position in by:
        key = train.context.keys[position]
        if len(key.values) > MAX_SLICES:
            text = "{key} has {count:,} values, and {--by} takes up to {most}."
            raise SettingError(text, "by", code="too_many_slices", key=key.name, count=len(key.values), most=MAX_SLICES)
        for index, value in enumerate(key.values):
            label = f"{key.name}={value}" if len(by) > 1 else value
            segments.append(Segment("all", slice=label, queries=contexts[:, position] == index))
    return segments


def customer_segments(train: Dataset, user: Ints) -> list[Segment]:
    """Return the segments `guests` and `customers` of the queries of these users."""
    is_guest = np.zeros(len(user), np.bool_) if train.guests is None else train.guests[user]
    return [Segment("guests", queries=is_guest), Segment("customers", queries=~is_guest)]


def _has_unseen_value(train: Dataset, contexts: Ints) -> Flags:
    trained_contexts = train.situations[np.flatnonzero(np.bincount(train.situation))]
    unseen = np.zeros(len(contexts), np.bool_)
    for asked, trained in zip(contexts.T, trained_contexts.T, strict=True):
        unseen |= (asked >= 0) & ~np.isin(asked, trained)
    return unseen
