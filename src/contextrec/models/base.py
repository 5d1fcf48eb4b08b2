"""The contract of a model. A `Model` is settings, and fitting it gives a `Scorer`, which only scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from contextrec.core.notes import Note
from contextrec.core.settings import Settings
from contextrec.core.stored import store_if_custom, without_caches
from contextrec.data.dataset import Dataset
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.proposals import of_columns
from contextrec.kernels.pruning import VectorIndex
from contextrec.kernels.scores import add_scaled
from contextrec.kernels.sparse import Sparse
from contextrec.models import retrieval
from contextrec.models.retrieval import AdditiveForm, Search
from contextrec.models.similar_items import Neighbors, best_of_dense


class Remark(NamedTuple):
    """A part of a score that no history item accounts for, and how to say it."""

    amount: float
    text: str


class Scorer(ABC):
    """A fitted model. It gives scores, and the pipeline does the rest: masks, context, fallback and reasons.

    Only `score` is required. A subclass that is a dataclass of arrays and plain values can be saved. Items are
    given by their index in the catalogue.

    Attributes:
        personal: Whether the scores depend on the user.
        needs_history: Whether a query with no history gets the fallback's list in place of this scorer's.
        asks_other_domains: Whether scoring may wait for another service, which may also know items that have no
            events here.
        is_own_fallback: Whether this is a scorer of popularity, and so serves new users itself.

    Example:
        >>> from dataclasses import dataclass
        >>> import numpy as np
        >>> import contextrec as cr
        >>> @dataclass(frozen=True)
        ... class Likes(cr.Scorer):
        ...     shares: np.ndarray
        ...
        ...     def score(self, batch):
        ...         return np.tile(self.shares, (batch.size, 1))
        >>> Likes(np.ones(160, np.float32)).score(cr.datasets.demo().queries()).shape
        (600, 160)
    """

    personal: ClassVar[bool] = True
    needs_history: ClassVar[bool] = True
    asks_other_domains: ClassVar[bool] = False
    is_own_fallback: ClassVar[bool] = False

    __getstate__ = without_caches

    def __init_subclass__(cls) -> None:
        store_if_custom(cls)

    @abstractmethod
    def score(self, batch: Batch) -> Floats:
        """Score every item.

        Args:
            batch: The queries.

        Returns:
            A new float32 array of queries x items. Higher is better, and NaN means "cannot score".
        """

    def score_candidates(self, batch: Batch, candidates: Ints) -> Floats:
        """Score some items for each query. A scorer overrides this where it can do so without scoring the rest.

        Args:
            batch: The queries.
            candidates: Queries x k: the items to score.

        Returns:
            A new float32 array of queries x k, with the values that `score` gives.
        """
        return np.take_along_axis(np.asarray(self.score(batch)), candidates, axis=1)

    def score_sparse(self, batch: Batch) -> Sparse:
        """Score the items that the model has something to say of, as a source of candidates for a ranker.

        A scorer overrides this where it can find them without scoring the rest.

        Args:
            batch: The queries.

        Returns:
            Queries x items, with the values that `score` gives. An item that is left out counts as 0.
        """
        scores = np.nan_to_num(np.asarray(self.score(batch), np.float32), copy=False)
        return of_columns(scores, np.arange(scores.shape[1]), scores.shape[1])

    def additive_form(self) -> AdditiveForm | None:
        """Describe `score` as a sum of sparse terms and products of vectors, if it is one.

        In a large catalogue, a list then costs only the items that could be in it.

        Returns:
            The form, or None. Every item is then scored for every list.
        """
        return None

    def search(self, batch: Batch) -> Search | None:
        """Prepare to find the best items of some queries without scoring the rest.

        Args:
            batch: The queries.

        Returns:
            The search. None if the scorer has no `additive_form`, or the catalogue is too small to gain by it.
        """
        form = self.additive_form() if self.is_searched(batch.histories.strengths.width) else None
        return None if form is None else Search(batch, form, self._vector_index, self.score)

    def is_searched(self, items: int) -> bool:
        """Return whether searching a catalogue of so many items is possible, and quicker than scoring them all."""
        return items >= retrieval.LEAST_ITEMS and self._is_additive

    @cached_property
    def _is_additive(self) -> bool:
        return self.additive_form() is not None

    @cached_property
    def _vector_index(self) -> VectorIndex:
        return (self.additive_form() or AdditiveForm()).vector_index()

    def entry_features(self, batch: Batch) -> dict[str, Floats]:
        """Tell a ranker more about the entries of `score_sparse` than their scores.

        Args:
            batch: The queries.

        Returns:
            By name, one value for each entry.
        """
        return {}

    def predict(self, batch: Batch, rows: Ints, items: Ints) -> Floats:
        """Predict ratings. Only a model that declares `predicts` is asked.

        Args:
            batch: The queries.
            rows: Each pair's query.
            items: Each pair's item.

        Returns:
            Each pair's rating, or NaN. By default it is the score.
        """
        return self.score(batch)[rows, items]

    def similar(self, items: Ints) -> Floats | None:
        """Relate items to each other. Only a model that declares `finds_similar` is asked.

        Args:
            items: The items to find neighbours for.

        Returns:
            A new float32 array of `items` x all items, with NaN where two are not related; or None.
        """
        return None

    def most_similar(self, items: Ints, k: int, allowed: Flags | None) -> Neighbors:
        """Find the best neighbours by `similar`. A scorer overrides this where it can do so without scoring the rest.

        Args:
            items: The items to find neighbours for.
            k: How many for each.
            allowed: The items that may be chosen, or None for all.

        Returns:
            Two new arrays of `items` x k: the neighbours, the best first, and their scores. No item is its own
            neighbour. A row with fewer ends in -1 and NaN.
        """
        scores = self.similar(items)
        if scores is None:
            return Neighbors.empty(len(items), k)
        return best_of_dense(np.ascontiguousarray(scores, np.float32), items, k, allowed)

    def contributions(self, query: Batch, items: Ints) -> Floats | None:
        """Divide scores among the items of a history, so that a reason can name the largest.

        Args:
            query: A batch of one.
            items: The listed items.

        Returns:
            `items` x the entries of the history: what each adds to the score. None if that cannot be told.
        """
        return None

    def remark(self, query: Batch, item: int) -> Remark | None:
        """Name a part of a score that no history item accounts for, such as the item's popularity.

        Args:
            query: A batch of one.
            item: A listed item.

        Returns:
            The remark, or None. A reason uses it where it outweighs the history.
        """
        return None

    def add_to(self, total: Floats, weight: float, batch: Batch) -> None:
        """Add the weighted scores to a blend's. A scorer may know a way that spares it an array of its own.

        Args:
            total: Queries x items, which is changed in place. NaN counts as nothing.
            weight: The factor on this scorer's scores.
            batch: The queries.
        """
        add_scaled(total, weight, self.score(batch))

    def least_block(self) -> int:
        """Return how many queries to score at once even in a large catalogue, where fewer would stay in the cache."""
        return 32

    def notes(self) -> Sequence[Note]:
        """Return what a user should be told of the fit."""
        return ()

    def remote_names(self) -> Sequence[str]:
        """Return the names of the other domains that `connect` takes."""
        return ()

    def connect(self, name: str, source: Any) -> None:
        """Say where another domain is now.

        Args:
            name: One of `remote_names`.
            source: A node's URL, a path, a frame or a data set.

        Raises:
            KeyError: The scorer asks no domain of that name.
        """
        raise KeyError(name)


class SearchSpace(NamedTuple):
    """The settings of a model that `auto` tries."""

    start: "Model"
    grid: Mapping[str, Sequence[Any]]
    """The values of each setting, in order. They include the start's."""
    seconds: float
    """A rough time for one fit on two cores. It only orders and limits the search."""


