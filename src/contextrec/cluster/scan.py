"""`scan`: a table that is read on a cluster, and only when it is fitted."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from contextrec.cluster.client import check_shared, connected
from contextrec.cluster.distributed_dataset import DistributedDataset
from contextrec.cluster.partition_store import Scratch
from contextrec.cluster.survey import pieces_of, survey
from contextrec.core.errors import DataError, SettingError, StorageError
from contextrec.core.forks import check_polars_works
from contextrec.core.notes import counted
from contextrec.io.files import StrPath
from contextrec.io.options import ReadOptions
from contextrec.models.base import Model
from contextrec.pipeline.fitted import FittedModel
from contextrec.training.fit import finish, fit_base
from contextrec.training.options import Recipe
from contextrec.training.registry import models_that


@dataclass(frozen=True)
class Scan:
    events: Any
    arguments: dict[str, Any]
    scratch: StrPath | None

    def fit_on(self, cluster: Any, recipe: Recipe) -> FittedModel:
        check_polars_works()
        model = recipe.model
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
                base = fit_base(
                    found.sample,
                    model,
                    recipe.seed,
                    lambda half_life: DistributedDataset(client, pieces, found, half_life, scratch),
                )
                fitted = finish(base, recipe.rerank, tune=recipe.tune)
            except BaseException:
                scratch.remove()
                raise
        assert isinstance(base.whole, DistributedDataset)
        base.whole.tidy()
        size = (
            f"Fitted on {counted(len(base.whole), 'event')}; "
            f"columns, bins and tuning were settled on {len(found.sample):,}."
        )
        return replace(fitted, notes=[*found.sample.notes, size, *fitted.notes])


def scan(events: Any, *, scratch: StrPath | None = None, **options: Any) -> Scan:
    """Like `read`, for `fit(..., cluster=...)`. `scratch` is a folder that every worker can reach."""
    return Scan(events, options, scratch)
