"""`scan`: a table that is read on a cluster, and only when it is fitted."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from contextrec.cluster.client import check_shared, connected
from contextrec.cluster.distributed_dataset import DistributedDataset
from contextrec.cluster.live_piece import LivePiece
from contextrec.cluster.partition_store import Scratch
from contextrec.cluster.pieces import Piece, pieces_of
from contextrec.cluster.survey import survey
from contextrec.core.errors import DataError, SettingError, StorageError
from contextrec.core.forks import check_polars_works
from contextrec.core.notes import Note, counted
from contextrec.data.sources import Sources
from contextrec.io.files import StrPath
from contextrec.io.live_events import is_log
from contextrec.io.loading import expand
from contextrec.io.options import ReadOptions, checked_options
from contextrec.io.sources import sources_of
from contextrec.models.base import Model
from contextrec.pipeline.fitted import FittedModel
from contextrec.training.fit import finish, fit_base
from contextrec.training.options import Recipe
from contextrec.training.registry import models_that


@dataclass(frozen=True)
class Scan:
    """Events that have not been read yet. `scan` makes one."""

    events: Any
    arguments: dict[str, Any]
    """The other arguments of `read`."""
    scratch: StrPath | None

    def find_sources(self) -> Sources | None:
        """Return where the same events can be found again."""
        return sources_of(self.events, self.arguments.get("users"), self.arguments.get("items"), self._options())

    def _options(self) -> ReadOptions:
        given = {name: value for name, value in self.arguments.items() if name not in ("users", "items")}
        return checked_options(**given)

    def fit_on(self, cluster: Any, recipe: Recipe) -> FittedModel:
        """Read the events on a cluster, and fit there.

        Args:
            cluster: A Dask client, a scheduler's address, or `"local"`.
            recipe: What to fit.

        Raises:
            SettingError: The model does not run on a cluster.
            DataError: The events cannot be read.
            StorageError: The scratch folder cannot be made.
        """
        check_polars_works()
        if isinstance(recipe.model, Model) and not recipe.model.distributes:
            text = "{model} does not run on a cluster. These do: auto, {others}."
            others = models_that("distributes")
            raise SettingError(text, "model", code="not_distributed", model=recipe.model.name(), others=others)
        pieces = list(pieces_of([source for source in expand(self.events) if not is_log(source)]))
        if not pieces:
            raise DataError("There are no files of events to fit on.", code="no_events")
        options = self._options()
        with connected(cluster) as client:
            scratch = self._make_scratch()
            try:
                return self._fit(client, pieces, options, recipe, scratch)
            except BaseException:
                scratch.remove()
                raise

    def _make_scratch(self) -> Scratch:
        try:
            return Scratch(Path(self.scratch).resolve() if self.scratch else None)
        except OSError as error:
            text = "Cannot work in {folder}: {reason}. Choose another place."
            raise StorageError(text, code="unwritable", folder=self.scratch, reason=error.strerror) from None

    def _fit(
        self, client: Any, pieces: list[Piece], options: ReadOptions, recipe: Recipe, scratch: Scratch
    ) -> FittedModel:
        check_shared(client, [pieces[0].path, scratch.path])
        stores = [source for source in expand(self.events) if is_log(source)]
        live = LivePiece.of(stores, options, scratch.path) if stores else None
        found = survey(
            client, pieces, live, options, users=self.arguments.get("users"), items=self.arguments.get("items")
        )

        def distribute(half_life: float | None) -> DistributedDataset:
            return DistributedDataset(client, found, half_life, scratch)

        base = fit_base(found.sample, recipe.model, recipe.seed, distribute, scenarios=recipe.scenarios)
        fitted = finish(base, recipe.rerank, tune=recipe.tune, borrows_rules=recipe.borrows_rules)
        assert isinstance(base.whole, DistributedDataset)
        base.whole.remove_scratch_files()
        text = "Fitted on {events}; columns, bins and tuning were settled on {sampled:,}."
        size = Note("cluster_size", text, events=counted(len(base.whole), "event"), sampled=len(found.sample))
        # The sample's flags are for the sample's users.
        live_sources = replace(fitted.live, unidentified=found.unidentified)
        return replace(fitted, live=live_sources, notes=[*found.sample.notes, *found.notes, size, *fitted.notes])


def scan(events: Any, *, scratch: StrPath | None = None, **options: Any) -> Scan:
    """Name events that are too many for one machine, for `fit(..., cluster=...)`. Nothing is read yet.

    Args:
        events: Files that every worker can reach, ideally Parquet: a path, a pattern, a folder or a list. The list
            may name live stores too, which this process reads.
        scratch: A folder for working files that every worker can reach. The default is the temporary folder.
        **options: Those of `read`.

    Returns:
        What `fit` takes in place of a data set.

    Example:
        >>> import contextrec as cr
        >>> events = cr.scan("events/*.parquet", context="daypart")
        >>> rec = cr.fit(events, "ease", cluster="local")  # doctest: +SKIP
    """
    return Scan(events, options, scratch)
