"""The private copies of the model that a server's workers map."""

import shutil
from pathlib import Path
from typing import BinaryIO

from contextrec.fitting import load
from contextrec.io import workspace
from contextrec.io.files import replacing, writing_to


class SharedCopies:
    """One worker's view of the copies. Workers so share a model's memory, and no write to its file can reach them.

    Args:
        folder: The `path` of the supervisor's workspace.
        variant: The model's place among the variants. Each has a folder of its own.
    """

    def __init__(self, folder: Path, variant: int) -> None:
        self._root = folder.parent
        self._folder = folder / f"variant-{variant}"
        self._lock: BinaryIO | None = None
        self._hold()

    def _hold(self) -> None:
        """A cleaner of the temporary folder may have taken the workspace, and its lock with it."""
        earlier = self._lock
        with writing_to(self._folder):
            self._lock = workspace.hold(self._root)
            self._folder.mkdir(exist_ok=True)
        if earlier is not None:
            earlier.close()

    def copy_of(self, model: Path, signature: str) -> Path:
        """The checked copy of `model`, whose file has this `signature`. A new copy replaces all older ones.

        Raises:
            StorageError: The model is damaged, or the copy cannot be written.
        """
        self._hold()
        copy = self._folder / f"{signature}.crec"
        if copy.exists():
            return copy
        load(model, events=None)  # so that an error names the user's file
        with replacing(copy, private=True, durable=False, overwrite=False) as draft:
            shutil.copyfile(model, draft)
            load(draft, mapped=True, beside=model, events=None)
        for old in set(self._folder.glob("*.crec")) - {copy}:
            old.unlink(missing_ok=True)
            old.with_suffix(".npy").unlink(missing_ok=True)
        return copy

    def newest(self) -> Path | None:
        """The copy that the other workers serve, if there is one."""
        return max(self._folder.glob("*.crec"), key=lambda copy: copy.stat().st_mtime, default=None)

    def remove(self) -> None:
        """Delete the whole workspace, in place of a supervisor that was killed."""
        workspace.remove(self._root)
