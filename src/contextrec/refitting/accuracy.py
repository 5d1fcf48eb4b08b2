"""Whether a new model is clearly worse than the old one on the latest events.

Both have been fitted on those events, or some of them, and a model finds its own training events far too well. So each
is judged by a stand-in, which is fitted on that model's events less the ones that are tested.

Both stand-ins have the old model's settings. `auto` picks slightly different ones from night to night, by a test of its
own, and on MovieLens that alone moves this one by up to a fifth.
"""

import numpy as np
import polars as pl

from contextrec.context.base import NoReranking
from contextrec.core.errors import ContextRecError
from contextrec.core.notes import Note, counted
from contextrec.metrics.estimates import Metric, resample
from contextrec.models.base import Model
from contextrec.models.rp3beta import RP3beta
from contextrec.recommender import Recommender
from contextrec.refitting.checks import Check
from contextrec.refitting.training_events import PAIR, TrainingEvents, draw
from contextrec.training.fit import fit_recipe
from contextrec.training.options import Recipe

NAME = "ndcg@10"
LIST_LENGTH = 10
TESTED_USERS = 2000
TESTED_ITEMS = 5  # of one user, and no more than about a third of theirs
LEAST_USERS = 20
TOLERANCE = 0.05
"""The share of the old model's NDCG that the new one may lose, even where the loss is certain."""
ANY_DATA = RP3beta()
"""The settings of the stand-ins where the model's own cannot be used."""


def accuracy(old: TrainingEvents, new: TrainingEvents, seed: int) -> tuple[Check, Note]:
    """Compare the two models' lists for the same users.

    The tested events are the latest of the old model, and the latest of those that came since. A damaged export could
    not be told by its own events, and the old ones alone would count every change of taste against the new model.

    Returns:
        The check, and a sentence on its evidence.
    """
    old_pairs = _liked_pairs(old)
    later_pairs = _liked_pairs(new).join(old.events, on=PAIR, how="anti")
    tested = pl.concat([_latest(old_pairs), _latest(later_pairs)])
    users = tested["user"].unique().sort()
    if len(users) < LEAST_USERS:
        text = "Accuracy was not compared: that takes {least} users with two liked items, and there are {users}."
        return Check(NAME, None, None), Note("refit_too_few_users", text, least=LEAST_USERS, users=len(users))

    def judged(settings: Model) -> list[Metric]:
        return [_ndcg(_lists(model, settings, seed, users, tested), users, tested) for model in (old, new)]

    try:
        # Other domains cannot be made to forget the tested events, so only this one's data is judged.
        metrics = judged(ANY_DATA if old.fitted.model.takes_remotes else old.fitted.model)
    except ContextRecError:  # the old settings need what the new data lacks, such as times, or too much memory
        metrics = judged(ANY_DATA)
    of_old, of_new = resample(metrics, seed)
    before, after = of_old.metric.value, of_new.metric.value
    change = of_new.estimate(versus=of_old)
    assert change.high is not None
    text = (
        "NDCG@10 on the latest {items} of {users}, held out of both models: {before:.4f} before and {after:.4f} now "
        "(95% interval of the change: {low:+.4f} to {high:+.4f})."
    )
    evidence = Note(
        "refit_accuracy",
        text,
        items=counted(tested.height, "item"),
        users=counted(len(users), "user"),
        before=before,
        after=after,
        low=change.low,
        high=change.high,
    )
    fault = None
    if change.high < -TOLERANCE * before:
        text = "The new model is clearly worse on the latest events: its NDCG@10 is {loss:.0%} lower."
        fault = Note("refit_worse", text, loss=1 - after / before)
    return Check(NAME, before, after, fault), evidence


def _liked_pairs(model: TrainingEvents) -> pl.DataFrame:
    """Each user's liked items in the order in which they first liked them, with how many of them may be tested."""
    pairs = model.identified.filter("liked").unique(PAIR, keep="first", maintain_order=True)
    return pairs.with_columns(quota=((pl.len().over("user") + 1) // 3).clip(upper_bound=TESTED_ITEMS))


def _latest(pairs: pl.DataFrame) -> pl.DataFrame:
    """The last items of the users who were active last. With no times, the users are a fixed sample."""
    items_after = pl.int_range(pl.len()).reverse().over("user")
    last = pairs.filter(items_after < pl.col("quota"))
    users = last.group_by("user").agg(pl.col("time").max())
    users = users.with_columns(draw=pl.Series([draw(user) for user in users["user"]], dtype=pl.Float64))
    chosen = users.sort("time", "draw", "user", descending=True).head(TESTED_USERS)
    return last.join(chosen, on="user", how="semi").select(PAIR)


def _lists(model: TrainingEvents, settings: Model, seed: int, users: pl.Series, tested: pl.DataFrame) -> pl.DataFrame:
    """The lists of a stand-in that has seen no event of a tested user and item."""
    untested = model.events.with_row_index().join(tested, on=PAIR, how="anti")
    if untested.is_empty():
        return tested.clear().with_columns(rank=pl.lit(1))
    training = model.data.take(untested["index"].sort().to_numpy())
    stand_in = fit_recipe(training, Recipe(settings, NoReranking(), seed, tune=False, scenarios=("home",)))
    # Items with no event would take places as new items, and so count against the model with the larger catalogue.
    known = untested["item"].unique().to_list()
    return pl.concat(Recommender(stand_in).batches(users.to_frame(), n=LIST_LENGTH, only=known)).select(*PAIR, "rank")


def _ndcg(lists: pl.DataFrame, users: pl.Series, tested: pl.DataFrame) -> Metric:
    """The mean over `users`, who are sorted."""
    discounts = 1 / np.log2(np.arange(LIST_LENGTH) + 2)
    hits = lists.join(tested, on=PAIR, how="semi")
    hit_users = users.search_sorted(hits["user"]).to_numpy()
    gains = np.bincount(hit_users, discounts[hits["rank"].to_numpy() - 1], minlength=len(users))
    relevant = np.bincount(users.search_sorted(tested["user"]).to_numpy())
    best_gains = np.cumsum(discounts)[np.minimum(relevant, LIST_LENGTH) - 1]
    return Metric.over_users(np.arange(len(users)), gains / best_gains, len(users))
