"""The options of a list. Python, the command line and HTTP all derive theirs from `Request`."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args

from contextrec.core.scenarios import ScenarioName

Function = TypeVar("Function", bound=Callable[..., Any])
Kind = Literal["count", "offset", "share", "items", "conditions", "caps", "promotions", "flag", "scenario"]
"""What an option holds. Each interface has its own type for each kind."""

Items = Iterable[Any] | str | int
"""One item id, or several."""

RULE_OPTIONS = ("where", "exclude", "only", "max_per", "promote", "pin")
"""The options that a model can also hold, as its default rules."""
MOST_RULES = 100  # columns in a filter, caps, or promotions
MOST_PINS = 1000


class About(NamedTuple):
    """What the interfaces need to know of an option."""

    kind: Kind
    help: str
    for_similar: bool = False
    """Whether `similar` takes it too."""


class Request(NamedTuple):
    """What a caller asks of a list, in the caller's own terms."""

    n: Annotated[int, About("count", "Items in each list.", for_similar=True)] = 10
    scenario: Annotated[
        ScenarioName | None,
        About(
            "scenario", "The question: home, next, cart, again or trending. The default is home, or cart if given one."
        ),
    ] = None
    novelty: Annotated[
        float | None, About("share", "From best sellers (0) to the long tail (1). The default is the model's.")
    ] = None
    exclude: Annotated[Items | None, About("items", "Items that must not be listed.", for_similar=True)] = None
    only: Annotated[Items | None, About("items", "List only these items.", for_similar=True)] = None
    where: Annotated[
        Mapping[str, Any] | None,
        About("conditions", "Keep the items whose columns have these values or lie in these ranges.", for_similar=True),
    ] = None
    max_per: Annotated[
        Mapping[str, int] | None,
        About("caps", "The most items of a list that may share a value of a column.", for_similar=True),
    ] = None
    promote: Annotated[
        Iterable[Mapping[str, Any]] | None,
        About("promotions", "Scale the scores of matching items: above 1 promotes, below 1 buries.", for_similar=True),
    ] = None
    pin: Annotated[
        Items | None, About("items", "Items to list first, in this order, if the filters allow.", for_similar=True)
    ] = None
    offset: Annotated[int, About("offset", "Items to skip, for a later page of the list.", for_similar=True)] = 0
    default_rules: Annotated[
        bool, About("flag", "Also apply the business rules that the model was fitted with.", for_similar=True)
    ] = True
    include_seen: Annotated[
        bool, About("flag", "Also list items of the history, unless the user disliked or returned them.")
    ] = False
    explain: Annotated[bool, About("flag", "Give a reason for each item. In batches it is off by default.")] = True


class RequestOption(NamedTuple):
    """One field of `Request`."""

    name: str
    type: Any
    default: Any
    about: About


def request_options(*, similar: bool = False) -> list[RequestOption]:
    """Return the options of `recommend` or, with `similar`, those that a search for like items takes."""
    options = []
    for name, annotation in Request.__annotations__.items():
        python_type, about = get_args(annotation)
        if about.for_similar or not similar:
            options.append(RequestOption(name, python_type, Request._field_defaults[name], about))
    return options


def takes_request(*, similar: bool = False, **defaults: Any) -> Callable[[Function], Function]:
    """Spell out a function's `**options` in its signature and its docstring, for `help` and completion.

    Args:
        similar: Whether the function takes only the options of `similar`.
        **defaults: The function's own defaults, where they are not those of `Request`.

    Returns:
        A decorator, which returns the function itself and so costs nothing in a call.
    """

    def describe(function: Function) -> Function:
        signature = inspect.signature(function)
        parameters = [part for part in signature.parameters.values() if part.kind is not part.VAR_KEYWORD]
        lines = []
        for option in request_options(similar=similar):
            if option.name not in signature.parameters:
                default = defaults.get(option.name, option.default)
                keyword_only = inspect.Parameter.KEYWORD_ONLY
                parameters.append(inspect.Parameter(option.name, keyword_only, default=default, annotation=option.type))
                lines.append(f"{option.name}: {option.about.help}")
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        docstring = inspect.cleandoc(function.__doc__ or "")
        function.__doc__ = docstring.replace("**options: The options of a list.", "\n    ".join(lines))
        return function

    return describe
