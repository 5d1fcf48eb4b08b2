"""TextKNN: the items whose words and features are like those of the history."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.errors import DataError
from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.catalogue import Catalogue
from contextrec.data.terms import at_unit_length, count_terms, has_text
from contextrec.data.training_data import TrainingData
from contextrec.kernels.nearest import nearest
from contextrec.kernels.similarity import DOT
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model
from contextrec.models.neighbors import neighbor_memory
from contextrec.models.related import RelatedItemsScorer

# Comparing the items that share a word costs the square of their number, and such a word says little anyway.
MOST_COMPARISONS, MOST_COMPARISONS_PER_ITEM = 2 * 10**8, 2000


@stored("model/textknn")
@dataclass(frozen=True)
class TextKNN(Model):
    """The sum over the history of the squared cosine of tf-idf vectors over titles, descriptions and features.

    It needs no events of an item, so it also scores new ones.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), "textknn", None)
        >>> recommender.similar("1")[0].title.split()[0]  # item 1 is Iron Pursuit
        'Iron'
    """

    neighbors: int = setting(200, "neighbours that each item keeps", 1)
    finds_similar = distributes = True

    def fit(self, data: TrainingData, seed: int) -> RelatedItemsScorer:
        """Find each item's neighbours."""
        if not has_text(data.catalogue):
            text = "textknn needs titles, descriptions or features. Give a table of them with {--items}."
            raise DataError(text, code="needs_text")
        cosines = nearest(tf_idf(data.catalogue).transposed(), self.neighbors, DOT)
        return RelatedItemsScorer(cosines.with_values(cosines.values**2), "all", data.feedback.rated)

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        return neighbor_memory(data, self.neighbors)


def tf_idf(catalogue: Catalogue) -> Sparse:
    """Return items x terms, where a term is a word or a feature value. The product of two rows is their cosine.

    Terms that too many items share count for the length of a row, but are then left out.
    """
    counts = count_terms(catalogue).counts
    holders = counts.column_sums()
    rarity = np.log((1 + len(catalogue)) / np.maximum(holders, 1))
    weighted = counts.with_values(1 + np.log(counts.values)).scaled(columns=rarity)
    vectors = at_unit_length(weighted)

    budget = max(MOST_COMPARISONS, MOST_COMPARISONS_PER_ITEM * len(catalogue))
    sizes, terms_of_size = np.unique(holders, return_counts=True)
    affordable = sizes[np.cumsum(terms_of_size * sizes**2) <= budget]
    return vectors.where(holders[vectors.indices] <= affordable.max(initial=0))
