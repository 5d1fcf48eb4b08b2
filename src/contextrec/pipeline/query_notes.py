"""What a caller should be told of one query: what it lacks, and what had no say."""

from contextrec.core.notes import Note
from contextrec.core.scenarios import ScenarioName
from contextrec.data.query import Batch
from contextrec.pipeline.habits import habit_scorer
from contextrec.pipeline.pipeline import Pipeline


def scenario_notes(query: Batch, scenario: ScenarioName, user: str | None, *, is_new: bool) -> list[Note]:
    """Return notes on what one query lacks that its scenario goes by."""
    notes = []
    in_cart = 0 if query.carts is None else len(query.carts.indices)
    added = query.added[0].values() if query.added else ()
    if scenario == "cart" and not in_cart and not any(own.in_cart for own in added):
        notes.append(Note("empty_cart", "The cart has no known item, so the list goes by the user alone."))
    has_only_cart = in_cart > 0 and len(query.histories.values) == in_cart and not added
    if scenario == "again" and has_only_cart:
        return [Note("no_history", "There is nothing to reorder: the history has no item outside the cart.")]
    if is_new and scenario == "again":
        if user is None:
            return [Note("no_history", "There is nothing to reorder without a {--user} or a {--history}.")]
        return [Note("unknown_user", "User {user!r} has no history here, so there is nothing to reorder.", user=user)]
    if is_new and user is not None:
        text = "User {user!r} has no history here, so this is the list for a new user."
        notes.append(Note("unknown_user", text, user=user))
    return notes


def context_notes(pipeline: Pipeline, *, new: bool) -> list[Note]:
    """Return a note if the context that a caller gave has no say for a known or a `new` user."""
    has_weighed = pipeline.ranker is not None and bool(pipeline.ranker.features.lifts)
    if not new and (has_weighed or habit_scorer(pipeline) is not None):
        return []
    if pipeline.reranker is None:
        text = "This scenario does not use context: the fit found no gain in it, or had no re-ranker."
        return [Note("context_unused", text)]
    if pipeline.reranker.applies(new=new):
        return []
    text = "Context is not used for {users} users here: the fit found no gain in it for them."
    return [Note("context_unused", text, users="new" if new else "known")]
