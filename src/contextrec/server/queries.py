"""The routes that ask a model. Each only passes its JSON to the library."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Request, Response

from contextrec.core.request import request_options
from contextrec.core.rows import Rows
from contextrec.core.scenarios import default_scenario
from contextrec.data.vocabulary import as_id
from contextrec.server import schemas
from contextrec.server.application import DirectRoute
from contextrec.server.guard import refusal
from contextrec.server.keys import KEY_KIND
from contextrec.server.routing import Router
from contextrec.server.schemas import Result
from contextrec.server.served import ServedModel
from contextrec.server.variants import Variants

# A request within these sizes is answered at once, since handing it to a thread would take longer.
QUICK_ITEMS = 100
QUICK_CATALOGUE = 50_000
ITEM_FIELDS = ["history", "cart", *(option.name for option in request_options() if option.about.kind == "items")]
LIST_THREADS = 40


def add_query_routes(app: FastAPI, variants: Variants, router: Router) -> None:
    """Add `/recommend`, `/similar`, `/predict` and `/rules`."""
    # These may wait for another domain. They get threads of their own, so that events never queue behind them.
    list_threads = CapacityLimiter(LIST_THREADS)
    _add_list_routes(app, variants, router, list_threads)
    _add_other_routes(app, router, list_threads)


def _add_list_routes(app: FastAPI, variants: Variants, router: Router, list_threads: CapacityLimiter) -> None:
    async def recommend(body: schemas.Recommend, request: Request) -> Response:
        """The best items for a known user, a given history or cart, or a new user in a context."""
        arguments = dict(vars(body))
        if refused := _check_rights(request, arguments):
            return refused
        user = _visitor(arguments.pop("user"), arguments.pop("session"))
        context = arguments.pop("context")
        scenario = body.scenario or default_scenario(has_cart=body.cart is not None)
        models = variants.all()
        is_fair = all(scenario in served.recommender.scenarios for served in models)

        def question(served: ServedModel) -> Rows:
            return served.recommender.recommend(user, context=router.usable_context(served, context), **arguments)

        answer = partial(router.answer, question, user, scenario, is_fair=is_fair)
        if _is_small(arguments) and all(map(_is_quick, models)):
            return answer()
        return await to_thread.run_sync(answer, limiter=list_threads)

    async def similar(body: schemas.Similar, request: Request) -> Response:
        """The items that are most like an item."""
        arguments = dict(vars(body))
        if refused := _check_rights(request, arguments):
            return refused
        user = _visitor(arguments.pop("user"), arguments.pop("session"))
        item = as_id(body.item)
        models = variants.all()
        is_fair = all(served.recommender.model.finds_similar and served.knows(item) for served in models)

        def question(served: ServedModel) -> Rows:
            return served.recommender.similar(**arguments)

        answer = partial(router.answer, question, user, "similar", is_fair=is_fair)
        if _is_small(arguments) and all(
            len(served.recommender.fitted.catalogue) <= QUICK_CATALOGUE for served in models
        ):
            return answer()
        return await to_thread.run_sync(answer, limiter=list_threads)

    add_direct_route = partial(app.router.add_api_route, methods=["POST"], route_class_override=DirectRoute)
    add_direct_route("/recommend", recommend, response_model=Result[schemas.Listed])
    add_direct_route("/similar", similar, response_model=Result[schemas.Neighbor])


def _add_other_routes(app: FastAPI, router: Router, list_threads: CapacityLimiter) -> None:
    @app.post("/predict", response_model=Result[schemas.Prediction])
    async def predict(body: schemas.Predict) -> Response:
        """A rating for each pair of a user and an item. Pairs that are all of one user go to that user's variant."""
        pairs = [(pair.user, pair.item) if isinstance(pair, schemas.Pair) else tuple(pair) for pair in body.pairs]
        users = {as_id(pair[0]) for pair in pairs}
        user = users.pop() if len(users) == 1 else None
        return await to_thread.run_sync(
            lambda: router.answer(lambda served: served.recommender.predict(pairs), user), limiter=list_threads
        )

    @app.post("/rules", response_model=Result[schemas.Rule])
    def rules(body: schemas.Rules) -> Response:
        """The rules that hold in a context, the most specific first; with no context, all rules."""

        def question(served: ServedModel) -> Rows:
            return served.recommender.rules(body.context, body.user).first(body.n, "rule")

        return router.answer(question, _visitor(body.user, session=None))


def _check_rights(request: Request, arguments: Mapping[str, Any]) -> Response | None:
    """The model's default rules may keep items from sale, so they bind the holder of the client key."""
    if arguments["default_rules"] or request.scope.get(KEY_KIND) != "client":
        return None
    text = "The client key cannot switch off the default rules. Send the key of CONTEXTREC_API_KEY."
    return refusal(403, text, "default_rules", code="client_key_refused")


def _visitor(user: str | float | None, session: str | float | None) -> str | None:
    """The id that a list is for. As with an event, the session stands in for a missing user."""
    given = session if user is None else user
    return None if given is None else as_id(given)


def _is_small(arguments: Mapping[str, Any]) -> bool:
    for name in ITEM_FIELDS:
        if len(arguments.get(name) or ()) > QUICK_ITEMS:
            return False
    return bool(arguments["offset"] + arguments["n"] <= QUICK_ITEMS)


def _is_quick(served: ServedModel) -> bool:
    fitted = served.recommender.fitted
    scorer, items = fitted.pipeline.scorer, len(fitted.catalogue)
    return (items <= QUICK_CATALOGUE or scorer.is_searched(items)) and not scorer.asks_other_domains
