"""The lists, clicks and conversions of each experiment, in the live store. Serving one model is an experiment too.

They are kept twice. `daily_counts` is small and names nobody, and stays for good. `user_counts` divides the same counts
by user, which tests and erasures need, and is kept for a limited time. Each function works within its caller's
transaction or snapshot.
"""

import hashlib
import json
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta
from functools import cache
from typing import Any, Literal, NamedTuple

import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from contextrec.live.database import insert
from contextrec.live.tables import credited, daily_counts, experiments, user_counts

CREDIT_DAYS = 30  # how long after a list an event is credited to it
USER_DAYS = 90  # how long a running experiment keeps counts by user
DAY_SECONDS = 86_400
FLUSH_SECONDS = 0.25  # how often a server writes its lists, and looks for a new experiment
CATCH_UP_SECONDS = 2 * FLUSH_SECONDS  # by when every server has done so

Metric = Literal["lists", "clicks", "conversions"]
METRICS: tuple[Metric, ...] = ("lists", "clicks", "conversions")

_ADDED = ("of_experiment", "of_day", "of_variant", "of_scenario", "amount")
_LAST_NUMBER = sql.select(sql.func.max(experiments.c.number))


class Experiment(NamedTuple):
    """A stretch of serving with the same variants and the same split."""

    number: int
    shares: dict[str, float]
    """By variant's name."""
    shuffle: int
    """Changes when the users are dealt out afresh."""
    secret: bytes
    """Signs its list ids, and keys its pseudonyms."""
    started: int
    """Milliseconds since 1970, as is `ended`."""
    ended: int | None

    def unit_of(self, user: str) -> int:
        """Return the pseudonym under which a user or a session is counted. It differs between experiments."""
        return self.keyed_hash(user, purpose=b"unit")

    def keyed_hash(self, text: str, *, purpose: bytes) -> int:
        """Return a 64-bit number for a text, which nobody can work out without this experiment's secret."""
        digest = hashlib.blake2b(text.encode(errors="replace"), key=self.secret, person=purpose, digest_size=8).digest()
        return int.from_bytes(digest, signed=True)


class ListKey(NamedTuple):
    """What a list, and each event that it leads to, is counted under."""

    experiment: int
    day: int
    """That of the list, in days since 1970."""
    unit: int | None
    """The user's pseudonym. None keeps the list out of the counts by user."""
    variant: str
    scenario: str


class CreditKey(NamedTuple):
    """What a credited event has in common with its retries."""

    day: int
    """That of its list."""
    experiment: int
    unit: int
    """The pseudonym of the event's user."""
    digest: int
    """Of its list id, its item and its type."""


class UserGroup(NamedTuple):
    """The users of a variant who have exactly these counts."""

    variant: str
    lists: int
    clicks: int
    conversions: int
    users: int


