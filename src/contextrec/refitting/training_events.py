"""What a model was fitted on, in a form in which two models can be compared."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np
import polars as pl

from contextrec.data.dataset import Dataset, RawContext
from contextrec.data.event_log import NO_TIME
from contextrec.data.pooling import credible
from contextrec.data.vocabulary import Vocabulary
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.queries import listed_users

MOST_USERS = 50_000
"""Of a larger model, a sample of about so many is compared."""
PAIR = ["user", "item"]


@dataclass(frozen=True)
class TrainingEvents:
    """The events of a model's users, or of a sample of them.

    Attributes:
        fitted: The model.
        data: The events without their context, by user, and each user's oldest first.
        events: A row for each event of `data`: `user` and `item` as ids, `time`, `liked`, and `identified`, which
            is false for a guest among known users. A guest's id need not last from one export to the next.
    """

    fitted: FittedModel
    data: Dataset
    events: pl.DataFrame

    @classmethod
    def of(cls, fitted: FittedModel, *, share: float, erased: Collection[str]) -> "TrainingEvents":
        """Take the events out of a model.

        Args:
            fitted: The model.
            share: The share of users to take. They are drawn by their ids, so that every model gives the same ones.
            erased: Users to leave out.
        """
        ids = fitted.users.ids
        taken = [place for place, user in enumerate(ids) if user not in erased and draw(user) < share]
        users = np.array(taken, np.int64)
        log = fitted.events.of_users(users)
        no_context = RawContext([], table=np.zeros((1, 0), np.int32), traits=np.zeros((len(users), 0), np.int32))
        data = Dataset(
            users=Vocabulary([ids[user] for user in taken]),
            catalogue=fitted.catalogue,
            feedback=fitted.feedback,
            raw_context=no_context,
            **replace(log, situation=np.zeros(len(log), np.int32)).columns(),
        )
        events = pl.DataFrame(
            {
                "user": data.users.series.gather(data.user),
                "item": data.items.series.gather(data.item),
                "time": np.full(len(data), NO_TIME) if data.time is None else credible(data.time),
                "liked": data.positive,
                "identified": np.isin(users, listed_users(fitted))[data.user],
            }
        )
        return cls(fitted, data, events)

    @property
    def identified(self) -> pl.DataFrame:
        """The rows of `events` that can be looked for in another model."""
        return self.events.filter("identified")


def sampled_share(*models: FittedModel) -> float:
    """Return the share of users on which models are compared."""
    return min(1.0, MOST_USERS / max(len(model.users) for model in models))


def draw(user: str) -> float:
    """Return a number from 0 to 1 that looks random, and is always the same for an id."""
    return crc32(user.encode(errors="surrogatepass")) / 2**32
