"""Writing a file or a folder so that it is either whole or untouched."""

import errno
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from contextrec.core.errors import StorageError
from contextrec.core.urls import is_url, redact
from contextrec.io.workspace import Workspace, enclosing

StrPath = str | os.PathLike[str]
TEMPORARY_FOLDER = "in the temporary folder (TMPDIR)"
"""A `place` for `writing_to`."""


def check_writable(path: StrPath) -> None:
    """Fail before the work, and not after it.

    Raises:
        StorageError: The path is a URL or a folder, or lies in a folder that does not exist.
    """
    if is_url(path):
        template = "Cannot write {path}: only rows can go to a database. Name a file."
        raise StorageError(template, code="unwritable", path=redact(str(path)))
    target = Path(path).expanduser()
    if target.is_dir() or str(path).endswith(os.sep):
        template = "Cannot write {path}: it is a folder. Name a file; only lists made with {--cluster} go to folders."
        raise StorageError(template, code="unwritable", path=str(path))
    if not target.parent.is_dir():
        template = "Cannot write {path}: the folder {folder} does not exist. Create it first."
        raise StorageError(template, code="unwritable", path=str(path), folder=str(target.parent))


def os_error(error: Exception) -> OSError:
    """Return the system's error behind one from safetensors or Polars, which give its number only in their text."""
    found = re.search(r"os error (\d+)", str(error))
    if found is None:
        return OSError(str(error))
    number = int(found[1])
    return OSError(number, os.strerror(number))


@contextmanager
def writing_to(place: StrPath) -> Iterator[None]:
    """Turn the system's errors within the block into a `StorageError` that names `place` and the remedy."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            template = "Cannot write {place}: the disk is full. Free some space, or choose another place."
            raise StorageError(template, code="disk_full", place=str(place)) from None
        template = "Cannot write {place}: {cause}. Choose another place."
        raise StorageError(template, code="unwritable", place=str(place), cause=error.strerror or str(error)) from None


@contextmanager
def replacing(path: StrPath, *, private: bool = False, durable: bool = True, overwrite: bool = True) -> Iterator[Path]:
    """Yield a draft to write to, which takes the place of `path` once the block has ended well.

    Args:
        path: The file to write. One that is replaced keeps its permissions.
        private: Whether a new file is its owner's alone.
        durable: Whether to wait for the disk. A scratch file need not survive a power cut.
        overwrite: If false, a file that is at `path` by then stays, so that the first of several writers wins.

    Raises:
        StorageError: The file cannot be written. Whatever was at `path` is untouched.
    """
    with writing_to(path):
        check_writable(path)
        target = Path(path).expanduser()
        if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
            yield target
            return
        target = target.resolve()
        with _draft_of(target) as draft:
            draft.touch(0o600 if private else 0o666, exist_ok=False)
            mode = (target if target.exists() else draft).stat().st_mode
            yield draft
            if durable:
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
            draft.chmod(mode)
            if overwrite:
                draft.replace(target)
            else:
                with suppress(FileExistsError):
                    target.hardlink_to(draft)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder to fill, which takes the place of the folder `path` once the block has ended well.

    Raises:
        StorageError: The folder cannot be written. Whatever was at `path` is untouched.
    """
    # Not private, since a cluster's workers may run as another user.
    with writing_to(path), Workspace(path.parent, private=False) as workspace:
        yield workspace.path
        old = workspace.root / "old"
        try:
            if path.exists():
                path.replace(old)
            workspace.path.replace(path)
        finally:
            if old.exists() and not path.exists():
                old.replace(path)


@contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    """Yield a free name in a workspace, which also takes in any temporary file that a library makes beside it."""
    root = enclosing(target)
    if root is None:
        with Workspace(target.parent) as workspace:
            yield workspace.path / "draft"
        return
    # The workspace's owner clears up after a task that dies, so tasks on many machines need no locks of their own.
    draft = root / f"draft-{secrets.token_hex(8)}"
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def save_array(array: NDArray[Any], path: Path, *, overwrite: bool = True) -> None:
    """Write a scratch `.npy` file, whole or not at all. `overwrite` is that of `replacing`."""
    with replacing(path, durable=False, overwrite=overwrite) as draft, draft.open("wb") as file:
        # Given a real file, NumPy writes by itself and drops the cause of a failure.
        np.save(SimpleNamespace(write=file.write), array)
