"""Ids, titles and declared features in the form of columns, so that rules treat them as any other."""

from collections.abc import Sequence

import numpy as np

from contextrec.data.catalogue import Catalogue
from contextrec.data.columns import Column, Texts
from contextrec.kernels.sparse import Sparse


class DerivedColumns:
    """Keeps each column for as long as what it was made from is the same object, such as through updates of stock."""

    def __init__(self) -> None:
        self._texts: dict[str, tuple[object, Column]] = {}
        self._features: dict[str, tuple[Sparse, Column]] = {}

    def of_texts(self, name: str, texts: Sequence[str | None]) -> Column:
        """Return a text for each item, such as its id or its title, as the column of this name."""
        known = self._texts.get(name)
        if known is None or known[0] is not texts:
            known = self._texts[name] = texts, _text_column(texts)
        return known[1]

    def of_feature(self, catalogue: Catalogue, name: str) -> Column:
        """Return the values of a feature as a column of lists."""
        known = self._features.get(name)
        if known is None or known[0] is not catalogue.features:
            known = self._features[name] = catalogue.features, _feature_column(catalogue, name)
        return known[1]


def _text_column(texts: Sequence[str | None]) -> Column:
    items = np.array([item for item, text in enumerate(texts) if text], np.int32)
    places = np.arange(len(items), dtype=np.int32)
    return Column("text", items, places, Texts.of(text for text in texts if text))


def _feature_column(catalogue: Catalogue, name: str) -> Column:
    is_own = np.array([feature == name for feature, _ in catalogue.labels])
    entries = catalogue.features.where(is_own[catalogue.features.indices])
    places = np.cumsum(is_own) - 1
    texts = Texts.of(value for feature, value in catalogue.labels if feature == name)
    return Column("list", entries.rows(), places[entries.indices], texts)
