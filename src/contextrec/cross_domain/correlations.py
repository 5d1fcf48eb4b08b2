"""How alike two domains are: `cor(d, t)` of the slides."""

from collections.abc import Mapping

import numpy as np

from contextrec.core.errors import DataError
from contextrec.cross_domain.remotes import Reply
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Floats

NEEDS = {"content": "terms", "ratings": "sums"}


def by_content(terms: Mapping[str, Reply]) -> Floats:
    """The cosine of the domains' tf-idf vectors, where a word's idf is over the item texts of all of them."""
    if silent := [name for name, reply in terms.items() if "" not in reply.ids]:
        raise DataError(
            f"correlation=content needs item text, and {silent[0]} has none. "
            "Give it --items with text or titles; a remote takes that through its own contextrec node."
        )
    words = Vocabulary.of(*(reply.ids for reply in terms.values()))
    counts = np.array([reply.over(words).dense() for reply in terms.values()], np.float64)
    texts = sum(reply.table.dense()[1, reply.ids.index("")] for reply in terms.values())
    vectors = counts[:, 0] * np.log((texts + 1) / np.maximum(counts[:, 1].sum(axis=0), 1))
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return np.asarray(vectors @ vectors.T)


def by_ratings(sums: Mapping[str, Reply], shared_items: bool) -> Floats:
    """The mean cosine over pairs of different items, one from each domain.

    The sum over all pairs is the dot product of the domains' summed unit columns. Each item that both hold
    adds 1 to it, and is taken off again.
    """
    users = Vocabulary.of(*(reply.ids for reply in sums.values()))
    vectors = np.array([reply.over(users).dense()[0] for reply in sums.values()], np.float64)
    items = [set(reply.rows) for reply in sums.values()]
    sizes = np.array([len(held) for held in items], np.float64)
    same = np.array([[len(first & second) for second in items] for first in items]) if shared_items else np.diag(sizes)
    return np.asarray((vectors @ vectors.T - same) / np.maximum(np.outer(sizes, sizes) - same, 1))
