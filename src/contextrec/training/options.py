"""Models and re-rankers from their names, as the command line and `evaluate` give them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from contextrec.context.boost import ContextBoost
from contextrec.context.filter import RuleFilter
from contextrec.context.rules import RuleSettings
from contextrec.core.errors import SettingError
from contextrec.core.notes import unknown
from contextrec.core.settings import Settings
from contextrec.cross_domain.model import CrossDomain
from contextrec.models.base import Model
from contextrec.training.auto import Auto
from contextrec.training.registry import named_models

ModelOption = str | Model | Auto | type[Model]
RerankOption = str | RuleSettings | None
RERANKERS: dict[str, type[RuleSettings]] = {"boost": ContextBoost, "filter": RuleFilter, "none": RuleSettings}


class Recipe(NamedTuple):
    """What to fit, and how. The fields are those of `contextrec.fit`."""

    model: Model | Auto
    rerank: RuleSettings
    seed: int = 0
    tune: bool | None = None


def resolve(
    models: Sequence[ModelOption], reranks: Sequence[RerankOption], settings: Mapping[str, Any] | None = None
) -> tuple[list[Model | Auto], list[RuleSettings]]:
    """Each of `settings` goes to every model and re-ranker that has it, and one of them must.

    Where one has a flag and another a number under the same name, as with `positive`, the value says which is meant.
    """
    settings = {name.replace("-", "_"): value for name, value in (settings or {}).items() if value is not None}
    remotes = settings.pop("remote", None) or settings.pop("remotes", None)
    chosen, rerankers = [_model(model) for model in models], [_reranker(rerank) for rerank in reranks]
    if remotes or "domain_by" in settings:
        # Naming domains means that they should be used.
        chosen = [CrossDomain()] if chosen == [Auto()] else chosen
        if not any(isinstance(model, CrossDomain) for model in chosen):
            raise SettingError("Only the cross-domain model takes --remote and --domain-by. Add --model cross-domain.")
        chosen = [
            replace(model, remotes=remotes) if remotes and isinstance(model, CrossDomain) else model for model in chosen
        ]
    parts = [*chosen, *rerankers]
    offered = [name for part in parts for name in part.names()]
    for name in settings.keys() - offered:
        raise SettingError(f"{', '.join(map(str, chosen))}: {unknown('setting', name, offered)}", name)

    takers = {name: _takers(name, value, parts) for name, value in settings.items()}

    def changed(part: Any) -> Any:
        mine = {name: value for name, value in settings.items() if any(part is taker for taker in takers[name])}
        return replace(part, **part.parsed(mine)) if mine else part

    return [changed(model) for model in chosen], [changed(rerank) for rerank in rerankers]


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


def checked_seed(seed: Any) -> int:
    if isinstance(seed, bool) or not hasattr(seed, "__index__") or seed < 0:
        raise SettingError(f"The seed is {seed!r}. Give a whole number, 0 or more.", "seed")
    return int(seed)


def rerank_name(rerank: RuleSettings) -> str:
    return next(name for name, cls in RERANKERS.items() if isinstance(rerank, cls))


def _model(model: ModelOption) -> Model | Auto:
    classes: dict[str, type[Settings]] = {"auto": Auto, **named_models()}
    found: Any = (
        classes.get(model.casefold().replace("crossdomain", "cross-domain")) if isinstance(model, str) else model
    )
    if isinstance(found, type) and issubclass(found, Model | Auto):
        found = found()
    if not isinstance(found, Model | Auto):
        raise SettingError(unknown("model", model, classes), "model")
    return found


def _reranker(rerank: RerankOption) -> RuleSettings:
    if isinstance(rerank, RuleSettings):
        return rerank
    if (name := str(rerank or None).casefold()) not in RERANKERS:
        raise SettingError(unknown("re-ranker", rerank, RERANKERS), "rerank")
    return RERANKERS[name]()
