"""Sums of complete binary trees. Node n has the children 2n + 1 and 2n + 2, so walking a tree needs no branch."""

import numpy as np

from contextrec.kernels.jit import Floats, Ints, at, kernel

CHUNK = 128  # cases that walk a tree side by side, which hides the latency of each step


@kernel
def tree_sums(features: Floats, split_features: Ints, thresholds: Floats, values: Floats, depth: int) -> Floats:
    """Return each case's sum over the trees.

    Args:
        features: Features x cases.
        split_features: Trees x inner nodes: the feature that each node tests.
        thresholds: Trees x inner nodes. A case goes right if its feature is above this.
        values: Trees x all nodes, with the leaves last.
        depth: The number of tests from a root to a leaf.
    """
    cases = features.shape[1]
    sums = np.zeros(cases, np.float32)
    chunk = np.zeros(len(features) * CHUNK, np.float32)
    nodes = np.empty(CHUNK, np.uint32)
    for start in range(0, cases, CHUNK):
        size = min(CHUNK, cases - start)
        for feature in range(len(features)):
            for case in range(size):
                chunk[at(feature * CHUNK + case)] = features[feature, at(start + case)]
        for tree in range(len(values)):
            tested, threshold, value = split_features[tree], thresholds[tree], values[tree]
            for case in range(at(size)):
                nodes[case] = 1 + (chunk[at(tested[0]) * at(CHUNK) + case] > threshold[0])
            for _ in range(depth - 1):
                for case in range(at(size)):
                    node = nodes[case]
                    right = chunk[at(tested[node]) * at(CHUNK) + case] > threshold[node]
                    nodes[case] = 2 * node + 1 + right
            for case in range(at(size)):
                sums[at(start) + case] += value[nodes[case]]
    return sums


@kernel
def tree_contributions(
    features: Floats, split_features: Ints, thresholds: Floats, values: Floats, depth: int
) -> Floats:
    """Return cases x features: how much each feature's tests changed the expected value on the way to the leaves.

    The arguments are those of `tree_sums`. A case's contributions and the roots' values add up to its sum.
    """
    contributions = np.zeros((features.shape[1], len(features)), np.float32)
    for case in range(features.shape[1]):
        for tree in range(len(values)):
            node = 0
            for _ in range(depth):
                feature = split_features[tree, node]
                child = 2 * node + 1 + (features[feature, case] > thresholds[tree, node])
                contributions[case, feature] += values[tree, child] - values[tree, node]
                node = child
    return contributions
