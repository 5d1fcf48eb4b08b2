"""The routes of `contextrec serve`. Each only passes its JSON to the library."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Annotated, Any

import orjson
from anyio import CapacityLimiter, to_thread
from fastapi import Body, FastAPI, Path, Query, Response

from contextrec.core.rows import Rows
from contextrec.data.vocabulary import as_id
from contextrec.server import metrics, schemas
from contextrec.server.application import DirectRoute, application
from contextrec.server.schemas import Result
from contextrec.server.served import Served
from contextrec.server.watcher import Watcher

PAGE = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}
QUICK_ITEMS, QUICK_CATALOGUE = 100, 50_000
LIST_THREADS = 40
InPath = Annotated[str, Path(min_length=1, max_length=schemas.LONGEST_TEXT)]


def _result(served: Served, rows: Rows) -> Response:
    if any(getattr(note, "code", None) == "domain_left_out" for note in rows.notes):
        metrics.DEGRADED.inc()
    names, cells = list(rows.columns), zip(*rows.columns.values(), strict=True)
    result = {
        "items": [dict(zip(names, row, strict=False)) for row in cells],
        "model": served.recommender.version,
        "notes": rows.notes,
    }
    return Response(orjson.dumps(result), media_type="application/json")


def service_app(watcher: Watcher) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        watcher.stop()
        watcher.served.events.close()

    app = application("contextrec", schemas.LARGEST_BODY, PAGE, lifespan=lifespan)
    app.add_middleware(metrics.Metered)
    _add_questions(app, watcher)
    _add_changes(app, watcher)
    _add_overview(app, watcher)
    for path, (name, kind) in PAGE.items():
        app.get(path, include_in_schema=False)(_page_file(name, kind))
    return app


def _page_file(name: str, kind: str) -> Callable[[], Response]:
    content = (files(__package__) / "page" / name).read_bytes()
    return lambda: Response(content, media_type=kind, headers=PAGE_HEADERS)


def _add_questions(app: FastAPI, watcher: Watcher) -> None:
    # These may wait for another domain. They get threads of their own, so that events never queue behind them.
    list_threads = CapacityLimiter(LIST_THREADS)

    async def answered(served: Served, answer: Callable[[], Rows]) -> Response:
        return await to_thread.run_sync(lambda: _result(served, answer()), limiter=list_threads)

    async def recommend(body: schemas.Recommend) -> Response:
        """The best items for a known user, a given history, or a new user in a context."""
        served = watcher.served

        def answer() -> Rows:
            return served.recommender.recommend(**vars(body))

        # Handing a usual request to a thread would take longer than answering it.
        fitted = served.recommender.fitted
        size = max(body.n, len(body.history or ()), len(body.only or ()), len(body.exclude or ()))
        quick = (
            size <= QUICK_ITEMS
            and len(fitted.catalogue) <= QUICK_CATALOGUE
            and not fitted.pipeline.scorer.asks_other_domains
        )
        return _result(served, answer()) if quick else await answered(served, answer)

    app.router.add_api_route(
        "/recommend",
        recommend,
        methods=["POST"],
        response_model=Result[schemas.Listed],
        route_class_override=DirectRoute,
    )

    @app.post("/similar", response_model=Result[schemas.Neighbor])
    def similar(body: schemas.Similar) -> Response:
        """The items that are most like an item."""
        served = watcher.served
        return _result(served, served.recommender.similar(**vars(body)))

    @app.post("/predict", response_model=Result[schemas.Prediction])
    async def predict(body: schemas.Predict) -> Response:
        """A rating for each pair of a user and an item."""
        served = watcher.served
        pairs = [(pair.user, pair.item) if isinstance(pair, schemas.Pair) else tuple(pair) for pair in body.pairs]
        return await answered(served, lambda: served.recommender.predict(pairs))

    @app.post("/rules", response_model=Result[schemas.Rule])
    def rules(body: schemas.Rules) -> Response:
        """The rules that hold in a context, the most specific first; with no context, all rules."""
        served = watcher.served
        rows = served.recommender.rules(body.context, body.user)
        return _result(served, rows.first(body.n, "rule"))


def _add_changes(app: FastAPI, watcher: Watcher) -> None:
    @app.post("/events")
    def events(body: Annotated[list[schemas.Event], Body(max_length=schemas.MOST_EVENTS)]) -> schemas.Accepted:
        """Store feedback. It is on disk when this answers, and it shapes the user's next list."""
        accepted = watcher.served.accept(body)
        metrics.EVENTS.inc(accepted.accepted)
        return accepted

    still_in_file: Any = {
        "model": schemas.Erased,
        "description": "Erased, but a reader holds the old bytes in the file.",
    }

    @app.delete("/users/{id:path}", response_model_exclude_none=True, responses={202: still_in_file})
    def erase(id: InPath, response: Response) -> schemas.Erased:
        """Erase a user's events, stop using their stored history, and keep them out of later fits."""
        erasure = watcher.served.events.erase(as_id(id))
        if erasure.scrubbed:
            return schemas.Erased(erased_events=erasure.events)
        response.status_code = 202
        note = "Another program is reading the database. The erased rows leave its files as soon as that ends."
        return schemas.Erased(erased_events=erasure.events, notes=[note])

    @app.get("/hidden")
    def hidden() -> list[str]:
        """The items that are hidden."""
        return watcher.served.recommender.overlay.hidden()

    @app.put("/hidden/{item:path}")
    def hide(item: InPath) -> dict[str, bool]:
        """Keep an item out of every list, as when it is out of stock."""
        served = watcher.served
        served.events.set_hidden(as_id(item), hidden=True)
        return {"hidden": True, "known": served.recommender.fitted.catalogue.items.index(as_id(item)) >= 0}

    @app.delete("/hidden/{item:path}")
    def show(item: InPath) -> dict[str, bool]:
        """Let an item be listed again."""
        watcher.served.events.set_hidden(as_id(item), hidden=False)
        return {"hidden": False}


def _add_overview(app: FastAPI, watcher: Watcher) -> None:
    @app.get("/health")
    async def health() -> dict[str, str]:
        """`model_file` is `refused` while the file on disk is not the one being served."""
        return {
            "status": "ok",
            "model": watcher.served.recommender.version,
            "model_file": "refused" if watcher.problem else "ok",
        }

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def prometheus() -> Response:
        """In Prometheus' text format."""
        return Response(metrics.exposition(), media_type="text/plain; version=0.0.4")

    @app.get("/about")
    def about() -> schemas.About:
        """What the page needs to draw its controls."""
        served = watcher.served
        fitted = served.recommender.fitted
        return schemas.About(
            model=served.recommender.version,
            description=str(fitted.model),
            users=[user for user in fitted.users.ids[:20] if not served.recommender.overlay.of_user(user).erased],
            context={key.name: key.values[:500] for key in fitted.context.keys},
            novelty=fitted.pipeline.novelty.known,
        )

    @app.get("/items")
    def items(search: Annotated[str, Query(max_length=schemas.LONGEST_TEXT)] = "") -> list[schemas.Item]:
        """The most popular items whose title holds the text."""
        return watcher.served.search(search, 6)
