"""The scratch files that tasks share."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from contextrec.data.dataset import EVENT_COLUMNS, Dataset
from contextrec.data.vocabulary import Vocabulary
from contextrec.io.files import replacing, save_array
from contextrec.io.workspace import Workspace
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import Sparse
from contextrec.storage.partitioned import read_part

_MATRIX_ARRAYS = ("indptr", "indices", "values")


def dump(value: Any, path: Path) -> Path:
    """Pickle a value to `path`, which is returned. The file appears whole, since a task may die and run again."""
    with replacing(path, durable=False) as draft:
        draft.write_bytes(pickle.dumps(value, protocol=5))
    return path


def load_dumped(path: Path) -> Any:
    """Return the value that `dump` wrote."""
    return pickle.loads(path.read_bytes())


_load_cached = lru_cache(maxsize=1)(load_dumped)


def save_matrix(matrix: Sparse, path: Path) -> None:
    """Write a matrix as one file for each of its arrays."""
    for name in _MATRIX_ARRAYS:
        save_array(getattr(matrix, name), path.with_suffix(f".{name}.npy"))


def mapped_matrix(path: Path, width: int) -> Sparse:
    """Return a matrix that `save_matrix` wrote, mapped into memory."""
    indptr, indices, values = (
        np.asarray(np.load(path.with_suffix(f".{name}.npy"), mmap_mode="c")) for name in _MATRIX_ARRAYS
    )
    return Sparse(indptr, indices, values, width)


class Scratch(Workspace):
    """A private folder that lasts as long as this object: a model's histories lie in it until it is saved."""


@dataclass(frozen=True)
class PartitionStore:
    """What a task needs to find a part. It is small, since it travels with every task."""

    folder: Path
    starts: Ints
    """The first user of each part, and then the number of users."""
    checksums: Sequence[int] = ()

    def save_template(self, template: Dataset) -> None:
        """Keep a data set with no events, from which all parts are made."""
        dump(template, self.folder / "template")

    def template(self) -> Dataset:
        """Return everything but the events."""
        template: Dataset = _load_cached(self.folder / "template")
        return template

    def events_path(self, number: int) -> Path:
        """Return the file of a part's event columns."""
        return self.folder / f"events-{number}"

    def histories_path(self, number: int) -> Path:
        """Return the file of a part's histories, which the model keeps."""
        return self.folder / f"{number}.safetensors"

    def dataset(self, number: int, columns: dict[str, Any]) -> Dataset:
        """Return a part as a data set.

        Args:
            number: The part's number.
            columns: Those of `EVENT_COLUMNS` that it has, and its distinct rows of context as `table`.
        """
        template = self.template()
        users = slice(self.starts[number], self.starts[number + 1])
        events: dict[str, Any] = {name: columns.get(name) for name in EVENT_COLUMNS}
        return replace(
            template,
            users=Vocabulary(template.users.ids[users]),
            guests=None if template.guests is None else template.guests[users],
            raw_context=replace(
                template.raw_context, table=columns["table"], traits=template.raw_context.traits[users]
            ),
            **events,
        )

    def part(self, number: int) -> Dataset:
        """Read a part."""
        part = self.dataset(number, load_dumped(self.events_path(number)))
        stored = read_part(self.histories_path(number), len(part.items), self.checksums[number])
        vars(part)["histories"] = stored.histories  # fills the cached property, so that no task pools them again
        return part
