"""Taking a batch of events: checking it, storing it for every variant, and crediting it to its lists."""

import hashlib
import json
import time
from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection

from contextrec.core.errors import SettingError
from contextrec.core.notes import Note, counted, some
from contextrec.data.context import folded
from contextrec.data.feedback import Feedback
from contextrec.data.names import plain_name
from contextrec.data.vocabulary import as_id
from contextrec.experiment import list_ids
from contextrec.experiment.credit import Credit, credit_events, metric_of
from contextrec.io.times import moment
from contextrec.live.counts import CREDIT_DAYS
from contextrec.live.records import LiveEvent
from contextrec.server import metrics, schemas
from contextrec.server.served import ServedModel
from contextrec.server.variants import Variants

CLOCK_SLACK_MILLISECONDS = 60_000  # clocks that differ by less are not worth a note


def accept(variants: Variants, events: Sequence[schemas.Event]) -> schemas.Accepted:
    """Check a batch of events, and store all of them or none.

    Raises:
        SettingError: An event cannot be used. The error's field starts with the event's position.
        LiveStoreError: The database failed.
    """
    models = variants.all()
    now = int(time.time() * 1000)
    live_events = []
    future_count = 0
    for position, event in enumerate(events):
        try:
            live_event = _to_live_event(models, event, now)
        except SettingError as error:
            note = error.note.within("Event {position}: {note} No event was stored.", position=position)
            raise SettingError(note, f"{position}.{error.field}") from None
        if live_event.timestamp > now + CLOCK_SLACK_MILLISECONDS:
            future_count += 1
        # An event that stayed in the future would outrank what the user does next.
        live_events.append(live_event._replace(timestamp=min(live_event.timestamp, now)))

    credit = Credit()

    def credit_new_events(connection: Connection, positions: list[int]) -> None:
        nonlocal credit
        from_lists = [position for position in positions if events[position].list_id is not None]
        credit = credit_events(connection, [(events[place].list_id, live_events[place]) for place in from_lists])

    added = variants.events.add(live_events, then=credit_new_events)
    _meter(added, credit)

    notes: list[Note] = []
    if future_count:
        text = "Took {events} dated in the future as happening now."
        notes.append(Note("future_events", text, events=counted(future_count, "event")))
    if credit.refused:
        text = "Kept {events} without credit: the list_id is not that of a list counted here in the last {days} days."
        notes.append(Note("unknown_list", text, events=counted(credit.refused, "event"), days=CREDIT_DAYS))
    notes += _notes_on_unknown_names(models, events)
    return schemas.Accepted(accepted=added, duplicates=len(events) - added, notes=list(notes))


def _to_live_event(models: Sequence[ServedModel], event: schemas.Event, now: int) -> LiveEvent:
    feedback = _feedback_for(models, event.rating)
    session = None if event.session is None else _checked_id(event.session, "session")
    order = None if event.order is None else _checked_id(event.order, "order")
    user = (session or order) if event.user is None else _checked_id(event.user, "user")
    if user is None:
        raise SettingError("It has no user. Give a user, a session or an order.", "user", code="no_user")
    context = {name: as_id(value) for name, value in (event.context or {}).items() if folded(value)}
    timezone = models[0].recommender.fitted.context.timezone
    return LiveEvent(
        user=user,
        item=_checked_id(event.item, "item"),
        rating=event.rating,
        event=event.event,
        timestamp=now if event.timestamp is None else moment(event.timestamp, timezone),
        scale=feedback.scale,
        context=json.dumps(context),
        id=_event_id(event),
        session=session,
        order=order,
    )


def _event_id(event: schemas.Event) -> str | None:
    """The id by which a retry is known. A click or a conversion from a list needs none: all that was sent stands in.

    Other events may well repeat, as when an item goes into the cart, out of it and back in.
    """
    if event.id is not None:
        return as_id(event.id)
    if list_ids.experiment_number(event.list_id) is None or metric_of(event.event) is None:
        return None
    content = json.dumps(event.model_dump(exclude_none=True), sort_keys=True)
    return hashlib.blake2b(content.encode(), digest_size=16).hexdigest()


def _feedback_for(models: Sequence[ServedModel], number: float | None) -> Feedback:
    """What an event's number means: a rating on the first variant's scale that has one, or else an amount.

    A second scale is never tried, since 4 would then be 4 of 5 and 6 only 6 of 10.
    """
    feedbacks = [served.recommender.fitted.feedback for served in models]
    rated = next((feedback for feedback in feedbacks if feedback.rated), None)
    amounts = next((feedback for feedback in feedbacks if not feedback.rated), None)
    chosen = rated or feedbacks[0]
    try:
        chosen.check(number, "rating")
    except SettingError:
        if amounts is None:
            raise
        chosen = amounts
        chosen.check(number, "rating")
    return chosen


def _checked_id(value: str | float, field: str) -> str:
    text = as_id(value)
    if not text or "\n" in text:
        raise SettingError("The {field} is blank or holds a line break.", field, code="bad_id")
    return text


def _meter(added: int, credit: Credit) -> None:
    metrics.EVENTS.inc(added)
    for key, count in credit.clicks.items():
        metrics.outcomes(key.variant, key.scenario).clicks.inc(count)
    for key, count in credit.conversions.items():
        metrics.outcomes(key.variant, key.scenario).conversions.inc(count)


def _notes_on_unknown_names(models: Sequence[ServedModel], events: Sequence[schemas.Event]) -> list[Note]:
    """Notes on the items and context keys that no variant has."""
    notes = []
    items = [as_id(event.item) for event in events]
    is_known = np.any([served.recommender.overlay.catalogue().items.indices(items) >= 0 for served in models], axis=0)
    if unknown_count := np.count_nonzero(~is_known):
        text = "Kept {events} on unknown items for the next fit."
        notes.append(Note("unknown_items_kept", text, events=counted(unknown_count, "event")))
    known_keys = {plain_name(key.name) for served in models for key in served.recommender.fitted.context.keys}
    sent_keys = {name for event in events for name in event.context or ()}
    if unknown_keys := sorted(name for name in sent_keys if plain_name(name) not in known_keys):
        text = "Kept context that this model lacks for the next fit: {keys}."
        notes.append(Note("unknown_context_kept", text, keys=some(map(repr, unknown_keys))))
    return notes
