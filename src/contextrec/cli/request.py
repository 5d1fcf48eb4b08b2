"""The options of a list on the command line, derived from `Request`."""

from collections.abc import Callable
from dataclasses import field, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from contextrec.cli.rule_syntax import parse_caps, parse_conditions, parse_promotions
from contextrec.core.request import RULE_OPTIONS, Kind, RequestOption, request_options


def _unchanged(value: Any, flag: str) -> Any:
    return value


class OptionType(NamedTuple):
    """How the command line takes one kind of option."""

    type: Any
    metavar: str | None
    parse: Callable[[Any, str], Any] = _unchanged
    """Turns what was typed into the library's value. It also gets the flag, for its errors."""
    hint: str = ""
    """Added to the option's help."""


OPTION_TYPES: dict[Kind, OptionType] = {
    "count": OptionType(int, "N"),
    "share": OptionType(float, "0..1"),
    "items": OptionType(list[str], "ITEM", hint="Repeat for more."),
    "offset": OptionType(int, "N"),
    "conditions": OptionType(
        list[str],
        "CONDITION",
        parse=parse_conditions,
        hint="Such as genre=Comedy, 'brand!=Acme' or 'price<=20'; repeats.",
    ),
    "caps": OptionType(list[str], "COLUMN=N", parse=parse_caps, hint="Repeat for more."),
    "promotions": OptionType(
        list[str], "CONDITION:FACTOR", parse=parse_promotions, hint="Such as brand=Acme:1.5; repeats."
    ),
    "flag": OptionType(bool, None),
    "scenario": OptionType(str, "NAME"),
}


class RequestOptions:
    """The base of the groups below. An option that was not given is None."""

    def arguments(self) -> dict[str, Any]:
        """Return the given options as keyword arguments. The others keep the defaults of the call that gets them."""
        arguments = {}
        for option in request_options():
            value = getattr(self, option.name, None)
            if value is not None:
                arguments[option.name] = OPTION_TYPES[option.about.kind].parse(value, _flag(option))
        return arguments


def _flag(option: RequestOption) -> str:
    dashes = "-" if len(option.name) == 1 else "--"
    return dashes + option.name.replace("_", "-")


def _annotation(option: RequestOption) -> Any:
    option_type = OPTION_TYPES[option.about.kind]
    flag = _flag(option)
    help_text = f"{option.about.help} {option_type.hint}".strip()
    if option.default is True:
        flag = f"{flag}/--no-{flag.removeprefix('--')}"
    elif option.default is not None and option.default is not False:
        help_text = f"{help_text}  [default: {option.default}]"
    declaration = typer.Option(flag, help=help_text, metavar=option_type.metavar, show_default=False)
    return Annotated[option_type.type | None, declaration]


def _group(name: str, options: list[RequestOption]) -> type:
    fields = [(option.name, _annotation(option), field(default=None)) for option in options]
    return make_dataclass(name, fields, bases=(RequestOptions,))


if TYPE_CHECKING:
    RecommendOptions = RequestOptions
    SimilarOptions = RequestOptions
    DefaultRuleOptions = RequestOptions
else:
    RecommendOptions = _group("RecommendOptions", request_options())
    SimilarOptions = _group("SimilarOptions", request_options(similar=True))
    DefaultRuleOptions = _group(
        "DefaultRuleOptions", [option for option in request_options() if option.name in RULE_OPTIONS]
    )
