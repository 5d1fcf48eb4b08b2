"""What is known of the items: ids, titles, descriptions, features and the columns of the items table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.core.notes import unknown
from contextrec.core.stored import stored
from contextrec.data.columns import Column, Texts
from contextrec.data.context import folded
from contextrec.data.names import plain_name
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import Sparse

if TYPE_CHECKING:
    import polars as pl

PLACEHOLDERS = frozenset({"", "(no genres listed)", "unknown", "none", "-", "?"})
"""Feature values that stand for no value, in folded form."""

# Each cached property of a catalogue, with the fields that it is worked out from.
_DERIVED = {
    "names": {"items", "titles"},
    "title_series": {"titles"},
    "holders": {"features"},
    "labels_by_feature": {"labels"},
}


def same_name(first: str, second: str) -> bool:
    """Return whether two names differ only in case, punctuation or a plural s, as `Genres` and `genre` do."""
    return plain_name(first).removesuffix("s") == plain_name(second).removesuffix("s")


@stored("catalogue")
@dataclass(frozen=True)
class Catalogue:
    """The items, with everything about them that does not come from the users' behaviour."""

    items: Vocabulary
    titles: list[str | None] | None
    labels: list[tuple[str, str]]
    """Each (feature, value) pair, such as ("genre", "Comedy")."""
    features: Sparse
    """Items x labels."""
    descriptions: Texts | None = None
    """A sequence with each item's longer text, such as a plot, or None for an item that has none."""
    columns: dict[str, Column] = field(default_factory=dict)
    """The columns of the items table by name, other than the id, the title and the description."""
    title_header: str | None = None
    """The name of the column that the titles were read from."""
    description_header: str | None = None

    def __len__(self) -> int:
        return len(self.items)

    def take(self, items: Vocabulary) -> "Catalogue":
        """Return the catalogue of another vocabulary. An id that is unknown here gets no title, feature or cell."""
        indices = self.items.indices(items.ids)
        return replace(
            self,
            items=items,
            titles=None if self.titles is None else _texts_at(self.titles, indices),
            features=self.features.take(indices),
            descriptions=None if self.descriptions is None else Texts.of(_texts_at(self.descriptions, indices)),
            columns={name: column.take(indices) for name, column in self.columns.items()},
        )

    def changed(self, **fields: Any) -> "Catalogue":
        """Return the catalogue with other values in some fields. It keeps what was worked out from the rest."""
        catalogue = replace(self, **fields)
        for name, sources in _DERIVED.items():
            if name in vars(self) and sources.isdisjoint(fields):
                catalogue.remember(**{name: vars(self)[name]})
        return catalogue

    def remember(self, **properties: Any) -> None:
        """Set cached properties, where the caller has a quicker way to their values."""
        vars(self).update(properties)

    @cached_property
    def names(self) -> list[str]:
        """Each item's title, or else its id."""
        if not self.titles:
            return self.items.ids
        return [title or item_id for title, item_id in zip(self.titles, self.items.ids, strict=True)]

    @cached_property
    def title_series(self) -> "pl.Series":
        """The titles as a Polars column."""
        import polars as pl

        return pl.Series(self.titles, dtype=pl.String)

    @cached_property
    def holders(self) -> Sparse:
        """Labels x items."""
        return self.features.transposed()

    @cached_property
    def labels_by_feature(self) -> dict[str, dict[str, int]]:
        """For each feature, the label of each of its values, by folded value."""
        found: dict[str, dict[str, int]] = {}
        for label, (feature, value) in enumerate(self.labels):
            found.setdefault(feature, {})[folded(value)] = label
        return found

    def feature_named(self, name: str) -> str | None:
        """Return the feature that a name stands for, if there is one."""
        return next((feature for feature in self.labels_by_feature if same_name(feature, name)), None)

    def is_only_a_feature(self, name: str) -> bool:
        """Return whether a name is that of a feature with no column, such as one that was read from the events."""
        return name not in self.columns and self.feature_named(name) is not None

    def values_of(self, feature: str, field: str = "where") -> dict[str, int]:
        """Return the label of each of a feature's values, by folded value.

        Args:
            feature: The feature's name.
            field: The option that named it, for the error.

        Raises:
            SettingError: There is no such feature.
        """
        if name := self.feature_named(feature):
            return self.labels_by_feature[name]
        if not self.labels:
            text = "Feature {feature!r} was given, but the items have no features. Name them with {--features}."
            raise SettingError(text, field, code="no_features", feature=feature)
        raise SettingError(unknown("feature", feature, self.labels_by_feature), field)

    @cached_property
    def profiles(self) -> Sparse:
        """Items x labels as TF-IDF vectors of unit length, so that their products are cosines."""
        idf = np.log1p(len(self) / np.maximum(self.holders.lengths(), 1))
        weighted = self.features.scaled(columns=idf)
        squared_norms = np.maximum(weighted.row_sums(weighted.values**2), 1e-12)
        return weighted.scaled(rows=squared_norms**-0.5)

    @cached_property
    def profile_holders(self) -> Sparse:
        """Labels x items: the transpose of `profiles`."""
        return self.profiles.transposed()


def _texts_at(texts: Sequence[str | None], indices: Ints) -> list[str | None]:
    padded = [*texts, None]  # the index -1 finds None
    return [padded[index] for index in indices.tolist()]
