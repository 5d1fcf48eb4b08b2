"""Crediting events to the lists that led to them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlalchemy import Connection

from contextrec.data.event_types import EventType, usual_type
from contextrec.data.names import words_of
from contextrec.experiment import list_ids
from contextrec.live import counts
from contextrec.live.counts import Experiment, ListKey

CLICK_WORDS = {"click", "clicked"}
CONVERSION_WORDS = {"conversion", "converted"}


@dataclass
class Credit:
    """What a batch of events earned."""

    clicks: Counter[ListKey] = field(default_factory=Counter)
    conversions: Counter[ListKey] = field(default_factory=Counter)
    refused: int = 0
    """The events whose `list_id` is malformed, from another store, or too old."""


def credit_events(connection: Connection, events: Iterable[tuple[object, str | None]]) -> Credit:
    """Add events to the counts of their lists, within the transaction that stores them.

    Args:
        connection: The transaction.
        events: The `list_id` and the type of each event, as they were sent.
    """
    credit = Credit()
    experiments: dict[int | None, Experiment | None] = {None: None}
    for list_id, name in events:
        number = list_ids.experiment_number(list_id)
        if number is not None and number not in experiments:
            experiments[number] = counts.find_experiment(connection, number)
        experiment = experiments[number]
        key = None if experiment is None else list_ids.read(experiment, str(list_id))
        if key is None or key.day < counts.today() - counts.CREDIT_DAYS:
            credit.refused += 1
        elif name and _is_click(name):
            credit.clicks[key] += 1
        elif name and _is_conversion(name):
            credit.conversions[key] += 1
    counts.add(connection, "clicks", credit.clicks)
    counts.add(connection, "conversions", credit.conversions)
    return credit


def _is_click(name: str) -> bool:
    """A model takes a click for a view. But a page sends a view after each click, so only the click counts here."""
    return usual_type(name) == EventType.VIEW and not CLICK_WORDS.isdisjoint(words_of(name))


def _is_conversion(name: str) -> bool:
    return usual_type(name) == EventType.PURCHASE or name.casefold() in CONVERSION_WORDS
