"""Getting a model ready before the first request needs it."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from contextrec.data.histories import Histories
from contextrec.io.files import save_array
from contextrec.models.cached import CachedScorer
from contextrec.recommender import Recommender

REMEMBERED_BYTES, MOST_SECONDS = 2**27, 2.0


def warmed(recommender: Recommender, shared: Path | None) -> Recommender:
    """Loads the kernels, and scores the users with the longest histories, who cost most, as far as memory allows.

    Workers map one `shared` file of those scores.
    """
    fitted = recommender.fitted
    recommender.recommend(fitted.users.ids[0], history=fitted.catalogue.items.ids[:1])
    recommender.recommend()
    scorer, histories = fitted.pipeline.scorer, fitted.histories
    if not scorer.personal or scorer.asks_other_domains or not isinstance(histories, Histories):
        return recommender
    users = np.argsort(-histories.strengths.lengths(), kind="stable")[: REMEMBERED_BYTES // (4 * len(fitted.catalogue))]
    scores = np.empty((len(users), len(fitted.catalogue)), np.float32)
    done = 0
    deadline = time.monotonic() + MOST_SECONDS
    # One at a time, so that each is the very number that the library gives.
    while done < len(users) and time.monotonic() < deadline and not (shared and shared.exists()):
        user = users[done : done + 1]
        scores[done] = scorer.score(fitted.queries(user))[0]
        done += 1
    scores = scores[:done]
    if shared:
        if not shared.exists():
            save_array(scores, shared, overwrite=False)
        scores = np.asarray(np.load(shared, "c"))
    remembered = CachedScorer(scorer, users[: len(scores)], scores, len(fitted.users))
    return Recommender(replace(fitted, pipeline=replace(fitted.pipeline, scorer=remembered)), recommender.version)
