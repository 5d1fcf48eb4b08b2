"""What the figures show, in plain words."""

from contextrec.evaluation.ledger import Ledger, Setup, interval
from contextrec.metrics.figures import Estimate
from contextrec.metrics.lists import Key

POPULARITY = Setup("popularity")
NO_CONTEXT, SHUFFLED = "no context", "shuffled context"
LEAST_USERS = 10


def direction(difference: Estimate | None) -> int:
    """1 or -1 where the interval lies wholly on one side of zero, and 0 where it could be noise."""
    if difference is None or difference.low is None or difference.high is None or difference.users < LEAST_USERS:
        return 0
    return (difference.low > 0) - (difference.high < 0)


def verdict(ledger: Ledger, metric: str, has_context: bool) -> list[str]:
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
    errors = {setup: found for setup in ranked if (found := ledger.estimate(setup, Key("mae")))}
    if errors:
        closest = min(errors, key=lambda setup: errors[setup].value)
        answered = ledger.estimate(closest, Key("coverage"))
        lines.append(
            f"For ratings, {closest} has MAE {interval(errors[closest])} on the "
            f"{answered.value if answered else 0:.0%} of cases that it answers."
        )
    return lines


def _on_context(ledger: Ledger, setup: Setup, metric: str) -> list[str]:
    plain, lines = setup._replace(control=NO_CONTEXT), []
    for segment, opening in {
        "all": f"For {setup},",
        "tail": "On unpopular items,",
        "cold": "For new users and contexts,",
    }.items():
        key = Key(metric, segment)
        found, overall = ledger.estimate(setup, key, plain), ledger.estimate(setup, Key(metric), plain)
        if found is None or (segment == "cold" and overall and found.cases == overall.cases):
            continue
        if found.low == found.high == 0:
            lines.append(
                f"{opening} context made no difference"
                + (": the fit found no gain in it, or it changed no hit." if segment == "all" else ".")
            )
        else:
            words = ("made no difference beyond noise", "helped", "harmed")[direction(found)]
            lines.append(f"{opening} context {words}: {_change(ledger, setup, key, plain)}.")
    control = ledger.estimate(setup._replace(control=SHUFFLED), Key(metric), plain)
    if direction(control) > 0:
        lines.append("Shuffled context gains too, so that gain does not all come from the context itself.")
    elif control is not None:
        lines.append("Shuffled context, the control, gains nothing.")
    return lines


def _change(ledger: Ledger, setup: Setup, key: Key, rival: Setup) -> str:
    difference, base = ledger.estimate(setup, key, rival), ledger.estimate(rival, key)
    relative = f", or {difference.value / base.value:+.1%}" if difference and base and base.value > 0 else ""
    return f"{key.metric} {interval(difference, signed=True)}{relative}"
