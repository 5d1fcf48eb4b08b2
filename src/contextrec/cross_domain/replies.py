"""A node's answer as arrays, once it has been checked. Nothing that a node sends is trusted."""

from typing import NamedTuple

import numpy as np

from contextrec.cross_domain.messages import MOST_DIMENSIONS, Answer, Question, protocol_error
from contextrec.data.feedback import Feedback
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.sparse import Sparse, offsets, stacked

LARGEST_VALUE = 1e15
LARGEST_SHARE = 1.001  # 1, with room for rounding
SCALE_TOLERANCE = 0.1
"""Two rating scales are the same if their ends differ by at most this share of the range."""


class Reply(NamedTuple):
    """An `Answer` in arrays. The columns of `table` are `ids`."""

    known: Flags
    table: Sparse
    ids: list[str]
    rows: list[str]
    shares: list[str]
    domain: str
    scale: list[float]

    @classmethod
    def of(cls, answer: Answer, question: Question) -> "Reply":
        """Check an answer against its question, and convert it.

        Raises:
            RemoteError: The answer does not follow the protocol.
        """
        try:
            counts = np.array(answer.counts, np.int64)
            entries = np.array(answer.entries, np.int64)
        except OverflowError:
            raise protocol_error() from None
        values = np.ones(len(entries)) if question.kind == "peers" else np.array(answer.values, np.float64)
        is_valid = (
            _fits_question(answer, question)
            and _is_table(counts, entries, values, width=len(answer.ids))
            and _are_in_range(values, question)
            and _is_scale(answer.scale)
        )
        if not is_valid:
            raise protocol_error()
        return cls(
            known=np.array(answer.known, np.bool_),
            table=Sparse(offsets(counts), entries.astype(np.uint32), values.astype(np.float32), len(answer.ids)),
            ids=answer.ids,
            rows=answer.rows,
            shares=answer.shares,
            domain=answer.domain,
            scale=answer.scale,
        )

    @classmethod
    def joined(cls, parts: list["Reply"]) -> "Reply":
        """Return one reply from those to the parts of a question."""
        if len(parts) == 1:
            return parts[0]
        ids = Vocabulary.of(*(part.ids for part in parts))
        known = np.concatenate([part.known for part in parts])
        return parts[0]._replace(known=known, table=stacked([part.over(ids) for part in parts]), ids=ids.ids)

    def on_scale(self, feedback: Feedback) -> "Reply":
        """Return the reply with its ratings moved to our scale, if that is another."""
        if not self.scale or not feedback.rated:
            return self
        low, high = self.scale
        our_range = feedback.high - feedback.low
        if max(abs(low - feedback.low), abs(high - feedback.high)) <= SCALE_TOLERANCE * our_range:
            return self
        values = feedback.low + (self.table.values - low) * our_range / (high - low)
        return self._replace(table=self.table.with_values(values))

    def over(self, vocabulary: Vocabulary) -> Sparse:
        """Return the table with the vocabulary's columns, and without the ids that it lacks."""
        columns = vocabulary.indices(self.ids).take(self.table.indices)
        return self.table._replace(indices=columns.view(np.uint32), width=len(vocabulary)).where(columns >= 0)


def _fits_question(answer: Answer, question: Question) -> bool:
    if question.kind == "tastes":
        distinct_names = set(answer.ids) - {""}
        if not 0 < len(distinct_names) == len(answer.ids) <= MOST_DIMENSIONS:
            return False
    heights = {"about": 0, "ratings": len(answer.rows), "sums": 1, "terms": 2}
    return (
        answer.version == question.version
        and len(answer.known) == len(question.users)
        and len(answer.counts) == heights.get(question.kind, len(question.users))
    )


def _is_table(counts: Ints, entries: Ints, values: Floats, width: int) -> bool:
    return bool(
        ((counts >= 0) & (counts <= len(entries))).all()
        and counts.sum() == len(entries) == len(values)
        and ((entries >= 0) & (entries < width)).all()
    )


def _are_in_range(values: Floats, question: Question) -> bool:
    are_votes = question.kind == "predictions" and question.items is None
    if are_votes or question.kind == "similarities":
        return bool(((values >= 0) & (values <= LARGEST_SHARE)).all())
    return bool((np.abs(values) < LARGEST_VALUE).all())


def _is_scale(scale: list[float]) -> bool:
    return not scale or (len(scale) == 2 and -LARGEST_VALUE < scale[0] < scale[1] < LARGEST_VALUE)
