"""What the figures show, in plain words."""

from contextrec.core.notes import counted
from contextrec.evaluation.metric_table import MetricTable, Setup, interval
from contextrec.metrics.estimates import Estimate
from contextrec.metrics.lists import Key

POPULARITY = Setup("popularity")
NO_CONTEXT, SHUFFLED = "no context", "shuffled context"
CROSS_DOMAIN, NO_REMOTES = "cross-domain", "no remotes"
LEAST_USERS, ENOUGH_NEW_USERS = 10, 100
EFFECTS = {0: "made no difference beyond noise", 1: "helped", -1: "harmed"}


def without_remotes(setup: Setup) -> Setup:
    """The control of a cross-domain set-up."""
    return setup._replace(model="local", control=NO_REMOTES)


def direction(difference: Estimate | None) -> int:
    """1 or -1 where the interval lies wholly on one side of zero, and 0 where it could be noise."""
    if difference is None or difference.low is None or difference.high is None or difference.users < LEAST_USERS:
        return 0
    return (difference.low > 0) - (difference.high < 0)


def verdict(ledger: MetricTable, metric: str, has_context: bool) -> list[str]:
    key = Key(metric)
    values = {setup: found for setup in ledger.setups if not setup.control and (found := ledger.estimate(setup, key))}
    ranked = sorted((setup for setup in values if setup != POPULARITY), key=lambda setup: -values[setup].value)
    best = ranked[0]
    lines = [
        f"{'The best set-up, ' * (len(ranked) > 1)}{best}{',' * (len(ranked) > 1)} has {metric} "
        f"{interval(values[best])}."
    ]
    if values[best].users < LEAST_USERS:
        return [*lines, f"With under {LEAST_USERS} test users, no difference can be told from noise."]
    for rival in [POPULARITY, *ranked[1:2]]:
        words = ("cannot be told apart from", "clearly beats", "is clearly worse than")[
            direction(ledger.estimate(best, key, rival))
        ]
        lines.append(f"It {words} {rival}: {_change(ledger, best, key, rival)}.")
    with_context = {
        setup.rerank: setup for setup in reversed(ranked) if setup._replace(control=NO_CONTEXT) in ledger.setups
    }
    for setup in reversed(with_context.values()):
        lines += _on_context(ledger, setup, metric)
    if not with_context:
        lines.append(
            "Context was not tested: " + ("add --rerank boost." if has_context else "name its columns with --context.")
        )
    for setup in ranked:
        if setup.model == CROSS_DOMAIN and without_remotes(setup) in ledger.setups:
            lines += _on_domains(ledger, setup, metric)
    errors = {setup: found for setup in ranked if (found := ledger.estimate(setup, Key("mae")))}
    if errors:
        closest = min(errors, key=lambda setup: errors[setup].value)
        answered = ledger.estimate(closest, Key("coverage"))
        lines.append(
            f"For ratings, {closest} has MAE {interval(errors[closest])} on the "
            f"{answered.value if answered else 0:.0%} of cases that it answers."
        )
    return lines


def _on_context(ledger: MetricTable, setup: Setup, metric: str) -> list[str]:
    plain = setup._replace(control=NO_CONTEXT)
    lines = _effects("context", ledger, setup, metric, plain)
    control = ledger.estimate(setup._replace(control=SHUFFLED), Key(metric), plain)
    if direction(control) > 0:
        lines.append("Shuffled context gains too, so that gain does not all come from the context itself.")
    elif control is not None:
        lines.append("Shuffled context, the control, gains nothing.")
    return lines


def _on_domains(ledger: MetricTable, setup: Setup, metric: str) -> list[str]:
    alone, error = without_remotes(setup), Key("mae")
    lines = _effects("the other domains", ledger, setup, metric, alone)
    if found := ledger.estimate(setup, error, alone):
        lines.append(
            f"For ratings, the other domains {EFFECTS[-direction(found)]}: {_change(ledger, setup, error, alone)}."
        )
    return lines


def _effects(cause: str, ledger: MetricTable, setup: Setup, metric: str, without: Setup) -> list[str]:
    """What `cause` did for all cases, for unpopular items and for new users."""
    overall, lines = ledger.estimate(setup, Key(metric), without), []
    openings = {"all": f"For {setup},", "tail": "On unpopular items,", "cold": "For new users and contexts,"}
    for segment, opening in openings.items():
        key = Key(metric, segment)
        found = ledger.estimate(setup, key, without)
        if segment == "cold" and found and overall and found.cases == overall.cases:
            continue
        if segment == "cold" and not direction(found) and (users := found.users if found else 0) < ENOUGH_NEW_USERS:
            lines.append(
                f"{opening} this split has too few cases to tell ({counted(users, 'user')}); --split users tests them."
            )
        elif found and found.low == found.high == 0:
            why = ": the fit found no gain there, or no hit changed" if segment == "all" else ""
            lines.append(f"{opening} {cause} made no difference{why}.")
        elif found:
            lines.append(f"{opening} {cause} {EFFECTS[direction(found)]}: {_change(ledger, setup, key, without)}.")
    return lines


def _change(ledger: MetricTable, setup: Setup, key: Key, rival: Setup) -> str:
    difference, base = ledger.estimate(setup, key, rival), ledger.estimate(rival, key)
    relative = f", or {difference.value / base.value:+.1%}" if difference and base and base.value > 0 else ""
    return f"{key.metric} {interval(difference, signed=True)}{relative}"
