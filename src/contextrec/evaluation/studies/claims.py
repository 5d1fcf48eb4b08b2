"""Judging a published claim by a paired difference."""

from contextrec.core.notes import Note
from contextrec.evaluation.metric_table import MetricTable, Setup, interval
from contextrec.evaluation.verdict import direction
from contextrec.metrics.lists import Key


def judged(
    claim: str, ledger: MetricTable, setup: Setup, key: Key, rival: Setup, *, sign: int, strictly: bool = True
) -> Note:
    """Return a line of a verdict that says whether a claim holds.

    Args:
        claim: The claim in words.
        ledger: The metrics.
        setup: What the claim is about.
        key: The metric.
        rival: What the set-up is compared with.
        sign: The sign that the claim gives to `setup` less `rival`.
        strictly: If False, the claim is only that the difference does not have the other sign.
    """
    difference = ledger.estimate(setup, key, rival)
    if difference is None:
        return Note("untested_claim", "{claim}: cannot be tested on this data.", claim=claim)
    found_sign = direction(difference)
    if found_sign == sign or (found_sign == 0 and not strictly):
        outcome = "holds"
    elif found_sign == 0:
        outcome = "is not shown"
    else:
        outcome = "does not hold"
    return Note(
        "claim",
        "{claim}: {outcome}. The difference in {metric} is {difference}.",
        claim=claim,
        outcome=outcome,
        metric=key.metric,
        difference=interval(difference, signed=True),
    )
