"""Models and re-rankers from their names, as the command line and `evaluate` give them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple, cast

from contextrec.context.base import NoReranking, Reranking
from contextrec.context.boost import ContextBoost
from contextrec.context.filter import RuleFilter
from contextrec.context.rules import RuleSettings
from contextrec.core.errors import SettingError
from contextrec.core.notes import unknown
from contextrec.core.scenarios import SCENARIOS, ScenarioName, checked_scenario
from contextrec.core.settings import Settings
from contextrec.models.base import Model
from contextrec.pipeline.options import listed
from contextrec.training.auto import Auto
from contextrec.training.registry import named_models

ModelOption = str | Model | Auto | type[Model]
RerankOption = str | RuleSettings | None
RERANKERS: dict[str, type[Reranking]] = {cls.name: cls for cls in (ContextBoost, RuleFilter, NoReranking)}


class Recipe(NamedTuple):
    """What to fit, and how. The fields are those of `contextrec.fit`."""

    model: Model | Auto
    rerank: Reranking
    seed: int = 0
    tune: bool | None = None
    scenarios: tuple[ScenarioName, ...] | None = None
    borrows_rules: bool = False
    """Whether another model's rules and context keys will replace those of this fit."""


def resolve(
    models: Sequence[ModelOption], reranks: Sequence[RerankOption], settings: Mapping[str, Any] | None = None
) -> tuple[list[Model | Auto], list[Reranking]]:
    """Turn names and settings into objects.

    Args:
        models: Models, by name or as objects.
        reranks: Re-rankers, likewise.
        settings: Each goes to every model and re-ranker that has it. Where one has a flag and another a number under
            the same name, as with `positive`, the value says which is meant.

    Returns:
        The models and the re-rankers.

    Raises:
        SettingError: A name is unknown, or nothing takes a setting or its value.
    """
    settings = {name.replace("-", "_"): value for name, value in (settings or {}).items() if value is not None}
    remotes = settings.pop("remote", None) or settings.pop("remotes", None)
    chosen = [_model_of(model) for model in models]
    rerankings = [reranking_of(rerank) for rerank in reranks]
    if remotes or "domain_by" in settings:
        chosen = _with_domains(chosen, remotes)

    parts = [*chosen, *rerankings]
    offered = [name for part in parts for name in part.names()]
    for name in settings:
        if name not in offered:
            message = unknown("setting", name, offered).within("{models}: {note}", models=", ".join(map(str, chosen)))
            raise SettingError(message, name)
    takers = {name: _takers(name, value, parts) for name, value in settings.items()}

    def changed(part: Any) -> Any:
        own = {name: value for name, value in settings.items() if any(part is taker for taker in takers[name])}
        return replace(part, **part.parsed(own)) if own else part

    return [changed(model) for model in chosen], [changed(reranking) for reranking in rerankings]


def _with_domains(models: list[Model | Auto], remotes: Mapping[str, Any] | None) -> list[Model | Auto]:
    """The models for a fit in which other domains were named."""
    default = next(cls for cls in named_models().values() if cls.takes_remotes)
    if models == [Auto()]:  # naming domains means that they should be used
        models = [default()]
    if not any(model.takes_remotes for model in models):
        text = "Only the {model} model takes {--remote} and {--domain-by}. Add {--model:{model}}."
        raise SettingError(text, code="takes_no_remotes", model=default.name())
    if not remotes:
        return models
    return [cast(Model, model).with_remotes(remotes) if model.takes_remotes else model for model in models]


def _takers(name: str, value: Any, parts: Sequence[Settings]) -> list[Settings]:
    """The parts that a setting is meant for. If its kind suits none, all that have it get it, and say what is wrong."""
    owners = [part for part in parts if name in part.names()]
    suited = []
    for part in owners:
        is_flag = isinstance(getattr(part, name), bool)
        is_true_or_false = isinstance(part.parsed({name: value})[name], bool)
        if is_flag == is_true_or_false:
            suited.append(part)
    return suited or owners


def checked_scenarios(scenario: Any) -> tuple[ScenarioName, ...] | None:
    """Return one name or several as scenarios in their usual order, or None if there is none."""
    if scenario is None:
        return None
    names = {checked_scenario(name) for name in listed(scenario)}
    return tuple(name for name in SCENARIOS if name in names) or None


def checked_seed(seed: Any) -> int:
    """Return the seed as an int, or raise a `SettingError`."""
    if isinstance(seed, bool) or not hasattr(seed, "__index__") or seed < 0:
        raise SettingError("The seed is {seed!r}. Give a whole number, 0 or more.", "seed", code="bad_seed", seed=seed)
    return int(seed)


def reranking_of(rerank: RerankOption) -> Reranking:
    """Return the re-ranker that an option stands for. Bare `RuleSettings` set thresholds and re-rank nothing."""
    if isinstance(rerank, Reranking):
        return rerank
    if isinstance(rerank, RuleSettings):
        return NoReranking(**asdict(rerank))
    name = str(rerank or "none").casefold()
    if name not in RERANKERS:
        raise SettingError(unknown("re-ranker", rerank, RERANKERS), "rerank")
    return RERANKERS[name]()


def rerank_name(rerank: RerankOption) -> str:
    """Return the name under which a re-ranker is asked for."""
    return reranking_of(rerank).name


def _model_of(model: ModelOption) -> Model | Auto:
    classes: dict[str, type[Settings]] = {"auto": Auto, **named_models()}
    found: Any = model
    if isinstance(model, str):
        found = classes.get(model.casefold().replace("crossdomain", "cross-domain"))
    if isinstance(found, type) and issubclass(found, Model | Auto):
        found = found()
    if not isinstance(found, Model | Auto):
        raise SettingError(unknown("model", model, classes), "model")
    return found
