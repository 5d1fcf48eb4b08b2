"""The JSON of the service, with its limits."""

from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, GetPydanticSchema, create_model
from pydantic_core import core_schema

from contextrec.core.request import MOST_RULES, Kind, request_options
from contextrec.core.scenarios import ScenarioName

MAX_BODY_BYTES = 2**20
MAX_ITEMS = 1000
MAX_OFFSET = 10_000
MAX_IDS = 10_000
MAX_EVENTS = 1000
MAX_RULES = 10_000
MAX_KEYS = 100
MAX_TEXT_LENGTH = 1000

Row = TypeVar("Row")


def _one_of(wording: str) -> Any:
    """One error for the field, in place of one for each member of its union."""

    def schema(source: Any, handler: Any) -> Any:
        return core_schema.custom_error_schema(handler(source), "wrong_kind", custom_error_message=f"Give {wording}")

    return GetPydanticSchema(schema)


Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]
Number = Annotated[float, Field(allow_inf_nan=False, gt=-1e15, lt=1e15)]
Id = Annotated[
    Annotated[Text, Field(pattern=r"\S")] | int | Number,
    _one_of(f"an id: a number, or text of 1 to {MAX_TEXT_LENGTH} characters"),
]
Value = Annotated[Text | bool | int | Number | None, _one_of("text, a number or null")]
Ids = Annotated[list[Id], Field(max_length=MAX_IDS)]
Context = Annotated[dict[Text, Value], Field(max_length=MAX_KEYS)]
Count = Annotated[int, Field(ge=1, le=MAX_ITEMS)]
History = Annotated[
    Annotated[dict[Text, Number | None], Field(max_length=MAX_IDS)] | Ids,
    _one_of(f"an object of items and ratings, or an array of items; {MAX_IDS} at most"),
]
Values = Annotated[
    Annotated[list[Value], Field(max_length=MAX_ITEMS)] | Value, _one_of("a value or an array of values")
]
Operators = Annotated[dict[Text, Values], Field(max_length=MAX_KEYS)]
Conditions = Annotated[
    dict[Text, Annotated[Values | Operators, _one_of('a value, an array of values, or an object such as {"lte": 20}')]],
    Field(max_length=MOST_RULES),
]


class Body(BaseModel):
    """A request's body. Unknown fields are refused, and no value is converted to another type."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Promotion(Body):
    """A factor on the scores of the items that meet the conditions: above 1 promotes, and below 1 buries."""

    where: Conditions
    factor: Number


OPTION_TYPES: dict[Kind, Any] = {
    "count": Count,
    "share": Annotated[float, Field(ge=0, le=1)],
    "items": Ids,
    "offset": Annotated[int, Field(ge=0, le=MAX_OFFSET)],
    "conditions": Conditions,
    "caps": Annotated[dict[Text, int], Field(max_length=MOST_RULES)],
    "promotions": Annotated[list[Annotated[Promotion, AfterValidator(vars)]], Field(max_length=MOST_RULES)],
    "flag": bool,
    "scenario": ScenarioName,
}
"""The JSON type and the limits of each kind of request option."""


def _options_body(*, similar: bool) -> Any:
    """A base class with a field for each option of `Request`."""
    fields: dict[str, Any] = {}
    for option in request_options(similar=similar):
        json_type = OPTION_TYPES[option.about.kind]
        if option.default is None:
            json_type = json_type | None
        fields[option.name] = (json_type, Field(option.default, description=option.about.help))
    return create_model("Options", __base__=Body, **fields)


class Recommend(_options_body(similar=False)):  # type: ignore[misc]
    """Whom a list is for, and its options."""

    user: Id | None = None
    session: Id | None = Field(None, description="With no user, it is the user, as on an event.")
    history: History | None = Field(None, description="Items to add to the user's own, the oldest first.")
    cart: Ids | None = Field(None, description="The items of an open order. It implies the scenario `cart`.")
    context: Context | None = None


class Similar(_options_body(similar=True)):  # type: ignore[misc]
    """The item to find similar ones for, and the list's options."""

    item: Id
    user: Id | None = Field(None, description="Who sees the list. It only chooses the variant, and is counted.")
    session: Id | None = Field(None, description="With no user, it is the user.")


class Pair(Body):
    """A user and an item."""

    user: Id
    item: Id


class Predict(Body):
    """The pairs to predict a rating for."""

    pairs: Annotated[
        list[Annotated[Pair | Annotated[list[Id], Field(min_length=2, max_length=2)], _one_of("a user and an item")]],
        Field(max_length=MAX_IDS),
    ]


class Rules(Body):
    """Which rules to list."""

    user: Id | None = Field(None, description="Whose traits fill in the context.")
    context: Context | None = None
    n: Annotated[int, Field(ge=1, le=MAX_RULES)] = MAX_RULES


class Event(Body):
    """One thing that a user did with an item."""

    user: Id | None = Field(None, description="With none, the session or else the order is the user.")
    item: Id
    session: Id | None = None
    order: Id | None = Field(None, description="The id of an order or a basket.")
    id: Id | None = Field(None, description="With an id, a retry counts once.")
    # Of any type, since no fault in it may cost the event.
    list_id: Any = Field(None, description="That of the list that led to the event, which is credited with it once.")
    rating: Number | None = None
    event: Text | None = None
    timestamp: Annotated[Text | int | Number, _one_of("a date and time, or seconds since 1970")] | None = None
    context: Context | None = None


class Condition(BaseModel):
    """A context key with its value."""

    key: str
    value: str


class Evidence(BaseModel):
    """A reason as data, for an application to put in its own words. A field that its kind lacks is null."""

    kind: str
    items: list[str] = Field(description="The ids of the items that the reason cites.")
    count: int | None
    interval_days: float | None
    rating: float | None
    support: float | None
    confidence: float | None
    lift: float | None
    context_kind: str | None
    context: list[Condition] | None
    context_feature: str | None
    context_value: str | None
    context_lift: float | None
    lesser_known: bool
    pinned: bool
    promotion: float | None = Field(description="The factor by which promotions scaled the score.")


class Listed(BaseModel):
    """One item of a list."""

    user: str | None
    rank: int
    item: str
    score: float
    source: str
    title: str | None = None
    reason: str | None = None
    evidence: Evidence | None = None


class Neighbor(BaseModel):
    """An item that is similar to another."""

    item: str
    rank: int
    similar: str
    score: float
    title: str | None = None
    reason: str | None = Field(None, description="Given if the request or the model has a pin or a promotion.")
    evidence: Evidence | None = None


class Prediction(BaseModel):
    """A predicted rating, which is null where the model cannot answer."""

    user: str
    item: str
    prediction: float | None
    source: str | None


class Rule(BaseModel):
    """A rule from a context to a feature value."""

    context: dict[str, str]
    feature: str
    value: str
    count: int
    support: float
    confidence: float
    lift: float


class Result(BaseModel, Generic[Row]):
    """The rows of an answer, with its notes."""

    items: list[Row]
    model: str = Field(description="Changes with the content of the model file.")
    variant: str = Field(description="The stem of the model file that answered.")
    list_id: str = Field(description="Send it with the events that this list led to.")
    notes: list[str]


class Accepted(BaseModel):
    """What became of a batch of events."""

    accepted: int
    duplicates: int
    notes: list[str]


class Erased(BaseModel):
    """What an erasure removed."""

    erased_events: int
    notes: list[str] | None = None
