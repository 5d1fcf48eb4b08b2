"""Items as bags of terms. A term is a feature value, or a word of the title or the description."""

from typing import NamedTuple

import numpy as np

from contextrec.data.catalogue import Catalogue
from contextrec.data.context import folded
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import Sparse, count_pairs


class Terms(NamedTuple):
    """How often some items have each term."""

    counts: Sparse
    """Items x terms: first the feature values, and then the words."""
    names: list[str]


def has_text(catalogue: Catalogue) -> bool:
    """Return whether anything is known of the items but their ids."""
    return bool(catalogue.titles or catalogue.descriptions or catalogue.labels)


def count_terms(catalogue: Catalogue, items: Ints | None = None, *, characters: int | None = None) -> Terms:
    """Count the terms of items.

    Args:
        catalogue: All items.
        items: Those to count for, or None for all.
        characters: How much of each item's text to read, or None for the whole.
    """
    import polars as pl

    features = catalogue.features if items is None else catalogue.features.take(items)
    labels, terms = np.unique(features.indices, return_inverse=True)
    pairs = [catalogue.labels[label] for label in labels.tolist()]
    rows, names = features.rows(), [f"{feature}={folded(value)}" for feature, value in pairs]

    texts = []
    for column in (catalogue.titles, catalogue.descriptions):
        if column:
            cells = column if items is None else [column[item] for item in items.tolist()]
            texts.append(pl.Series(cells, dtype=pl.String))
    if texts:
        text = pl.concat_str(texts, separator=" ", ignore_nulls=True).str.slice(0, characters)
        words = text.str.to_lowercase().str.extract_all(r"\w\w+")
        found = pl.select(word=words).with_row_index("row").explode("word", empty_as_null=False).drop_nulls()
        distinct = found["word"].unique().sort()
        numbers = found["word"].cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int32)
        rows = np.append(rows, found["row"].to_numpy())
        terms = np.append(terms, len(names) + numbers)
        names += distinct.to_list()
    counts, _ = count_pairs(rows, terms, features.height, len(names))
    return Terms(counts, names)


def at_unit_length(vectors: Sparse) -> Sparse:
    """Return the rows at length 1, so that their products are cosines."""
    squared_lengths = np.maximum(vectors.row_sums(vectors.values**2), 1e-12)
    return vectors.scaled(rows=squared_lengths**-0.5)
