"""The JSON of the console's routes."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from contextrec.data.columns import Kind
from contextrec.server.schemas import Body, Context, Id, Listed, Rule, Text

MAX_PAGE = 100

PageSize = Annotated[int, Field(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Field(ge=0, le=10**9)]


class ItemColumn(BaseModel):
    """A column of the items table, which lists can be filtered by."""

    name: str
    kind: Kind
    values: list[str] = Field(description="The commonest values of a column of texts.")
    summary: bool = Field(description="Whether it is short and telling enough to stand beside a title.")


class About(BaseModel):
    """What the console needs to know of a model."""

    model: str
    description: str
    variant: str
    variants: list[str] = Field(description="All that are being served.")
    scenarios: list[str] = Field(description="Those that the model was fitted for.")
    users: list[str] = Field(description="A few, to try.")
    context: dict[str, list[str]]
    novelty: float = Field(description="The default of home lists, for users with a history.")
    columns: list[ItemColumn]
    features: list[str]
    default_rules: list[str] = Field(description="The kinds of business rule that the fit stored, such as `where`.")
    rated: bool = Field(description="Whether the model's data has ratings.")
    counts: dict[str, int] = Field(description="Of users, items, hidden items, context rules and basket rules.")


class Card(BaseModel):
    """An item, with what tells it from others."""

    item: str
    title: str = Field(description="The id, if the item has no title.")
    hidden: bool
    known: bool = Field(description="Whether the catalogue has the item.")
    cells: dict[str, Any] = Field(description="Its features and its cells of the items table, by column.")


class PastEvent(BaseModel):
    """One event of a user's history."""

    item: str
    event: str | None
    value: float | None = Field(description="The rating or the amount.")
    time: int | None = Field(description="Milliseconds since 1970.")
    live: bool = Field(description="Whether it came after the fit.")


class Profile(BaseModel):
    """What is known of a user."""

    erased: bool
    traits: dict[str, str]
    ordered: bool = Field(description="Whether the data has an order. If not, each item's events are pooled.")
    events: list[PastEvent] = Field(description="The newest first or, with no order, those of the highest value.")
    event_count: int


class Answer(BaseModel):
    """What every screen's answer has."""

    model: str
    cards: list[Card] = Field(default=[], description="Every item that the answer names.")
    notes: list[str] = []


class Explored(Answer):
    """A list, with what went into it."""

    items: list[Listed]
    profile: Profile | None
    default_novelty: float


class ItemQuery(Body):
    """The item to describe."""

    item: Id


class Related(BaseModel):
    """Rows about an item, or else the notes that say why there are none."""

    rows: list[dict[str, Any]]
    notes: list[str]


class ItemDetails(Answer):
    """An item, with the items that are related to it."""

    item: str
    description: str | None
    people: int = Field(description="How many users had it at the fit.")
    popularity_rank: int | None
    similar: Related
    bought_with: Related


class RuleQuery(Body):
    """Which rules to list."""

    search: Text = ""
    sort: Literal["evidence", "lift", "confidence", "count"] = "evidence"
    offset: Offset = 0
    n: PageSize = 25


class ContextRuleQuery(RuleQuery):
    """Which context rules to list."""

    context: Context | None = Field(None, description="Keeps the rules whose conditions all hold in it.")
    feature: Text | None = None
    value: Text | None = None


class ContextRules(Answer):
    """One page of context rules."""

    items: list[Rule]
    total: int


class BasketRule(BaseModel):
    """A rule from one item of an order to another."""

    item: str
    other: str
    count: int
    support: float
    confidence: float
    lift: float


class BasketRules(Answer):
    """One page of "bought together" rules."""

    items: list[BasketRule]
    total: int


class LiftMap(Answer):
    """The lifts of the rules from one context key to one feature."""

    key: str | None = None
    feature: str | None = None
    columns: list[str] = Field(default=[], description="Values of the key.")
    rows: list[str] = Field(default=[], description="Values of the feature.")
    lifts: list[list[float | None]] = Field(default=[], description="Rows x columns; null where there is no rule.")
    counts: list[list[int | None]] = []


class RouteTraffic(BaseModel):
    """The requests to one route, since the server started."""

    path: str
    requests: int
    refused: int = Field(description="Answered with a status from 400 to 499.")
    failed: int = Field(description="Answered with a status of 500 or more.")
    mean_seconds: float


class Status(Answer):
    """The state of a model and of the server."""

    written: int = Field(description="When the model file was written, in milliseconds since 1970.")
    problem: str | None = Field(description="Why the file on disk is not the one being served.")
    store_problem: str | None = Field(description="Why the live store cannot be reached.")
    traffic: list[RouteTraffic]
    events: int = Field(description="Stored since the server started.")
