"""Histories that stay in parts beside a model file, which is their manifest."""

import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from contextrec.core.caching import cached_method
from contextrec.core.errors import StorageError
from contextrec.core.stored import stored
from contextrec.data.event_log import EventLog, EventSource, PooledEvents
from contextrec.data.histories import Histories
from contextrec.io.files import replacing, replacing_folder
from contextrec.io.workspace import remove_abandoned
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import Sparse

OPEN_PARTS, KEPT_VERSIONS = 16, 2
EVENT_PREFIX = "event_"


class Part(NamedTuple):
    """Some users' histories, with the single events behind them."""

    histories: Histories
    events: EventSource


def write_part(histories: Histories, events: EventLog, path: Path) -> int:
    """Write one part, and return the file's checksum."""
    from safetensors.numpy import save

    matrix = histories.strengths
    arrays = {"indptr": matrix.indptr, "items": matrix.indices, "strengths": matrix.values, "values": histories.values}
    arrays |= {EVENT_PREFIX + name: np.ascontiguousarray(column) for name, column in events.columns().items()}
    content = save(arrays)
    with replacing(path, private=True) as draft:
        draft.write_bytes(content)
    return zlib.crc32(content)


def read_part(path: Path, width: int, checksum: int) -> Part:
    """Read one part, whose histories are over `width` items.

    Raises:
        StorageError: The file is missing, or does not have this checksum.
    """
    from safetensors.numpy import load

    try:
        content = path.read_bytes()
    except OSError:
        content = b""
    if not content or zlib.crc32(content) != checksum:
        text = "The model's histories in {path} are missing or damaged. Keep that folder beside the model."
        raise StorageError(text, code="damaged_parts", path=path)
    arrays = {name: np.require(array, requirements="W") for name, array in load(content).items()}
    histories = Histories(Sparse(arrays["indptr"], arrays["items"], arrays["strengths"], width), arrays["values"])
    columns = {
        name.removeprefix(EVENT_PREFIX): array for name, array in arrays.items() if name.startswith(EVENT_PREFIX)
    }
    return Part(histories, EventLog(**columns) if columns else PooledEvents(histories))


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # another file system
        with replacing(target, private=True) as draft:
            shutil.copyfile(source, draft)


@stored("histories/partitioned")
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
        """Return the file of one part."""
        return self.root / self.folder / f"{part}.safetensors"

    def between(self, start: int, stop: int) -> Histories:
        """See `Histories.between`."""
        return self.take(np.arange(start, stop))

    def take(self, rows: Ints) -> Histories:
        """See `Histories.take`."""
        pieces, places = [], []
        for part, own_rows, own_places in self._by_part(rows):
            pieces.append(part.histories.take(own_rows))
            places.append(own_places)
        return Histories.stacked(pieces).take(np.argsort(np.concatenate(places)))

    def of_users(self, users: Ints) -> EventLog:
        """See `EventLog.of_users`."""
        pieces = []
        for part, own_rows, places in self._by_part(users):
            events = part.events.of_users(own_rows)
            pieces.append(replace(events, user=places[events.user].astype(np.int32)))
        return EventLog.joined(pieces).in_order()

    def _by_part(self, users: Ints) -> Iterator[tuple[Part, Ints, Ints]]:
        """Each part that holds some of the users, with their rows in it and their places in `users`."""
        parts = np.maximum(np.searchsorted(self.starts, users, side="right") - 1, 0)
        for number in np.unique(parts).tolist() or [0]:
            places = np.flatnonzero(parts == number)
            yield self._cached_part(number), np.maximum(users[places] - self.starts[number], -1), places

    @cached_property
    def _cached_part(self) -> Callable[[int], Part]:
        return cached_method(self._part, size=OPEN_PARTS)

    def _part(self, number: int) -> Part:
        return read_part(self.path(number), self.width, self.checksums[number])

    def found_at(self, model: Path) -> "PartitionedHistories":
        """Return these histories as they lie beside the model file that names them.

        Raises:
            StorageError: A part is not there.
        """
        found = replace(self, root=model.parent)
        if not all(found.path(part).is_file() for part in range(len(self.checksums))):
            text = "{model} needs its histories in {folder}. Copy that folder too."
            raise StorageError(text, code="missing_parts", model=model, folder=found.root / self.folder)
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
