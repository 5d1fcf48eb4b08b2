"""Titles and declared features in the form of columns, so that rules treat all three alike."""

import numpy as np

from contextrec.data.catalogue import Catalogue
from contextrec.data.columns import Column, Texts
from contextrec.kernels.sparse import Sparse


class DerivedColumns:
    """Keeps each column for as long as what it was made from is the same object, such as through updates of stock."""

    def __init__(self) -> None:
        self._titles: tuple[object, Column] | None = None
        self._features: dict[str, tuple[Sparse, Column]] = {}

    def of_titles(self, catalogue: Catalogue) -> Column:
        """Return the items' titles as a column of text."""
        known = self._titles
        if known is None or known[0] is not catalogue.titles:
            known = self._titles = catalogue.titles, _title_column(catalogue.titles or [])
        return known[1]

    def of_feature(self, catalogue: Catalogue, name: str) -> Column:
        """Return the values of a feature as a column of lists."""
        known = self._features.get(name)
        if known is None or known[0] is not catalogue.features:
            known = self._features[name] = catalogue.features, _feature_column(catalogue, name)
        return known[1]


def _title_column(titles: list[str | None]) -> Column:
    items = np.array([item for item, title in enumerate(titles) if title], np.int32)
    return Column("text", items, items, Texts.of(titles))


def _feature_column(catalogue: Catalogue, name: str) -> Column:
    is_own = np.array([feature == name for feature, _ in catalogue.labels])
    entries = catalogue.features.where(is_own[catalogue.features.indices])
    places = np.cumsum(is_own) - 1
    texts = Texts.of(value for feature, value in catalogue.labels if feature == name)
    return Column("list", entries.rows(), places[entries.indices], texts)
