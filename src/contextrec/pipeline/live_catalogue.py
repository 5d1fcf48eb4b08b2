"""The catalogue of a fit, kept in step with the item updates of a live store."""

import secrets
import threading
import time
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from contextrec.data.catalogue import Catalogue
from contextrec.data.catalogue_edits import edited
from contextrec.data.item_updates import ItemUpdates, merged
from contextrec.pipeline.business.value_index import carry_index_over
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.placement.stage import Placement

if TYPE_CHECKING:
    from contextrec.live.reader import EventsReader


class CatalogueState:
    """The items at one moment. A request holds on to one, so that an update never changes it midway.

    Attributes:
        catalogue: Items of the fit keep their indices, and those that were added come after them.
        placement: Puts the new items into lists.
    """

    def __init__(self, fitted: FittedModel, catalogue: Catalogue, placement: Placement) -> None:
        self._fitted = fitted
        self.catalogue = catalogue
        self.placement = placement

    @cached_property
    def model(self) -> FittedModel:
        """The model with this catalogue, for turning ids into indices. Its pipelines know only the items of the fit."""
        is_unchanged = self.catalogue is self._fitted.catalogue
        return self._fitted if is_unchanged else replace(self._fitted, catalogue=self.catalogue)


class _Prepared(NamedTuple):
    """The result of an update that was worked out before it was stored."""

    before: CatalogueState
    body: str
    updates: ItemUpdates
    after: CatalogueState


class LiveCatalogue:
    """Follows a store's log of item updates. Any thread may call it.

    Attributes:
        state: As of the latest update that was read.
        number: That update's number in the store, or 0.
        characters: The size of the store's log.
        first_characters: Its size when it was last merged, or 0.
    """

    def __init__(self, fitted: FittedModel) -> None:
        self._fitted = fitted
        self._lock = threading.Lock()
        self._applied = dict(fitted.live.item_updates)
        self._log: str | None = None
        self._prepared: _Prepared | None = None
        self.state = CatalogueState(fitted, fitted.catalogue, Placement(fitted))
        self.number = self.characters = self.first_characters = 0

    def caught_up(self, store: "EventsReader", number: int) -> CatalogueState:
        """Return the state with the store's updates, of which the latest has this number."""
        if number > self.number:
            with self._lock:
                if number > self.number and (entries := store.item_updates(after=self.number)):
                    self._apply([entry.body for entry in entries])
                    self.number = entries[-1].number
        return self.state

    def prepare(self, updates: ItemUpdates, body: str) -> None:
        """Work out the state after an update that is about to be stored as `body`. Lists meanwhile use the old one."""
        with self._lock:
            before, applied = self.state, self._applied.get(updates.log, 0)
        after = self._state_after(before, updates.after(applied))
        after.placement.prepare()
        self._prepared = _Prepared(before, body, updates, after)

    def next_stamp(self) -> tuple[str, int]:
        """Return the log's name and the time for one more update: after the last, whatever the clock says."""
        log = self._log or secrets.token_hex(8)
        return log, max(int(time.time() * 1000), self._applied.get(log, 0) + 1)

    def _apply(self, bodies: list[str]) -> None:
        prepared, self._prepared = self._prepared, None
        if prepared is not None and prepared.before is self.state and bodies == [prepared.body]:
            first = updates = prepared.updates
            self.state = prepared.after
        else:
            log = [ItemUpdates.from_json(body) for body in bodies]
            first, updates = log[0], merged(log)
            self.state = self._state_after(self.state, updates.after(self._applied.get(updates.log, 0)))
        self._log = updates.log
        self._applied[updates.log] = max(updates.time, self._applied.get(updates.log, 0))
        if first.is_whole:
            self.characters, self.first_characters = 0, len(bodies[0])
        self.characters += sum(map(len, bodies))

    def _state_after(self, before: CatalogueState, updates: ItemUpdates) -> CatalogueState:
        catalogue, reworded, changed = edited(before.catalogue, updates)
        if catalogue is before.catalogue:
            return before
        for name, column in before.catalogue.columns.items():
            carry_index_over(column, catalogue.columns[name], len(catalogue), changed.get(name))
        placement = before.placement.with_reworded(catalogue, reworded) if len(reworded) else before.placement
        return CatalogueState(self._fitted, catalogue, placement)
