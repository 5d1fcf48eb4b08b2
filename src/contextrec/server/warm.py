"""Getting a model ready before the first request needs it."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from contextrec.data.histories import Histories
from contextrec.io.files import save_array
from contextrec.models.cached import CachedScorer
from contextrec.models.repeats import RepeatsScorer
from contextrec.pipeline.fitted import FittedModel
from contextrec.recommender import Recommender

CACHE_BYTES = 2**27
MAX_SECONDS = 2.0


def warm_up(recommender: Recommender, shared: Path | None) -> Recommender:
    """Load the kernels, and cache the scores of the users with the longest histories, who cost most.

    Args:
        recommender: The model as it was loaded.
        shared: The file of cached scores that all workers map, or None in a server of one process.

    Returns:
        A recommender that gives the same lists.
    """
    fitted = recommender.fitted
    _load_kernels(recommender)
    scorer = fitted.pipeline.scorer
    if not _is_worth_caching(fitted) or not isinstance(fitted.histories, Histories):
        return recommender

    bytes_per_user = np.dtype(np.float32).itemsize * len(fitted.catalogue)
    longest_first = np.argsort(-fitted.histories.strengths.lengths(), kind="stable")
    users = longest_first[: CACHE_BYTES // bytes_per_user]
    scores = _score_while_time_lasts(fitted, users, shared)
    if shared:
        if not shared.exists():
            save_array(scores, shared, overwrite=False)
        scores = np.asarray(np.load(shared, mmap_mode="c"))
    cached = CachedScorer(scorer, users[: len(scores)], scores, len(fitted.users))
    pipeline = replace(fitted.pipeline, scorer=cached)
    return Recommender(replace(fitted, pipeline=pipeline), recommender.version)


def _load_kernels(recommender: Recommender) -> None:
    """Ask each pipeline for a known user, for a visitor and for a new user."""
    fitted = recommender.fitted
    user, items = fitted.users.ids[0], fitted.catalogue.items.ids[:1]
    for scenario in fitted.scenarios:
        cart = items if scenario == "cart" else None
        recommender.recommend(user, history=items, cart=cart, scenario=scenario)
        recommender.recommend(history=items, cart=cart, scenario=scenario)
        recommender.recommend(scenario=scenario)
        if scenario == "home":
            recommender.recommend(user, history=items, include_seen=True)


def _is_worth_caching(fitted: FittedModel) -> bool:
    """Whether home lists come from scores that follow from the user's stored history alone, for every item."""
    scorer = fitted.pipeline.scorer
    if "home" not in fitted.scenarios or fitted.pipeline.ranker is not None:
        return False
    depends_on_request = scorer.asks_other_domains or isinstance(scorer, RepeatsScorer)
    is_quick_anyway = scorer.is_searched(len(fitted.catalogue))
    return scorer.personal and not depends_on_request and not is_quick_anyway


def _score_while_time_lasts(fitted: FittedModel, users: NDArray[np.intp], shared: Path | None) -> NDArray[np.float32]:
    """The scores of the first of `users`. It also stops once another worker has written the shared file."""
    scores = np.empty((len(users), len(fitted.catalogue)), np.float32)
    deadline = time.monotonic() + MAX_SECONDS
    # One at a time, so that each is the very number that the library gives.
    for row in range(len(users)):
        if time.monotonic() >= deadline or (shared and shared.exists()):
            return scores[:row]
        query = fitted.queries(users[row : row + 1])
        scores[row] = fitted.pipeline.scorer.score(query)[0]
    return scores
