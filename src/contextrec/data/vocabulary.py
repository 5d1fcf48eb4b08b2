"""Ids are the user's text and indices are our positions. This is the one rule between them."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from contextrec.core.stored import stored
from contextrec.kernels.jit import Ints

if TYPE_CHECKING:
    import polars as pl

_WHOLE_AS_FLOAT = re.compile(r"(-?\d+)\.0+")


def as_id(value: object) -> str:
    """Return a value as an id. `7`, `7.0` and `" 7 "` are one id; leading zeros, letter case and `NA` are kept."""
    text = str(value).strip()
    if not text.isascii():  # macOS writes an accent as a character of its own
        text = unicodedata.normalize("NFC", text)
    if text.endswith("0"):  # quicker than the pattern, and this runs for every id
        whole = _WHOLE_AS_FLOAT.fullmatch(text)
        if whole:
            return whole[1]
    # The apostrophe that keeps a formula as text in a spreadsheet is not part of the id.
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


@stored("vocabulary")
@dataclass(frozen=True)
class Vocabulary:
    """Distinct ids, shortest first and then by text, so that row order never decides an index."""

    ids: list[str]

    @classmethod
    def of(cls, *groups: Iterable[str]) -> "Vocabulary":
        """Return the vocabulary of all ids in the groups. The empty text is no id."""
        distinct = dict.fromkeys(text for group in groups for text in group if text)
        return cls(sorted(sorted(distinct), key=len))

    def __len__(self) -> int:
        return len(self.ids)

    def index(self, text: str) -> int:
        """Return the index of an id, or -1 if it is unknown."""
        start, stop = self._by_length.get(len(text), (0, 0))
        place = bisect_left(self.ids, text, start, stop)
        return place if place < stop and self.ids[place] == text else -1

    @cached_property
    def _by_length(self) -> dict[int, tuple[int, int]]:
        """Where the ids of each length start and stop."""
        ranges = {}
        start = 0
        while start < len(self.ids):
            length = len(self.ids[start])
            stop = bisect_right(self.ids, length, start, key=len)
            ranges[length] = (start, stop)
            start = stop
        return ranges

    def indices(self, texts: list[str]) -> Ints:
        """Return the index of each id, with -1 for an unknown one."""
        if len(texts) * 3 < len(self.ids):  # for a few ids, searching is quicker than building a dictionary
            return np.array([self.index(text) for text in texts], np.int32)
        known = {text: index for index, text in enumerate(self.ids)}
        return np.array([known.get(text, -1) for text in texts], np.int32)

    def with_ids(self, ids: list[str]) -> "Vocabulary":
        """Return a vocabulary in which these ids, which must be new, come after all others."""
        return ExtendedVocabulary(self.ids + ids, self, {text: len(self) + place for place, text in enumerate(ids)})

    @cached_property
    def series(self) -> "pl.Series":
        """The ids as a Polars column."""
        import polars as pl

        return pl.Series(self.ids, dtype=pl.String)


@dataclass(frozen=True)
class ExtendedVocabulary(Vocabulary):
    """A vocabulary with further ids at its end, in the order in which they came."""

    base: Vocabulary
    added: dict[str, int]

    def index(self, text: str) -> int:
        """See `Vocabulary.index`."""
        return self.added[text] if text in self.added else self.base.index(text)

    def with_ids(self, ids: list[str]) -> Vocabulary:
        """See `Vocabulary.with_ids`."""
        added = self.added | {text: len(self) + place for place, text in enumerate(ids)}
        return ExtendedVocabulary(self.ids + ids, self.base, added)
