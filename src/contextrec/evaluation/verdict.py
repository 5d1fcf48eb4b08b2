"""What the metrics show, in plain words."""

from collections.abc import Iterator, Sequence

from contextrec.core.notes import Note, counted
from contextrec.evaluation.metric_table import NO_CONTEXT, NO_REMOTES, SHUFFLED, MetricTable, Setup, interval
from contextrec.metrics.estimates import Estimate
from contextrec.metrics.lists import Key

MIN_USERS = 10
MIN_COLD_USERS = 100
TINY = 0.0005  # the usual digits show little or nothing of a smaller difference
NEGLIGIBLE = 5e-7  # an exact expectation can be above zero for every user, and yet by nothing to speak of
# By the direction of a difference.
EFFECTS = {1: "helped", 0: "made no difference beyond noise", -1: "harmed"}
COMPARISONS = {1: "clearly beats", 0: "cannot be told apart from", -1: "is clearly worse than"}
SEGMENT_NAMES = {
    "all": "all cases",
    "guests": "guests",
    "customers": "customers",
    "head": "popular items",
    "tail": "unpopular items",
    "cold": "new users and contexts",
    "new": "new items",
    "known": "known items",
    "among-new": "lists of only new items",
    "among-known": "lists of only known items",
}
NEW_ITEM_SEGMENTS = ("new", "among-new")


def direction(difference: Estimate | None) -> int:
    """Return 1 or -1 where the interval lies wholly on one side of zero, and 0 where it could be noise."""
    if difference is None or difference.low is None or difference.high is None or difference.users < MIN_USERS:
        return 0
    if abs(difference.value) < NEGLIGIBLE:
        return 0
    if difference.low > 0:
        return 1
    return -1 if difference.high < 0 else 0


def relative_change(difference: Estimate | None, base: Estimate | None) -> float | None:
    """Return a difference as a share of what it is measured from, or None where that share would mislead.

    It misleads where the difference could be noise, and where the base could be under half of what was measured.
    """
    if difference is None or base is None or base.low is None:
        return None
    if direction(difference) == 0 or base.low <= base.value / 2:
        return None
    return difference.value / base.value


def difference_text(difference: Estimate, *, in_points: bool = False) -> str:
    """Return a difference with its interval, in enough digits that a clear one does not read as zero."""
    is_tiny = direction(difference) != 0 and abs(difference.value) < TINY
    if in_points:
        return str(interval(difference, signed=True, scale=100, digits=4 if is_tiny else 1))
    return str(interval(difference, signed=True, digits=6 if is_tiny else 4))


def estimates_of(table: MetricTable, setups: Sequence[Setup], key: Key) -> dict[Setup, Estimate]:
    """Return a metric of each set-up that has it, from the highest value to the lowest."""
    found = []
    for setup in setups:
        if estimate := table.estimate(setup, key):
            found.append((setup, estimate))
    return dict(sorted(found, key=lambda pair: -pair[1].value))


def candidates_of(table: MetricTable, key: Key, baselines: Sequence[Setup]) -> list[Setup]:
    """Return the set-ups that are neither controls nor baselines, the best first."""
    candidates = [setup for setup in table.setups if not setup.control and setup not in baselines]
    return list(estimates_of(table, candidates, key))


def segment_keys(table: MetricTable, setup: Setup, key: Key) -> list[Key]:
    """Return the keys of a metric on each segment that holds only a part of the cases."""
    overall = table.estimate(setup, key)
    keys = []
    for measured in table.keys(setup):
        if measured.metric != key.metric or measured.slice is not None:
            continue
        estimate = table.estimate(setup, measured)
        if estimate and overall and (estimate.cases, estimate.value) != (overall.cases, overall.value):
            keys.append(measured)
    return keys


def new_item_rivals(table: MetricTable, key: Key, baselines: Sequence[Setup]) -> dict[Key, Setup]:
    """Return the strongest baseline on each segment of new items. Only the split by items has those segments."""
    rivals = {}
    for segment in NEW_ITEM_SEGMENTS:
        segment_key = key._replace(segment=segment)
        if estimates := estimates_of(table, baselines, segment_key):
            rivals[segment_key] = next(iter(estimates))
    return rivals


def segment_name(segment: str) -> str:
    """Return a segment in words, such as `unpopular items`."""
    return SEGMENT_NAMES.get(segment, segment)


def verdict(
    table: MetricTable, key: Key, baselines: Sequence[Setup], *, has_context: bool, novelty: float | None = None
) -> list[Note]:
    """Say which set-up is best, and what context and other domains did for each.

    Args:
        table: The metrics.
        key: The metric to judge by.
        baselines: What the best set-up is compared with.
        has_context: Whether the data has context.
        novelty: The novelty that was asked for, in place of each set-up's default.

    Returns:
        The lines of the verdict.
    """
    ranking = candidates_of(table, key, baselines)
    best = ranking[0]
    estimate = estimates_of(table, ranking, key)[best]
    text = "The best set-up, {setup}, has {metric} {value}." if len(ranking) > 1 else "{setup} has {metric} {value}."
    lines = [Note("best_setup", text, setup=str(best), metric=key.metric, value=interval(estimate))]
    if estimate.users < MIN_USERS:
        text = "With under {least} test users, no difference can be told from noise."
        return [*lines, Note("too_few_users", text, least=MIN_USERS), *_on_novelty(novelty)]

    runner_up = ranking[1:2]
    for rival in [*baselines, *runner_up]:
        sign = direction(table.estimate(best, key, rival))
        change = _change(table, best, key, rival)
        text = "It {compares} {rival}: {change}."
        lines.append(Note("comparison", text, compares=COMPARISONS[sign], rival=str(rival), change=change, sign=sign))
    lines += _on_new_items(table, best, key, baselines)
    lines += _on_novelty(novelty)
    lines += _on_context(table, ranking, key, has_context=has_context)
    lines += _on_domains(table, ranking, key)
    lines += _on_new_users(table, ranking, key, lines)
    lines += _on_ratings(table, ranking)
    return lines