def today() -> int:
    """Return the day in UTC, in days since 1970."""
    return int(time.time() // DAY_SECONDS)


def date_of(day: int) -> date:
    """Return the date of a day since 1970."""
    return date(1970, 1, 1) + timedelta(days=day)


def all_experiments(connection: sql.Connection, *conditions: sql.ColumnElement[bool]) -> list[Experiment]:
    """Return the experiments that meet the conditions, the latest first."""
    columns = [column for column in experiments.c if column.name != "summary"]
    rows = connection.execute(sql.select(*columns).where(*conditions).order_by(experiments.c.number.desc()))
    return [
        Experiment(
            row.number, json.loads(row.definition), row.shuffle, bytes.fromhex(row.secret), row.started, row.ended
        )
        for row in rows
    ]


def find_experiment(connection: sql.Connection, number: int) -> Experiment | None:
    """Return the experiment with this number, if there is one."""
    return next(iter(all_experiments(connection, experiments.c.number == number)), None)


def latest_experiment(connection: sql.Connection) -> Experiment | None:
    """Return the experiment that is running, if the store was ever served."""
    return next(iter(all_experiments(connection, experiments.c.ended.is_(None))), None)


def successor(connection: sql.Connection, shares: Mapping[str, float], after: int) -> Experiment | None:
    """Return the latest experiment with these variants and shares, if its number is above `after`."""
    if connection.scalar(_LAST_NUMBER) == after:  # the usual case, and cheap, since servers keep asking
        return None
    later = all_experiments(connection, experiments.c.number > after)
    return next((experiment for experiment in later if experiment.shares == shares), None)


def begin(connection: sql.Connection, shares: Mapping[str, float], *, afresh: bool = False) -> Experiment:
    """Return the running experiment if it has these variants and shares. Otherwise end it, and begin one that has.

    Args:
        connection: A transaction.
        shares: By variant's name.
        afresh: Whether to begin a new experiment in any case, and to deal the users out afresh for it.
    """
    running = latest_experiment(connection)
    if running is not None and running.shares == shares and not afresh:
        return running
    now = int(time.time() * 1000)
    number, shuffle = (0, 0) if running is None else (running.number, running.shuffle)
    if afresh:
        shuffle += 1
    experiment = Experiment(number + 1, dict(shares), shuffle, secrets.token_bytes(32), started=now, ended=None)
    connection.execute(experiments.update().where(experiments.c.number == number).values(ended=now))
    connection.execute(
        experiments.insert().values(
            number=experiment.number,
            definition=json.dumps(experiment.shares),
            shuffle=shuffle,
            secret=experiment.secret.hex(),
            started=now,
        )
    )
    return experiment


def add(connection: sql.Connection, metric: Metric, amounts: Mapping[ListKey, int]) -> None:
    """Add to one of the counts."""
    daily: Counter[tuple[int, int, str, str]] = Counter()
    units: defaultdict[tuple[int, int, str, str, int], list[int]] = defaultdict(list)
    for (experiment, day, unit, variant, scenario), amount in amounts.items():
        daily[experiment, day, variant, scenario] += amount
        if unit is not None:
            units[experiment, day, variant, scenario, amount].append(unit)

    dialect = connection.dialect.name
    for key, amount in daily.items():
        parameters = dict(zip(_ADDED, (*key, amount), strict=True))
        connection.execute(_addition(dialect, daily_counts, metric), parameters)
    # Most users of a batch differ in nothing but their pseudonym, so they take one statement. A statement for each
    # would cost the threads that answer requests a handover of the interpreter's lock each time.
    for values, members in units.items():
        parameters = dict(zip(_ADDED, values, strict=True))
        connection.execute(_addition(dialect, user_counts, metric), {**parameters, "units": json.dumps(members)})


@cache
def _addition(dialect: str, table: sql.Table, metric: Metric) -> sql.Insert:
    """The statement that adds to a count. It takes `_ADDED`, and for the counts by user a JSON array of `units`."""
    names = ["experiment", "day", "variant", "scenario", metric]
    values: list[Any] = [
        sql.bindparam(parameter, type_=table.c[name].type) for parameter, name in zip(_ADDED, names, strict=True)
    ]
    if table is user_counts:
        units = sql.bindparam("units", type_=sql.Text)
        if dialect == "sqlite":
            elements = sql.func.json_each(units)
        else:
            elements = sql.func.json_array_elements_text(sql.cast(units, sql.JSON))
        names.append("unit")
        values.append(sql.cast(elements.table_valued("value").c.value, sql.BigInteger))
    rows = sql.select(*values).where(sql.true())  # without a WHERE, SQLite takes the ON of ON CONFLICT for a join's
    statement = (sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)).from_select(names, rows)
    added = table.c[metric] + statement.excluded[metric]
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_={metric: added})


def record_credit(connection: sql.Connection, keys: Collection[CreditKey]) -> list[CreditKey]:
    """Record that these events are credited, and return those that were not before."""
    if not keys:
        return []
    statement = insert(connection, credited).on_conflict_do_nothing().returning(credited)
    return [CreditKey._make(row) for row in connection.execute(statement, [key._asdict() for key in keys])]


def forget_old_credit(connection: sql.Connection) -> None:
    """Delete the records of credit whose lists can earn no more. A day is spared for hosts whose clocks are slow."""
    connection.execute(credited.delete().where(credited.c.day < today() - CREDIT_DAYS - 1))


def totals(connection: sql.Connection, experiment: Experiment) -> Sequence[Any]:
    """Return rows of `variant`, `scenario` and the three counts."""
    keys = daily_counts.c.variant, daily_counts.c.scenario
    query = sql.select(*keys, *_sums(daily_counts)).where(daily_counts.c.experiment == experiment.number)
    return connection.execute(query.group_by(*keys).order_by(*keys)).all()


