"""The events in parts on shared storage, behind the interface that models fit on."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any
from uuid import uuid4

import numpy as np

from contextrec.cluster.client import each, shuffled, slots
from contextrec.cluster.partition_store import Scratch, mapped_matrix, save_matrix
from contextrec.cluster.partitioning import partition_by_user
from contextrec.cluster.survey import Survey
from contextrec.core.errors import CapacityError
from contextrec.core.progress import track
from contextrec.data.context import Context
from contextrec.data.dataset import Dataset
from contextrec.data.partitioned import RowStep, Steps, Sum, Window
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.nearest import nearest_over
from contextrec.kernels.similarity import DOT, Measure
from contextrec.kernels.sparse import Sparse, count_pairs, offsets, stacked
from contextrec.kernels.threads import spans
from contextrec.storage.partitioned import PartitionedHistories

PART_EVENTS = 1_000_000
BLOCK_BYTES = 2**26
"""The size of the block of similarities that one task fills."""
MOST_NEIGHBOR_ITEMS = 200_000


def _part_starts(events: Ints) -> Ints:
    """Cut users or items with these numbers of events into runs of about `PART_EVENTS`. The last entry is the end."""
    ends = np.cumsum(events)
    cuts = np.searchsorted(ends, np.arange(PART_EVENTS, ends[-1], PART_EVENTS))
    return np.unique([0, *cuts.tolist(), len(events)])


def _window_sums(steps: Steps, window: Window) -> Sparse:
    """Steps x items: for each step, the weighted sum of the same user's steps in its window."""
    count = len(steps.user)
    if not count:
        return steps.items
    paired = np.arange(count)[:, None] + window.distances
    is_inside = (paired >= 0) & (paired < count)
    is_own = is_inside & (steps.user.take(paired, mode="clip") == steps.user[:, None])
    weights = np.broadcast_to(window.weights, paired.shape)[is_own]
    pairing = Sparse(offsets(is_own.sum(axis=1)), paired[is_own].astype(np.uint32), weights, count)
    return (pairing @ steps.items).transposed().transposed()  # which sorts the rows


