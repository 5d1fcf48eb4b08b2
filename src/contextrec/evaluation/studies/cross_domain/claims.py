"""What the slides claim, and what we claim beyond them."""

from collections.abc import Iterator
from typing import NamedTuple

from contextrec.evaluation.studies.claims import Claim, Outcome, evidence_of, judged
from contextrec.evaluation.studies.cross_domain.experiment import Experiment
from contextrec.evaluation.studies.cross_domain.slides import HIGHER, LONG, LOWER, PUBLISHED, SETUPS, SHORT
from contextrec.evaluation.verdict import direction
from contextrec.metrics.lists import Key

NEGLIGIBLE_MAE = 0.005


class _Comparison(NamedTuple):
    """That a method has a `LOWER` or `HIGHER` metric than a rival, on the slice `label`."""

    method: str
    sign: int
    rival: str
    metric: str = "mae"
    label: str | None = None
    strictly: bool = True


def slides_claims(experiment: Experiment) -> list[Claim]:
    """Judge the slides' claims, in their order."""
    short_histories = "Local beats centralized for users who rated under 6% of the genre"
    on_local = {short_histories: _Comparison("local", LOWER, "centralized", label=SHORT)}
    on_peers = {
        "Peer identification is no worse than centralized for longer histories": _Comparison(
            "peers", LOWER, "centralized", label=LONG, strictly=False
        ),
        "Peer identification is worse than centralized for short histories": _Comparison(
            "peers", HIGHER, "centralized", label=SHORT
        ),
        "Peer identification does not beat local": _Comparison("peers", HIGHER, "local", strictly=False),
    }
    uniform = "Neighbourhood formation with uniform weights does not beat centralized"
    on_neighborhoods = {uniform: _Comparison("neighborhood, uniform", HIGHER, "centralized", strictly=False)}
    for kind in PUBLISHED:
        text = f"Neighbourhood formation with correlations by {kind} beats centralized"
        on_neighborhoods[text] = _Comparison(f"neighborhood, {kind}", LOWER, "centralized")
    text = "Neighbourhood formation does not beat local"
    on_neighborhoods[text] = _Comparison("neighborhood, ratings", HIGHER, "local", strictly=False)
    on_coverage = {
        "Local answers fewer cases than centralized": _Comparison("local", LOWER, "centralized", metric="coverage"),
        "Neighbourhood formation answers more than local": _Comparison(
            "neighborhood, ratings", HIGHER, "local", metric="coverage"
        ),
    }
    return [
        *_judged(experiment, "Slide 31", on_local),
        _prediction_is_like_local(experiment),
        *_judged(experiment, "Slide 32", on_peers),
        *_judged(experiment, "Slide 33", on_neighborhoods),
        *_judged(experiment, "Slide 34", on_coverage),
    ]


def own_claims(experiment: Experiment) -> list[Claim]:
    """Judge what we claim of `auto`, which the slides do not have."""
    comparisons = {
        "Ours: auto beats centralized Pearson": _Comparison("auto", LOWER, "centralized, Pearson"),
        "Ours: for short histories, the remotes help auto": _Comparison("auto", LOWER, "auto, no remotes", label=SHORT),
    }
    return list(_judged(experiment, "", comparisons))


def _judged(experiment: Experiment, source: str, comparisons: dict[str, _Comparison]) -> Iterator[Claim]:
    for text, comparison in comparisons.items():
        yield judged(
            text,
            source,
            experiment.table,
            setup=SETUPS[comparison.method],
            key=Key(name=comparison.metric, slice=comparison.label),
            rival=SETUPS[comparison.rival],
            sign=comparison.sign,
            strictly=comparison.strictly,
        )


def _prediction_is_like_local(experiment: Experiment) -> Claim:
    text, source = "Distributed prediction is very like local", "Slide 31"
    difference = experiment.estimate("prediction", "mae", rival="local")
    if difference is None:
        return Claim(text, source, Outcome.UNTESTED)
    is_alike = abs(difference.value) < NEGLIGIBLE_MAE or direction(difference) == 0
    return Claim(text, source, Outcome.HOLDS if is_alike else Outcome.FAILS, evidence_of(difference, Key("mae")))