def _on_new_items(table: MetricTable, best: Setup, key: Key, baselines: Sequence[Setup]) -> Iterator[Note]:
    """Known items decide the metric of all cases, so it says little of what the split by items is for."""
    for segment_key, rival in new_item_rivals(table, key, baselines).items():
        sign = direction(table.estimate(best, segment_key, rival))
        yield Note(
            "on_new_items",
            "On {cases}, it {compares} {rival}: {change}.",
            cases=segment_name(segment_key.segment),
            segment=segment_key.segment,
            compares=COMPARISONS[sign],
            rival=str(rival),
            change=_change(table, best, segment_key, rival),
            sign=sign,
        )


def _on_novelty(novelty: float | None) -> list[Note]:
    if novelty is None:
        return []
    text = (
        "The models were measured at {--novelty:{novelty:g}}, and not at their defaults. The baselines have no novelty."
    )
    return [Note("novelty_given", text, novelty=novelty)]


def _on_context(table: MetricTable, ranking: Sequence[Setup], key: Key, *, has_context: bool) -> Iterator[Note]:
    is_tested = False
    shuffled_gains = False
    for setup in ranking:
        plain, shuffled = setup.control_of_kind(NO_CONTEXT), setup.control_of_kind(SHUFFLED)
        if plain is None or shuffled is None:
            continue
        is_tested = True
        yield from _effects("context", table, setup, key, plain)
        if direction(table.estimate(shuffled, key, plain)) > 0:
            shuffled_gains = True
            text = "  Shuffled context gains over none, so a gain here need not come from the context itself."
            yield Note("shuffled_gains", text, setup=str(setup))

    if not has_context:
        yield Note("context_not_tested", "Context was not tested: name its columns with {--context}.")
    elif not is_tested:
        yield Note("context_not_tested", "Context was not tested: add {--rerank:boost}.")
    elif not shuffled_gains:
        yield Note("shuffled_gains_nothing", "Shuffled context, the control, gains nothing.")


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
            text = "  For ratings, the other domains {effect}: {change}."
            yield Note("effect_on_ratings", text, effect=EFFECTS[sign], change=change, sign=sign, setup=str(setup))


def _on_new_users(table: MetricTable, ranking: Sequence[Setup], key: Key, lines: Sequence[Note]) -> list[Note]:
    """Where the lines are silent on new users because there are few, and not because nothing changed, say so."""
    segments_judged = {line.fields.get("segment") for line in lines}
    if "all" not in segments_judged or "cold" in segments_judged:
        return []
    overall = table.estimate(ranking[0], key)
    cold = table.estimate(ranking[0], key._replace(segment="cold"))
    users = cold.users if cold else 0
    all_are_cold = cold is not None and overall is not None and cold.cases == overall.cases
    if all_are_cold or users >= MIN_COLD_USERS:
        return []
    text = "For new users and contexts, this split has too few cases to tell ({users}); {--split:users} tests them."
    return [Note("too_few_cold_users", text, users=counted(users, "user"))]


def _on_ratings(table: MetricTable, ranking: Sequence[Setup]) -> Iterator[Note]:
    errors = estimates_of(table, ranking, Key("mae"))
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
    """What `cause` did for all cases, and then each segment that it clearly helped or harmed."""
    for key in [overall_key, *segment_keys(table, setup, overall_key)]:
        difference = table.estimate(setup, key, control)
        sign = direction(difference)
        is_overall = key == overall_key
        if difference is None or (sign == 0 and not is_overall):
            continue
        fields = {"cause": cause, "setup": str(setup), "segment": key.segment, "sign": sign}
        if difference.low == difference.high == 0:
            text = "For {setup}, {cause} made no difference: the fit found no gain there, or no hit changed."
            yield Note("no_effect", text, **fields)
            continue
        text = "For {setup}, {cause} {effect}: {change}." if is_overall else "  On {cases}, {cause} {effect}: {change}."
        change = _change(table, setup, key, control)
        yield Note("effect", text, cases=segment_name(key.segment), effect=EFFECTS[sign], change=change, **fields)


def _change(table: MetricTable, setup: Setup, key: Key, rival: Setup) -> str:
    difference = table.estimate(setup, key, rival)
    if difference is None:
        return f"{key.metric} was not measured for both"
    text = f"{key.metric} {difference_text(difference)}"
    relative = relative_change(difference, base=table.estimate(rival, key))
    return text if relative is None else f"{text}, or {relative:+.1%}"
