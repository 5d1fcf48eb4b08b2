"""The model that is being served, with the events that came after its fit."""

import json
import time
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from contextrec.core.errors import SettingError
from contextrec.core.notes import counted, some
from contextrec.data.context import folded
from contextrec.data.feedback import plain_name
from contextrec.data.vocabulary import as_id
from contextrec.io.times import moment
from contextrec.live.reader import LiveEvent
from contextrec.live.writer import EventsDatabase
from contextrec.recommender import Recommender
from contextrec.server import schemas

CLOCK_SLACK = 86_400_000  # a wrong time zone stays within a day; a time further ahead is a wrong clock or a typo


class Served:
    """One version of the model. A request holds on to it, so a swap never changes a request midway."""

    def __init__(self, recommender: Recommender, events: EventsDatabase) -> None:
        self.recommender = Recommender(recommender.fitted, recommender.version, store=events.reader)
        self.events = events

    def accept(self, events: Sequence[schemas.Event]) -> schemas.Accepted:
        """Check a batch of events, and store all of them or none."""
        checked = []
        for place, event in enumerate(events):
            try:
                checked.append(self._checked(event))
            except SettingError as error:
                raise SettingError(f"Event {place}: {error} No event was stored.", f"{place}.{error.field}") from None
        notes = []
        now = int(time.time() * 1000)
        ahead = [place for place, event in enumerate(checked) if event.timestamp > now + CLOCK_SLACK]
        for place in ahead:
            checked[place] = checked[place]._replace(timestamp=now)
        if ahead:
            notes.append(f"Took {counted(len(ahead), 'event')} dated in the future as happening now.")
        added = self.events.add(checked)

        fitted = self.recommender.fitted
        if unknown_items := np.count_nonzero(fitted.catalogue.items.indices([event.item for event in checked]) < 0):
            notes.append(f"Kept {counted(unknown_items, 'event')} on unknown items for the next fit.")
        known_keys = {plain_name(key.name) for key in fitted.context.keys}
        sent_keys = {name for event in events for name in event.context or ()}
        if unknown_keys := sorted(name for name in sent_keys if plain_name(name) not in known_keys):
            notes.append(f"Kept context that this model lacks for the next fit: {some(map(repr, unknown_keys))}.")
        return schemas.Accepted(accepted=added, duplicates=len(checked) - added, notes=notes)

    def _checked(self, event: schemas.Event) -> LiveEvent:
        fitted = self.recommender.fitted
        fitted.feedback.check(event.rating, "rating")
        for field in ("user", "item"):
            text = as_id(getattr(event, field))
            if not text or "\n" in text:
                raise SettingError(f"The {field} is blank or holds a line break.", field)
        context = {name: as_id(value) for name, value in (event.context or {}).items() if folded(value)}
        when = int(time.time() * 1000) if event.timestamp is None else moment(event.timestamp, fitted.context.timezone)
        return LiveEvent(
            user=as_id(event.user),
            item=as_id(event.item),
            rating=event.rating,
            event=event.event,
            timestamp=when,
            scale=fitted.feedback.scale,
            context=json.dumps(context),
            id=None if event.id is None else as_id(event.id),
        )

    def search(self, text: str, most: int) -> list[schemas.Item]:
        """Items whose title or id holds the text, the most popular first."""
        found = self._names.filter(pl.col("folded").str.contains(text.lower(), literal=True) | (pl.col("item") == text))
        return [schemas.Item(item=item, title=title) for item, title, _ in found.head(most).iter_rows()]

    @cached_property
    def _names(self) -> pl.DataFrame:
        catalogue, popularity = self.recommender.fitted.catalogue, self.recommender.fitted.pipeline.novelty.popularity
        names = pl.DataFrame({"item": catalogue.items.series, "title": catalogue.names})
        return names.with_columns(folded=pl.col("title").str.to_lowercase())[np.argsort(-popularity, kind="stable")]
