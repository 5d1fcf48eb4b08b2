"""Which events are held out, and which of them count. A new kind of split is one more entry in `SPLITS`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import Note, counted, unknown
from contextrec.data import splits
from contextrec.data.dataset import Dataset
from contextrec.data.splits import Split
from contextrec.evaluation.ordered_splits import after_training, of_whole_orders
from contextrec.evaluation.scenarios import Scenario
from contextrec.kernels.jit import Flags
from contextrec.kernels.sparse import find
from contextrec.metrics.cases import Cases
from contextrec.metrics.lists import Key

MIN_USERS_FOR_TIME_SPLIT = 100
MIN_EVENTS_FOR_ONE_SPLIT = 20_000
MAX_FOLDS = 100
MAX_REPEATS = 1000
HOME = Scenario()
PAPER_METRIC_NAMES = {"sampled_recall": "recall", "recall": "catalogue_recall"}


class SplitKind(NamedTuple):
    """One way to hold events out."""

    make: Callable[[Dataset, "Protocol", int], Iterable[Split]]
    """From the data, the protocol and a seed to the splits of one repeat."""
    description: str
    """A template, which may use `{share}` and `{folds}`."""
    default_share: float
    chronological: bool = False
    """Such a split needs no seed. For `home` only it keeps timestamps, since a random one mixes past and future."""
    leak: str | None = None
    """What the training side knows of the time after a held-out event."""
    folded: bool = False
    """Whether one repeat is several splits, which test every event once."""
    whole_users: bool = False
    """Whether only the held-out users can be tested."""
    whole_items: bool = False
    """Whether new and known items are measured apart."""
    as_in_paper: bool = False
    """Whether only top ratings are relevant, and `recall` means the paper's sampled recall."""


def _probe(data: Dataset, protocol: "Protocol", seed: int) -> Iterator[Split]:
    yield splits.probe(data, protocol.share, seed, repeats=protocol.parts_repeats)


def _random(data: Dataset, protocol: "Protocol", seed: int) -> Iterator[Split]:
    yield splits.by_share(data, protocol.share, seed, repeats=protocol.parts_repeats)


def _kfold(data: Dataset, protocol: "Protocol", seed: int) -> Iterator[Split]:
    yield from splits.folds(data, protocol.folds, seed, repeats=protocol.parts_repeats)


def _time(data: Dataset, protocol: "Protocol", seed: int) -> Iterator[Split]:
    yield splits.by_time(data, protocol.share)


def _last(data: Dataset, protocol: "Protocol", seed: int) -> Iterator[Split]:
    yield splits.last(data)


def _users(data: Dataset, protocol: "Protocol", seed: int) -> Iterator[Split]:
    yield splits.by_user(data, protocol.share, seed)


def _items(data: Dataset, protocol: "Protocol", seed: int) -> Iterator[Split]:
    yield splits.by_item(data, protocol.share, seed, repeats=protocol.parts_repeats)


OWN_FUTURE = "what the same user and others did later"
OTHERS_FUTURE = "what other users did later"
SPLITS = {
    "probe": SplitKind(
        _probe,
        "the paper's probe, {share} of all ratings; "
        "its top ratings are the cases, and recall@N ranks each among 1,000 unrated items",
        default_share=splits.PROBE_SHARE,
        leak=OWN_FUTURE,
        as_in_paper=True,
    ),
    "random": SplitKind(_random, "random, {share} of each user's items", default_share=0.2, leak=OWN_FUTURE),
    "kfold": SplitKind(
        _kfold, "kfold, each user's items in {folds} folds", default_share=0.2, leak=OWN_FUTURE, folded=True
    ),
    "time": SplitKind(_time, "time, the latest {share} of the events", default_share=0.1, chronological=True),
    "last": SplitKind(
        _last, "last, each user's last event or order", default_share=1, chronological=True, leak=OTHERS_FUTURE
    ),
    "users": SplitKind(
        _users, "users, {share} of them held out whole", default_share=0.2, leak=OTHERS_FUTURE, whole_users=True
    ),
    "items": SplitKind(
        _items,
        "items, {share} of them held out whole, and {share} of each user's other items",
        default_share=0.1,
        leak=OWN_FUTURE,
        whole_items=True,
    ),
}


