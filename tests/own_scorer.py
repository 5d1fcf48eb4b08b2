"""A user's own model, as the stored fixture `own-scorer.crec` was made with."""

from dataclasses import dataclass

import numpy as np

import contextrec as cr


@dataclass(frozen=True)
class Likes(cr.Scorer):
    shares: np.ndarray
    labels: tuple[str, ...]

    def score(self, batch):
        return np.tile(self.shares, (batch.size, 1))


@dataclass(frozen=True)
class BestLiked(cr.Model):
    damping: float = cr.setting(10.0, "events that every item starts with")

    def fit(self, data, seed):
        return Likes((data.item_likes / (data.item_events + self.damping)).astype(np.float32), ("a", "b"))
