"""How alike two domains are: `cor(d, t)` of the slides."""

from collections.abc import Mapping

import numpy as np

from contextrec.core.errors import DataError
from contextrec.cross_domain.messages import Kind
from contextrec.cross_domain.replies import Reply
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Floats

KIND_NEEDED: dict[str, Kind] = {"content": "terms", "ratings": "sums"}


def by_content(terms: Mapping[str, Reply]) -> Floats:
    """Return the cosines of the domains' tf-idf vectors, where a word's idf is over the item texts of all of them.

    Raises:
        DataError: A domain has no item text.
    """
    text_count = np.float32(0)
    for name, reply in terms.items():
        if "" not in reply.ids:  # the empty word counts the texts
            raise DataError(
                "correlation=content needs item text, and {domain} has none. "
                "Give it {--items} with text or titles; a remote takes that through its own contextrec node.",
                code="needs_item_text",
                domain=name,
            )
        text_count += reply.table.dense()[1, reply.ids.index("")]
    words = Vocabulary.of(*(reply.ids for reply in terms.values()))
    counts = np.array([reply.over(words).dense() for reply in terms.values()], np.float64)
    occurrences, texts_with_word = counts[:, 0], counts[:, 1].sum(axis=0)
    vectors = occurrences * np.log((text_count + 1) / np.maximum(texts_with_word, 1))
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return np.asarray(vectors @ vectors.T)


def by_ratings(sums: Mapping[str, Reply], *, shared_items: bool) -> Floats:
    """Return the mean cosine over pairs of different items, one from each domain.

    The sum over all pairs is the dot product of the domains' summed unit columns. Each item that both hold
    adds 1 to it, and is taken off again.
    """
    users = Vocabulary.of(*(reply.ids for reply in sums.values()))
    vectors = np.array([reply.over(users).dense()[0] for reply in sums.values()], np.float64)
    items = [set(reply.rows) for reply in sums.values()]
    sizes = np.array([len(held) for held in items], np.float64)
    in_both = np.diag(sizes)
    if shared_items:
        in_both = np.array([[len(first & second) for second in items] for first in items])
    pair_counts = np.outer(sizes, sizes) - in_both
    return np.asarray((vectors @ vectors.T - in_both) / np.maximum(pair_counts, 1))