@dataclass(frozen=True)
class Protocol:
    """A kind of split with its settings."""

    name: str
    kind: SplitKind
    share: float
    repeats: int = 1
    scenario: Scenario = HOME
    parts_repeats: bool = False
    """Whether a random split may put the events of one user and item on both sides. `splits` decides that."""

    @classmethod
    def named(
        cls, name: str, *, share: float | None = None, folds: int = 5, repeats: int = 1, scenario: Scenario = HOME
    ) -> "Protocol":
        """Return the protocol for one of `SPLITS`. The options are those of `evaluate`.

        Raises:
            SettingError: The name is unknown, a number is out of range, or the split does not suit the scenario.
        """
        if not isinstance(name, str) or name not in SPLITS:
            raise SettingError(unknown("split", name, SPLITS), "split")
        _check_sizes(share, folds)
        _check_repeats(repeats)
        if name == "last" and share is not None:
            text = "The last split holds out one step of each user, so it takes no {--test-share}."
            raise SettingError(text, "test_share", code="bad_test_share")
        kind = SPLITS[name]
        if kind.whole_items and scenario.name != "home":
            text = "The items split measures home lists. Leave out {--scenario}, or choose another {--split}."
            raise SettingError(text, "split", code="split_needs_home")
        if kind.folded:
            share = 1 / folds
        if kind.chronological:
            repeats = 1  # there is only one such split
        return cls(name, kind, share or kind.default_share, repeats=int(repeats), scenario=scenario)

    @classmethod
    def given(cls, split: Split, *, repeats: int = 1, scenario: Scenario = HOME) -> "Protocol":
        """Return the protocol that tests on the user's own split. Its repeats differ only in the seed of the fit."""
        _check_repeats(repeats)
        if scenario.in_steps:
            split = after_training(split)
        kind = SplitKind(lambda data, protocol, seed: [split], "the test table that was given", default_share=1)
        return cls("given", kind, share=1, repeats=int(repeats), scenario=scenario)

    @property
    def folds(self) -> int:
        """The number of splits in one repeat."""
        return round(1 / self.share) if self.kind.folded else 1

    @property
    def runs(self) -> int:
        """The number of splits in all."""
        return self.repeats * self.folds

    def splits(self, data: Dataset, seed: int) -> Iterator[tuple[Split, int]]:
        """Yield each split with its seed."""
        if self.scenario.name == "home" and not self.kind.chronological:
            data = data.without_time()
        is_random = self.kind.leak == OWN_FUTURE
        by_order = is_random and self.scenario.in_steps and data.order is not None
        protocol = replace(self, parts_repeats=by_order or self.scenario.counts_seen(data))
        for split_seed in range(seed, seed + self.repeats):
            make = partial(protocol._splits_of_one_repeat, seed=split_seed)
            for split in of_whole_orders(data, make) if by_order else make(data):
                yield split, split_seed

    def _splits_of_one_repeat(self, data: Dataset, seed: int) -> Iterable[Split]:
        return self.kind.make(data, self, seed)

    def testable(self, split: Split, seed: int, notes: list[Note]) -> tuple[Split, Cases]:
        """Return a split with its cases. It loses the test events whose pair is in training, unless those count.

        Raises:
            DataError: Nothing is left to train on or to test.
        """
        train, test = split
        if not len(train):
            text = "The {split} split leaves nothing to train on. Try another {--split} or {--test-share}."
            raise DataError(text, code="nothing_to_train_on", split=self.name)
        # A step that is no case is still a part of the later steps' histories.
        if not self.scenario.in_steps and not self.scenario.counts_seen(train):
            test = _without_seen(split, notes)
        split, relevant = Split(train, test), self.relevant(test)
        has_events = len(test) > 0 if self.scenario.in_steps else relevant.any()
        cases = self.scenario.cases(split, seed, relevant) if has_events else None
        if not cases:
            text = (
                "The {split} split leaves nothing to test: it holds out {events}, and none is relevant to {scenario} "
                "lists. Try another {--split} or {--test-share}."
            )
            events = counted(len(test), "event")
            raise DataError(text, code="nothing_to_test", split=self.name, events=events, scenario=self.scenario.name)
        return split, cases

    def relevant(self, test: Dataset) -> Flags:
        """Return which test events a list should find."""
        if self.kind.as_in_paper and test.feedback.rated:
            return test.value >= test.feedback.high
        return test.positive

    def reported(self, key: Key) -> Key:
        """Return a metric's key with the name that it has under this protocol."""
        if self.kind.as_in_paper:
            return key._replace(name=PAPER_METRIC_NAMES.get(key.name, key.name))
        return key

    def notes(self) -> list[Note]:
        """Return the notes that say what is held out and, where order or time matters, what the split lets leak."""
        split = Note("split", self.kind.description, share=f"{100 * self.share:.3g}%", folds=self.folds)
        template = "Split: {note}; {repeats} repeats." if self.repeats > 1 else "Split: {note}."
        notes = [split.within(template, split=self.name, repeats=self.repeats)]
        if self.kind.leak and (self.scenario.name != "home" or self.kind.chronological):
            text = (
                "This split lets the future leak: the models are fitted on {leak}, so live results may be lower. "
                "With timestamps, {--split:time} has no such leak."
            )
            notes.append(Note("future_leaks", text, leak=self.kind.leak))
        return notes


