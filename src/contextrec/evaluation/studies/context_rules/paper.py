"""What the paper fixes, and the figures that it prints."""

from contextrec.evaluation.metric_table import Setup
from contextrec.metrics.lists import Key

CONFIDENCES = (0.0, 0.15, 0.2)
CUTOFFS = range(1, 11)
PAPER_RATINGS = 1_000_209
PAPER_TAIL_BELOW = 990  # ratings of an item
# Table 1: recall@3 in percent, by segment. The filter's least confidence is 0.
TABLE_1 = {
    "puresvd": {"plain": {"all": 28.90, "tail": 14.14}, "filter": {"all": 29.32, "tail": 16.17}},
    "asysvd": {"plain": {"all": 13.47, "tail": 4.40}, "filter": {"all": 14.26, "tail": 6.96}},
    "nncosngbr": {"plain": {"all": 25.75, "tail": 7.75}, "filter": {"all": 26.33, "tail": 9.60}},
    "corngbr": {"plain": {"all": 7.59, "tail": 2.91}, "filter": {"all": 8.63, "tail": 3.97}},
    "toppop": {"plain": {"all": 14.35, "tail": 0.03}, "filter": {"all": 16.07, "tail": 0.06}},
    "movieavg": {"plain": {"all": 0.50, "tail": 0.27}, "filter": {"all": 1.77, "tail": 0.42}},
}
# Table 2, for ages 35-44: support and confidence in percent.
TABLE_2 = {
    "F": {
        "Drama": (1.72, 34.69),
        "Comedy": (1.59, 32.16),
        "Romance": (0.87, 17.62),
        "Children's": (0.38, 7.62),
        "Musical": (0.24, 4.89),
        "Animation": (0.22, 4.36),
        "Mystery": (0.19, 3.85),
        "Fantasy": (0.15, 2.98),
    },
    "M": {
        "Action": (3.40, 22.76),
        "Thriller": (2.42, 16.18),
        "Sci-Fi": (2.15, 14.41),
        "Adventure": (1.72, 11.51),
        "War": (1.03, 6.91),
        "Horror": (0.90, 6.05),
        "Mystery": (0.52, 3.48),
        "Western": (0.33, 2.19),
        "Film-Noir": (0.30, 2.01),
        "Documentary": (0.12, 0.78),
    },
}


def filtered(model: str, confidence: float) -> Setup:
    """Return a model with the filter at a least confidence."""
    return Setup(model, "filter", f"min_confidence={confidence:g}")


def recall(n: int, segment: str) -> Key:
    """Return the key of the paper's recall."""
    return Key("recall", segment, at=n)


def as_share(percent: float | None) -> float | None:
    """Return a printed percentage as a share."""
    return None if percent is None else round(percent / 100, 4)


def as_printed(share: float | None) -> str | None:
    """Return a share as the paper would print it."""
    return None if share is None else f"{100 * share:.2f}"


def published() -> dict[tuple[Setup, Key, Setup | None], float]:
    """Return every recall and gain that the paper states as a number, in percent, by set-up, metric and rival."""
    percents: dict[tuple[Setup, Key, Setup | None], float] = {
        (Setup("toppop"), recall(10, "tail"), None): 0.25,
        (filtered("toppop", 0.15), recall(10, "tail"), None): 18.9,
        (filtered("toppop", 0.15), recall(10, "tail"), Setup("toppop")): 18.6,
        (filtered("puresvd", 0.15), recall(5, "tail"), Setup("puresvd")): 7.6,
    }
    for model, versions in TABLE_1.items():
        for segment in ("all", "tail"):
            key = recall(3, segment)
            plain, with_filter = versions["plain"][segment], versions["filter"][segment]
            percents[Setup(model), key, None] = plain
            percents[filtered(model, 0), key, None] = with_filter
            percents[filtered(model, 0), key, Setup(model)] = with_filter - plain
    return percents
