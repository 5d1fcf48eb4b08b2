"""The `Recommender`: a fitted model that answers in the caller's own ids."""

import logging
import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.core.forks import check_polars_works
from contextrec.core.notes import Note, counted
from contextrec.core.progress import track
from contextrec.core.request import Items, Request, request_options, takes_request
from contextrec.core.rows import Rows, printable
from contextrec.core.scenarios import chosen_scenario
from contextrec.core.stored import without_caches
from contextrec.data.query import Trace
from contextrec.data.vocabulary import as_id
from contextrec.io.files import StrPath
from contextrec.kernels.jit import Ints
from contextrec.kernels.threads import limit_blas
from contextrec.models.base import Model
from contextrec.pipeline import pages, results
from contextrec.pipeline import queries as query_builder
from contextrec.pipeline.audience import audience
from contextrec.pipeline.business.plan import RuleBooks, resolve_request
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.options import checked_count
from contextrec.pipeline.overlay import Live, Overlay
from contextrec.pipeline.pipeline import Pipeline
from contextrec.pipeline.predictions import predict
from contextrec.pipeline.queries import History
from contextrec.pipeline.query_notes import context_notes, scenario_notes
from contextrec.pipeline.reasons.explain import Explainer
from contextrec.pipeline.rule_rows import BasketRuleRows, RuleRows
from contextrec.storage import model_file
from contextrec.training.registry import models_that

if TYPE_CHECKING:
    import polars as pl

    from contextrec.io.tables import Source
    from contextrec.live.reader import EventsReader

_SIMILAR_OPTIONS = {option.name for option in request_options(similar=True)}


