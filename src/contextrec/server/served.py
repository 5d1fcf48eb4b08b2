"""The model that is being served, with the events that came after its fit."""

import json
import time
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from contextrec.core.errors import SettingError
from contextrec.core.notes import Note, counted, some
from contextrec.data.context import folded
from contextrec.data.feedback import plain_name
from contextrec.data.vocabulary import as_id
from contextrec.io.times import moment
from contextrec.live.records import LiveEvent
from contextrec.live.writer import EventsDatabase
from contextrec.recommender import Recommender
from contextrec.server import schemas

CLOCK_SLACK_MILLISECONDS = 60_000  # clocks that differ by less are not worth a note


class ServedModel:
    """One version of the model. A request holds on to it, so a swap never changes a request midway.

    Attributes:
        variant: The name under which it is served.
        recommender: The model, with the live store laid over it.
        events: The live store, which all variants share.
    """

    def __init__(self, variant: str, recommender: Recommender, events: EventsDatabase) -> None:
        self.variant = variant
        self.recommender = Recommender(recommender.fitted, recommender.version, store=events.reader)
        self.events = events

    def accept(self, events: Sequence[schemas.Event]) -> schemas.Accepted:
        """Check a batch of events, and store all of them or none.

        Raises:
            SettingError: An event cannot be used. The error's field starts with the event's position.
            LiveStoreError: The database failed.
        """
        now = int(time.time() * 1000)
        live_events = []
        future_count = 0
        for position, event in enumerate(events):
            try:
                live_event = self._to_live_event(event, now)
            except SettingError as error:
                note = error.note.within("Event {position}: {note} No event was stored.", position=position)
                raise SettingError(note, f"{position}.{error.field}") from None
            if live_event.timestamp > now + CLOCK_SLACK_MILLISECONDS:
                future_count += 1
            # An event that stayed in the future would outrank what the user does next.
            live_events.append(live_event._replace(timestamp=min(live_event.timestamp, now)))
        added = self.events.add(live_events)

        notes: list[Note] = []
        if future_count:
            text = "Took {events} dated in the future as happening now."
            notes.append(Note("future_events", text, events=counted(future_count, "event")))
        notes += self._notes_on_unknown_names(events)
        return schemas.Accepted(accepted=added, duplicates=len(events) - added, notes=list(notes))

    def _to_live_event(self, event: schemas.Event, now: int) -> LiveEvent:
        fitted = self.recommender.fitted
        fitted.feedback.check(event.rating, "rating")
        session = None if event.session is None else _checked_id(event.session, "session")
        order = None if event.order is None else _checked_id(event.order, "order")
        user = (session or order) if event.user is None else _checked_id(event.user, "user")
        if user is None:
            raise SettingError("It has no user. Give a user, a session or an order.", "user", code="no_user")
        context = {name: as_id(value) for name, value in (event.context or {}).items() if folded(value)}
        return LiveEvent(
            user=user,
            item=_checked_id(event.item, "item"),
            rating=event.rating,
            event=event.event,
            timestamp=now if event.timestamp is None else moment(event.timestamp, fitted.context.timezone),
            scale=fitted.feedback.scale,
            context=json.dumps(context),
            id=None if event.id is None else as_id(event.id),
            session=session,
            order=order,
        )

    def _notes_on_unknown_names(self, events: Sequence[schemas.Event]) -> list[Note]:
        fitted = self.recommender.fitted
        notes = []
        items = self.recommender.overlay.catalogue().items.indices([as_id(event.item) for event in events])
        if unknown_count := np.count_nonzero(items < 0):
            text = "Kept {events} on unknown items for the next fit."
            notes.append(Note("unknown_items_kept", text, events=counted(unknown_count, "event")))
        known_keys = {plain_name(key.name) for key in fitted.context.keys}
        sent_keys = {name for event in events for name in event.context or ()}
        if unknown_keys := sorted(name for name in sent_keys if plain_name(name) not in known_keys):
            text = "Kept context that this model lacks for the next fit: {keys}."
            notes.append(Note("unknown_context_kept", text, keys=some(map(repr, unknown_keys))))
        return notes

    def search(self, text: str, limit: int) -> list[schemas.Item]:
        """Return the items whose title holds the text, or whose id it is, the most popular first."""
        in_title = pl.col("lowercase_title").str.contains(text.lower(), literal=True)
        found = self._titles_by_popularity.filter(in_title | (pl.col("item") == text)).head(limit)
        return [schemas.Item(item=item, title=title) for item, title in found.select("item", "title").iter_rows()]

    @cached_property
    def _titles_by_popularity(self) -> pl.DataFrame:
        fitted = self.recommender.fitted
        titles = pl.DataFrame({"item": fitted.catalogue.items.series, "title": fitted.catalogue.names})
        titles = titles.with_columns(lowercase_title=pl.col("title").str.to_lowercase())
        return titles[np.argsort(-fitted.pipeline.novelty.popularity, kind="stable")]


def _checked_id(value: str | float, field: str) -> str:
    text = as_id(value)
    if not text or "\n" in text:
        raise SettingError("The {field} is blank or holds a line break.", field, code="bad_id")
    return text
