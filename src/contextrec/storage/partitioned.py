"""Histories that stay in parts beside a model file, which is their manifest."""

import os
import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from contextrec.data.histories import Histories
from contextrec.errors import StorageError
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import Sparse
from contextrec.storage.files import replacing, replacing_folder
from contextrec.storage.workspace import remove_abandoned
from contextrec.stored import stored

OPEN_PARTS, KEPT_VERSIONS = 16, 2


def write_part(histories: Histories, path: Path) -> int:
    """Returns the file's checksum."""
    from safetensors.numpy import save

    indptr, items, strengths, _ = histories.strengths
    content = save({"indptr": indptr, "items": items, "strengths": strengths, "values": histories.values})
    with replacing(path, private=True) as draft:
        draft.write_bytes(content)
    return zlib.crc32(content)


def read_part(path: Path, width: int, checksum: int) -> Histories:
    from safetensors.numpy import load

    try:
        content = path.read_bytes()
    except OSError:
        content = b""
    if not content or zlib.crc32(content) != checksum:
        raise StorageError(
            f"The model's histories in {path} are missing or damaged. Keep that folder beside the model."
        )
    arrays = {name: np.require(array, requirements="W") for name, array in load(content).items()}
    return Histories(Sparse(arrays["indptr"], arrays["items"], arrays["strengths"], width), arrays["values"])


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # another file system
        with replacing(target, private=True) as draft:
            shutil.copyfile(source, draft)


@stored
@dataclass(frozen=True)
class PartitionedHistories:
    """Part p holds the users from `starts[p]` up to `starts[p + 1]`."""

    folder: str
    """From `root`."""
    starts: Ints
    checksums: list[int]
    width: int
    root: Path = field(default=Path(), metadata={"stored": False})
    owner: Any = field(default=None, metadata={"stored": False})
    """A temporary folder that must last as long as this does."""

    def path(self, part: int) -> Path:
        return self.root / self.folder / f"{part}.safetensors"

    @cached_property
    def part(self) -> Callable[[int], Histories]:
        return lru_cache(OPEN_PARTS)(lambda part: read_part(self.path(part), self.width, self.checksums[part]))

    def between(self, start: int, stop: int) -> Histories:
        return self.take(np.arange(start, stop))

    def take(self, rows: Ints) -> Histories:
        parts = np.maximum(np.searchsorted(self.starts, rows, side="right") - 1, 0)
        order = np.argsort(parts, kind="stable")
        pieces = [
            self.part(part).take(np.maximum(rows[parts == part] - self.starts[part], -1))
            for part in np.unique(parts).tolist() or [0]
        ]
        return Histories.stacked(pieces).take(np.argsort(order))

    def found_at(self, model: Path) -> "PartitionedHistories":
        found = replace(self, root=model.parent)
        if not all(found.path(part).is_file() for part in range(len(self.checksums))):
            raise StorageError(f"{model} needs its histories in {found.root / self.folder}. Copy that folder too.")
        return found

    def beside(self, model: Path) -> "PartitionedHistories":
        """Where these histories belong once they are saved with `model`. Nothing is written.

        Each version has a folder of its own, so that the model file that is being replaced stays whole.
        """
        version = f"{zlib.crc32(repr(self.checksums).encode()):08x}"
        return replace(self, root=model.parent, folder=f"{model.name}.parts/{version}", owner=None)

    def copy_to(self, placed: "PartitionedHistories") -> None:
        """Put all parts, or none, where `placed` looks for them."""
        folder, parts = placed.path(0).parent, range(len(self.checksums))
        if not all(placed.path(part).exists() for part in parts):
            folder.parent.mkdir(exist_ok=True)
            with replacing_folder(folder) as draft:
                for source in map(self.path, parts):
                    _link_or_copy(source, draft / source.name)
        os.utime(folder)

    def remove_older(self) -> None:
        """The version before this one stays, for a server that has not switched yet."""
        remove_abandoned(self.path(0).parent.parent)
        versions = sorted(self.path(0).parent.parent.glob("[0-9a-f]" * 8), key=lambda folder: folder.stat().st_mtime_ns)
        for folder in versions[:-KEPT_VERSIONS]:
            shutil.rmtree(folder, ignore_errors=True)
