"""The users who would most like an item.

A model's scores rank the items for one user, and cannot be compared between users. So the item gets a profile, which
weighs every other item by how much the item's fans like it, and a user's score is the cosine between that profile and
their history. This takes two passes over the histories, and no list for anybody.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from contextrec.core.notes import Note, counted
from contextrec.core.rows import Rows
from contextrec.data.event_types import EventType
from contextrec.data.feedback import Feedback
from contextrec.data.histories import Histories
from contextrec.data.query import Trace
from contextrec.kernels.jit import Flags, Floats
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import spans
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.live_catalogue import CatalogueState
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.overlay import Live
from contextrec.pipeline.queries import CHUNK, erased_users, listed_users, of_users
from contextrec.pipeline.similar import best_similar

NEIGHBORS = 10  # items whose fans stand in for those of a new item


class _Users(NamedTuple):
    """Some users as they are now."""

    ids: Sequence[str | None]
    histories: Histories
    likes: Sparse
    """The strengths of `histories`, with 0 for what the user disliked."""
    listable: Flags


def audience(fitted: FittedModel, items: CatalogueState, changes: Mapping[str, Live], item: int, n: int) -> Rows:
    """Return the n users whose histories best match an item, among those who do not have it.

    Args:
        fitted: The model.
        items: The items as they are now.
        changes: The live state of the users who have any.
        item: The item's index among them.
        n: The number of users.
    """
    item_id = items.catalogue.items.ids[item]
    profile, notes = _profile_of(fitted, items, changes, item)
    # The histories have no place for an item that was added after the fit.
    has_it_live = {user for user, live in changes.items() if _has_item(live, item_id, fitted.feedback)}

    best: list[tuple[float, int, str]] = []
    for users in _everyone(fitted, changes):
        strengths = users.histories.strengths
        lengths = strengths.lengths()
        norms = np.sqrt(strengths.row_sums(strengths.values**2))
        scores = users.likes.row_sums(users.likes.values * profile[strengths.indices]) / np.maximum(norms, 1e-30)
        rows = np.flatnonzero(users.listable & (strengths.row_sums(strengths.indices == item) == 0))
        ranked = rows[np.lexsort((-lengths[rows], -scores[rows]))]
        for row in ranked[: n + len(has_it_live)].tolist():
            if users.ids[row] not in has_it_live:
                best.append((float(scores[row]), int(lengths[row]), str(users.ids[row])))
        best = sorted(best, key=lambda entry: (-entry[0], -entry[1]))[:n]

    best_scores = [score for score, _, _ in best]
    if unrelated := best_scores.count(0):
        text = "The list ends in {users} with the score 0, whom nothing links to the item. The most active come first."
        notes.append(Note("audience_filled", text, users=counted(unrelated, "user")))
    columns: dict[str, Sequence[object]] = {
        "item": [item_id] * len(best),
        "rank": range(1, len(best) + 1),
        "user": [user for _, _, user in best],
        "score": best_scores,
    }
    return Rows(columns, notes)


def _profile_of(
    fitted: FittedModel, items: CatalogueState, changes: Mapping[str, Live], item: int
) -> tuple[Floats, list[Note]]:
    """The item's profile, of unit length unless it is all 0."""
    seeds = np.zeros(len(items.catalogue), np.float32)
    seeds[item] = 1
    weights, fans = _liked_along_with(seeds, _everyone(fitted, changes))
    weights[item] = 0
    notes = []
    if not weights.any():
        options = ListOptions(NEIGHBORS, allowed=fans > 0)
        similar, similarities = best_similar(
            fitted.pipeline.scorer, items.placement, np.array([item], np.int32), options
        )
        is_related = similarities > 0
        if is_related.any():
            seeds[similar[is_related]] = similarities[is_related] ** 2
            weights, _ = _liked_along_with(seeds, _everyone(fitted, changes))
            notes.append(Note("audience_of_new_item", "The item has too few events, so this goes by similar items."))
    profile = weights / np.sqrt(np.maximum(fans, 1))  # best sellers go with everything, so they count less
    return (profile / max(float(np.linalg.norm(profile)), 1e-30)).astype(np.float32), notes


def _liked_along_with(seeds: Floats, everyone: Iterator[_Users]) -> tuple[Floats, Floats]:
    """For each item: how much the fans of the seed items like it, and its own number of fans."""
    weights, fans = np.zeros(len(seeds)), np.zeros(len(seeds))
    for users in everyone:
        likes = users.likes
        is_liked = likes.values > 0
        fans[: likes.width] += likes.column_sums(is_liked)
        # A user's vote is divided among all their items, so that one who has everything tells nothing.
        votes = likes.row_sums(is_liked * seeds[likes.indices]) / np.maximum(likes.lengths(), 1)
        rows = np.flatnonzero(votes)
        of_fans = likes.take(rows).scaled(rows=votes[rows])
        weights[: likes.width] += of_fans.column_sums(of_fans.values)
    return weights, fans


def _everyone(fitted: FittedModel, changes: Mapping[str, Live]) -> Iterator[_Users]:
    """All users but the erased, some at a time. Those with later events come last."""
    fitted_users = len(fitted.users)
    listable = np.zeros(fitted_users, np.bool_)
    listable[listed_users(fitted)] = True
    is_unchanged = ~np.isin(np.arange(fitted_users), fitted.users.indices(list(changes)))

    def with_likes(ids: Sequence[str | None], histories: Histories, may_list: Flags) -> _Users:
        is_disliked = histories.values <= np.float32(fitted.pipeline.disliked)
        likes = histories.strengths.with_values(np.where(is_disliked, np.float32(0), histories.strengths.values))
        return _Users(ids, histories, likes, may_list & (histories.strengths.lengths() > 0))

    for start, stop in spans(fitted_users, CHUNK):
        histories, unchanged = fitted.histories.between(start, stop), is_unchanged[start:stop]
        if not unchanged.all():
            histories = histories.take(np.where(unchanged, np.arange(stop - start), -1))
        yield with_likes(fitted.users.ids[start:stop], histories, listable[start:stop])

    lists_guests = fitted.guests is not None and bool(fitted.guests.all())
    changed = sorted(changes.keys() - erased_users(changes))
    for start, stop in spans(len(changed), CHUNK):
        ids = changed[start:stop]
        indices = fitted.users.indices(ids)
        is_newcomer_listable = [lists_guests or _is_identified(changes[user]) for user in ids]
        may_list = np.where(indices < 0, is_newcomer_listable, listable[indices])
        yield with_likes(ids, of_users(fitted, ids, changes, Trace()).histories, may_list)


def _has_item(live: Live, item_id: str, feedback: Feedback) -> bool:
    """A user who was only shown the item does not have it."""
    names = [event.event for event in live.events if event.item == item_id]
    if not names:
        return False
    types, _ = feedback.classified(names)
    return bool((types != EventType.IMPRESSION).any())


def _is_identified(live: Live) -> bool:
    """An event that named no user is stored under its session or its order."""
    return any(event.user not in (event.session, event.order) for event in live.events)