class Recommender:
    """A fitted model with all that it needs to answer. `fit` and `load` give one.

    Any thread may call it, and it can be pickled. With a live store, every answer honours the later events, the
    erased users and the hidden items in that store.

    Attributes:
        fitted: What the fit left behind.
        version: Changes with the content of the model file. It is `unsaved` for a model that was not loaded.
        overlay: The live state.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), "ease")
        >>> len(recommender.recommend("42", n=5))
        5
    """

    __getstate__ = without_caches

    def __init__(
        self,
        fitted: FittedModel,
        version: str = "unsaved",
        store: "EventsReader | None" = None,
        awaited: Path | None = None,
    ) -> None:
        self.fitted = fitted
        self.version = version
        self.overlay = Overlay(fitted, store, awaited)

    @property
    def model(self) -> Model:
        """The model's settings; under `auto`, those that were chosen."""
        return self.fitted.model

    @property
    def notes(self) -> list[Note]:
        """What the fit chose, and on what evidence."""
        return self.fitted.notes

    @property
    def scenarios(self) -> tuple[str, ...]:
        """The scenarios that it was fitted for."""
        return self.fitted.scenarios

    @property
    def default_rules(self) -> dict[str, Any]:
        """The business rules that were given to `fit`, which hold in every list, as its keyword arguments."""
        return deepcopy(self.fitted.default_rules)

    def __repr__(self) -> str:
        fitted = self.fitted
        guests = 0 if fitted.guests is None else int(fitted.guests.sum())
        sizes = [counted(len(fitted.users) - guests, "user")] if guests < len(fitted.users) else []
        if guests:
            sizes.append(counted(guests, "guest"))
        sizes += [counted(len(fitted.catalogue), "item"), counted(len(fitted.rules), "rule")]
        summary = f"{', '.join(sizes)}; scenarios: {', '.join(self.scenarios)}"
        if not any(note.code == "model_chosen" for note in self.notes):  # that note names the model
            summary = f"{self.model}; {summary}"
        return "\n".join([f"Recommender: {summary}", *self.notes])

    @takes_request()
    def recommend(
        self,
        user: Any = None,
        *,
        history: History | None = None,
        cart: Items | None = None,
        context: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Rows:
        """List the best items for a known user, for a visitor with a history, or for a new user in a context.

        Args:
            user: The user's id. An unknown one gets a new user's list, with a note.
            history: Items to add to the user's own: a list of ids, which count as liked, or a dictionary of ids
                and their ratings or counts. The oldest comes first, and a list may repeat an item.
            cart: The items of an order that is not yet placed. It implies the scenario `cart`. In any scenario
                it counts as the latest order, and its items are not listed.
            context: Values by key, such as `{"companion": "kids"}`. The user's stored traits fill in the others.
            **options: The options of a list.

        Returns:
            Rows of `user`, `rank`, `item`, `score` and `source`, with `title` if the items have titles, and `reason`
            and `evidence` if they were asked for. Their `notes` say what was ignored or unknown.

        Raises:
            ContextRecError: An option, a context key or a rating cannot be used, or the model lacks the scenario.

        Example:
            >>> import contextrec as cr
            >>> recommender = cr.fit(cr.datasets.demo(), "ease")
            >>> rows = recommender.recommend(history={"12": 5}, where={"genre": "Comedy"}, n=3)
            >>> [row.source for row in rows]
            ['history', 'history', 'history']
        """
        fitted, request = self.fitted, Request(**options)
        scenario = chosen_scenario(request.scenario, fitted.scenarios, has_cart=cart is not None)
        pipeline = fitted.pipeline_for(scenario, include_seen=request.include_seen)
        user = query_builder.user_id(user)
        live, items = self.overlay.for_request(user)
        query = query_builder.one_query(items.model, user, live, history=history, cart=cart, context=context)
        trace = query.trace
        assert trace is not None

        plan = resolve_request(request, self._rule_books.of(items.catalogue, live.shown), trace.notes)
        page = pages.recommended(pipeline, items, query, plan)
        columns = results.list_columns(plan, user, page.lists)
        if request.explain:
            columns |= pages.reasons(self._explainer(pipeline), query, page, 0, plan, items=items)

        is_new = not len(query.histories.values) and not query.added and user not in trace.helped
        trace.notes += scenario_notes(query, scenario, user, is_new=is_new)
        if context is not None and len(context):
            trace.notes += context_notes(pipeline, new=is_new)
        return Rows(columns, trace.notes)

    @takes_request(explain=False)
    def recommend_all(self, n: int = 10, *, context: Mapping[str, Any] | None = None, **options: Any) -> "pl.DataFrame":
        """List the best items for every user of the model.

        An erased user gets no rows. Nor does a guest, unless the data has nobody else.

        Args:
            n: Items in each list.
            context: Values by key, for all users. Each user's stored traits fill in the others.
            **options: The options of a list.

        Returns:
            A Polars frame of `user`, `rank`, `item` and `score`. With `explain` it also has `source`, `title`,
            `reason` and `evidence`. Any notes are in its attribute `notes`, and go to the logger `contextrec`.

        Raises:
            ContextRecError: An option or a context key cannot be used.

        Example:
            >>> import contextrec as cr
            >>> cr.fit(cr.datasets.demo(), "ease").recommend_all(n=2).shape
            (1200, 4)
        """
        columns = None if options.get("explain") else ["user", "rank", "item", "score"]
        return self._joined_batches(None, columns, n=n, context=context, **options)

    @takes_request(explain=False)
    def recommend_many(
        self, queries: "Source", n: int = 10, *, context: Mapping[str, Any] | None = None, **options: Any
    ) -> "pl.DataFrame":
        """List the best items for each row of a table. An erased user gets no rows.

        Args:
            queries: A path or a frame with any of the columns `user`, `history` and `cart`, and those of the
                context. A history or a cart is a list of ids, or ids joined by `|`. A `cart` column implies the
                scenario `cart` for all rows.
            n: Items in each list.
            context: Values by key, for all rows. A column wins over them, and they win over a user's traits.
            **options: The options of a list.

        Returns:
            A Polars frame with the columns of `recommend`, and `query`: the row's number in `queries`, from 1. Any
            notes are in its attribute `notes`, and go to the logger `contextrec`.

        Raises:
            ContextRecError: The table cannot be read, or an option or a column cannot be used.

        Example:
            >>> import contextrec as cr
            >>> recommender = cr.fit(cr.datasets.demo(), "ease")
            >>> recommender.recommend_many({"companion": ["kids", "alone"]}, n=1)["query"].to_list()
            [1, 2]
        """
        return self._joined_batches(queries, None, n=n, context=context, **options)

    def _joined_batches(self, queries: "Source | None", columns: list[str] | None, **options: Any) -> "pl.DataFrame":
        import polars as pl

        notes = options.setdefault("notes", [])
        frame = pl.concat(self.batches(queries, **options))
        if columns is not None:
            frame = frame.select(columns)
        frame.notes = list(dict.fromkeys(notes))  # type: ignore[attr-defined]
        for note in dict.fromkeys(notes):  # a frame, unlike `Rows`, does not print its notes
            logging.getLogger("contextrec").warning(printable(note))
        return frame

    @takes_request(explain=False)
    def batches(
        self,
        queries: "Source | None" = None,
        *,
        context: Mapping[str, Any] | None = None,
        notes: list[Note] | None = None,
        span: tuple[int, int] | None = None,
        **options: Any,
    ) -> Iterator["pl.DataFrame"]:
        """Yield the lists of `recommend_many` or `recommend_all` a frame at a time, so that memory stays small.

        Args:
            queries: A table as for `recommend_many`, or None for every user of the model.
            context: Values by key, for all queries.
            notes: A list to which the notes are added.
            span: With no table: the first user's place in the order of `recommend_all`, and the place after the last.
            **options: The options of a list.

        Returns:
            An iterator of Polars frames, which has at least one.

        Raises:
            ContextRecError: The table cannot be read, or an option or a column cannot be used.

        Example:
            >>> import contextrec as cr
            >>> recommender = cr.fit(cr.datasets.demo(), "ease")
            >>> sum(frame.height for frame in recommender.batches(n=1, span=(0, 100)))
            100
        """
        check_polars_works()
        live, items = self.overlay.for_request(None)
        fitted, trace = items.model, Trace(notes)
        request = Request(**{"explain": False, **options})
        plan = resolve_request(request, self._rule_books.of(items.catalogue, live.shown), trace.notes)
        changes, has_carts = self.overlay.changes(), False
        if queries is None:
            users = self._listed_users[slice(*span) if span else slice(None)]
            count, chunks = len(users), self._everyone(fitted, users, context, changes, trace)
        else:
            from contextrec.pipeline.query_tables import read_queries  # it imports Polars

            count, chunks, has_carts = read_queries(fitted, queries, context, changes, trace)
        scenario = chosen_scenario(request.scenario, fitted.scenarios, has_cart=has_carts)
        pipeline = fitted.pipeline_for(scenario, include_seen=request.include_seen)

        def frames() -> Iterator["pl.DataFrame"]:
            frame = None
            for frame in results.list_frames(
                pipeline, items, chunks, plan, self._explainer(pipeline) if request.explain else None
            ):
                yield frame
            if frame is None:
                yield results.empty_frame(fitted, plan, explained=request.explain, numbered=queries is not None)

        rows = count * min(plan.options.n, len(fitted.catalogue))
        return iter(track(frames(), "Listing", total=math.ceil(rows / results.FRAME_ROWS)))

    def _everyone(
        self,
        fitted: FittedModel,
        users: Ints,
        context: Mapping[str, Any] | None,
        changes: Mapping[str, Live],
        trace: Trace,
    ) -> Iterator[results.Chunk]:
        """The context is checked at once, and the queries are made as they are needed."""
        given = query_builder.given_context(self.fitted.context, {} if context is None else context, trace.notes)
        batches = query_builder.everyone(fitted, users, changes, trace)
        return (results.Chunk(given.laid_over(batch), ids) for batch, ids in batches)

    @takes_request(similar=True)
    def similar(self, item: Any, n: int = 10, **options: Any) -> Rows:
        """List the items that are most like an item: by the model or, where it knows none, by words and features.

        If too few are related, others fill the list, with scores of -1 or less.

        Args:
            item: The item's id.
            n: Items in the list.
            **options: The options of a list.

        Returns:
            Rows of `item`, `rank`, `similar` and `score`, with `title` if the items have titles. If the request or
            the model has a pin or a promotion, they also have `reason` and `evidence`.

        Raises:
            ContextRecError: The item is unknown, the model does not relate items, or an option cannot be used.

        Example:
            >>> import contextrec as cr
            >>> [row.rank for row in cr.fit(cr.datasets.demo(), "ease").similar("12", n=2)]
            [1, 2]
        """
        return next(self._similar(np.array([self._index_of(item)], np.int32), n=n, **options))

    @takes_request(similar=True)
    def similar_batches(self, n: int = 10, *, span: tuple[int, int] | None = None, **options: Any) -> Iterator[Rows]:
        """Yield the rows of `similar` for every item, some items at a time.

        Args:
            n: Items in each list.
            span: The first item's place in the catalogue, and the place after the last. The default is all items.
            **options: The options of a list.

        Returns:
            An iterator of rows.

        Raises:
            ContextRecError: The model does not relate items, or an option cannot be used.

        Example:
            >>> import contextrec as cr
            >>> sum(len(rows) for rows in cr.fit(cr.datasets.demo(), "ease").similar_batches(n=1))
            160
        """
        items = np.arange(len(self.overlay.catalogue()), dtype=np.int32)
        return self._similar(items[slice(*span)] if span else items, n=n, **options)

    def _similar(self, items: Ints, **options: Any) -> Iterator[Rows]:
        if unexpected := sorted(options.keys() - _SIMILAR_OPTIONS):
            raise TypeError(f"similar() got an unexpected keyword argument {unexpected[0]!r}")
        if not self.model.finds_similar:
            text = "{model} does not relate items. Fit one that does: auto, {others}."
            others = models_that("finds_similar")
            raise SettingError(text, "model", code="cannot_relate_items", model=self.model.name(), others=others)
        notes: list[Note] = []
        live, state = self.overlay.for_request(None)
        plan = resolve_request(Request(**options), self._rule_books.of(state.catalogue, live.shown), notes)
        blocks = pages.similar(self.fitted.pipeline, state.placement, items, plan)
        return (Rows(results.similar_columns(plan, *block), notes) for block in blocks)

    def audience(self, item: Any, n: int = 100) -> Rows:
        """List the users who would most like an item, without those who have it.

        Erased users are left out. So are guests, unless the data has nobody else.

        Args:
            item: The item's id. One with no events goes by the items that are most like it.
            n: Users in the list.

        Returns:
            Rows of `item`, `rank`, `user` and `score`, which says from 0 to 1 how well the user's history matches.

        Raises:
            ContextRecError: The item is unknown, or `n` is no count.

        Example:
            >>> import contextrec as cr
            >>> len(cr.fit(cr.datasets.demo(), "ease").audience("12", n=20))
            20
        """
        index, items = self._index_of(item), self.overlay.state()
        return audience(self.fitted, items, self.overlay.changes(), index, checked_count(n))

    def _index_of(self, item: Any) -> int:
        index = self.overlay.catalogue().items.index(as_id(item))
        if index < 0:
            text = "Unknown item {item!r}. Give an id as the data writes it."
            raise SettingError(text, "item", code="unknown_item", item=item)
        return index

    @limit_blas()
    def predict(self, pairs: "Source") -> Rows:
        """Predict the rating of each pair of a user and an item.

        Args:
            pairs: A list of `(user, item)`, or a path or a frame with those two columns.

        Returns:
            Rows of `user`, `item`, `prediction` and `source`. The last two are None where the model cannot answer.

        Raises:
            ContextRecError: The model only ranks, its data had no ratings, or the table cannot be read.

        Example:
            >>> import contextrec as cr
            >>> recommender = cr.fit(cr.datasets.demo(), "corngbr", None)
            >>> 1 <= recommender.predict([("42", "7")])[0].prediction <= 5
            True
        """
        from contextrec.pipeline.query_tables import read_pairs  # it imports Polars

        fitted, trace = self.fitted, Trace()
        if not fitted.feedback.rated:
            text = "This model was fitted on events with no ratings, so it has none to predict."
            raise SettingError(text, "model", code="no_ratings")
        if not self.model.predicts:
            text = "{model} only ranks. To predict ratings, fit one of: {others}."
            raise SettingError(text, "model", code="cannot_predict", model=self.model, others=models_that("predicts"))
        users, items = read_pairs(pairs, trace.notes)
        batch = query_builder.of_users(fitted, users.texts, self.overlay.changes(users.texts), trace)
        values = predict(fitted, batch, users.codes, items.lookup(fitted.catalogue.items.indices(items.texts)))
        return results.prediction_rows(
            fitted, batch, users.codes, {"user": users.cells(), "item": items.cells()}, values
        )

    @cached_property
    def rules(self) -> RuleRows:
        """All rules as rows. Call it with a context for those that hold there, the most specific first.

        Example:
            >>> import contextrec as cr
            >>> cr.fit(cr.datasets.demo(), "ease").rules({"companion": "kids"})[0].value
            'Animation'
        """
        return RuleRows(self.fitted.rules, self.fitted.context, self.fitted.catalogue, self.overlay.index_of)

    @cached_property
    def bought_together(self) -> BasketRuleRows:
        """All "bought together" rules as rows. Call it with an item for that item's rules.

        Example:
            >>> import contextrec as cr
            >>> cr.fit(cr.datasets.shop(), "sameorder", None).bought_together[0]["lift"] > 1
            True
        """
        return BasketRuleRows(self.fitted.basket_rules, self.fitted.catalogue)

    def save(self, path: StrPath) -> None:
        """Write the model to one file, whole or not at all.

        The file holds users' events and traits, so only its owner may read a new one. A file that is replaced keeps
        its permissions.

        Args:
            path: Where to write it. By custom it ends in `.crec`.

        Raises:
            ContextRecError: The file cannot be written, or a scorer of your own holds something that cannot be saved.

        Example:
            >>> import contextrec as cr
            >>> cr.fit(cr.datasets.demo(), "ease").save("films.crec")
            >>> cr.load("films.crec").model.name()
            'ease'
        """
        model_file.save(self.fitted, path)

    @cached_property
    def _listed_users(self) -> Ints:
        return query_builder.listed_users(self.fitted)

    @cached_property
    def _rule_books(self) -> RuleBooks:
        return RuleBooks(self.fitted.default_rules, self.fitted.context.timezone)

    def _explainer(self, pipeline: Pipeline) -> Explainer:
        return self._explainers[id(pipeline)]

    @cached_property
    def _explainers(self) -> dict[int, Explainer]:
        """By the `id` of their pipeline."""
        pipelines = [self.fitted.pipeline, *self.fitted.other_pipelines.values()]
        pipelines += [pipeline.for_seen_items for pipeline in pipelines]
        return {id(pipeline): Explainer(self.fitted, pipeline) for pipeline in pipelines}
