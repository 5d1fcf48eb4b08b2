"""What is known of the items: ids, titles and features."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.core.notes import some, unknown
from contextrec.core.stored import stored
from contextrec.data.context import folded
from contextrec.data.feedback import plain_name
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Flags
from contextrec.kernels.sparse import Sparse

if TYPE_CHECKING:
    import polars as pl


def same_name(first: str, second: str) -> bool:
    """`Genres` is `genre`."""
    return plain_name(first).removesuffix("s") == plain_name(second).removesuffix("s")


@stored("catalogue")
@dataclass(frozen=True)
class Catalogue:
    items: Vocabulary
    titles: list[str | None] | None
    labels: list[tuple[str, str]]
    """Each (feature, value) pair, such as ("genre", "Comedy")."""
    features: Sparse
    """Items x labels."""

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def names(self) -> list[str]:
        """Each item's title, or else its id."""
        return (
            [title or text for title, text in zip(self.titles, self.items.ids, strict=True)]
            if self.titles
            else self.items.ids
        )

    @cached_property
    def title_series(self) -> "pl.Series":
        import polars as pl

        return pl.Series(self.titles, dtype=pl.String)

    @cached_property
    def holders(self) -> Sparse:
        """Labels x items."""
        return self.features.transposed()

    @cached_property
    def _labels_by_feature(self) -> dict[str, dict[str, int]]:
        found: dict[str, dict[str, int]] = {}
        for label, (feature, value) in enumerate(self.labels):
            found.setdefault(feature, {})[folded(value)] = label
        return found

    def values_of(self, feature: str, field: str = "where") -> dict[str, int]:
        """The label of each of a feature's values, by folded value."""
        for name, values in self._labels_by_feature.items():
            if same_name(name, feature):
                return values
        if not self.labels:
            raise SettingError(
                f"Feature {feature!r} was given, but the items have no features. Name them with --features.", field
            )
        raise SettingError(unknown("feature", feature, self._labels_by_feature), field)

    def matching(self, where: Mapping[str, Iterable[object]], notes: list[str]) -> Flags:
        """Items with any of the values of every feature."""
        matches = np.ones(len(self), np.bool_)
        for feature, values in where.items():
            labels, holds = self.values_of(feature), np.zeros(len(self), np.bool_)
            for value in values:
                if folded(value) in labels:
                    holds[self.holders.indices[self.holders.row(labels[folded(value)])]] = True
                else:
                    known = some((self.labels[label][1] for label in labels.values()), 20)
                    notes.append(f"No item has {feature} {value!r}. Known values: {known}.")
            matches &= holds
        return matches

    @cached_property
    def profiles(self) -> Sparse:
        """Items x labels at unit length, where a rare label weighs more: their products are cosines."""
        weighted = self.features.scaled(columns=np.log1p(len(self) / np.maximum(self.holders.lengths(), 1)))
        return weighted.scaled(rows=np.maximum(weighted.row_sums(weighted.values**2), 1e-12) ** -0.5)

    @cached_property
    def profile_holders(self) -> Sparse:
        return self.profiles.transposed()
