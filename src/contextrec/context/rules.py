"""Association rules from context to one item feature.

The result equals FP-growth's. But as every rule has this one shape, it is enough to count features once for
each distinct context and then to add those counts up for each combination of keys.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Literal

import numpy as np

from contextrec.context.antecedents import Antecedents
from contextrec.context.counts import Counts, Grouping
from contextrec.core.errors import CapacityError
from contextrec.core.notes import Note
from contextrec.core.settings import Settings, setting
from contextrec.core.stored import stored
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Context, Situation
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.sparse import Sparse, stacked
from contextrec.kernels.threads import parallel_imap

USUAL_LENGTH = 3  # conditions in a rule
USUAL_COMBINATIONS, MOST_COMBINATIONS = 500, 5000  # of context keys
MOST_RULES = 20_000_000
SLACK = 1e-12  # so that 7 of 25 reaches a support of 0.28, which a float puts just above it


@dataclass(frozen=True)
class RuleSettings(Settings):
    """The thresholds that a rule must reach, and what counts as a transaction."""

    min_support: float = setting(0.0001, "least share of transactions that hold both sides of a rule", high=1)
    min_confidence: float = setting(0.0, "least share of the context's transactions that hold the feature", high=1)
    min_lift: float = setting(1.0, "a rule's lift must be strictly above this")
    max_length: int | None = setting(None, "most conditions in a rule; none means 3, or fewer with over 14 keys", 1)
    positive: float | None = setting(None, "least rating of a transaction; none means the data's own", -1e12)
    denominator: Literal["positive", "all"] = setting("positive", "the events that shares are taken of")


@stored("rules")
@dataclass(frozen=True)
class Rules:
    """Rules of the form `antecedent => feature label`, with the counts behind them."""

    parts: Antecedents
    counts: Sparse
    """Antecedents x feature labels, with one entry for each rule."""
    part_sizes: Floats
    """Each antecedent's transactions. These are whole numbers, unless the rules count people."""
    label_counts: Floats
    """Each label's transactions."""
    total: int
    """The number of transactions."""

    def __len__(self) -> int:
        return len(self.counts.indices)

    @cached_property
    def part(self) -> Ints:
        """Each rule's antecedent."""
        return self.counts.rows()

    @cached_property
    def expected(self) -> Floats:
        """Each rule's count if context and feature were independent."""
        return np.asarray(self.part_sizes[self.part] * self.label_counts[self.counts.indices] / self.total)

    @cached_property
    def lift(self) -> Floats:
        """Each rule's count over its expected count."""
        return self.counts.values / self.expected

    @property
    def surprise(self) -> Floats:
        """The Poisson deviance of each count, negative under a lift of 1. It grows with both lift and count."""
        counts = self.counts.values
        return np.asarray(np.sign(self.lift - 1) * (counts * np.log(self.lift) - (counts - self.expected)))

    def holding(self, situation: Situation) -> Ints:
        """Return the rules whose conditions all hold in a situation."""
        _, rules = self.counts.locate(np.array(self.parts.holding(situation), np.int64))
        return rules


def mine(data: TrainingData, settings: RuleSettings, *, people: bool = False) -> Rules:
    """Find the rules that reach the thresholds.

    Args:
        data: The events.
        settings: The thresholds.
        people: Divide one transaction among a person's likings of an item. Otherwise each is one, as in the paper.

    Returns:
        The rules, which are none if the data lacks context or features.

    Raises:
        CapacityError: There are too many combinations of keys, or too many rules.
    """
    features, keys = data.catalogue.features, len(data.context.keys)
    if not keys or not features.width:
        return Rules(
            parts=Antecedents(np.zeros((0, keys), np.int32)),
            counts=features.between(0, 0),
            part_sizes=np.zeros(0, np.int64),
            label_counts=np.zeros(features.width),
            total=0,
        )
    count = Counts.of_shares if people else Counts.of
    counted = data.total(lambda part: count(part, settings.positive))
    by_label = counted.by_item @ features
    sizes = counted.events if settings.denominator == "all" else counted.positives
    total = round(float(sizes.sum()))
    label_counts = by_label.column_sums(by_label.values)
    grouping = Grouping(counted.situations, sizes, by_label)

    def rules_over(subset: tuple[int, ...]) -> tuple[Ints, Floats, Sparse]:
        conditions, part_sizes, counts = grouping.over(subset, _least_count(settings, total))
        counts = passing(counts, part_sizes, label_counts, total, settings)
        used = np.flatnonzero(counts.lengths())
        return conditions[used], part_sizes[used], counts.take(used)

    found, number = [], 0
    for conditions, part_sizes, counts in parallel_imap(rules_over, _key_combinations(keys, settings.max_length)):
        found.append((conditions, part_sizes, counts))
        number += len(counts.indices)
        if number > MOST_RULES:
            text = "There are over {limit:,} rules. Raise {--min-support}, or try {--set:max_length=1}."
            raise CapacityError(text, code="too_many_rules", limit=MOST_RULES)
    all_conditions, all_sizes, all_counts = zip(*found, strict=True)
    sizes = np.concatenate(all_sizes).astype(np.float64 if people else np.int64)
    return Rules(Antecedents(np.concatenate(all_conditions)), stacked(all_counts), sizes, label_counts, total)


def _least_count(settings: RuleSettings, total: int) -> int:
    return max(1, math.ceil(settings.min_support * total * (1 - SLACK)))


def passing(counts: Sparse, part_sizes: Floats, label_counts: Floats, total: int, settings: RuleSettings) -> Sparse:
    """Return the entries of `counts` that reach the thresholds. The other arguments are as in `Rules`."""
    count = counts.values.astype(np.float64)
    size = np.repeat(part_sizes, counts.lengths())
    has_support = count >= _least_count(settings, total)
    has_confidence = count >= settings.min_confidence * size * (1 - SLACK)
    has_lift = count * total > settings.min_lift * size * label_counts[counts.indices] * (1 + SLACK)
    return counts.where(has_support & has_confidence & has_lift)


def _key_combinations(keys: int, max_length: int | None) -> list[tuple[int, ...]]:
    def number(longest: int) -> int:
        return sum(math.comb(keys, size) for size in range(1, min(longest, keys) + 1))

    if max_length is None:
        max_length = USUAL_LENGTH
        while max_length > 1 and number(max_length) > USUAL_COMBINATIONS:
            max_length -= 1
    elif number(max_length) > MOST_COMBINATIONS:
        raise CapacityError(
            "{keys} context keys make {combinations:,} combinations at max_length={max_length}, and the limit is "
            "{limit:,}. Name fewer keys, or try {--set:max_length=1}.",
            code="too_many_combinations",
            keys=keys,
            combinations=number(max_length),
            max_length=max_length,
            limit=MOST_COMBINATIONS,
        )
    return [subset for size in range(1, min(max_length, keys) + 1) for subset in combinations(range(keys), size)]


def why_no_rules(context: Context, catalogue: Catalogue) -> Note:
    """Return the reason why data with this context and catalogue gave no rules."""
    if context.keys and catalogue.labels:
        text = "No rule reaches the thresholds. Lower {--min-support}, {--min-confidence} or {--min-lift}."
    elif context.keys:
        text = "There are no rules, since they need item features ({--features})."
    elif catalogue.labels:
        text = "There are no rules, since they need context ({--context})."
    else:
        text = "There are no rules, since they need context ({--context}) and item features ({--features})."
    return Note("no_rules", text)
