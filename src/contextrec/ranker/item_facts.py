"""What a ranker is told of each item, whoever asks."""

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.kernels.jit import Floats
from contextrec.kernels.sparse import Sparse
from contextrec.models.toppop import TopPop

HALF_LIVES = {"short": 0.005, "medium": 0.02, "long": 0.08}  # as shares of the data's span
HALF_LIVES_IN_STEPS = {"short": 0.3, "medium": 1.0, "long": 4.0}
PRIOR_RATINGS = 3
SMALL_SHARE = 1e-4


def item_facts(data: Dataset) -> dict[str, Floats]:
    """Return one value an item, by name.

    All are shares or means, so that they keep their meaning when the sources are fitted again on more events.
    """
    people = data.item_sums(lambda part: part.pairs[0], 0)
    facts = {"popularity": _of_largest(data.item_audience), "repeat_rate": data.item_sums(_repeated) / (people + 1)}
    if data.feedback.rated:
        ratings = data.item_sums(lambda part: part.histories.ratings())
        raters = data.item_sums(lambda part: part.histories.ratings(), 0)
        facts["mean_rating"] = (ratings + PRIOR_RATINGS * ratings.sum() / raters.sum()) / (raters + PRIOR_RATINGS)
        facts["fans"] = _of_largest(data.item_fans)
    for name, recent in recent_shares(data).items():
        facts[f"recent_{name}"] = recent
        facts[f"growth_{name}"] = (recent + SMALL_SHARE) / (people / people.sum() + SMALL_SHARE)
    return {name: column.astype(np.float32) for name, column in facts.items()}


def recent_shares(data: Dataset) -> dict[str, Floats]:
    """Return each item's share of recent people, under several half-lives.

    With no times, each user's last orders are the recent ones.
    """
    if data.time is not None:
        counts = {
            name: TopPop(half_life=share * data.span_in_days).fit(data, seed=0).scores
            for name, share in HALF_LIVES.items()
        }
    elif data.order is not None:
        counts = {
            name: data.total(lambda part, steps=steps: _in_latest_steps(part, steps))  # type: ignore[misc]
            for name, steps in HALF_LIVES_IN_STEPS.items()
        }
    else:
        counts = {}
    return {name: count / max(float(count.sum()), 1e-30) for name, count in counts.items()}


def _in_latest_steps(part: Dataset, half_life: float) -> Floats:
    timeline = part.timeline
    return np.bincount(timeline.events.item, 0.5 ** (timeline.steps_ago / half_life), timeline.items)


def _repeated(part: Dataset) -> Sparse:
    """Each person's repeats of an item, on a log scale, so that no one person sets the item's rate."""
    pairs, _ = part.pairs
    return pairs.with_values(np.log2(pairs.values))


def _of_largest(counts: Floats) -> Floats:
    return np.asarray(counts / max(counts.max(), 1))
