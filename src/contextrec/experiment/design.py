"""The variants of an experiment, and which of them each user gets."""

import hashlib
import json
import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from contextrec.core.errors import SettingError

MAX_VARIANTS = 20
SHARE_DIGITS = 9  # so that 1,2 and 10,20 are the same split


@dataclass(frozen=True)
class Design:
    """The variants that are served, with the share of the users that each gets.

    Attributes:
        shares: By variant's name. They add up to 1. The first variant is the one that the others are compared with.
    """

    shares: dict[str, float]

    @classmethod
    def of(cls, models: Sequence[Path], split: Sequence[float] | None = None) -> "Design":
        """Return the design in which each model file is a variant, named by its stem.

        Args:
            models: The files.
            split: A weight for each file. By default they are equal.

        Raises:
            SettingError: Two files have the same stem, there are too many, or the split does not fit them.
        """
        names = [model.stem for model in models]
        if len(names) > MAX_VARIANTS:
            text = "Got {count} models. Serve {most} at most."
            raise SettingError(text, "model", code="out_of_range", count=len(names), most=MAX_VARIANTS)
        for name in names:
            if names.count(name) > 1:
                text = "Two models are called {name!r}. A variant is named after its file, so rename or copy one."
                raise SettingError(text, "model", code="same_variant_name", name=name)
        weights = [1.0] * len(names) if split is None else split
        if len(weights) != len(names) or min(weights) <= 0 or not math.isfinite(sum(weights)):
            text = "{--split} needs a number above 0 for each model, such as {--split:90,10} for two models."
            raise SettingError(text, "split", code="bad_split")
        shares = [round(weight / sum(weights), SHARE_DIGITS) for weight in weights]
        return cls(dict(zip(names, shares, strict=True)))

    @property
    def names(self) -> list[str]:
        """The variants, in the order in which they were given."""
        return list(self.shares)

    def variant_of(self, user: str, shuffle: int) -> str:
        """Return the variant of a user or a session.

        It follows from the id, the names and the shares alone, so every process on every host finds the same.

        Args:
            user: The id.
            shuffle: Another number deals the users out afresh.
        """
        names, bounds, salt = self._buckets
        digest = hashlib.blake2b(f"{salt}{shuffle} {user}".encode(errors="replace"), digest_size=8).digest()
        draw = int.from_bytes(digest) / 2**64
        return names[bisect_right(bounds, draw)]

    @cached_property
    def _buckets(self) -> tuple[list[str], list[float], str]:
        """The names, the bounds between their parts of 0 to 1, and a text that differs with the names."""
        names = sorted(self.shares)  # so that the order on the command line moves no user
        bounds = list(accumulate(self.shares[name] for name in names[:-1]))
        return names, bounds, json.dumps(names)
