"""Crediting events to the lists that led to them."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, partial

from sqlalchemy import Connection

from contextrec.data.event_types import EventType, usual_type
from contextrec.data.names import words_of
from contextrec.experiment import list_ids
from contextrec.live import counts
from contextrec.live.counts import CreditKey, ListKey, Metric
from contextrec.live.records import LiveEvent

CLICK_WORDS = {"click", "clicked"}
CONVERSION_WORDS = {"conversion", "converted"}


@dataclass
class Credit:
    """What a batch of events earned."""

    clicks: Counter[ListKey] = field(default_factory=Counter)
    conversions: Counter[ListKey] = field(default_factory=Counter)
    refused: int = 0
    """The events whose `list_id` is malformed, from another store, or too old."""


def credit_events(connection: Connection, events: Iterable[tuple[object, LiveEvent]]) -> Credit:
    """Add events to the counts of their lists, within the transaction that stores them.

    Events with the same list, user, item and type are credited once, whenever and wherever they arrive.

    Args:
        connection: The transaction.
        events: Each event, after the `list_id` that it was sent with.
    """
    credit = Credit()
    find_experiment = cache(partial(counts.find_experiment, connection))
    earned: dict[CreditKey, tuple[Metric, ListKey]] = {}
    for list_id, event in events:
        number = list_ids.experiment_number(list_id)
        experiment = None if number is None else find_experiment(number)
        key = None if experiment is None else list_ids.read(experiment, str(list_id))
        if experiment is None or key is None or key.day < counts.today() - counts.CREDIT_DAYS:
            credit.refused += 1
        elif metric := metric_of(event.event):
            digest = experiment.keyed_hash(json.dumps([list_id, event.item, event.event]), purpose=b"credit")
            earned[CreditKey(key.day, experiment.number, experiment.unit_of(event.user), digest)] = metric, key

    for new in counts.record_credit(connection, earned):
        metric, key = earned[new]
        amounts = credit.clicks if metric == "clicks" else credit.conversions
        amounts[key] += 1
    counts.add(connection, "clicks", credit.clicks)
    counts.add(connection, "conversions", credit.conversions)
    return credit


def metric_of(event_type: str | None) -> Metric | None:
    """Return the count that an event of this type adds to, if any."""
    if not event_type:
        return None
    usual = usual_type(event_type)
    # A model takes a click for a view. But a page sends a view after each click, so only the click counts here.
    if usual == EventType.VIEW and not CLICK_WORDS.isdisjoint(words_of(event_type)):
        return "clicks"
    if usual == EventType.PURCHASE or event_type.casefold() in CONVERSION_WORDS:
        return "conversions"
    return None
