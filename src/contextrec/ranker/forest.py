"""Boosted trees as plain arrays. Serving them needs no boosting library, and storing them needs no pickle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from contextrec.core.stored import stored
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.trees import tree_contributions, tree_sums

HEAD_START_POWER, LEAST_RELATIVE_SCORE = 2, 0.02
TYPICAL_RELATIVE_SCORE = np.array([0.3], np.float32)  # of a candidate


@stored("ranker/forest")
@dataclass(frozen=True)
class Forest:
    """Complete binary trees of one depth, laid out as `kernels/trees.py` takes them."""

    feature_names: list[str]
    split_features: Ints
    thresholds: Floats
    values: Floats
    """For a leaf its output, and for an inner node the mean output of the training cases below it."""
    depth: int
    head_start: str | None = None
    """A relative score whose logarithm the trees add to. It keeps a finer order than their steps could."""

    @classmethod
    def of_lightgbm(cls, dump: dict[str, Any], feature_names: list[str], depth: int) -> "Forest":
        """Convert the result of LightGBM's `dump_model`. Its trees must be no deeper than `depth`."""
        trees, inner_nodes = len(dump["tree_info"]), 2**depth - 1
        forest = cls(
            feature_names,
            split_features=np.zeros((trees, inner_nodes), np.uint32),
            thresholds=np.full((trees, inner_nodes), np.inf, np.float32),
            values=np.zeros((trees, 2 * inner_nodes + 1), np.float32),
            depth=depth,
        )
        for tree, description in enumerate(dump["tree_info"]):
            forest._fill(tree, 0, description["tree_structure"])
        return forest

    def _fill(self, tree: int, node: int, description: dict[str, Any]) -> None:
        if "split_feature" not in description:
            # Below a leaf that is not at full depth, every case goes left and keeps the leaf's value.
            while node < self.values.shape[1]:
                self.values[tree, node] = description["leaf_value"]
                node = 2 * node + 1
            return
        self.split_features[tree, node] = description["split_feature"]
        self.thresholds[tree, node] = _rounded_down(description["threshold"])
        self.values[tree, node] = description["internal_value"]
        self._fill(tree, 2 * node + 1, description["left_child"])
        self._fill(tree, 2 * node + 2, description["right_child"])

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def joined(cls, parts: Sequence["Forest"]) -> "Forest":
        """Return the trees of all parts, which share their features and depth, with the first's head start."""
        return replace(
            parts[0],
            split_features=np.vstack([part.split_features for part in parts]),
            thresholds=np.vstack([part.thresholds for part in parts]),
            values=np.vstack([part.values for part in parts]),
        )

    def sums(self, features: Floats) -> Floats:
        """Return the sum over the trees for each column of features x cases."""
        sums = tree_sums(features, self.split_features, self.thresholds, self.values)
        if self.head_start is not None:
            sums += head_start(features[self.feature_names.index(self.head_start)])
        return sums

    def contributions(self, features: Floats) -> Floats:
        """Return cases x features: how much each feature moved the sum away from that of an average case."""
        contributions = tree_contributions(features, self.split_features, self.thresholds, self.values, self.depth)
        if self.head_start is not None:
            place = self.feature_names.index(self.head_start)
            contributions[:, place] += head_start(features[place]) - head_start(TYPICAL_RELATIVE_SCORE)
        return contributions


def head_start(relative_scores: Floats) -> Floats:
    """Return the log odds that candidates start from, given their scores against the query's best."""
    return np.asarray(HEAD_START_POWER * np.log(np.maximum(relative_scores, 0) + LEAST_RELATIVE_SCORE))


def _rounded_down(threshold: float) -> np.float32:
    """The float32 that divides float32 features exactly as the threshold does."""
    rounded = np.float32(min(threshold, 3e38))
    return rounded if float(rounded) <= threshold else np.nextafter(rounded, np.float32(-np.inf))
