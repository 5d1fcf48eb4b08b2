"""The routes of `contextrec serve`. Each only passes its JSON to the library."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import Body, FastAPI, Path, Response

from contextrec.core.notes import Note
from contextrec.data.vocabulary import as_id
from contextrec.live import counts
from contextrec.server import intake, metrics, schemas
from contextrec.server.application import application
from contextrec.server.audience import add_audience_route
from contextrec.server.console.files import PAGE_FILES
from contextrec.server.console.routes import add_console
from contextrec.server.counting import ListCounter
from contextrec.server.experiment_routes import add_experiment_routes
from contextrec.server.items import LARGER_BODIES, add_item_routes
from contextrec.server.queries import add_query_routes
from contextrec.server.routing import Router
from contextrec.server.standby import Standby
from contextrec.server.variants import Variants

PathId = Annotated[str, Path(min_length=1, max_length=schemas.MAX_TEXT_LENGTH)]


def service_app(variants: Variants, counter: ListCounter, standby: Standby, client_columns: Sequence[str]) -> FastAPI:
    """Return the service, which answers each request from the models that `variants` holds at the time.

    Args:
        variants: The models, with their live store.
        counter: That of the lists.
        standby: It is closed with the service, as the other two are.
        client_columns: The columns of the items that the client key may name in rules.
    """

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        standby.close()
        counter.close()
        variants.close()

    app = application(
        "contextrec", schemas.MAX_BODY_BYTES, public=PAGE_FILES, larger_bodies=LARGER_BODIES, lifespan=lifespan
    )
    app.add_middleware(metrics.Metered)
    add_query_routes(app, variants, Router(variants, counter), client_columns)
    add_audience_route(app, variants)
    _add_write_routes(app, variants, counter)
    add_experiment_routes(app, counter)
    add_item_routes(app, variants)
    _add_status_routes(app, variants)
    add_console(app, variants)
    return app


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
            "live_store": "unavailable" if any(served.store.failure for served in variants.all()) else "ok",
        }

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def prometheus() -> Response:
        """In Prometheus' text format."""
        return Response(metrics.exposition(), media_type="text/plain; version=0.0.4")
