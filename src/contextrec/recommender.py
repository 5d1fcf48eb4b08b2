"""The public front: `fit`, `load`, `mine_rules` and the `Recommender` that they give."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

import numpy as np

from contextrec.context import boost, rules  # noqa: F401 (a model file may name the boost's classes)
from contextrec.data.dataset import Dataset
from contextrec.data.forks import check_polars_works
from contextrec.data.histories import Trace
from contextrec.data.vocabulary import as_id
from contextrec.errors import DataError, SettingError, counted, unknown
from contextrec.live.reader import EventsReader, default_path
from contextrec.models.base import Model
from contextrec.progress import track
from contextrec.ranking import queries as asked
from contextrec.ranking import results
from contextrec.ranking.fitted import Fitted
from contextrec.ranking.overlay import Overlay
from contextrec.ranking.predictions import predict
from contextrec.ranking.queries import History
from contextrec.ranking.reasons import Reasons
from contextrec.ranking.rule_rows import RuleRows
from contextrec.ranking.similar import most_similar
from contextrec.registry import models_that, named_models
from contextrec.rows import Rows, printable
from contextrec.storage import model_file
from contextrec.storage.files import StrPath
from contextrec.stored import without_caches

if TYPE_CHECKING:
    import polars as pl

    from contextrec.data.tables import Source
    from contextrec.training.options import ModelOption, RerankOption

Items = Iterable[Any] | str | int | None


class Recommender:
    """A fitted model with all that it needs to answer. Any thread may call it, and it can be pickled.

    With a live `store`, every answer honours the later events, erased users and hidden items in it.
    """

    __getstate__ = without_caches

    def __init__(self, fitted: Fitted, version: str = "unsaved", store: EventsReader | None = None) -> None:
        self.fitted, self.version = fitted, version
        self.overlay = Overlay(fitted, store)

    @property
    def model(self) -> Model:
        """The model's settings; under `auto`, those that were chosen."""
        return self.fitted.model

    @property
    def notes(self) -> list[str]:
        """What the fit chose, and on what evidence."""
        return self.fitted.notes

    def __repr__(self) -> str:
        sizes = f"{counted(len(self.fitted.users), 'user')}, {counted(len(self.fitted.catalogue), 'item')}"
        model = "" if any(str(self.model) in note for note in self.notes) else f"{self.model}; "
        return "\n".join([f"Recommender: {model}{sizes}, {counted(len(self.fitted.rules), 'rule')}", *self.notes])

    def recommend(
        self,
        user: Any = None,
        *,
        history: History | None = None,
        context: Mapping[str, Any] | None = None,
        n: int = 10,
        novelty: float | None = None,
        exclude: Items = None,
        only: Items = None,
        where: Mapping[str, Any] | None = None,
        include_seen: bool = False,
        explain: bool = True,
    ) -> Rows:
        """The best n items for a known user, for a `history`, or for a new user in a `context`.

        `history` adds to the user's own, and the user's traits fill in what `context` leaves out.
        `where` maps a feature to the values to keep. `novelty` runs from 0 (best sellers) to 1 (long tail).
        """
        fitted, trace = self.fitted, Trace()
        name = asked.user_id(user)
        live = self.overlay.of_user(name)
        request = asked.request(fitted, trace.notes, n, novelty, exclude, only, where, include_seen, live.shown)
        query = asked.one_query(fitted, name, history, context, trace, live)
        lists = fitted.ranker.top(query, request)
        columns = results.list_columns(fitted.catalogue, name, lists)
        if explain:
            columns["reason"] = self._reasons.of(query.batch, tuple(query.situations[0].tolist()), lists, 0, novelty)
        new = not len(query.batch.histories.values) and name not in trace.helped
        if new and name is not None:
            trace.notes.append(f"User {name!r} has no history here, so this is the list for a new user.")
        if context is not None and len(context):
            trace.notes += fitted.ranker.context_notes(new)
        return Rows(columns, trace.notes)

    def recommend_all(self, n: int = 10, *, explain: bool = False, **options: Any) -> "pl.DataFrame":
        """Every user's list: user, rank, item, score. `explain` adds source, title and reason.

        The options are `context`, `novelty`, `exclude`, `only`, `where` and `include_seen`, as in `recommend`.
        """
        return self._joined(
            None, None if explain else ["user", "rank", "item", "score"], n=n, explain=explain, **options
        )

    def recommend_many(self, queries: "Source", n: int = 10, **options: Any) -> "pl.DataFrame":
        """A list for each row of a table with a `user` column, context columns, or both."""
        return self._joined(queries, None, n=n, **options)

    def _joined(self, queries: "Source | None", columns: list[str] | None, **options: Any) -> "pl.DataFrame":
        """All batches as one frame. Its notes are its attribute `notes`, and are logged, as a frame prints none."""
        import polars as pl

        notes = options.setdefault("notes", [])
        frame = pl.concat(self.batches(queries, **options))
        frame = frame if columns is None else frame.select(columns)
        frame.notes = list(dict.fromkeys(notes))  # type: ignore[attr-defined]
        for note in dict.fromkeys(notes):
            logging.getLogger("contextrec").warning(printable(note))
        return frame

    def batches(
        self,
        queries: "Source | None" = None,
        *,
        context: Mapping[str, Any] | None = None,
        n: int = 10,
        novelty: float | None = None,
        exclude: Items = None,
        only: Items = None,
        where: Mapping[str, Any] | None = None,
        include_seen: bool = False,
        explain: bool = False,
        notes: list[str] | None = None,
        span: tuple[int, int] | None = None,
    ) -> Iterator["pl.DataFrame"]:
        """The lists of a table of queries, or of all users, a frame at a time. Notes are added to `notes`.

        `span` takes only the users from one place to another, in the order of `recommend_all`.
        """
        check_polars_works()
        fitted, trace = self.fitted, Trace([] if notes is None else notes)
        shown = self.overlay.of_user(None).shown
        request = asked.request(fitted, trace.notes, n, novelty, exclude, only, where, include_seen, shown)
        changes = self.overlay.changes()
        if queries is None:
            numbers = np.arange(*span or (0, len(fitted.users)))
            numbers = numbers[~np.isin(numbers, fitted.users.indices(asked.gone(changes)))]
            chunks = asked.everyone(fitted, numbers, context, trace, changes)
        else:
            from contextrec.ranking.tables import read_queries

            numbers, chunks = read_queries(fitted, queries, context, trace, changes)
        frames = results.list_frames(fitted, chunks, numbers, request, self._reasons if explain else None, changes)
        steps = -(-len(numbers) * min(request.n, len(fitted.catalogue)) // results.FRAME_ROWS)
        return (frame.drop("query") if queries is None else frame for frame in track(frames, "Listing", steps))

    def similar(
        self,
        item: Any,
        n: int = 10,
        *,
        exclude: Items = None,
        only: Items = None,
        where: Mapping[str, Any] | None = None,
    ) -> Rows:
        """The n items that are most like `item`."""
        if (index := self.fitted.catalogue.items.index(as_id(item))) < 0:
            raise SettingError(f"Unknown item {item!r}. Give an id as the data writes it.", "item")
        return next(self._similar(np.array([index], np.int32), n, exclude, only, where))

    def similar_batches(
        self,
        n: int = 10,
        *,
        exclude: Items = None,
        only: Items = None,
        where: Mapping[str, Any] | None = None,
        span: tuple[int, int] | None = None,
    ) -> Iterator[Rows]:
        """`similar` for every item, or for those from one place to another, some rows at a time."""
        items = np.arange(len(self.fitted.catalogue), dtype=np.int32)[slice(*span or (None,))]
        return self._similar(items, n, exclude, only, where)

    def _similar(
        self, items: Any, n: int, exclude: Items, only: Items, where: Mapping[str, Any] | None
    ) -> Iterator[Rows]:
        if not self.model.finds_similar:
            raise SettingError(
                f"{self.model.name()} does not relate items. Fit one that does: auto, {models_that('finds_similar')}.",
                "model",
            )
        catalogue, notes = self.fitted.catalogue, list[str]()
        request = asked.request(
            self.fitted, notes, n, None, exclude, only, where, False, self.overlay.of_user(None).shown
        )

        blocks = most_similar(self.fitted, items, request.n, request.allowed)
        return (Rows(results.similar_columns(catalogue, *block), notes) for block in blocks)

    def predict(self, pairs: "Source") -> Rows:
        """A rating for each (user, item) of a list or a table; None where the model cannot answer."""
        from contextrec.ranking.tables import read_pairs

        fitted, trace = self.fitted, Trace()
        if not fitted.feedback.rated:
            raise SettingError("This model was fitted on events with no ratings, so it has none to predict.", "model")
        if not self.model.predicts:
            raise SettingError(
                f"{self.model} only ranks. To predict ratings, fit one of: {models_that('predicts')}.", "model"
            )
        users, items = read_pairs(pairs, trace.notes)
        batch = asked.of_users(fitted, fitted.users.indices(users.texts), users.texts, trace)
        batch = asked.with_live_state(fitted, batch, self.overlay.changes(users.texts))
        values = predict(fitted, batch, users.codes, items.lookup(fitted.catalogue.items.indices(items.texts)))
        return results.prediction_rows(fitted, batch, users.codes, users.cells(), items.cells(), values)

    @cached_property
    def rules(self) -> RuleRows:
        """All rules as rows. `rules(context)` gives those that hold in a context, the most specific first."""
        return RuleRows(self.fitted.rules, self.fitted.context, self.fitted.catalogue, self.overlay.index_of)

    def save(self, path: StrPath) -> None:
        """Write one file, whole or not at all. It holds users' histories and traits, so only its owner may read it."""
        model_file.save(self.fitted, path)

    @cached_property
    def _reasons(self) -> Reasons:
        return Reasons(self.fitted.ranker, self.fitted.catalogue, self.fitted.context, self.fitted.feedback)


@runtime_checkable
class Scanned(Protocol):
    """What `scan` gives."""

    def fit_on(self, cluster: Any, model: Any, rerank: rules.Mining, seed: int) -> Fitted: ...


def fit(
    data: Dataset | Scanned,
    model: "ModelOption" = "auto",
    rerank: "RerankOption" = "boost",
    *,
    seed: int = 0,
    rules_from: "Recommender | StrPath | None" = None,
    map: "Source | None" = None,
    cluster: Any = None,
    **settings: Any,
) -> Recommender:
    """Fit a model and a re-ranker, each given as an object or by name.

    With `rerank=None` or a `RuleFilter`, a named model is fitted once, as set, and nothing is tuned.
    `rules_from` takes the rules of another model, and `map` is a table from its feature values to those here.
    `cluster` is a Dask client, a scheduler's address or `local`, for data from `scan`.
    Any other keyword, such as `factors` or `remote`, is a setting of the model or the re-ranker.
    """
    from contextrec.training.borrowing import with_borrowed_rules
    from contextrec.training.options import checked_seed, resolve
    from contextrec.training.trainer import Trainer

    (chosen,), (reranker,) = resolve([model], [rerank], settings)
    if rules_from is None and map is not None:
        raise SettingError("--map goes with --rules-from, which names the model whose rules are mapped.", "map")
    source = rules_from if rules_from is None or isinstance(rules_from, Recommender) else load(rules_from)
    if isinstance(data, Scanned) != (cluster is not None):
        raise SettingError("Data from scan goes with a cluster, and data from read without one.", "cluster")
    if isinstance(data, Scanned):
        fitted = data.fit_on(cluster, chosen, reranker, checked_seed(seed))
    else:
        fitted = Trainer(checked_data(data), chosen, checked_seed(seed)).fitted(reranker)
    if source is not None:
        fitted = with_borrowed_rules(fitted, source.fitted, map, reranker)
    return Recommender(fitted, store=_recorded_store(fitted))


def _recorded_store(fitted: Fitted) -> EventsReader | None:
    """The first events database that the fit read and that is still there."""
    path = next((path for path in fitted.stores if Path(path).is_file()), None)
    return None if path is None else EventsReader(path)


def load(
    path: StrPath,
    *,
    mapped: bool = False,
    remotes: Mapping[str, Any] | None = None,
    beside: StrPath | None = None,
    events: StrPath | Literal["auto"] | None = "auto",
) -> Recommender:
    """Open a model file. No code from it runs. A `mapped` file opens faster, but must not be rewritten in place.

    `remotes` says where a cross-domain model's other domains are now. For a copy of a model that was
    fitted on a cluster, `beside` names the original, by which its histories lie.

    `events` is the live store whose events, erased users and hidden items the answers honour. By default that is
    the database beside the model, or else one that its fit read. None opens no store.
    """
    named_models()
    fitted, version = model_file.load(path, mapped, beside)
    network = getattr(fitted.ranker.scorer, "network", None)
    for name, source in (remotes or {}).items():
        if network is None or name not in network.addresses:
            raise SettingError(unknown("remote domain", name, network.addresses if network else ()), "remote")
        network.given[name] = source
    if events != "auto":
        return Recommender(fitted, version, None if events is None else EventsReader(events))
    usual = default_path(Path(beside or path).expanduser())
    return Recommender(fitted, version, EventsReader(usual) if usual.exists() else _recorded_store(fitted))


def mine_rules(
    data: Dataset,
    min_support: float = 0.0001,
    min_confidence: float = 0.0,
    min_lift: float = 1.0,
    *,
    max_length: int | None = None,
    positive: float | None = None,
    denominator: Literal["positive", "all"] = "positive",
) -> RuleRows:
    """Association rules from context to one item feature, with support, confidence and lift."""
    settings = rules.Mining(min_support, min_confidence, min_lift, max_length, positive, denominator)
    return RuleRows(rules.mine(checked_data(data), settings), data.context, data.catalogue, data.users.index)


def checked_data(data: Any) -> Dataset:
    if not isinstance(data, Dataset):
        raise DataError(f"Expected a data set, but got a {type(data).__name__}. Pass it through contextrec.read first.")
    return data
