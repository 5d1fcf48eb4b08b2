"""The questions that a list can answer."""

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
    return Note("scenario_lacking", "The {scenario} scenario needs " + _NEEDS[scenario] + ".", scenario=scenario)
