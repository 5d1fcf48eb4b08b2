"""What the metrics show, in plain words."""

from collections.abc import Iterator, Sequence

from contextrec.core.notes import Note, counted
from contextrec.evaluation.metric_table import NO_CONTEXT, NO_REMOTES, SHUFFLED, MetricTable, Setup, interval
from contextrec.metrics.estimates import Estimate
from contextrec.metrics.lists import Key

MIN_USERS = 10
MIN_COLD_USERS = 100
# By the direction of a difference.
EFFECTS = {1: "helped", 0: "made no difference beyond noise", -1: "harmed"}
COMPARISONS = {1: "clearly beats", 0: "cannot be told apart from", -1: "is clearly worse than"}


def direction(difference: Estimate | None) -> int:
    """Return 1 or -1 where the interval lies wholly on one side of zero, and 0 where it could be noise."""
    if difference is None or difference.low is None or difference.high is None or difference.users < MIN_USERS:
        return 0
    if difference.low > 0:
        return 1
    return -1 if difference.high < 0 else 0


def verdict(table: MetricTable, key: Key, baselines: Sequence[Setup], *, has_context: bool) -> list[Note]:
    """Say which set-up is best, and what context and other domains did for it.

    Args:
        table: The metrics.
        key: The metric to judge by.
        baselines: What the best set-up is compared with.
        has_context: Whether the data has context.

    Returns:
        The lines of the verdict.
    """
    estimates = _estimates(
        table, [setup for setup in table.setups if not setup.control and setup not in baselines], key
    )
    ranking = sorted(estimates, key=lambda setup: -estimates[setup].value)
    best = ranking[0]
    text = "The best set-up, {setup}, has {metric} {value}." if len(ranking) > 1 else "{setup} has {metric} {value}."
    lines = [Note("best_setup", text, setup=str(best), metric=key.metric, value=interval(estimates[best]))]
    if estimates[best].users < MIN_USERS:
        text = "With under {least} test users, no difference can be told from noise."
        return [*lines, Note("too_few_users", text, least=MIN_USERS)]

    runner_up = ranking[1:2]
    for rival in [*baselines, *runner_up]:
        sign = direction(table.estimate(best, key, rival))
        change = _change(table, best, key, rival)
        text = "It {compares} {rival}: {change}."
        lines.append(Note("comparison", text, compares=COMPARISONS[sign], rival=str(rival), change=change, sign=sign))
    lines += _on_context(table, ranking, key, has_context=has_context)
    lines += _on_domains(table, ranking, key)
    lines += _on_ratings(table, ranking)
    return lines


def _estimates(table: MetricTable, setups: Sequence[Setup], key: Key) -> dict[Setup, Estimate]:
    estimates = {setup: table.estimate(setup, key) for setup in setups}
    return {setup: estimate for setup, estimate in estimates.items() if estimate is not None}


def _on_context(table: MetricTable, ranking: Sequence[Setup], key: Key, *, has_context: bool) -> Iterator[Note]:
    """Each re-ranker is judged on its best set-up."""
    reranks = set()
    for setup in ranking:
        plain, shuffled = setup.control_of_kind(NO_CONTEXT), setup.control_of_kind(SHUFFLED)
        if plain is None or shuffled is None or setup.rerank in reranks:
            continue
        reranks.add(setup.rerank)
        yield from _effects("context", table, setup, key, plain)
        if direction(table.estimate(shuffled, key, plain)) > 0:
            text = "Shuffled context gains too, so that gain does not all come from the context itself."
            yield Note("shuffled_gains", text)
        else:
            yield Note("shuffled_gains_nothing", "Shuffled context, the control, gains nothing.")

    if not has_context:
        yield Note("context_not_tested", "Context was not tested: name its columns with {--context}.")
    elif not reranks:
        yield Note("context_not_tested", "Context was not tested: add {--rerank:boost}.")


def _on_domains(table: MetricTable, ranking: Sequence[Setup], key: Key) -> Iterator[Note]:
    for setup in ranking:
        local = setup.control_of_kind(NO_REMOTES)
        if local is None:
            continue
        yield from _effects("the other domains", table, setup, key, local)
        difference = table.estimate(setup, Key("mae"), local)
        if difference is not None:
            sign = -direction(difference)  # a lower error is better
            change = _change(table, setup, Key("mae"), local)
            text = "For ratings, the other domains {effect}: {change}."
            yield Note("effect_on_ratings", text, effect=EFFECTS[sign], change=change, sign=sign)


def _on_ratings(table: MetricTable, ranking: Sequence[Setup]) -> Iterator[Note]:
    errors = _estimates(table, ranking, Key("mae"))
    if not errors:
        return
    best = min(errors, key=lambda setup: errors[setup].value)
    coverage = table.estimate(best, Key("coverage"))
    yield Note(
        "best_for_ratings",
        "For ratings, {setup} has MAE {mae} on the {coverage:.0%} of cases that it answers.",
        setup=str(best),
        mae=interval(errors[best]),
        coverage=coverage.value if coverage else 0,
    )


def _effects(cause: str, table: MetricTable, setup: Setup, overall_key: Key, control: Setup) -> Iterator[Note]:
    """What `cause` did for all cases, for unpopular items and for new users."""
    overall = table.estimate(setup, overall_key, control)
    openings = {"all": f"For {setup},", "tail": "On unpopular items,", "cold": "For new users and contexts,"}
    for segment, opening in openings.items():
        key = overall_key._replace(segment=segment)
        difference = table.estimate(setup, key, control)
        sign = direction(difference)
        fields = {"opening": opening, "cause": cause, "setup": str(setup), "segment": segment, "sign": sign}
        if segment == "cold":
            if difference and overall and difference.cases == overall.cases:
                continue  # every case is cold, so the first line has said it
            users = difference.users if difference else 0
            if sign == 0 and users < MIN_COLD_USERS:
                text = "{opening} this split has too few cases to tell ({users}); {--split:users} tests them."
                yield Note("too_few_cold_users", text, users=counted(users, "user"), **fields)
                continue
        if difference is None:
            continue
        if not difference.low == difference.high == 0:
            text = "{opening} {cause} {effect}: {change}."
            yield Note("effect", text, effect=EFFECTS[sign], change=_change(table, setup, key, control), **fields)
        elif segment == "all":
            text = "{opening} {cause} made no difference: the fit found no gain there, or no hit changed."
            yield Note("no_effect", text, **fields)
        else:
            yield Note("no_effect", "{opening} {cause} made no difference.", **fields)


def _change(table: MetricTable, setup: Setup, key: Key, rival: Setup) -> str:
    difference = table.estimate(setup, key, rival)
    base = table.estimate(rival, key)
    text = f"{key.metric} {interval(difference, signed=True)}"
    if difference and base and base.value > 0:
        text += f", or {difference.value / base.value:+.1%}"
    return text
