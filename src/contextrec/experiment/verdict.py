"""What the users of an experiment's variants show, in plain words."""

import math
from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

from contextrec.core.notes import Note, counted, some
from contextrec.experiment.sequential import Sample, growth_needed, is_split_off, lift_estimate, ratio_score

ALPHA = 0.05
SPLIT_ALPHA = 0.001  # a false alarm withholds the verdict, so it must be rare
# The data that a verdict needs is planned for the lift that is seen, within these limits. A smaller one would need
# traffic without end, and a larger one that is not yet significant is most likely chance.
SMALLEST_PLANNED_LIFT = 0.05
LARGEST_PLANNED_LIFT = 0.5


class Verdict(NamedTuple):
    """The state of an experiment at one look."""

    text: Note
    winner: str | None = None
    split_is_off: bool = False
    users_needed: int | None = None
    """About how many more users a verdict needs, if that can be told."""


def pair_alpha(variants: int) -> float:
    """Return the error rate of one comparison, such that those of all pairs of variants add up to `ALPHA`."""
    return ALPHA / max(1, math.comb(variants, 2))


def differences(samples: Mapping[str, Sample]) -> list[tuple[str, str]]:
    """Return each pair of variants that clearly differ, with the better one first."""
    alpha = pair_alpha(len(samples))
    with_users = [name for name, sample in samples.items() if sample.total_lists]
    pairs = []
    for base, other in combinations(with_users, 2):
        score = ratio_score(samples[base], samples[other])
        if score.rejects(alpha):
            pairs.append((other, base) if score.total > 0 else (base, other))
    return pairs


def judge(samples: Mapping[str, Sample], shares: Mapping[str, float], metric: str = "clicks") -> Verdict:
    """Return the verdict. A variant wins once it is clearly better than each of the others.

    Args:
        samples: The users of each variant.
        shares: The share of the users that each variant should have.
        metric: What the samples' successes are called.
    """
    if len(samples) == 1:
        return Verdict(Note("one_variant", "One model is served, so there is nothing to compare."))
    users = {name: int(sample.users.sum()) for name, sample in samples.items()}
    if is_split_off(list(users.values()), [shares[name] for name in users], SPLIT_ALPHA):
        return Verdict(_split_note(users, shares), split_is_off=True)
    if empty := [name for name, count in users.items() if not count]:
        text = "No verdict yet: no user has had a list from {names}. Only requests with a user or a session count."
        return Verdict(Note("no_users", text, names=some(empty)))
    if not any(sample.total_successes for sample in samples.values()):
        text = "No verdict yet: no user has clicked. Send each click as an event, with the list_id of its list."
        return Verdict(Note("no_clicks", text))

    leader, *others = sorted(samples, key=lambda name: -samples[name].rate)
    beaten = [worse for better, worse in differences(samples) if better == leader]
    unbeaten = [name for name in others if name not in beaten]
    alpha = pair_alpha(len(samples))
    if not unbeaten:
        lead = _lead(samples, leader, others[0], metric, alpha)
        return Verdict(Note("winner", "{leader} wins. {lead}", leader=leader, lead=lead), winner=leader)

    runner_up = unbeaten[0]
    seen_lift = samples[leader].rate / samples[runner_up].rate - 1 if samples[runner_up].rate else math.inf
    lift = min(max(seen_lift, SMALLEST_PLANNED_LIFT), LARGEST_PLANNED_LIFT)
    growth = growth_needed(samples[runner_up], samples[leader], lift, alpha)
    needed = _rounded_up(sum(users.values()) * (growth - 1))
    text = "No winner yet. {lead} Chance can explain that. A true lift of {lift:.0%} needs about {users} to show."
    lead = _lead(samples, leader, runner_up, metric, alpha)
    note = Note("no_winner_yet", text, lead=lead, lift=lift, users=counted(needed, "more user"))
    if beaten:
        note = note.within("{note} Clearly behind {leader}: {beaten}.", leader=leader, beaten=some(beaten))
    return Verdict(note, users_needed=needed)


def _lead(samples: Mapping[str, Sample], leader: str, runner_up: str, metric: str, alpha: float) -> Note:
    """A sentence on how far one variant is ahead of another."""
    names = {"leader": leader, "runner_up": runner_up, "metric": metric}
    if not samples[runner_up].rate:
        return Note("lead", "{leader} has {metric}, and {runner_up} has none.", **names)
    lift = lift_estimate(samples[runner_up], samples[leader], alpha)
    interval = f"{lift.low:+.0%} or more" if lift.high is None else f"{lift.low:+.0%} to {lift.high:+.0%}"
    text = "{leader} gets {lift:.0%} more {metric} per list than {runner_up} ({interval})."
    return Note("lead", text, lift=lift.value, interval=interval, **names)


def _split_note(users: Mapping[str, int], shares: Mapping[str, float]) -> Note:
    total = sum(users.values())
    parts = [f"{name} has {count / total:.1%} in place of {shares[name]:.1%}" for name, count in users.items()]
    text = (
        "No verdict, since the traffic split is off: of {users}, {parts}. Look for requests that fail or are dropped "
        "for one variant, and then begin a new experiment."
    )
    return Note("split_is_off", text, users=counted(total, "user"), parts=", ".join(parts))


def _rounded_up(number: float) -> int:
    """To two significant digits, which is more than such a plan is worth."""
    whole = max(1, math.ceil(number))
    step = int(10 ** max(0, len(str(whole)) - 2))
    return math.ceil(whole / step) * step
