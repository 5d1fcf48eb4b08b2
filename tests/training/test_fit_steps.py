"""What `tune` switches, and how the steps of a fit share their work."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from support import same_lists

import contextrec as cr
from contextrec.training.fit import finish, fit_base
from contextrec.training.search import coordinate_search

FITS = []


@dataclass(frozen=True)
class CountedEASE(cr.EASE):
    def fit(self, data, seed):
        FITS.append(len(data))
        return super().fit(data, seed)


@pytest.fixture(scope="module")
def repeating():
    """Each user keeps coming back to a few items, and there is no context."""
    random = np.random.default_rng(0)
    user = random.integers(0, 200, 4000)
    favourites = random.integers(0, 100, (200, 8))
    item = favourites[user, np.minimum(random.geometric(0.4, len(user)), 7)]
    return cr.read(pl.DataFrame({"user": user, "item": item}))


@pytest.mark.parametrize(
    ("rerank", "tune", "tuned"),
    [
        ("boost", None, True),
        ("boost", False, False),
        ("filter", None, False),
        ("filter", True, True),
        (None, None, False),
        (None, True, True),
    ],
)
def test_tune_overrides_what_the_reranker_brings(repeating, rerank, tune, tuned):
    FITS.clear()
    recommender = cr.fit(repeating, CountedEASE(), rerank, tune=tune)
    assert (len(FITS) > 1) == tuned
    assert (recommender.fitted.pipeline.repeat_weight > 0) == tuned
    assert ("novelty_default" in [note.code for note in recommender.notes]) == tuned


def test_without_context_tuning_alone_gives_the_lists_of_the_boost(repeating):
    boosted, tuned = cr.fit(repeating, "ease"), cr.fit(repeating, "ease", None, tune=True)
    assert boosted.notes == tuned.notes
    assert same_lists(boosted.recommend_all(include_seen=True), tuned.recommend_all(include_seen=True))


def test_auto_always_tunes_repeats(repeating):
    fitted = cr.fit(repeating, "auto", None, tune=False).fitted
    assert fitted.pipeline_for("home", include_seen=True).scorer.weights["own"] > 0


def test_the_boosts_own_weights_are_always_tuned(demo):
    base = fit_base(demo, cr.EASE(), seed=0)
    usual, untuned = finish(base, "boost").pipeline, finish(base, "boost", tune=False).pipeline
    assert untuned.reranker.applies(new=True)
    assert (untuned.reranker.known, untuned.reranker.new) == (usual.reranker.known, usual.reranker.new)
    assert (untuned.novelty.known, untuned.novelty.new) == (0, 0) != (usual.novelty.known, usual.novelty.new)


def test_finishing_again_fits_no_model(demo):
    base = fit_base(demo, CountedEASE(), seed=0)
    boosted = finish(base, "boost")
    FITS.clear()
    filtered = finish(base, "filter", tune=True)
    assert not FITS
    assert filtered.pipeline.reranker.removes_items and not boosted.pipeline.reranker.removes_items


@pytest.mark.parametrize("peak", [0, 2, 4])
def test_a_coordinate_search_reaches_a_peak_on_either_side(peak):
    def measure(point):
        return np.full(3, -abs(point["x"] - peak) - abs(point["y"] - 1), float)

    best, _ = coordinate_search({"x": 2, "y": 3}, {"x": range(5), "y": range(5)}, measure)
    assert best == {"x": peak, "y": 1}
