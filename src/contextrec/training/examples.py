"""Held-out cases as a ranker sees them: candidates, their features, and which of them were right."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.proposals import padded
from contextrec.kernels.select import top_rows
from contextrec.kernels.sparse import Sparse, find, stacked
from contextrec.kernels.threads import parallel_map, spans
from contextrec.metrics.cases import Cases
from contextrec.metrics.ranks import ndcg
from contextrec.ranker.features import UNKNOWN, FeatureSet
from contextrec.training.validation import AT

BLOCK_CELLS, LARGEST_BLOCK, LEAST_BLOCK = 2**23, 256, 8  # a source may score the whole catalogue for a block


@dataclass(frozen=True)
class Examples:
    """The candidates of many cases."""

    candidates: Sparse
    """Cases x items."""
    names: list[str]
    features: Floats
    """Features x candidates."""
    relevant: Flags
    """For each candidate."""
    wanted: Ints
    """Each case's number of relevant items, whether they are among its candidates or not."""
    user: Ints

    @classmethod
    def of(
        cls,
        features: FeatureSet,
        cases: Cases,
        *,
        negatives: float | None = None,
        seed: int = 0,
        for_trees: bool = True,
    ) -> "Examples":
        """Retrieve and describe each case's candidates.

        Args:
            features: The sources, which must not have seen the cases.
            cases: The queries with their relevant items.
            negatives: For training, the share of wrong candidates to keep. A case with no right one keeps none.
            seed: For the choice of those.
            for_trees: Otherwise only the features of `blend` and `context_factors` are kept.
        """

        def describe(span: tuple[int, int]) -> Examples:
            start, stop = span
            described = features.describe(cases.queries.between(start, stop))
            candidates, wanted = described.candidates, cases.relevant.between(start, stop)
            relevant = find(wanted, candidates.rows(), candidates.indices) >= 0
            names = [name for name in described.features if for_trees or _is_for_blend(name)]
            matrix = described.matrix(names)
            if negatives is not None:
                drawn = np.random.default_rng([seed, start]).random(len(relevant)) < negatives
                kept = (relevant | drawn) & (candidates.row_sums(relevant) > 0)[candidates.rows()]
                candidates, matrix, relevant = candidates.where(kept), matrix[:, kept], relevant[kept]
            return cls(candidates, names, matrix, relevant, wanted.lengths(), cases.user[start:stop])

        block = int(np.clip(BLOCK_CELLS // cases.relevant.width, LEAST_BLOCK, LARGEST_BLOCK))
        return cls.joined(parallel_map(describe, spans(len(cases), block)))

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        """Return the cases of all parts, with the features that the first has."""
        if len(parts) == 1:
            return parts[0]
        names = parts[0].names
        return cls(
            candidates=stacked([part.candidates for part in parts]),
            names=names,
            features=np.hstack([part.matrix(names) for part in parts]),
            relevant=np.concatenate([part.relevant for part in parts]),
            wanted=np.concatenate([part.wanted for part in parts]),
            user=np.concatenate([part.user for part in parts]),
        )

    def matrix(self, names: list[str]) -> Floats:
        """Return these features x the candidates. One that is lacking here is unknown throughout."""
        if names == self.names:
            return self.features
        unknown = np.full(len(self.relevant), UNKNOWN, np.float32)
        return np.stack([self.features[self.names.index(name)] if name in self.names else unknown for name in names])

    def blend(self, weights: dict[str, float]) -> Floats:
        """Return the candidates' scores under `SourceBlend` with these weights."""
        scores = np.zeros(len(self.relevant), np.float32)
        for name, weight in weights.items():
            if weight:
                scores += np.float32(weight) * self.features[self.names.index(f"{name}.relative")]
        return scores

    def context_factors(self, powers: dict[str, float]) -> Floats:
        """Return each candidate's factor under these powers of the re-ranker's terms."""
        factors = np.ones(len(self.relevant), np.float32)
        for name, power in powers.items():
            if power:
                factors *= self.features[self.names.index(f"context.{name}")] ** np.float32(power)
        return factors

    @property
    def useful_candidates(self) -> int:
        """The number of candidates in cases that have a right one."""
        return int(self.candidates.lengths()[self.candidates.row_sums(self.relevant) > 0].sum())

    def gains(self, scores: Floats) -> Floats:
        """Return each user's NDCG@10, with one score for each candidate."""
        filled, relevant, user = self._layout
        dense = np.full(filled.shape, np.nan, np.float32)
        dense[filled] = scores
        places, _ = top_rows(dense, AT)
        found = np.take_along_axis(relevant, places, axis=1) & (places >= 0)
        return np.bincount(user, ndcg(found, self.wanted, AT)) / np.bincount(user)

    @cached_property
    def _layout(self) -> tuple[Flags, Flags, Ints]:
        """Cases x places: where there is a candidate, and where a right one. And each case's user, numbered from 0."""
        items, relevant = padded(self.candidates.with_values(self.relevant), least_width=AT)
        _, user = np.unique(self.user, return_inverse=True)
        return items >= 0, relevant == 1, user


def _is_for_blend(feature: str) -> bool:
    return feature.endswith(".relative") or feature.startswith("context.")