def default_split(data: Dataset, scenario: Scenario = HOME, *, allow_time: bool) -> str:
    """Return the name of the split that suits the data and the scenario.

    Time is the fairest, if enough users act on both sides. Little data needs every event tested once. `next` takes
    the split of its literature.

    Args:
        data: The events.
        scenario: What is measured.
        allow_time: Whether a chronological split may be chosen. `trending` gets one in any case.
    """
    if scenario.name == "trending":
        return "time"
    if scenario.in_steps:
        return _default_for_steps(data, scenario) if allow_time else "users"
    if allow_time and data.clock() is not None:
        train, test = splits.by_time(data, SPLITS["time"].default_share)
        users_on_both_sides = np.intersect1d(train.user, test.user[test.positive])
        if len(users_on_both_sides) >= MIN_USERS_FOR_TIME_SPLIT:
            return "time"
    if allow_time and scenario.name == "again" and data.is_ordered:
        return "last"
    return "kfold" if len(data) < MIN_EVENTS_FOR_ONE_SPLIT else "random"


def _default_for_steps(data: Dataset, scenario: Scenario) -> str:
    """`last` needs users who come back. A model never knows the visit of a guest, so those are held out whole."""
    comes_back = data.timeline.step_counts > 1
    if data.guests is not None:
        comes_back &= ~data.guests
    most_come_back = comes_back[data.user].mean() >= 0.5
    if scenario.name == "next" and most_come_back:
        return "last"
    if data.clock() is not None:
        _, test = splits.by_time(data, SPLITS["time"].default_share)
        if len(np.unique(test.user)) >= MIN_USERS_FOR_TIME_SPLIT:
            return "time"
    return "last" if most_come_back else "users"


def _check_sizes(share: float | None, folds: int) -> None:
    if share is not None and not (isinstance(share, float) and 0 < share < 1):
        text = "The test share is {share}. Give a share above 0 and below 1."
        raise SettingError(text, "test_share", code="bad_test_share", share=share)
    if folds not in range(2, MAX_FOLDS + 1):
        text = "{--folds} is {folds!r}. Give 2 to {most}."
        raise SettingError(text, "folds", code="bad_folds", folds=folds, most=MAX_FOLDS)


def _check_repeats(repeats: int) -> None:
    if repeats not in range(1, MAX_REPEATS + 1):
        text = "{--repeats} is {repeats!r}. Give 1 to {most}."
        raise SettingError(text, "repeats", code="bad_repeats", repeats=repeats, most=MAX_REPEATS)


def _without_seen(split: Split, notes: list[Note]) -> Dataset:
    train, test = split
    seen = find(train.pairs[0], test.user, test.item) >= 0
    if not seen.any():
        return test
    text = "Left out {events} on items that the user already had ({--include-seen:True} keeps them)."
    notes.append(Note("seen_left_out", text, events=counted(int(seen.sum()), "test event")))
    if seen.all():
        text = (
            "Every test event is on an item that its user has in training. Pass {--include-seen:True} to test repeats."
        )
        raise DataError(text, code="only_repeats")
    return test.take(~seen)