def days_since(connection: sql.Connection, first_day: int) -> Sequence[Any]:
    """Return rows of `day`, `experiment`, `variant`, `scenario` and the three counts, in that order."""
    keys = [daily_counts.c[name] for name in ("day", "experiment", "variant", "scenario")]
    query = sql.select(*keys, *(daily_counts.c[metric] for metric in METRICS))
    return connection.execute(query.where(daily_counts.c.day >= first_day).order_by(*keys)).all()


def user_groups(connection: sql.Connection, experiment: Experiment) -> list[UserGroup]:
    """Return the counts of an experiment's users. One whose lists are not in the store is left out."""
    summary = connection.scalar(sql.select(experiments.c.summary).where(experiments.c.number == experiment.number))
    if summary is not None:
        return [UserGroup(*row) for row in json.loads(summary)]
    by_user = (
        sql.select(user_counts.c.variant, *_sums(user_counts))
        .where(user_counts.c.experiment == experiment.number)
        .group_by(user_counts.c.unit, user_counts.c.variant)
        .subquery()
    )
    query = sql.select(*by_user.c, sql.func.count()).where(by_user.c.lists > 0).group_by(*by_user.c)
    return [UserGroup._make(row) for row in connection.execute(query.order_by(*by_user.c))]


def _sums(table: sql.Table) -> list[sql.Label[int]]:
    return [sql.cast(sql.func.sum(table.c[metric]), sql.BigInteger).label(metric) for metric in METRICS]


def erase(connection: sql.Connection, users: Collection[str]) -> None:
    """Take all that is counted under these users or sessions out of the counts."""
    for experiment in all_experiments(connection):
        # Naming the days lets the primary key find the rows, with no second index to keep up.
        days = sql.select(daily_counts.c.day).where(daily_counts.c.experiment == experiment.number)
        units = [experiment.unit_of(user) for user in users]
        their_credit, their_counts = (
            table.delete().where(
                table.c.experiment == experiment.number, table.c.day.in_(days), table.c.unit.in_(units)
            )
            for table in (credited, user_counts)
        )
        connection.execute(their_credit)
        for row in connection.execute(their_counts.returning(user_counts)).mappings().all():
            same_day = [column == row[column.name] for column in daily_counts.primary_key]
            remaining = {metric: daily_counts.c[metric] - row[metric] for metric in METRICS}
            connection.execute(daily_counts.update().where(*same_day).values(remaining))


def to_summarize(connection: sql.Connection) -> list[Experiment]:
    """Return the experiments whose lists can earn no more credit, and which have no summary yet."""
    long_ago = (today() - CREDIT_DAYS) * DAY_SECONDS * 1000
    return all_experiments(connection, experiments.c.ended < long_ago, experiments.c.summary.is_(None))


def summarize(connection: sql.Connection, experiment: Experiment, groups: Sequence[UserGroup]) -> None:
    """Keep an experiment's `user_groups`, so that its report outlasts its counts by user."""
    unsummarized = experiments.update().where(
        experiments.c.number == experiment.number, experiments.c.summary.is_(None)
    )
    connection.execute(unsummarized.values(summary=json.dumps(groups)))


def expired_days(connection: sql.Connection) -> list[tuple[int, int]]:
    """Return each experiment and day whose counts by user are no longer needed."""
    is_old = experiments.c.ended.is_(None) & (daily_counts.c.day < today() - USER_DAYS)
    has_users = sql.exists().where(
        user_counts.c.experiment == daily_counts.c.experiment, user_counts.c.day == daily_counts.c.day
    )
    query = (
        sql.select(daily_counts.c.experiment, daily_counts.c.day)
        .join(experiments, experiments.c.number == daily_counts.c.experiment)
        .where(is_old | experiments.c.summary.is_not(None), has_users)
    )
    return [(experiment, day) for experiment, day in connection.execute(query.distinct())]


def forget_users(connection: sql.Connection, experiment: int, day: int) -> None:
    """Delete the counts by user of one day."""
    connection.execute(user_counts.delete().where(user_counts.c.experiment == experiment, user_counts.c.day == day))
