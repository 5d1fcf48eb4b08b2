"""TopPop: the same list for everyone, by number of events."""

from dataclasses import dataclass

import numpy as np

from contextrec.data.corpus import Corpus
from contextrec.data.dataset import Dataset
from contextrec.data.histories import Batch
from contextrec.errors import counted
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.scores import add_scaled
from contextrec.models.base import Model, Remark, Scorer
from contextrec.settings import setting


@dataclass(frozen=True)
class SameForAll(Scorer):
    """One score an item. `counts` and `wording` say what it rests on."""

    scores: Floats
    counts: Ints
    noun: str
    wording: str
    source = "popular"

    def least_block(self) -> int:
        return 4

    def score(self, batch: Batch) -> Floats:
        return self.scores[None].repeat(batch.size, axis=0)

    def add_to(self, total: Floats, weight: float, batch: Batch) -> None:
        add_scaled(total, weight, self.scores[None])

    def remark(self, query: Batch, item: int) -> Remark | None:
        score, count = float(self.scores[item]), int(self.counts[item])
        text = self.wording.replace("COUNT", counted(count, self.noun)).replace("SCORE", f"{score:.1f}")
        return Remark(score, text) if count else None


@dataclass(frozen=True)
class TopPop(Model):
    """The score of an item is its number of events."""

    positive: bool = setting(False, "count only positive events")
    half_life: float | None = setting(None, "days after which an event counts half", above=True)
    distributes = True

    def fit(self, data: Corpus, seed: int) -> SameForAll:
        counts = data.item_likes if self.positive else data.item_events
        noun = "event" if not data.feedback.rated else "high rating" if self.positive else "rating"
        if self.half_life is None:
            return SameForAll(counts.astype(np.float32), counts, noun, "picked by others: COUNT")
        half_life = self.half_life

        def recent(part: Dataset) -> Floats:
            # The floor keeps old favourites in order among themselves.
            return np.bincount(
                part.item, (part.recency(half_life) + 1e-4) * (part.positive if self.positive else 1), len(part.items)
            )

        scores = data.total(recent).astype(np.float32)
        return SameForAll(scores, counts, noun, "picked by others: COUNT, recent ones counting most")
