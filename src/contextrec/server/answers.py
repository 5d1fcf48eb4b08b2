"""The JSON of an answer that has rows."""

import secrets

import orjson
from fastapi import Response

from contextrec.core.rows import Rows
from contextrec.server import metrics
from contextrec.server.served import ServedModel


def response(served: ServedModel, rows: Rows, list_id: str | None = None) -> Response:
    """Return the answer with these rows.

    Args:
        served: The model that gave them.
        rows: The rows, with their notes.
        list_id: The id under which the list was counted. Any other answer gets an id that earns no credit.
    """
    store_notes = served.store.notes
    if store_notes or any(getattr(note, "code", None) == "domain_left_out" for note in rows.notes):
        metrics.DEGRADED.inc()
    names = list(rows.columns)
    cells = zip(*rows.columns.values(), strict=True)
    result = {
        "items": [dict(zip(names, row, strict=False)) for row in cells],
        "model": served.recommender.version,
        "variant": served.variant,
        "list_id": list_id or secrets.token_urlsafe(12),
        "notes": [*rows.notes, *store_notes],
    }
    return Response(orjson.dumps(result), media_type="application/json")
