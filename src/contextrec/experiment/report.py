"""The report on an experiment, as `GET /experiment` and `contextrec experiment` give it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection

from contextrec.core.errors import SettingError
from contextrec.core.notes import Note, counted
from contextrec.experiment import sequential
from contextrec.experiment.sequential import Estimate, Sample
from contextrec.experiment.verdict import ALPHA, differences, judge, pair_alpha
from contextrec.live import counts
from contextrec.live.counts import Experiment, UserGroup


@dataclass(frozen=True)
class ScenarioCounts:
    """The counts of one scenario of a variant."""

    scenario: str
    lists: int
    clicks: int
    conversions: int


@dataclass(frozen=True)
class VariantReport:
    """One variant. Its counts cover all of its lists; its rates, those of the `users` whom the test compares.

    The rates are per list, and the lifts are against the first variant. Each is None until it can be worked out.
    """

    variant: str
    share: float
    users: int
    lists: int
    clicks: int
    conversions: int
    click_rate: Estimate | None
    conversion_rate: Estimate | None
    lift: Estimate | None
    conversion_lift: Estimate | None
    scenarios: list[ScenarioCounts]


@dataclass(frozen=True)
class Report:
    """An experiment at one look. `winner` is None until the evidence is clear."""

    experiment: int
    started: str
    ended: str | None
    variants: list[VariantReport]
    winner: str | None
    verdict: str
    split_is_off: bool
    users_needed: int | None
    notes: list[str]


@dataclass(frozen=True)
class DayCounts:
    """The lists of one day in UTC, with the events that they led to on that day or later."""

    day: str
    experiment: int
    variant: str
    scenario: str
    lists: int
    clicks: int
    conversions: int


def report_on(connection: Connection, number: int | None = None) -> Report:
    """Return the report on an experiment, by default on the latest.

    Raises:
        SettingError: There is no such experiment.
    """
    experiment = checked_experiment(connection, number)
    groups = counts.user_groups(connection, experiment)
    clicks = {name: _sample(groups, name, "clicks") for name in experiment.shares}
    conversions = {name: _sample(groups, name, "conversions") for name in experiment.shares}
    totals = counts.totals(connection, experiment)
    variants = []
    for name, share in experiment.shares.items():
        scenarios = [ScenarioCounts(*row[1:]) for row in totals if row.variant == name]
        variant = VariantReport(
            variant=name,
            share=share,
            users=int(clicks[name].users.sum()),
            lists=sum(scenario.lists for scenario in scenarios),
            clicks=sum(scenario.clicks for scenario in scenarios),
            conversions=sum(scenario.conversions for scenario in scenarios),
            click_rate=_rate(clicks[name]),
            conversion_rate=_rate(conversions[name]),
            lift=_lift(clicks, name),
            conversion_lift=_lift(conversions, name),
            scenarios=scenarios,
        )
        variants.append(variant)

    notes = _notes_on_users(groups, all_lists=sum(variant.lists for variant in variants))
    if any(group.conversions for group in groups) and not any(group.clicks for group in groups):
        verdict = judge(conversions, experiment.shares, "conversions")  # the application reports no clicks
    else:
        verdict = judge(clicks, experiment.shares, "clicks")
        for better, worse in [] if verdict.split_is_off else differences(conversions):
            text = "{better} gets clearly more conversions per list than {worse}."
            notes.append(Note("conversions_differ", text, better=better, worse=worse))
    return Report(
        experiment=experiment.number,
        started=_iso_time(experiment.started),
        ended=None if experiment.ended is None else _iso_time(experiment.ended),
        variants=variants,
        winner=verdict.winner,
        verdict=verdict.text,
        split_is_off=verdict.split_is_off,
        users_needed=verdict.users_needed,
        notes=list(notes),
    )


def counts_by_day(connection: Connection, days: int) -> list[DayCounts]:
    """Return the counts of all experiments on the latest `days` days, the oldest first."""
    rows = counts.days_since(connection, counts.today() - days + 1)
    return [DayCounts(counts.date_of(row.day).isoformat(), *row[1:]) for row in rows]


def checked_experiment(connection: Connection, number: int | None = None) -> Experiment:
    """Return an experiment, by default the latest.

    Raises:
        SettingError: There is no such experiment.
    """
    latest = counts.latest_experiment(connection)
    if latest is None:
        raise SettingError("No lists have been counted in this store. Serve the model first.", code="no_experiment")
    if number is None:
        return latest
    experiment = counts.find_experiment(connection, number) if 1 <= number <= latest.number else None
    if experiment is None:
        text = "There is no experiment {number}. Give 1 to {latest}."
        raise SettingError(text, "number", code="no_experiment", number=number, latest=latest.number)
    return experiment


def _sample(groups: Sequence[UserGroup], variant: str, metric: counts.Metric) -> Sample:
    own = [group for group in groups if group.variant == variant]
    return Sample.of(
        lists=[group.lists for group in own],
        successes=[getattr(group, metric) for group in own],
        users=[group.users for group in own],
    )


def _rate(sample: Sample) -> Estimate | None:
    return sequential.rate_estimate(sample, ALPHA) if sample.total_lists else None


def _lift(samples: Mapping[str, Sample], name: str) -> Estimate | None:
    first = next(iter(samples))
    if name == first or not samples[first].total_successes or not samples[name].total_lists:
        return None
    return sequential.lift_estimate(samples[first], samples[name], pair_alpha(len(samples)))


def _notes_on_users(groups: Sequence[UserGroup], all_lists: int) -> list[Note]:
    notes = []
    if left_out := all_lists - sum(group.lists * group.users for group in groups):
        text = (
            "The rates leave out {lists}: those with no user or session, those that not every variant can give, "
            "and those older than {days} days."
        )
        notes.append(Note("lists_left_out", text, lists=counted(left_out, "list"), days=counts.USER_DAYS))
    if heavy := sum(group.users for group in groups if group.lists > sequential.MAX_LISTS_OF_USER):
        text = "The rates weigh no user as more than {most} lists. That concerns {users}."
        notes.append(Note("heavy_users", text, most=sequential.MAX_LISTS_OF_USER, users=counted(heavy, "user")))
    return notes


def _iso_time(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="seconds")
