"""A domain that answers questions about its own users. It is its own in-process transport."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from contextrec.core.errors import CapacityError, RemoteError, SettingError
from contextrec.cross_domain.messages import EXACT, MOST_PAIRS, Answer, Question
from contextrec.data.dataset import Dataset
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import times_sparse
from contextrec.kernels.select import strongest
from contextrec.kernels.sparse import Sparse, offsets, stacked
from contextrec.kernels.threads import parallel_map
from contextrec.models.user_neighborhood import UserNeighborhood, UserSimilarity

if TYPE_CHECKING:
    from contextrec.cross_domain.tastes import Tastes

MOST_PEERS, LISTED_ITEMS = 500, 100
# A caller who could choose these would learn single ratings, from two answers that differ by one neighbour.
PREDICTING_NEIGHBORS, LISTING_NEIGHBORS = 20, 50
LEAST_NEIGHBORS = 3  # behind a prediction, so that it is never one person's rating
LEAST_OVERLAP = 2


class NotShared(RemoteError):
    """The owner keeps this kind of answer to itself."""


@dataclass(frozen=True)
class Node:
    """Answers the kinds in `shares`. To share `tastes` it needs them drawn, and reads nothing else for them."""

    domain: str
    users: Vocabulary
    items: Vocabulary
    people: UserNeighborhood
    texts: Sequence[str | None] = ()
    shares: Sequence[str] = tuple(EXACT)
    most_peers: int = MOST_PEERS
    tastes: "Tastes | None" = None

    @classmethod
    def of(
        cls,
        domain: str,
        data: Dataset,
        shares: Sequence[str] = tuple(EXACT),
        most_peers: int = MOST_PEERS,
        tastes: "Tastes | None" = None,
    ) -> "Node":
        texts = data.texts or data.catalogue.titles or ()
        people = UserNeighborhood(data.histories, data.feedback)
        return cls(domain, data.users, data.items, people, texts, shares, most_peers, tastes)

    def ask(self, question: Question, patient: bool = False) -> Answer:
        if question.kind != "about" and question.kind not in self.shares:
            raise NotShared(
                f"{self.domain} does not share {question.kind}. Its owner can add that to --share. "
                "Or fit the model again with method=auto, which uses tastes or similarities, whichever is shared."
            )
        if question.kind != "tastes" and any(kind in EXACT for kind in self.shares):
            return self._exact(question)
        # Nothing below may read the data: even the scale, or whether a user is held, can hang on one event.
        answer = Answer(self.domain, known=[False] * len(question.users), version=question.version)
        if question.kind == "about":
            return replace(answer, shares=list(self.shares))
        assert self.tastes is not None
        vectors = Sparse.of(self.tastes.of(question.users))
        return replace(
            answer,
            counts=vectors.lengths().tolist(),
            entries=vectors.indices.tolist(),
            ids=self.tastes.dimensions,
            values=vectors.values.tolist(),
            version=2,
        )

    def _exact(self, question: Question) -> Answer:
        users = self.users.indices(question.users)
        known = (users >= 0) & (self.people.sizes[users] > 0)
        feedback, users = self.people.feedback, np.where(known, users, -1)
        scale = [feedback.low, feedback.high] if feedback.rated else []
        answer = Answer(self.domain, known.tolist(), scale=scale, version=question.version)
        match question.kind:
            case "about":
                return replace(answer, shares=list(self.shares))
            case "ratings":
                return _table(replace(answer, rows=self.users.ids), self.people.ratings, self.items.ids, 4)
            case "sums":
                return self._sums(answer)
            case "terms":
                return self._terms(answer)
        if question.items is not None and (question.kind != "predictions" or len(question.items) != len(users)):
            raise SettingError("items goes with predictions, and holds one list for each user.", "items")
        if sum(map(len, question.items or ())) > MOST_PAIRS:
            raise CapacityError(f"A question may hold up to {MOST_PAIRS:,} items in all. Send it in parts.")
        blocks = self.people.blocks(len(users), 4)
        rows = (
            stacked(parallel_map(lambda span: self._rows(question, users, *span), blocks))
            if blocks
            else self.people.ratings.between(0, 0)
        )
        if question.kind == "predictions":
            return _table(answer, rows, self.items.ids, 2)
        table = _table(answer, rows, self.users.ids, 3)
        return table if question.kind == "similarities" else replace(table, values=[])

    def _rows(self, question: Question, users: Ints, start: int, stop: int) -> Sparse:
        people, users, peers = self.people, users[start:stop], min(question.peers, self.most_peers)
        overlap = max(question.min_overlap, LEAST_OVERLAP)
        likeness = UserSimilarity(question.similarity, question.corated, question.centered, overlap, question.shrinkage)
        histories = people.histories.take(users)
        weights = people.similar_to(histories, likeness, useful=False)
        weights[np.arange(len(users)), users] = 0
        if question.items is not None:
            asked = question.items[start:stop]
            items = self.items.indices([item for row in asked for item in row])
            pairs = Sparse(
                offsets(np.array([len(row) for row in asked])),
                items.view(np.uint32),
                np.zeros(len(items), np.float32),
                len(self.items),
            ).where(items >= 0)
            values = people.predicted(
                histories,
                weights,
                pairs.rows().view(np.int32),
                pairs.indices.view(np.int32),
                PREDICTING_NEIGHBORS,
                LEAST_NEIGHBORS,
            )
            return pairs.with_values(
                values.clip(people.feedback.low, people.feedback.high) if people.feedback.rated else values
            ).where(~np.isnan(values))
        if question.kind != "predictions":
            return strongest(weights, peers)
        neighbors = strongest(weights, LISTING_NEIGHBORS)
        neighbors = neighbors.where(np.repeat(neighbors.lengths() >= PREDICTING_NEIGHBORS, neighbors.lengths()))
        backing = times_sparse(neighbors.with_values(np.ones_like(neighbors.values)), people.likes)
        return strongest(np.where(backing >= LEAST_NEIGHBORS, people.votes(neighbors), np.float32(0)), LISTED_ITEMS)

    def _sums(self, answer: Answer) -> Answer:
        """One row: each user's sum over the items' rating columns at unit length. `rows` names the items."""
        ratings = self.people.ratings
        squares = ratings.column_sums(ratings.values**2)
        sums = ratings.row_sums(ratings.scaled(columns=np.maximum(squares, 1e-12) ** -0.5).values)
        rated = [self.items.ids[item] for item in np.flatnonzero(squares).tolist()]
        return _table(replace(answer, rows=rated), Sparse.of(sums[None]), self.users.ids, 4)

    def _terms(self, answer: Answer) -> Answer:
        """Two rows: how often each word occurs, and in how many texts. The empty word counts the texts."""
        return _table(replace(answer, rows=["occurrences", "texts"]), *self._counted_words, 0)

    @cached_property
    def _counted_words(self) -> tuple[Sparse, list[str]]:
        held = self.people.ratings.column_sums() > 0
        texts = [
            ["", *re.findall(r"[^\W\d_]{2,}", text.casefold())]
            for text, there in zip(self.texts, held, strict=False)
            if text and there
        ]
        counters = (
            Counter(word for words in texts for word in words),
            Counter(word for words in texts for word in set(words)),
        )
        words = sorted(counters[0])
        return Sparse.of(np.array([[counter[word] for word in words] for counter in counters]).reshape(2, -1)), words


def _table(answer: Answer, rows: Sparse, ids: list[str], digits: int) -> Answer:
    """Rounded, and naming only the ids that occur."""
    used = rows.column_sums() > 0
    values: Floats = rows.values.astype(np.float64).round(digits)
    named = [ids[index] for index in np.flatnonzero(used).tolist()]
    return replace(
        answer,
        counts=rows.lengths().tolist(),
        entries=offsets(used)[rows.indices].tolist(),
        ids=named,
        values=values.tolist(),
    )
