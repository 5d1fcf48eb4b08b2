"""A domain that answers questions about its own users. It is its own in-process transport."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from contextrec.core.errors import CapacityError, RemoteError, SettingError
from contextrec.cross_domain.messages import EXACT, MOST_PAIRS, SHARE_FLAG, Answer, Question
from contextrec.data.dataset import Dataset
from contextrec.data.histories import Histories
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import times_sparse
from contextrec.kernels.select import strongest
from contextrec.kernels.sparse import Sparse, offsets, stacked
from contextrec.kernels.threads import parallel_map
from contextrec.models.user_neighborhood import UserNeighborhood, UserSimilarity

if TYPE_CHECKING:
    from contextrec.cross_domain.tastes import Tastes

MOST_PEERS = 500
LISTED_ITEMS = 100
# A caller who could choose these would learn single ratings, from two answers that differ by one neighbour.
PREDICTING_NEIGHBORS = 20
LISTING_NEIGHBORS = 50
LEAST_NEIGHBORS = 3  # behind a prediction, so that it is never one person's rating
LEAST_OVERLAP = 2
_WORD = re.compile(r"[^\W\d_]{2,}")


class NotShared(RemoteError):
    """The owner keeps this kind of answer to itself."""


@dataclass(frozen=True)
class Node:
    """One domain's answers to the others.

    Attributes:
        domain: Its name.
        users: Its users' ids.
        items: Its items' ids.
        neighborhood: Its ratings. Only the exact kinds read them.
        texts: Each item's text, for `terms`.
        shares: The kinds of question that it answers.
        most_peers: The most peers in an answer about one user.
        tastes: The drawn vectors, if it shares `tastes`.
    """

    domain: str
    users: Vocabulary
    items: Vocabulary
    neighborhood: UserNeighborhood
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
        """Return the node of a data set. The other arguments are the attributes of the same names."""
        texts = data.catalogue.descriptions or data.catalogue.titles or ()
        neighborhood = UserNeighborhood(data.histories, data.feedback)
        return cls(
            domain, data.users, data.items, neighborhood, texts, shares=shares, most_peers=most_peers, tastes=tastes
        )

    def ask(self, question: Question, *, patient: bool = False) -> Answer:
        """Answer a question. There is no rate limit here for a `patient` caller to wait out.

        Raises:
            NotShared: The owner does not share that kind.
            SettingError: The question's `items` do not go with the rest of it.
            CapacityError: It has too many items.
        """
        if question.kind != "about" and question.kind not in self.shares:
            raise NotShared(
                "{domain} does not share {kind}. Its owner can add that to {flag}. "
                "Or fit the model again with method=auto, which uses tastes or similarities, whichever is shared.",
                code="not_shared",
                domain=self.domain,
                kind=question.kind,
                flag=SHARE_FLAG,
            )
        if question.kind != "tastes" and any(kind in EXACT for kind in self.shares):
            return self._exact_answer(question)
        return self._private_answer(question)

    def _private_answer(self, question: Question) -> Answer:
        """Nothing here may read the data: even the scale, or whether a user is held, can hang on one event."""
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

    def _exact_answer(self, question: Question) -> Answer:
        users = self.users.indices(question.users)
        known = (users >= 0) & (self.neighborhood.sizes[users] > 0)
        feedback = self.neighborhood.feedback
        scale = [feedback.low, feedback.high] if feedback.rated else []
        answer = Answer(self.domain, known.tolist(), scale=scale, version=question.version)
        match question.kind:
            case "about":
                return replace(answer, shares=list(self.shares))
            case "ratings":
                answer = replace(answer, rows=self.users.ids)
                return _with_table(answer, self.neighborhood.ratings, self.items.ids, digits=4)
            case "sums":
                return self._sums(answer)
            case "terms":
                counts, words = self._word_counts
                return _with_table(replace(answer, rows=["occurrences", "texts"]), counts, words, digits=0)
        table = self._from_neighbors(question, np.where(known, users, -1))
        if question.kind == "predictions":
            return _with_table(answer, table, self.items.ids, digits=2)
        answer = _with_table(answer, table, self.users.ids, digits=3)
        return answer if question.kind == "similarities" else replace(answer, values=[])

    def _from_neighbors(self, question: Question, users: Ints) -> Sparse:
        """One row for each user: their peers, or their predictions."""
        if question.items is not None and (question.kind != "predictions" or len(question.items) != len(users)):
            text = "items goes with predictions, and holds one list for each user."
            raise SettingError(text, "items", code="bad_question")
        if question.pair_count() > MOST_PAIRS:
            text = "A question may hold up to {most:,} items in all. Send it in parts."
            raise CapacityError(text, code="question_too_large", most=MOST_PAIRS)
        if not len(users):
            return self.neighborhood.ratings.between(0, 0)
        similarity = UserSimilarity(
            question.similarity,
            corated=question.corated,
            centered=question.centered,
            min_overlap=max(question.min_overlap, LEAST_OVERLAP),
            shrinkage=question.shrinkage,
        )

        def block(span: tuple[int, int]) -> Sparse:
            rows = slice(*span)
            histories = self.neighborhood.histories.take(users[rows])
            weights = self.neighborhood.similar_to(histories, similarity, skip_subsets=False)
            weights[np.arange(len(weights)), users[rows]] = 0  # nobody is their own peer
            if question.kind != "predictions":
                return strongest(weights, min(question.peers, self.most_peers))
            if question.items is None:
                return self._best_items(weights)
            return self._predictions(histories, weights, question.items[rows])

        return stacked(parallel_map(block, self.neighborhood.blocks(len(users), tables=4)))

    def _predictions(self, histories: Histories, weights: Floats, item_lists: list[list[str]]) -> Sparse:
        items = self.items.indices([item for row in item_lists for item in row])
        row_starts = offsets(np.array([len(row) for row in item_lists]))
        pairs = Sparse(row_starts, items.view(np.uint32), np.zeros(len(items), np.float32), len(self.items))
        pairs = pairs.where(items >= 0)
        values = self.neighborhood.predict(
            histories,
            weights,
            rows=pairs.rows().view(np.int32),
            items=pairs.indices.view(np.int32),
            neighbors=PREDICTING_NEIGHBORS,
            min_neighbors=LEAST_NEIGHBORS,
        )
        feedback = self.neighborhood.feedback
        if feedback.rated:
            values = values.clip(feedback.low, feedback.high)
        return pairs.with_values(values).where(~np.isnan(values))

    def _best_items(self, weights: Floats) -> Sparse:
        neighbors = strongest(weights, LISTING_NEIGHBORS)
        counts = neighbors.lengths()
        neighbors = neighbors.where(np.repeat(counts >= PREDICTING_NEIGHBORS, counts))
        voters = times_sparse(neighbors.with_values(np.ones_like(neighbors.values)), self.neighborhood.likes)
        votes = np.where(voters >= LEAST_NEIGHBORS, self.neighborhood.votes(neighbors), np.float32(0))
        return strongest(votes, LISTED_ITEMS)

    def _sums(self, answer: Answer) -> Answer:
        """One row: each user's sum over the items' rating columns at unit length. `rows` names the items."""
        ratings = self.neighborhood.ratings
        squared_norms = ratings.column_sums(ratings.values**2)
        normalized = ratings.scaled(columns=np.maximum(squared_norms, 1e-12) ** -0.5)
        sums = ratings.row_sums(normalized.values)
        rated_items = [self.items.ids[item] for item in np.flatnonzero(squared_norms).tolist()]
        return _with_table(replace(answer, rows=rated_items), Sparse.of(sums[None]), self.users.ids, digits=4)

    @cached_property
    def _word_counts(self) -> tuple[Sparse, list[str]]:
        """Two rows, and their words: how often each occurs, and in how many texts. The empty word counts the texts."""
        occurrences, texts_with_word = Counter[str](), Counter[str]()
        has_ratings = self.neighborhood.ratings.column_sums() > 0
        for text, is_rated in zip(self.texts, has_ratings, strict=False):
            if text and is_rated:
                text_words = ["", *_WORD.findall(text.casefold())]
                occurrences.update(text_words)
                texts_with_word.update(set(text_words))
        words = sorted(occurrences)
        counts = [[occurrences[word] for word in words], [texts_with_word[word] for word in words]]
        return Sparse.of(np.array(counts)), words


def _with_table(answer: Answer, table: Sparse, ids: list[str], digits: int) -> Answer:
    """The answer with the table in it: rounded, and naming only the ids that occur."""
    used = table.column_sums() > 0
    return replace(
        answer,
        counts=table.lengths().tolist(),
        entries=offsets(used)[table.indices].tolist(),
        ids=[ids[index] for index in np.flatnonzero(used).tolist()],
        values=table.values.astype(np.float64).round(digits).tolist(),
    )
