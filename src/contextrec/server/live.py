"""The model that is being served, with the events that came after its fit."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from contextrec.data.context import folded
from contextrec.data.times import moment
from contextrec.data.vocabulary import as_id
from contextrec.errors import SettingError, counted
from contextrec.kernels.jit import Flags
from contextrec.ranking.queries import Live
from contextrec.recommender import Recommender
from contextrec.server import shapes
from contextrec.storage.events_db import Event, EventsDatabase


@dataclass
class Served:
    """One version of the model. A request holds on to it, so a swap never changes a request midway."""

    recommender: Recommender
    events: EventsDatabase
    _shown: tuple[int, Flags | None] = (-1, None)

    def live(self, user: object = None) -> Live:
        fitted = self.recommender.fitted
        changes = self.events.changes(None if user is None else as_id(user), fitted.logs.get(self.events.identity, 0))
        if changes.hidden_changes != self._shown[0]:
            hidden = fitted.catalogue.items.indices(self.events.hidden())
            shown = np.ones(len(fitted.catalogue), np.bool_)
            shown[hidden[hidden >= 0]] = False
            self._shown = changes.hidden_changes, None if shown.all() else shown
        events = [(item, fitted.feedback.value_of_logged(rating, kind)) for item, rating, kind in changes.events]
        return Live(events, changes.erased, self._shown[1])

    def accept(self, events: Sequence[shapes.Event]) -> shapes.Accepted:
        checked = []
        for place, event in enumerate(events):
            try:
                checked.append(self._checked(event))
            except SettingError as error:
                raise SettingError(f"Event {place}: {error} No event was stored.", f"{place}.{error.field}") from None
        added, notes = self.events.add(checked), []
        if unknown := int(
            (self.recommender.fitted.catalogue.items.indices([event.item for event in checked]) < 0).sum()
        ):
            notes.append(f"Kept {counted(unknown, 'event')} on unknown items for the next fit.")
        return shapes.Accepted(accepted=added, duplicates=len(checked) - added, notes=notes)

    def _checked(self, event: shapes.Event) -> Event:
        fitted = self.recommender.fitted
        fitted.feedback.value_of(event.rating, event.event, "rating")
        given = {name: value for name, value in (event.context or {}).items() if folded(value)}
        context = {fitted.context.keys[fitted.context.place(name)].name: as_id(value) for name, value in given.items()}
        when = int(time.time() * 1000) if event.timestamp is None else moment(event.timestamp, fitted.context.timezone)
        for field in ("user", "item"):
            if not (text := as_id(getattr(event, field))) or "\n" in text:
                raise SettingError(f"The {field} is blank or holds a line break.", field)
        own = None if event.id is None else as_id(event.id)
        return Event(own, as_id(event.user), as_id(event.item), event.rating, event.event, when, context)

    def search(self, text: str, most: int) -> list[shapes.Item]:
        """Items whose title or id holds the text, the most popular first."""
        found = self._names.filter(pl.col("folded").str.contains(text.lower(), literal=True) | (pl.col("item") == text))
        return [shapes.Item(item=item, title=title) for item, title, _ in found.head(most).iter_rows()]

    @cached_property
    def _names(self) -> pl.DataFrame:
        catalogue, popularity = self.recommender.fitted.catalogue, self.recommender.fitted.ranker.novelty.events
        names = pl.DataFrame({"item": catalogue.items.series, "title": catalogue.names})
        return names.with_columns(folded=pl.col("title").str.to_lowercase())[np.argsort(-popularity, kind="stable")]
