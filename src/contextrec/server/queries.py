"""The routes that ask a model. Each only passes its JSON to the library."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Request, Response

from contextrec.core.request import request_options
from contextrec.core.rows import Rows
from contextrec.core.scenarios import default_scenario
from contextrec.data.vocabulary import as_id
from contextrec.server import client_rights, schemas
from contextrec.server.application import DirectRoute
from contextrec.server.keys import has_client_key
from contextrec.server.routing import Question, Router
from contextrec.server.schemas import Result
from contextrec.server.served import ServedModel
from contextrec.server.variants import Variants

# A request within this size is answered at once, since handing it to a thread would take longer.
QUICK_ITEMS = 100
ITEM_FIELDS = ["history", "cart", *(option.name for option in request_options() if option.about.kind == "items")]
LIST_THREADS = 40


def add_query_routes(app: FastAPI, variants: Variants, router: Router, client_columns: Sequence[str]) -> None:
    """Add `/recommend`, `/similar`, `/predict` and `/rules`. The client key's rules may name only `client_columns`."""
    # These may wait for another domain. They get threads of their own, so that events never queue behind them.
    list_threads = CapacityLimiter(LIST_THREADS)
    _add_list_routes(app, variants, router, list_threads, client_columns)
    _add_other_routes(app, router, list_threads)


def _add_list_routes(
    app: FastAPI, variants: Variants, router: Router, list_threads: CapacityLimiter, client_columns: Sequence[str]
) -> None:
    def within_rights(question: Question, request: Request, arguments: Mapping[str, Any]) -> Question:
        if not has_client_key(request.scope):
            return question
        client_rights.check_request(arguments, client_columns)
        return partial(client_rights.discreet_rows, question)

    async def recommend(body: schemas.Recommend, request: Request) -> Response:
        """The best items for a known user, a given history or cart, or a new user in a context."""
        arguments = dict(vars(body))
        user = visitor_id(arguments.pop("user"), arguments.pop("session"))
        context = arguments.pop("context")
        scenario = body.scenario or default_scenario(has_cart=body.cart is not None)
        models = variants.all()
        is_comparable = all(scenario in served.recommender.scenarios for served in models)

        def question(served: ServedModel) -> Rows:
            return served.recommender.recommend(user, context=router.usable_context(served, context), **arguments)

        answer = partial(
            router.answer, within_rights(question, request, arguments), user, scenario, is_comparable=is_comparable
        )
        if _is_small(arguments) and all(served.lists_quickly for served in models):
            return answer()
        return await to_thread.run_sync(answer, limiter=list_threads)

    async def similar(body: schemas.Similar, request: Request) -> Response:
        """The items that are most like an item."""
        arguments = dict(vars(body))
        user = visitor_id(arguments.pop("user"), arguments.pop("session"))
        item = as_id(body.item)
        models = variants.all()
        # With one variant there is no other that might lack the item, and the look-up is spared.
        is_comparable = len(models) == 1 or all(served.finds_similar_to(item) for served in models)

        def question(served: ServedModel) -> Rows:
            return served.recommender.similar(**arguments)

        answer = partial(
            router.answer, within_rights(question, request, arguments), user, "similar", is_comparable=is_comparable
        )
        if _is_small(arguments) and all(served.has_small_catalogue for served in models):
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

        return router.answer(question, visitor_id(body.user, session=None))


def visitor_id(user: str | float | None, session: str | float | None) -> str | None:
    """Return the id that a list is for. As with an event, the session stands in for a missing user."""
    given = session if user is None else user
    return None if given is None else as_id(given)


def _is_small(arguments: Mapping[str, Any]) -> bool:
    for name in ITEM_FIELDS:
        if len(arguments.get(name) or ()) > QUICK_ITEMS:
            return False
    return bool(arguments["offset"] + arguments["n"] <= QUICK_ITEMS)
