"""Whether the new model, as it will be served, still fills its lists.

This asks the two models themselves, with their rankers, default rules and hidden items. It needs no held-out events.
"""

import polars as pl

from contextrec.core.notes import Note, some
from contextrec.recommender import Recommender
from contextrec.refitting.checks import Check
from contextrec.refitting.training_events import TrainingEvents, draw

NAME = "listed items"
ASKED_USERS = 100
LEAST_ROWS = 20  # of the old model in a scenario. With fewer, as `again` may give, chance decides


def common_users(old: TrainingEvents, new: TrainingEvents) -> pl.DataFrame:
    """Return a fixed sample of the users whom both models have, each with their latest item as a `cart`."""
    latest = new.identified.group_by("user").agg(cart=pl.col("item").tail(1))
    common = latest.join(old.identified, on="user", how="semi")
    draws = pl.Series([draw(user) for user in common["user"]], dtype=pl.Float64)
    return common.sort(draws, "user").head(ASKED_USERS)


def listed_items(old: Recommender, new: Recommender, users: pl.DataFrame) -> Check:
    """Count the items that each model lists for the same users, in every scenario that both have.

    Args:
        old: The model that is served now, with its live store.
        new: The one that would take its place.
        users: From `common_users`.
    """
    if users.is_empty() or old.model.takes_remotes:  # the old model is not connected to its other domains here
        return Check(NAME, None, None)
    scenarios = [scenario for scenario in old.scenarios if scenario in new.scenarios]
    before = {scenario: _rows(old, users, scenario) for scenario in scenarios}
    after = {scenario: _rows(new, users, scenario) for scenario in scenarios}
    emptied = [name for name in scenarios if before[name] >= LEAST_ROWS and 2 * after[name] < before[name]]
    fault = None
    if emptied:
        text = (
            "The new model lists under half as many items as the old one, for {scenarios}. Check the items that its "
            "default rules leave, such as those in stock."
        )
        fault = Note("refit_short_lists", text, scenarios=some(emptied))
    return Check(NAME, sum(before.values()), sum(after.values()), fault)


def _rows(model: Recommender, users: pl.DataFrame, scenario: str) -> int:
    queries = users if scenario == "cart" else users.select("user")
    return sum(frame.height for frame in model.batches(queries, scenario=scenario))
