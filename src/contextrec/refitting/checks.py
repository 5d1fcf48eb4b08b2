"""What a new model must not have lost."""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from contextrec.core.notes import Note, some
from contextrec.data.catalogue import Catalogue, same_name
from contextrec.data.columns import Column
from contextrec.data.event_log import NO_TIME
from contextrec.pipeline.fitted import FittedModel
from contextrec.refitting.training_events import PAIR, TrainingEvents

T = TypeVar("T")
EARLY_SHARE = 0.02  # of the new model's events, which may have wrong dates and so do not mark its start
LATEST_SHARE = 0.1  # of the old model's events, by time


class Check(NamedTuple):
    """One comparison of the old model with the new."""

    name: str
    old: float | None
    new: float | None
    fault: Note | None = None
    """Why the new model fails it, if it does."""


def losses(old: TrainingEvents, new: TrainingEvents) -> Iterator[Check]:
    """Count how much of the old model is still in the new one. What is new does not make up for what is gone."""
    yield _most_kept("users", set(old.identified["user"].unique()), set(new.events["user"].unique()))
    yield _most_kept("items", set(old.events["item"].unique()), set(new.events["item"].unique()))
    yield _most_kept("titles", _titles(old.fitted), _titles(new.fitted))
    yield _columns_kept(old.fitted.catalogue, new.fitted.catalogue)
    # An export of a moving period drops the oldest events, but none from its own start on, and never the latest.
    time = pl.col("time")
    start = new.events["time"].quantile(EARLY_SHARE, interpolation="lower") or NO_TIME
    yield _events_kept("events", old.identified.filter(time >= start), new)
    latest = old.identified.filter(time >= time.quantile(1 - LATEST_SHARE, interpolation="lower"))
    yield _events_kept("latest events", latest, new)
    yield _scenarios_kept(old.fitted, new.fitted)
    yield _live_store_kept(old.fitted, new.fitted)


def _most_kept(name: str, old: set[T], new: set[T]) -> Check:
    return _at_least_half(name, had=len(old), kept=len(old & new))


def _at_least_half(name: str, *, had: int, kept: int) -> Check:
    fault = None
    if 2 * kept < had:
        text = "The new model has only {kept:,} of the old one's {had:,} {name}."
        fault = Note("refit_lost_most", text, name=name, had=had, kept=kept)
    return Check(name, had, kept, fault)


def _titles(fitted: FittedModel) -> set[tuple[str, str]]:
    """With their items, since a title that has moved to another item is lost too."""
    catalogue = fitted.catalogue
    return {(item, title) for item, title in zip(catalogue.items.ids, catalogue.titles or (), strict=False) if title}


def _columns_kept(old: Catalogue, new: Catalogue) -> Check:
    """A column that few items fill, such as a sale price, may be empty one night. One that most fill may not."""
    had = {name: _filled_cells(column) for name, column in old.columns.items() if len(column.items)}
    lost = []
    for name, cells in had.items():
        column = next((column for other, column in new.columns.items() if same_name(other, name)), None)
        was_mostly_filled = 2 * cells > len(old)
        if column is None or (was_mostly_filled and 2 * _filled_cells(column) < cells):
            lost.append(name)
    fault = None
    if lost:
        text = "The items have lost all or most of {columns}, so rules on that would fail or list too little."
        fault = Note("refit_lost_columns", text, columns=some(map(repr, lost)))
    return Check("columns", len(had), len(had) - len(lost), fault)


def _filled_cells(column: Column) -> int:
    return len(np.unique(column.items))


def _events_kept(name: str, events: pl.DataFrame, new: TrainingEvents) -> Check:
    """An event is kept if its user still has its item."""
    kept = events.join(new.events, on=PAIR, how="semi")
    return _at_least_half(name, had=events.height, kept=kept.height)


def _scenarios_kept(old: FittedModel, new: FittedModel) -> Check:
    lost = [name for name in old.scenarios if name not in new.scenarios]
    fault = None
    if lost:
        text = "The data no longer supports {scenarios}, so requests for that would fail."
        fault = Note("refit_lost_scenarios", text, scenarios=some(lost))
    return Check("scenarios", len(old.scenarios), len(old.scenarios) - len(lost), fault)


def _live_store_kept(old: FittedModel, new: FittedModel) -> Check:
    """Counts the writes that the old model had taken. Without them, erased users and hidden items would be back."""
    had = max(old.live.positions.values(), default=0)
    lost = [name for name, end in old.live.positions.items() if new.live.positions.get(name, -1) < end]
    if not lost:
        return Check("live store", had, had)
    kept = min(new.live.positions.get(name, 0) for name in lost)
    text = (
        "The live store that the old model read is missing, or has lost writes, so erased users may be back. "
        "Name the right one with {--events:STORE}."
    )
    return Check("live store", had, kept, Note("refit_lost_live_store", text))
