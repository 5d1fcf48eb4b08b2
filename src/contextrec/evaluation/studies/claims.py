"""Judging a published claim, and showing the outcome in a terminal and in a report."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from contextrec.core.notes import Note, counted
from contextrec.evaluation.metric_table import MetricTable, Setup, interval
from contextrec.evaluation.report.charts import Badge, Tone
from contextrec.evaluation.report.page import Statement, Statements, Tile
from contextrec.evaluation.verdict import direction
from contextrec.metrics.estimates import Estimate
from contextrec.metrics.lists import Key


class Outcome(StrEnum):
    """What became of a claim, in the words that follow it."""

    HOLDS = "holds"
    IN_PART = "holds in part"
    NOT_SHOWN = "is not shown"
    FAILS = "does not hold"
    UNTESTED = "cannot be tested on this data"


class _Look(NamedTuple):
    badge: str
    tone: Tone
    meaning: str


LOOKS = {
    Outcome.HOLDS: _Look("holds", "good", "the results bear it out"),
    Outcome.IN_PART: _Look("holds in part", "neutral", "true of some of what it covers"),
    Outcome.NOT_SHOWN: _Look("not shown", "neutral", "the difference could be noise"),
    Outcome.FAILS: _Look("does not hold", "bad", "the results are clearly against it"),
    Outcome.UNTESTED: _Look("not tested", "neutral", "this data cannot test it"),
}


class Claim(NamedTuple):
    """A claim with its outcome."""

    text: str
    source: str
    """Where it is made, such as `Slide 31`."""
    outcome: Outcome
    evidence: str = ""

    def note(self) -> Note:
        """Return the claim as a line of a verdict."""
        text = "{claim}: {outcome}. {evidence}" if self.evidence else "{claim}: {outcome}."
        outcome = self.outcome.value
        return Note("claim", text, claim=self.text, outcome=outcome, evidence=self.evidence, source=self.source)


def judged(
    claim: str,
    source: str,
    table: MetricTable,
    *,
    setup: Setup,
    key: Key,
    rival: Setup,
    sign: int,
    strictly: bool = True,
) -> Claim:
    """Judge a claim by a paired difference.

    Args:
        claim: The claim in words.
        source: Where it is made.
        table: The metrics.
        setup: What the claim is about.
        key: The metric.
        rival: What the set-up is compared with.
        sign: The sign that the claim gives to `setup` less `rival`.
        strictly: If False, the claim is only that the difference does not have the other sign.
    """
    difference = table.estimate(setup, key, rival)
    if difference is None:
        return Claim(claim, source, Outcome.UNTESTED)
    found_sign = direction(difference)
    if found_sign == sign or (found_sign == 0 and not strictly):
        outcome = Outcome.HOLDS
    elif found_sign == 0:
        outcome = Outcome.NOT_SHOWN
    else:
        outcome = Outcome.FAILS
    return Claim(claim, source, outcome, evidence_of(difference, key))


def evidence_of(difference: Estimate, key: Key) -> str:
    """Return the sentence that gives a claim's difference."""
    return f"The difference in {key.metric} is {interval(difference, signed=True)}."


def headline(claims: Sequence[Claim], whose: str) -> str:
    """Return how many of the claims hold, in a sentence. `whose` is such as `the paper's`."""
    holding = sum(claim.outcome == Outcome.HOLDS for claim in claims)
    tested = sum(claim.outcome != Outcome.UNTESTED for claim in claims)
    of_all = f"of {whose} {counted(len(claims), 'claim')}"
    if tested < len(claims):
        return f"This data can test {tested} {of_all}, and bears out {holding or 'none'}."
    verb = "holds" if holding <= 1 else "hold"
    return f"{holding or 'None'} {of_all} {verb} here."


def tiles(claims: Sequence[Claim]) -> list[Tile]:
    """Return the number of claims with each outcome that occurs."""
    counts = Counter(claim.outcome for claim in claims)
    return [
        Tile(look.badge.capitalize(), str(counts[outcome]), look.meaning, look.tone)
        for outcome, look in LOOKS.items()
        if counts[outcome]
    ]


def listed(title: str, claims: Sequence[Claim]) -> Statements:
    """Return the claims for a report, each marked with its outcome."""
    statements = []
    for claim in claims:
        look = LOOKS[claim.outcome]
        detail = f"{claim.source}. {claim.evidence}" if claim.source else claim.evidence
        statements.append(Statement(f"{claim.text}.", Badge(look.badge, look.tone), detail))
    return Statements(title, statements)