@dataclass(frozen=True)
class Model(Settings, ABC):
    """A model's settings, as a frozen dataclass whose `fit` returns a `Scorer`.

    Attributes:
        predicts: Whether the scorer gives ratings.
        finds_similar: Whether the scorer relates items to each other.
        distributes: Whether `fit` uses only what `TrainingData` offers, and so runs on a cluster.
        named: Whether users can ask for the model by its `name`.
        takes_remotes: Whether the model learns from other domains, which `with_remotes` names.
        scenarios: Those that a fit of the model gives, unless others are asked for.

    Example:
        >>> from dataclasses import dataclass
        >>> import contextrec as cr
        >>> @dataclass(frozen=True)
        ... class RecentFavourites(cr.Model):
        ...     days: float = cr.setting(30.0, "days after which a person counts half")
        ...
        ...     def fit(self, data, seed):
        ...         return cr.TopPop(positive=True, half_life=self.days).fit(data, seed)
        >>> print(RecentFavourites(days=7))
        recentfavourites(days=7)
    """

    predicts: ClassVar[bool] = False
    finds_similar: ClassVar[bool] = False
    distributes: ClassVar[bool] = False
    named: ClassVar[bool] = True
    takes_remotes: ClassVar[bool] = False
    scenarios: ClassVar[tuple[str, ...]] = ("home",)

    @abstractmethod
    def fit(self, data: Dataset, seed: int) -> Scorer:
        """Learn from the events.

        Args:
            data: The training events.
            seed: The seed of every random choice.

        Returns:
            The scorer.
        """

    def memory(self, data: TrainingData) -> float:
        """Return about how many bytes fitting takes beyond `data`, so that a fit that is too large is refused early."""
        return 0

    @classmethod
    def search_space(cls, data: Dataset, memory: float) -> SearchSpace | None:
        """Say which settings are worth trying on some data.

        Args:
            data: The training events.
            memory: The bytes that one fit may take.

        Returns:
            The space, or None if the model has none or does not suit the data.
        """
        return None

    @property
    def selector(self) -> str | None:
        """The name of the step that must complete these settings on held-out data before a fit, if there is one."""
        return None

    def required_fallback(self) -> "Model | None":
        """Return the popularity model that new users must get, or None to let tuning choose one."""
        return None

    def terms(self) -> tuple[tuple["Model", float], ...]:
        """Return the models that this one is a sum of, with their weights."""
        return ((self, 1.0),)

    def rescaled(self, scorer: Scorer, ratio: Callable[["Model", Scorer], float]) -> tuple["Model", Scorer]:
        """Correct weights that were tuned on a sample, since a fit on all the data has scores of another size.

        Args:
            scorer: This model, fitted on all the data.
            ratio: Gives the size of a model's scores on the sample, over that of a scorer's.

        Returns:
            The corrected model and scorer. By default there is nothing to correct.
        """
        return self, scorer

    def with_remotes(self, remotes: Mapping[str, Any]) -> "Model":
        """Name the other domains. Only a model that declares `takes_remotes` is asked.

        Args:
            remotes: A node's URL, a path, a frame or a data set for each name.

        Returns:
            The same model with those domains.
        """
        return self

    def uses_outside_data(self) -> bool:
        """Return whether the model also learns from data that a split of the events does not reach."""
        return False

    def without_remotes(self) -> "Model | None":
        """Return the same model with no help from other domains, as a control. None if it has no such help."""
        return None

    @classmethod
    def name(cls) -> str:
        """Return the name that `fit` and the command line take."""
        return cls.__name__.lower()

    def __str__(self) -> str:
        changes = self.changes()
        return f"{self.name()}({changes})" if changes else self.name()


def unit_rows(vectors: Floats) -> Floats:
    """Return the rows at length 1. A row of zeros becomes NaN."""
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(np.divide(vectors, norms, out=np.full_like(vectors, np.nan), where=norms > 1e-12))
