"""Which events are held out, and which of them count."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import counted, unknown
from contextrec.data import splits
from contextrec.data.dataset import Dataset
from contextrec.data.splits import Split
from contextrec.kernels.jit import Flags
from contextrec.kernels.sparse import find

SHARES = {"probe": splits.PROBE_SHARE, "random": 0.2, "kfold": 0.2, "time": 0.1, "users": 0.2}
ENOUGH_USERS, SMALL = 100, 20_000


@dataclass(frozen=True)
class Protocol:
    name: str
    share: float
    repeats: int = 1
    include_seen: bool = False
    given: Split | None = None

    @classmethod
    def choose(
        cls, data: Dataset, name: str | None, share: float | None, folds: int, repeats: int, include_seen: bool
    ) -> "Protocol":
        name = name or _suited(data if repeats == 1 else data.without_time())
        if not isinstance(name, str) or name not in SHARES:
            raise SettingError(unknown("split", name, SHARES), "split")
        if share is not None and not (isinstance(share, float) and 0 < share < 1):
            raise SettingError(f"The test share is {share}. Give a share above 0 and below 1.", "test_share")
        if folds not in range(2, 101) or repeats not in range(1, 1001):
            raise SettingError(f"There are {folds} folds and {repeats} repeats. Give 2 to 100, and 1 to 1000.")
        repeats = 1 if name == "time" else repeats  # there is only one such split
        return cls(name, 1 / folds if name == "kfold" else share or SHARES[name], int(repeats), include_seen)

    @property
    def runs(self) -> int:
        return self.repeats * (round(1 / self.share) if self.name == "kfold" else 1)

    def splits(self, data: Dataset, seed: int) -> Iterator[tuple[Split, int]]:
        """Each split with its seed. Only a split by time keeps timestamps, since a random one mixes past and future."""
        timeless = data.without_time()
        for own in range(seed, seed + self.repeats):
            if self.given:
                yield self.given, own
            elif self.name == "kfold":
                yield from (
                    (split, own) for split in splits.folds(timeless, round(1 / self.share), own, self.include_seen)
                )
            elif self.name == "time":
                yield splits.by_time(data, self.share), own
            elif self.name == "users":
                yield splits.by_user(timeless, self.share, own), own
            else:
                hold_out = splits.probe if self.name == "probe" else splits.by_share
                yield hold_out(timeless, self.share, own, self.include_seen), own

    def testable(self, split: Split, notes: list[str]) -> Split:
        """Without the test events whose pair training has too, unless repeats are asked for."""
        train, test = split
        if not self.include_seen and (repeated := find(train.pairs[0], test.user, test.item) >= 0).any():
            notes.append(
                f"Left out {counted(int(repeated.sum()), 'test event')} on items that the user already had "
                "(--include-seen keeps them)."
            )
            if repeated.all():
                raise DataError(
                    "Every test event is on an item that its user has in training. Pass --include-seen to test repeats."
                )
            test = test.take(~repeated)
        if not len(train) or not self.relevant(test).any():
            lack = (
                "train on"
                if not len(train)
                else f"test: it holds out {counted(len(test), 'event')}, and none is relevant"
            )
            raise DataError(f"The {self.name} split leaves nothing to {lack}. Try another --split or --test-share.")
        return Split(train, test)

    def relevant(self, test: Dataset) -> Flags:
        """The paper tests only top ratings."""
        return test.value >= test.feedback.high if self.name == "probe" and test.feedback.rated else test.positive

    def __str__(self) -> str:
        share = f"{100 * self.share:.3g}%"
        text = {
            "given": "the test table that was given",
            "probe": (
                f"the paper's probe, {share} of all ratings; "
                "its top ratings are the cases, and recall@N ranks each among 1,000 unrated items"
            ),
            "random": f"random, {share} of each user's items",
            "kfold": f"kfold, each user's items in {round(1 / self.share)} folds",
            "time": f"time, the latest {share} of the events",
            "users": f"users, {share} of them held out whole",
        }[self.name]
        return f"Split: {text}" + (f"; {self.repeats} repeats." if self.repeats > 1 else ".")


def _suited(data: Dataset) -> str:
    """Time is the fairest, if enough users act on both sides. Little data needs every event tested once."""
    if data.clock() is not None:
        train, test = splits.by_time(data, SHARES["time"])
        if len(np.intersect1d(train.user, test.user[test.positive])) >= ENOUGH_USERS:
            return "time"
    return "kfold" if len(data) < SMALL else "random"
