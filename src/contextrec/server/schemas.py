"""The JSON of the service, with its limits."""

from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema
from pydantic_core import core_schema

LARGEST_BODY = 2**20
MOST_ITEMS, MOST_IDS, MOST_EVENTS, MOST_RULES, LONGEST_TEXT = 1000, 10_000, 1000, 10_000, 1000
Row = TypeVar("Row")


def _one_of(wording: str) -> Any:
    """One error for the field, in place of one for each member of its union."""

    def schema(source: Any, handler: Any) -> Any:
        return core_schema.custom_error_schema(handler(source), "wrong_kind", custom_error_message=f"Give {wording}")

    return GetPydanticSchema(schema)


Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
Number = Annotated[float, Field(allow_inf_nan=False, gt=-1e15, lt=1e15)]
Id = Annotated[
    Annotated[Text, Field(pattern=r"\S")] | int | Number,
    _one_of(f"an id: a number, or text of 1 to {LONGEST_TEXT} characters"),
]
Value = Annotated[Text | bool | int | Number | None, _one_of("text, a number or null")]
Ids = Annotated[list[Id], Field(max_length=MOST_IDS)]
Context = Annotated[dict[Text, Value], Field(max_length=100)]
Count = Annotated[int, Field(ge=1, le=MOST_ITEMS)]
History = Annotated[
    Annotated[dict[Text, Number | None], Field(max_length=MOST_IDS)] | Ids,
    _one_of(f"an object of items and ratings, or an array of items; {MOST_IDS} at most"),
]
Values = Annotated[
    Annotated[list[Value], Field(max_length=MOST_ITEMS)] | Value, _one_of("a value or an array of values")
]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Filtered(Body):
    n: Count = 10
    exclude: Ids | None = None
    only: Ids | None = Field(None, description="Rank only these candidates.")
    where: Annotated[dict[Text, Values], Field(max_length=100)] | None = None


class Recommend(Filtered):
    user: Id | None = None
    history: History | None = None
    context: Context | None = None
    novelty: Annotated[float, Field(ge=0, le=1)] | None = None
    include_seen: bool = False
    explain: bool = True


class Similar(Filtered):
    item: Id


class Pair(Body):
    user: Id
    item: Id


class Predict(Body):
    pairs: Annotated[
        list[Annotated[Pair | Annotated[list[Id], Field(min_length=2, max_length=2)], _one_of("a user and an item")]],
        Field(max_length=MOST_IDS),
    ]


class Rules(Body):
    user: Id | None = Field(None, description="Whose traits fill in the context.")
    context: Context | None = None
    n: Annotated[int, Field(ge=1, le=MOST_RULES)] = MOST_RULES


class Event(Pair):
    id: Id | None = Field(None, description="With an id, a retry counts once.")
    rating: Number | None = None
    event: Text | None = None
    timestamp: Annotated[Text | int | Number, _one_of("a date and time, or seconds since 1970")] | None = None
    context: Context | None = None


class Listed(BaseModel):
    user: str | None
    rank: int
    item: str
    score: float
    source: str
    title: str | None = None
    reason: str | None = None


class Neighbor(BaseModel):
    item: str
    rank: int
    similar: str
    score: float
    title: str | None = None


class Prediction(BaseModel):
    user: str
    item: str
    prediction: float | None
    source: str | None


class Rule(BaseModel):
    context: dict[str, str]
    feature: str
    value: str
    count: int
    support: float
    confidence: float
    lift: float


class Item(BaseModel):
    item: str
    title: str


class Result(BaseModel, Generic[Row]):
    items: list[Row]
    model: str = Field(description="Changes with the content of the model file.")
    notes: list[str]


class Accepted(BaseModel):
    accepted: int
    duplicates: int
    notes: list[str]


class Erased(BaseModel):
    erased_events: int
    notes: list[str] | None = None


class About(BaseModel):
    model: str
    description: str
    users: list[str] = Field(description="A few, to try.")
    context: dict[str, list[str]]
    novelty: float