class DistributedDataset(TrainingData):
    """Events that lie in parts by user. Making one shuffles them there.

    The functions that are sent to the workers refer to the store, and never to this object, which holds the client.

    Args:
        client: A Dask client.
        survey: What the first pass over the events found.
        half_life: See `Dataset.half_life`.
        scratch: A folder that every worker can reach.
    """

    def __init__(self, client: Any, survey: Survey, half_life: float | None, scratch: Scratch) -> None:
        self.users = survey.users
        self.guests = survey.guests
        self.catalogue = survey.sample.catalogue
        self.feedback = survey.sample.feedback
        self._client = client
        self._sample = survey.sample
        starts = _part_starts(survey.user_events)
        self._store, traits = partition_by_user(client, survey, starts, half_life, scratch.path)
        self._context = replace(survey.sample.context, traits=traits)
        self._histories = PartitionedHistories(
            ".", starts, list(self._store.checksums), width=len(self.items), root=scratch.path, owner=scratch
        )

    def __len__(self) -> int:
        return int(self.item_events.sum())

    @property
    def context(self) -> Context:
        """The context keys, with the sample's bins and all users' traits."""
        return self._context

    @property
    def histories(self) -> PartitionedHistories:
        """The events, pooled by user and item."""
        return self._histories

    @property
    def log(self) -> PartitionedHistories:
        """The single events, which lie in the same files as the histories."""
        return self._histories

    @property
    def is_ordered(self) -> bool:
        """See `Partitioned.is_ordered`."""
        return self._sample.is_ordered

    @property
    def has_orders(self) -> bool:
        """See `Partitioned.has_orders`."""
        return self._sample.has_orders

    @cached_property
    def span_in_days(self) -> float:
        """The time that most of the sample's events span."""
        return self._sample.span_in_days

    @property
    def _part_numbers(self) -> range:
        return range(len(self._store.checksums))

    def total(self, term: Callable[[Dataset], Sum]) -> Sum:
        """Return the sum of `term` over the parts."""
        store = self._store

        def subtotal(numbers: Ints) -> Sum:
            return reduce(operator.add, (term(store.part(number)) for number in numbers))

        # Each task adds up several parts, so that few large sums travel to the driver.
        tasks = min(len(self._part_numbers), slots(self._client))
        return reduce(operator.add, each(self._client, subtotal, np.array_split(self._part_numbers, tasks)))

    def nearest(
        self, vectors: Callable[[Dataset], Sparse], k: int, measure: Measure, scale: Floats | None = None
    ) -> Sparse:
        """See `Partitioned.nearest`.

        Raises:
            CapacityError: There are too many items.
        """

        def twice(part: Dataset) -> tuple[Sparse, Sparse]:
            matrix = vectors(part)
            return matrix, matrix

        return self._nearest_between(twice, k, measure, scale)

    def nearest_in_window(self, steps: Callable[[Dataset], Steps], window: Window, k: int, scale: Floats) -> Sparse:
        """See `Partitioned.nearest_in_window`.

        Raises:
            CapacityError: There are too many items.
        """

        def steps_and_windows(part: Dataset) -> tuple[Sparse, Sparse]:
            own = steps(part)
            return own.items, _window_sums(own, window)

        return self._nearest_between(steps_and_windows, k, DOT, scale)

    def _nearest_between(
        self, matrices: Callable[[Dataset], tuple[Sparse, Sparse]], k: int, measure: Measure, scale: Floats | None
    ) -> Sparse:
        """For each column of the parts' first matrix, the k nearest other columns of their second."""
        store, items, numbers = self._store, len(self.items), self._part_numbers
        if items > MOST_NEIGHBOR_ITEMS:
            text = "On a cluster, neighbour models take up to {most:,} items. Use ials."
            raise CapacityError(text, code="too_many_items", most=MOST_NEIGHBOR_ITEMS)

        def save_factors(number: int) -> None:
            left, right = matrices(store.part(number))
            save_matrix(left.transposed(), store.folder / f"left-{number}")
            save_matrix(right.scaled(columns=scale), store.folder / f"right-{number}")

        def factors() -> Iterator[tuple[Sparse, Sparse]]:
            for number in numbers:
                left = mapped_matrix(store.folder / f"left-{number}", items)
                yield left, mapped_matrix(store.folder / f"right-{number}", items)

        def neighbors_of(block: tuple[int, int]) -> Sparse:
            start, stop = block
            return nearest_over(factors(), start, stop, items, k, measure)

        list(each(self._client, save_factors, numbers))
        row_bytes = 4 * measure.form * items
        blocks = spans(items, max(1, BLOCK_BYTES // row_bytes))
        return stacked(list(track(each(self._client, neighbors_of, blocks), "Neighbours", len(blocks))))

    def update(self, step: RowStep, *, by_item: bool, fixed: Floats, rows: Floats) -> None:
        """See `Partitioned.update`."""
        store = self._store
        starts = self._item_starts if by_item else store.starts
        fixed_path = store.folder / f"fixed-{uuid4().hex}.npy"
        np.save(fixed_path, fixed)

        def update_block(job: tuple[int, Floats]) -> Floats:
            number, block = job
            other_side = np.asarray(np.load(fixed_path, mmap_mode="c"))
            if by_item:
                strengths = mapped_matrix(store.folder / f"items-{number}", len(other_side))
            else:
                strengths = store.part(number).histories.strengths
            updated = block.copy()  # a task may run twice
            step(strengths, other_side, updated)
            return updated

        blocks = np.split(rows, starts[1:-1])
        for block, updated in zip(blocks, each(self._client, update_block, enumerate(blocks)), strict=True):
            block[:] = updated
        fixed_path.unlink()

    @cached_property
    def _item_starts(self) -> Ints:
        """The first item of each part of a second partition, by item, which is written on first use."""
        store, starts, users = self._store, _part_starts(self.item_events), len(self.users)

        def entries_of(number: int) -> dict[str, Any]:
            matrix = store.part(number).histories.strengths
            return {
                "item": matrix.indices,
                "user": matrix.rows() + store.starts[number],
                "strength": matrix.values,
                "part": np.searchsorted(starts, matrix.indices, side="right") - 1,
            }

        def save_part(number: int, columns: dict[str, Any]) -> None:
            first, end = starts[number], starts[number + 1]
            matrix, entry = count_pairs(columns["item"] - first, columns["user"], end - first, users)
            matrix.values[entry] = columns["strength"]
            save_matrix(matrix, store.folder / f"items-{number}")

        dtypes = {"item": "int32", "user": "int32", "strength": "float32"}
        shuffled(self._client, entries_of, list(self._part_numbers), dtypes, len(starts) - 1, keep=save_part)
        return starts

    def remove_scratch_files(self) -> None:
        """Leave only the histories, which the model needs."""
        for path in self._store.folder.iterdir():
            if path.suffix != ".safetensors":
                path.unlink(missing_ok=True)
