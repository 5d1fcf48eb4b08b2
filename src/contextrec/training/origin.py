"""Between a fit's arguments and the record of them in the model file."""

from typing import Any

from contextrec.core.settings import Settings
from contextrec.core.urls import redact
from contextrec.cross_domain.remotes import address_of
from contextrec.data.sources import Sources
from contextrec.io.sources import lasting_address
from contextrec.pipeline.origin import Origin
from contextrec.training.auto import Auto
from contextrec.training.options import RERANKERS, Recipe


def origin_of(sources: Sources | None, recipe: Recipe, *, rules_from: Any, map: Any, cluster: Any) -> Origin | None:
    """Return the record of a fit, or None if it took something that exists only in this process.

    Args:
        sources: Where the data was read from, if it can be read again.
        recipe: What was fitted.
        rules_from: As given to `contextrec.fit`.
        map: Likewise.
        cluster: Likewise.
    """
    model, reranking = recipe.model, recipe.rerank
    remotes = {name: address_of(source) for name, source in getattr(model, "remotes", {}).items()}
    if sources is None or not all(remotes.values()) or type(reranking) not in RERANKERS.values():
        return None
    if any(given is not None and lasting_address(given) is None for given in (rules_from, map)):
        return None
    return Origin(
        sources=sources,
        model="auto" if isinstance(model, Auto) else model,
        settings=_changed_settings(model) if isinstance(model, Auto) else {},
        remotes=remotes,
        rerank=reranking.name,
        rerank_settings=_changed_settings(reranking),
        scenarios=recipe.scenarios,
        tune=recipe.tune,
        seed=recipe.seed,
        rules_from=lasting_address(rules_from),
        map=lasting_address(map),
        cluster=_cluster_address(cluster),
    )


def fit_arguments(origin: Origin) -> dict[str, Any]:
    """Return the keywords of `contextrec.fit` that repeat a fit, but for the data, the remotes and the cluster."""
    return {
        "model": Auto(**origin.settings) if isinstance(origin.model, str) else origin.model,
        "rerank": RERANKERS[origin.rerank](**origin.rerank_settings),
        "scenario": origin.scenarios,
        "tune": origin.tune,
        "seed": origin.seed,
        "rules_from": origin.rules_from,
        "map": origin.map,
    }


def _changed_settings(settings: Settings) -> dict[str, Any]:
    values = {spec.name: getattr(settings, spec.name) for spec in settings.specs()}
    return {spec.name: values[spec.name] for spec in settings.specs() if values[spec.name] != spec.default}


def _cluster_address(cluster: Any) -> str | None:
    if cluster is None:
        return None
    scheduler = getattr(cluster, "scheduler", None)  # of a Dask client
    return redact(str(cluster) if scheduler is None else scheduler.address)
