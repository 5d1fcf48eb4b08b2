"""The live store's part in a fit on a cluster. The driver reads the store, and the workers get scratch files of it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from contextrec.cluster.partition_store import dump, load_dumped
from contextrec.io.duplicates import is_purchase, repeats_export
from contextrec.io.event_table import EventTable
from contextrec.io.live_events import read_logs
from contextrec.io.options import ReadOptions
from contextrec.io.sign_ins import with_guests_joined
from contextrec.io.tables import Source
from contextrec.kernels.jit import Flags

MERGE_DTYPES = {"time": "int64", "arrival": "int64", "is_purchase": "int8"}
"""The columns that a part needs to merge live events with those of the files."""


class LivePiece(NamedTuple):
    """The events of the live stores, as one more piece."""

    events: Path
    sign_ins: Path
    """What each file's piece is read with: the erasures, and the events that give a guest's rows to a user."""

    @classmethod
    def of(cls, stores: Sequence[Source], options: ReadOptions, folder: Path) -> "LivePiece":
        """Read the stores, and write them to a folder that every worker can reach.

        Raises:
            ContextRecError: A store cannot be read.
        """
        (live,) = with_guests_joined([read_logs(stores, options.context)])
        signs_in = (live.texts("session") != live.texts("user")).fill_null(value=False)
        return cls(dump(live, folder / "live-events"), dump(live.filter(signs_in), folder / "live-sign-ins"))

    def read(self, options: ReadOptions) -> EventTable:
        """Return the events."""
        events: EventTable = load_dumped(self.events)
        return events


def merge_columns(events: EventTable) -> dict[str, Any]:
    """Return `arrival`, which is 0 for a file's events and counts the live ones from 1, and `is_purchase`."""
    arrival = np.arange(1, len(events) + 1) if events.log else np.zeros(len(events), np.int64)
    return {"arrival": arrival, "is_purchase": is_purchase(events).to_numpy()}


def is_exported(columns: dict[str, Any]) -> Flags:
    """Flag the live events of a part that a file has too. Its `event_id` and `order` are still texts."""
    keys = pl.DataFrame({"user": columns["user"], "item": columns["item"]})
    for role in ("event_id", "order"):
        texts = columns[role].tolist() if role in columns else [""] * keys.height
        keys = keys.with_columns(pl.Series(role, texts, pl.String).replace("", None))
    keys = keys.with_columns(
        is_purchase=pl.Series(columns["is_purchase"] > 0),
        is_live=pl.Series(columns["arrival"] > 0),
        is_guest=pl.lit(value=False),  # a guest's copy of a user's event lies in another part
    )
    return repeats_export(keys)
