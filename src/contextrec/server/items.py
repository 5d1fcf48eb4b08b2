"""`POST /items`: adding and updating items in the live store."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import orjson
from anyio import to_thread
from fastapi import FastAPI, Request
from pydantic import BaseModel, Field

from contextrec.core.errors import SettingError
from contextrec.core.notes import Note, some
from contextrec.data.item_updates import DESCRIPTION, TITLE, ItemUpdates, merged
from contextrec.data.vocabulary import as_id
from contextrec.io.read_item_updates import read_item_updates
from contextrec.server.variants import Variants

LARGER_BODIES = {"/items": 32 * 2**20}
LEAST_CHARACTERS_TO_MERGE = 2**20

_ROWS = {
    "type": "array",
    "items": {
        "type": "object",
        "required": ["item"],
        "properties": {"item": {"type": ["string", "number"]}},
        "additionalProperties": True,
    },
}
_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": _ROWS}}}}


class StoredItems(BaseModel):
    """What `POST /items` did."""

    added: int = Field(description="Items that were unknown.")
    updated: int = Field(description="Items that were known.")
    notes: list[str]


class ItemWriter:
    """Checks item updates, and appends them to the store's log."""

    def __init__(self, variants: Variants) -> None:
        self._variants = variants
        self._lock = threading.Lock()

    def store(self, rows: Sequence[Any]) -> StoredItems:
        """Store all of these rows or none.

        Raises:
            SettingError: A row cannot be used.
            LiveStoreError: The database failed.
        """
        if not rows:
            return StoredItems(added=0, updated=0, notes=[])
        result = None
        with self._lock:
            while result is None:  # each failure means that another worker has stored its update
                result = self._try_to_store(rows)
        for served in self._variants.all():
            served.recommender.overlay.state()  # takes the update in, so that no list has to
        return result

    def _try_to_store(self, rows: Sequence[Any]) -> StoredItems | None:
        """The types and the replaced values are right only for the log that they were checked against."""
        events = self._variants.events
        recommenders = [served.recommender for served in self._variants.all()]
        number = events.reader.last_item_update()
        catalogues = [recommender.overlay.catalogue() for recommender in recommenders]
        live = recommenders[0].overlay.live_catalogue
        log, time = live.next_stamp()
        timezone = recommenders[0].fitted.context.timezone
        updates = read_item_updates(rows, catalogues, timezone=timezone, log=log, time=time)

        # Merging whenever the log has doubled keeps it short, at a steady cost for each update.
        is_long = live.characters > max(2 * live.first_characters, LEAST_CHARACTERS_TO_MERGE)
        entry = updates
        if is_long:
            entry = merged([*(ItemUpdates.from_json(each.body) for each in events.reader.item_updates()), updates])
            entry = replace(entry, is_whole=True)
        body = entry.to_json()
        for recommender in recommenders:
            recommender.overlay.live_catalogue.prepare(entry, body)
        if events.add_item_update(body, after=number, replaces_all=is_long) is None:
            return None

        notes = []
        known = {TITLE, DESCRIPTION, *catalogues[0].columns, *catalogues[0].labels_by_feature}
        if new := [name for name in updates.columns if name not in known]:
            columns = some(f"{name} ({updates.columns[name].kind})" for name in new)
            notes.append(Note("new_item_columns", "New columns: {columns}.", columns=columns))
        items = len({as_id(row["item"]) for row in rows})
        return StoredItems(added=len(updates.added), updated=items - len(updates.added), notes=list(notes))


def add_item_routes(app: FastAPI, variants: Variants) -> None:
    """Add `POST /items`."""
    writer = ItemWriter(variants)

    @app.post("/items", openapi_extra=_BODY)
    async def update_items(request: Request) -> StoredItems:
        """Add or update items. Only the columns that are sent change. It is on disk when this answers."""
        body = await request.body()
        # Reading 100,000 rows on the event loop would hold up every list.
        return await to_thread.run_sync(lambda: writer.store(_rows(body)))


def _rows(body: bytes) -> list[Any]:
    try:
        rows = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise SettingError("The body is not JSON: {cause}.", "body", code="invalid_json", cause=str(error)) from None
    if not isinstance(rows, list):
        text = "Send an array of items, such as {example}."
        raise SettingError(text, "body", code="invalid_field", example='[{"item": "a", "price": 9.5}]')
    return rows
