"""The scratch files that tasks share."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.data.vocabulary import Vocabulary
from contextrec.io.files import replacing, save_array
from contextrec.io.workspace import Workspace
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import Sparse
from contextrec.storage.partitioned import read_part


def dump(value: Any, path: Path) -> Path:
    """Scratch files are written whole, since a task may die and run again."""
    with replacing(path, durable=False) as draft:
        draft.write_bytes(pickle.dumps(value, 5))
    return path


def _loaded(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


_remembered = lru_cache(1)(_loaded)


def keep_matrix(matrix: Sparse, path: Path) -> None:
    for name, array in zip(matrix._fields[:3], matrix[:3], strict=True):
        save_array(array, path.with_suffix(f".{name}.npy"))


def mapped_matrix(path: Path, width: int) -> Sparse:
    indptr, indices, values = (
        np.asarray(np.load(path.with_suffix(f".{name}.npy"), "c")) for name in Sparse._fields[:3]
    )
    return Sparse(indptr, indices, values, width)


class Scratch(Workspace):
    """A private folder that lasts as long as this object: a model's histories lie in it until it is saved."""


@dataclass(frozen=True)
class PartitionStore:
    """What a task needs to find a part. It is small, since it travels with every task."""

    folder: Path
    starts: Ints
    checksums: Sequence[int] = ()

    def frame(self) -> Dataset:
        """Everything but the events."""
        return _remembered(self.folder / "frame")  # type: ignore[no-any-return]

    def dataset(self, number: int, columns: dict[str, Any]) -> Dataset:
        frame, users = self.frame(), slice(self.starts[number], self.starts[number + 1])
        own = replace(frame.raw_context, table=columns["table"], traits=frame.raw_context.traits[users])
        events = {name: columns[name] for name in ("user", "item", "value", "situation", "time", "type")}
        return replace(frame, users=Vocabulary(frame.users.ids[users]), raw_context=own, **events)

    def part(self, number: int) -> Dataset:
        part = self.dataset(number, _loaded(self.folder / f"events-{number}"))
        vars(part)["histories"] = read_part(
            self.folder / f"{number}.safetensors", len(part.items), self.checksums[number]
        ).histories
        return part
