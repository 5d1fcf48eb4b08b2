"""Judging a published claim by a paired difference."""

from contextrec.evaluation.metric_table import MetricTable, Setup, interval
from contextrec.evaluation.verdict import direction
from contextrec.metrics.lists import Key


def judged(
    claim: str, ledger: MetricTable, setup: Setup, key: Key, rival: Setup, sign: int, strictly: bool = True
) -> str:
    """The claim says that `setup` less `rival` has this `sign`; if not `strictly`, that it has not the other."""
    found = ledger.estimate(setup, key, rival)
    if found is None:
        return f"{claim}: cannot be tested on this data."
    seen = direction(found)
    outcome = "holds" if seen == sign or (not strictly and seen == 0) else "does not hold" if seen else "is not shown"
    return f"{claim}: {outcome}. The difference in {key.metric} is {interval(found, signed=True)}."
