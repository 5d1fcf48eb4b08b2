"""`POST /audience`: the users who would most like an item."""

from typing import Annotated

from fastapi import FastAPI, Response
from pydantic import BaseModel, Field

from contextrec.server import answers, schemas
from contextrec.server.variants import Variants

MAX_USERS = 10_000


class Audience(schemas.Body):
    """The item to find users for."""

    item: schemas.Id
    n: Annotated[int, Field(ge=1, le=MAX_USERS, description="Users in the list.")] = 100


class AudienceMember(BaseModel):
    """A user who would like an item."""

    item: str
    rank: int
    user: str
    score: float


def add_audience_route(app: FastAPI, variants: Variants) -> None:
    """Add the route, which the first variant answers."""

    @app.post("/audience", response_model=schemas.Result[AudienceMember])
    def audience(body: Audience) -> Response:
        """The users who would most like an item, without those who have it."""
        served = variants.served()
        return answers.response(served, served.recommender.audience(body.item, n=body.n))
