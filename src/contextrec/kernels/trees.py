"""Sums of complete binary trees. Node n has the children 2n + 1 and 2n + 2, so walking a tree needs no branch."""

import numpy as np

from contextrec.kernels.jit import Floats, Ints, at, kernel
from contextrec.kernels.simd import descend_64

CHUNK = 256  # cases that walk a tree side by side


@kernel
def tree_sums(features: Floats, split_features: Ints, thresholds: Floats, values: Floats) -> Floats:
    """Return each case's sum over the trees.

    Args:
        features: Features x cases.
        split_features: Trees x inner nodes: the feature that each node tests.
        thresholds: Trees x inner nodes. A case goes right if its feature is above this. A node with infinity is a leaf.
        values: Trees x all nodes, of which there are under 256.
    """
    cases = features.shape[1]
    sums = np.zeros(cases, np.float32)
    chunk = np.zeros((len(features), CHUNK), np.float32)
    nodes = np.empty(CHUNK, np.uint8)
    for start in range(0, cases, CHUNK):
        size = min(CHUNK, cases - start)
        for feature in range(len(features)):
            for case in range(at(size)):
                chunk[feature, case] = features[feature, at(start) + case]
        for tree in range(len(values)):
            for case in range(CHUNK):
                nodes[case] = 0
            # A node comes after its parent, so one pass over the nodes takes every case to its leaf.
            for node in range(thresholds.shape[1]):
                threshold = thresholds[tree, node]
                if threshold != np.inf:
                    row = np.int64(split_features[tree, node]) * CHUNK
                    for case in range(0, size, 64):
                        descend_64(nodes, case, node, chunk, row + case, threshold)
            for case in range(at(size)):
                sums[at(start) + case] += values[tree, nodes[case]]
    return sums


@kernel
def tree_contributions(
    features: Floats, split_features: Ints, thresholds: Floats, values: Floats, depth: int
) -> Floats:
    """Return cases x features: how much each feature's tests changed the expected value on the way to the leaves.

    The other arguments are those of `tree_sums`, and `depth` is the most tests from a root to a leaf. A case's
    contributions and the roots' values add up to its sum.
    """
    contributions = np.zeros((features.shape[1], len(features)), np.float32)
    nodes = np.empty(features.shape[1], np.uint32)
    for tree in range(len(values)):
        for case in range(len(nodes)):
            nodes[case] = 0
        for _ in range(depth):
            for case in range(len(nodes)):  # the cases do not wait for each other, as the steps of one case do
                node = nodes[case]
                feature = split_features[tree, node]
                child = at(2 * node + 1 + (features[feature, case] > thresholds[tree, node]))
                contributions[case, feature] += values[tree, child] - values[tree, node]
                nodes[case] = child
    return contributions
