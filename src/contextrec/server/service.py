"""The routes of `contextrec serve`. Each only passes its JSON to the library."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Annotated, Any

from fastapi import Body, FastAPI, Path, Query, Response

from contextrec.core.notes import Note
from contextrec.data.vocabulary import as_id
from contextrec.live import counts
from contextrec.pipeline.queries import listed_users
from contextrec.server import intake, metrics, schemas
from contextrec.server.application import application
from contextrec.server.audience import add_audience_route
from contextrec.server.counting import ListCounter
from contextrec.server.experiment_routes import add_experiment_routes
from contextrec.server.items import LARGER_BODIES, add_item_routes
from contextrec.server.queries import add_query_routes
from contextrec.server.routing import Router
from contextrec.server.variants import Variants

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
# What the page is given to draw.
SAMPLE_USERS = 20
MAX_CONTEXT_VALUES = 500
SEARCH_RESULTS = 6

PathId = Annotated[str, Path(min_length=1, max_length=schemas.MAX_TEXT_LENGTH)]


def service_app(variants: Variants, counter: ListCounter) -> FastAPI:
    """Return the service, which answers each request from the models that `variants` holds at the time."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        counter.close()
        variants.close()

    app = application("contextrec", schemas.MAX_BODY_BYTES, public=PAGE, larger_bodies=LARGER_BODIES, lifespan=lifespan)
    app.add_middleware(metrics.Metered)
    add_query_routes(app, variants, Router(variants, counter))
    add_audience_route(app, variants)
    _add_write_routes(app, variants, counter)
    add_experiment_routes(app, counter)
    add_item_routes(app, variants)
    _add_status_routes(app, variants)
    for path, (name, media_type) in PAGE.items():
        app.get(path, include_in_schema=False)(_page_file(name, media_type))
    return app


def _page_file(name: str, media_type: str) -> Callable[[], Response]:
    content = (files(__package__) / "page" / name).read_bytes()
    return lambda: Response(content, media_type=media_type, headers=PAGE_HEADERS)


def _add_write_routes(app: FastAPI, variants: Variants, counter: ListCounter) -> None:
    @app.post("/events")
    def events(body: Annotated[list[schemas.Event], Body(max_length=schemas.MAX_EVENTS)]) -> schemas.Accepted:
        """Store feedback. It is on disk when this answers, and it shapes the user's next list."""
        return intake.accept(variants, body)

    still_in_file: Any = {
        "model": schemas.Erased,
        "description": "Erased, but a reader holds the old bytes in the file.",
    }

    @app.delete("/users/{id:path}", response_model_exclude_none=True, responses={202: still_in_file})
    def erase(id: PathId, response: Response) -> schemas.Erased:
        """Erase a user's events and counts, stop using their stored history, and keep them out of later fits."""
        counter.settle()  # a list that is still in some worker's memory would outlast the erasure
        erasure = variants.events.erase(as_id(id), then=counts.erase)
        if erasure.scrubbed:
            return schemas.Erased(erased_events=erasure.events)
        response.status_code = 202
        text = "Another program is reading the database. The erased rows leave its files as soon as that ends."
        note = Note("erasure_pending", text)
        return schemas.Erased(erased_events=erasure.events, notes=[note])

    @app.get("/hidden")
    def hidden() -> list[str]:
        """The items that are hidden."""
        return variants.served().recommender.overlay.hidden()

    @app.put("/hidden/{item:path}")
    def hide(item: PathId) -> dict[str, bool]:
        """Keep an item out of every list, as when it is out of stock."""
        variants.events.set_hidden(as_id(item), hidden=True)
        return {"hidden": True, "known": any(served.knows(as_id(item)) for served in variants.all())}

    @app.delete("/hidden/{item:path}")
    def show(item: PathId) -> dict[str, bool]:
        """Let an item be listed again."""
        variants.events.set_hidden(as_id(item), hidden=False)
        return {"hidden": False}


def _add_status_routes(app: FastAPI, variants: Variants) -> None:
    @app.get("/health")
    async def health() -> dict[str, str]:
        """`model_file` is `refused` while a file on disk is not the one being served."""
        return {
            "status": "ok",
            "model": variants.served().recommender.version,
            "model_file": "refused" if any(watcher.problem for watcher in variants.watchers.values()) else "ok",
            "live_store": "ok" if variants.events.reader.failure is None else "unavailable",
        }

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def prometheus() -> Response:
        """In Prometheus' text format."""
        return Response(metrics.exposition(), media_type="text/plain; version=0.0.4")

    @app.get("/about")
    def about() -> schemas.About:
        """What the page needs to draw its controls."""
        served = variants.served()
        fitted = served.recommender.fitted
        sample = [fitted.users.ids[user] for user in listed_users(fitted)[:SAMPLE_USERS]]
        return schemas.About(
            model=served.recommender.version,
            description=str(fitted.model),
            scenarios=list(fitted.scenarios),
            users=[user for user in sample if not served.recommender.overlay.of_user(user).erased],
            context={key.name: key.values[:MAX_CONTEXT_VALUES] for key in fitted.context.keys},
            novelty=fitted.pipeline.novelty.known,
        )

    @app.get("/items")
    def items(search: Annotated[str, Query(max_length=schemas.MAX_TEXT_LENGTH)] = "") -> list[schemas.Item]:
        """The most popular items whose title holds the text."""
        return variants.served().search(search, limit=SEARCH_RESULTS)
