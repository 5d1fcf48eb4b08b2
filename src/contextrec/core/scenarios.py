"""The questions that a list can answer."""

from collections.abc import Sequence
from typing import Any, Literal, cast, get_args

from contextrec.core.errors import SettingError
from contextrec.core.notes import Note, unknown

ScenarioName = Literal["home", "next", "cart", "again", "trending"]
SCENARIOS: tuple[ScenarioName, ...] = get_args(ScenarioName)

_NEEDS = {
    "home": "events",
    "next": "users with several events in a known order, from {--column:timestamp=NAME} or {--column:position=NAME}",
    "cart": "orders of several items, whose ids are in {--column:order=NAME}",
    "again": "users who take the same item more than once",
    "trending": "events at different times, from {--column:timestamp=NAME}",
}


def checked_scenario(name: Any) -> ScenarioName:
    """Return `name` if it is that of a scenario, or raise a `SettingError`."""
    if not isinstance(name, str) or name.casefold() not in SCENARIOS:
        raise SettingError(unknown("scenario", name, SCENARIOS), "scenario")
    return cast(ScenarioName, name.casefold())


def needs(scenario: ScenarioName) -> Note:
    """Return a sentence that says what data a scenario needs."""
    return Note("scenario_needs", "The {scenario} scenario needs " + _NEEDS[scenario] + ".", scenario=scenario)


def default_scenario(*, has_cart: bool) -> ScenarioName:
    """Return the scenario of a request that names none."""
    return "cart" if has_cart else "home"


def chosen_scenario(asked: Any, fitted: Sequence[str], *, has_cart: bool) -> ScenarioName:
    """Return the scenario of a request.

    Args:
        asked: The name that the caller gave, or None for the default: `cart` if there is one, and else `home`.
        fitted: The scenarios that the model has.
        has_cart: Whether the request has a cart, even an empty one.

    Raises:
        SettingError: The name is unknown, or the model lacks the scenario.
    """
    scenario = default_scenario(has_cart=has_cart) if asked is None else checked_scenario(asked)
    if scenario not in fitted:
        raise not_fitted(scenario, fitted)
    return scenario


def not_fitted(scenario: ScenarioName, fitted: Sequence[str]) -> SettingError:
    """Return the error for a scenario that is not among those that a model was fitted for."""
    text = "This model has no {scenario} lists, only {fitted}. {needs} Given that, fit with {--scenario:{scenario}}."
    if scenario == "home":
        text = "This model has no home lists, which are the default, only {fitted}. Ask with {--scenario:{first}}."
    return SettingError(
        text,
        "scenario",
        code="scenario_not_fitted",
        scenario=scenario,
        fitted=", ".join(fitted),
        first=fitted[0],
        needs=needs(scenario),
    )
