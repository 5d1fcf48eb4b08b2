"""`scan`: a table that is read on a cluster, and only when it is fitted."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from contextrec.cluster.client import check_shared, connected
from contextrec.cluster.shelf import Scratch
from contextrec.cluster.spread import Spread
from contextrec.cluster.survey import pieces_of, survey
from contextrec.context.rules import Mining
from contextrec.data.options import ReadOptions
from contextrec.errors import DataError, SettingError, StorageError, counted
from contextrec.models.base import Model
from contextrec.ranking.fitted import Fitted
from contextrec.registry import models_that
from contextrec.storage.files import StrPath
from contextrec.training.auto import Auto
from contextrec.training.trainer import Trainer


@dataclass(frozen=True)
class Scan:
    events: Any
    arguments: dict[str, Any]
    scratch: StrPath | None

    def fit_on(self, cluster: Any, model: Model | Auto, rerank: Mining, seed: int) -> Fitted:
        if isinstance(model, Model) and not model.distributes:
            raise SettingError(
                f"{model.name()} does not run on a cluster. These do: auto, {models_that('distributes')}.", "model"
            )
        if not (pieces := list(pieces_of(self.events))):
            raise DataError("There are no events to fit on.")
        options = ReadOptions.of(
            **{name: value for name, value in self.arguments.items() if name not in ("users", "items")}
        )
        with connected(cluster) as client:
            try:
                scratch = Scratch(Path(self.scratch).resolve() if self.scratch else None)
            except OSError as error:
                raise StorageError(f"Cannot work in {self.scratch}: {error.strerror}. Choose another place.") from None
            try:
                check_shared(client, [pieces[0].path, scratch.path])
                found = survey(client, pieces, options, self.arguments)
                trainer = Trainer(
                    found.sample, model, seed, lambda half_life: Spread(client, pieces, found, half_life, scratch)
                )
                fitted = trainer.fitted(rerank)
            except BaseException:
                scratch.remove()
                raise
        assert isinstance(trainer.whole, Spread)
        trainer.whole.tidy()
        size = (
            f"Fitted on {counted(len(trainer.whole), 'event')}; "
            f"columns, bins and tuning were settled on {len(found.sample):,}."
        )
        return replace(fitted, notes=[*found.sample.notes, size, *fitted.notes])


def scan(events: Any, *, scratch: StrPath | None = None, **options: Any) -> Scan:
    """Like `read`, for `fit(..., cluster=...)`. `scratch` is a folder that every worker can reach."""
    return Scan(events, options, scratch)
