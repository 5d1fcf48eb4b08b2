"""The events in parts on shared storage, behind the interface that models fit on."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any
from uuid import uuid4

import numpy as np

from contextrec.cluster.client import each, shuffled, slots
from contextrec.cluster.partition_store import PartitionStore, Scratch, dump, keep_matrix, mapped_matrix
from contextrec.cluster.survey import Piece, Survey
from contextrec.core.errors import CapacityError
from contextrec.core.progress import track
from contextrec.data.context import Context
from contextrec.data.dataset import Dataset, RawContext
from contextrec.data.event_types import EventType
from contextrec.data.training_data import RowStep, Sum, TrainingData
from contextrec.io import cells
from contextrec.io.align import lay_context
from contextrec.io.read_feedback import values_on
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.nearest import nearest_over
from contextrec.kernels.similarity import Measure
from contextrec.kernels.sparse import Sparse, count_pairs, stacked
from contextrec.kernels.threads import spans
from contextrec.storage.partitioned import PartitionedHistories, write_part

PART_EVENTS, BLOCK_BYTES, MOST_NEIGHBOR_ITEMS = 1_000_000, 2**26, 200_000


def _ranges(sizes: Ints) -> Ints:
    """Where each part starts, for runs of about equal size; and then the end."""
    ends = np.cumsum(sizes)
    return np.unique([0, *np.searchsorted(ends, np.arange(PART_EVENTS, ends[-1], PART_EVENTS)).tolist(), len(sizes)])


class DistributedDataset(TrainingData):
    def __init__(
        self, client: Any, pieces: list[Piece], survey: Survey, half_life: float | None, scratch: Scratch
    ) -> None:
        sample, self._client = survey.sample, client
        self.users, self.catalogue, self.feedback = survey.users, sample.catalogue, sample.feedback
        shelf, context = PartitionStore(scratch.path, _ranges(survey.user_events)), sample.context
        known = sample.users.indices(self.users.ids)
        traits = np.where(known[:, None] >= 0, context.traits[known], -1)
        raw_context = RawContext(list(context.keys), sample.situations[:0], traits, context.timezone)
        frame = replace(
            sample.take(np.zeros(0, np.int64)),
            users=self.users,
            raw_context=raw_context,
            half_life=half_life,
            latest=None if sample.time is None else sample.latest_time,
            texts=None,
        )
        dump(frame, shelf.folder / "frame")
        keys = [f"key{place}" for place in range(len(context.keys))]
        personal = (context.traits >= 0).any(axis=0)
        kinds = {"user": "int32", "item": "int32", "value": "float32", "type": "int8", "time": "int64"}
        kinds |= dict.fromkeys(keys, "int32")
        found = shuffled(
            client,
            lambda piece: _encoded(shelf, piece),
            pieces,
            kinds,
            len(shelf.starts) - 1,
            lambda number, columns: _shelved(shelf, number, columns, keys, personal),
        )
        checksums, own_traits = zip(*found, strict=True)
        self._shelf = replace(shelf, checksums=checksums)
        self._context = replace(context, traits=np.concatenate(own_traits))
        self._histories = PartitionedHistories(
            ".", shelf.starts, list(checksums), len(self.items), shelf.folder, scratch
        )

    def __len__(self) -> int:
        return int(self.item_events.sum())

    @property
    def context(self) -> Context:
        return self._context

    @property
    def histories(self) -> PartitionedHistories:
        return self._histories

    @property
    def log(self) -> PartitionedHistories:
        return self._histories

    @property
    def _numbers(self) -> range:
        return range(len(self._shelf.checksums))

    def total(self, term: Callable[[Dataset], Sum]) -> Sum:
        # Each task adds up several parts, so that few large sums travel to the driver.
        shelf = self._shelf
        groups = np.array_split(self._numbers, min(len(self._numbers), slots(self._client)))
        sums = each(
            self._client, lambda group: reduce(operator.add, (term(shelf.part(number)) for number in group)), groups
        )
        return reduce(operator.add, sums)

    def nearest(
        self, vectors: Callable[[Dataset], Sparse], k: int, measure: Measure, scale: Floats | None = None
    ) -> Sparse:
        shelf, width, numbers = self._shelf, len(self.items), self._numbers
        if width > MOST_NEIGHBOR_ITEMS:
            raise CapacityError(f"On a cluster, neighbour models take up to {MOST_NEIGHBOR_ITEMS:,} items. Use ials.")

        def prepare(number: int) -> None:
            matrix = vectors(shelf.part(number))
            keep_matrix(matrix.transposed(), shelf.folder / f"left-{number}")
            keep_matrix(matrix.scaled(columns=scale), shelf.folder / f"right-{number}")

        def block(span: tuple[int, int]) -> Sparse:
            sides = (
                [mapped_matrix(shelf.folder / f"{side}-{number}", width) for side in ("left", "right")]
                for number in numbers
            )
            return nearest_over(((left, right) for left, right in sides), *span, width, k, measure)

        list(each(self._client, prepare, numbers))
        blocks = spans(width, max(1, BLOCK_BYTES // (4 * measure.form * width)))
        return stacked(list(track(each(self._client, block, blocks), "Neighbours", len(blocks))))

    def update(self, step: RowStep, by_item: bool, fixed: Floats, rows: Floats) -> None:
        shelf, starts = self._shelf, self._item_starts if by_item else self._shelf.starts
        np.save(path := shelf.folder / f"fixed-{uuid4().hex}.npy", fixed)

        def work(job: tuple[int, Floats]) -> Floats:
            number, own, other = job[0], job[1].copy(), np.asarray(np.load(path, "c"))
            step(
                mapped_matrix(shelf.folder / f"items-{number}", len(other))
                if by_item
                else shelf.part(number).histories.strengths,
                other,
                own,
            )
            return own

        pieces = np.split(rows, starts[1:-1])
        for piece, updated in zip(pieces, each(self._client, work, enumerate(pieces)), strict=True):
            piece[:] = updated
        path.unlink()

    @cached_property
    def _item_starts(self) -> Ints:
        """The second partition, by item."""
        shelf, starts, users = self._shelf, _ranges(self.item_events), len(self.users)

        def entries(number: int) -> dict[str, Any]:
            matrix = shelf.part(number).histories.strengths
            part = np.searchsorted(starts, matrix.indices, side="right") - 1
            return {
                "item": matrix.indices,
                "user": matrix.rows() + shelf.starts[number],
                "strength": matrix.values,
                "part": part,
            }

        def keep(number: int, columns: dict[str, Any]) -> None:
            matrix, entry = count_pairs(
                columns["item"] - starts[number], columns["user"], starts[number + 1] - starts[number], users
            )
            matrix.values[entry] = columns["strength"]
            keep_matrix(matrix, shelf.folder / f"items-{number}")

        shuffled(
            self._client,
            entries,
            list(self._numbers),
            {"item": "int32", "user": "int32", "strength": "float32"},
            len(starts) - 1,
            keep,
        )
        return starts

    def tidy(self) -> None:
        """Leave only the histories."""
        for path in self._shelf.folder.iterdir():
            if path.suffix != ".safetensors":
                path.unlink(missing_ok=True)


def _encoded(shelf: PartitionStore, piece: Piece) -> dict[str, Any]:
    frame = shelf.frame()
    assert frame.options is not None
    part = piece.read(frame.options)
    users, items = (cells.ids(part.table, part.roles[role], []) for role in ("user", "item"))
    user = users.lookup(frame.users.indices(users.texts))
    item = items.lookup(frame.items.indices(items.texts))
    # A trait that the sample's events showed is read from each event again, as on one machine.
    codes = frame.context.traits[user]
    lay_context(frame.context, part.table, part.times, codes, [])
    time = np.zeros(len(user), np.int64) if part.times is None else part.times.fill_null(0).to_numpy()
    value, types = values_on(frame.feedback, part, frame.options)
    columns = {"user": user, "item": item, "value": value, "type": types, "time": time}
    columns |= {f"key{place}": column for place, column in enumerate(codes.T)}
    columns["part"] = np.searchsorted(shelf.starts, user, side="right") - 1
    counted = types != EventType.IMPRESSION
    return {name: column[counted] for name, column in columns.items()}


def _shelved(
    shelf: PartitionStore, number: int, columns: dict[str, Any], keys: list[str], personal: Any
) -> tuple[int, Ints]:
    """Write one part. Returns the checksum of its histories, and its users' traits."""
    columns["user"] -= shelf.starts[number].astype(np.int32)
    codes = np.array([columns.pop(key) for key in keys], np.int32).reshape(len(keys), len(columns["user"])).T
    columns["table"], columns["situation"] = distinct_rows(codes)
    columns["time"] = None if shelf.frame().time is None else columns["time"]
    part = shelf.dataset(number, columns)
    dump(columns, shelf.folder / f"events-{number}")
    traits = part.raw_context.traits.copy()
    for place in np.flatnonzero(personal):
        np.maximum.at(traits[:, place], part.user, np.where(traits[part.user, place] < 0, codes[:, place], -1))
    return write_part(part.histories, part.log, shelf.folder / f"{number}.safetensors"), traits
