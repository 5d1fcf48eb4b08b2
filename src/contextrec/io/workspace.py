"""Temporary folders that do not outlive their process, since they hold copies of users' histories.

A workspace is removed when its owner is done with it, exits, or gets SIGTERM. Nothing can run after `kill -9`, so the
owner also holds a lock, which the system then releases. The next workspace in that folder removes all unlocked ones.
"""

import errno
import os
import secrets
import shutil
import signal
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir
from types import FrameType
from typing import BinaryIO

_PATTERN = ".contextrec-" + "[0-9a-f]" * 16 + ".tmp"
_owners: dict[Path, int] = {}  # with the process id, since a forked child inherits this table


class Workspace:
    """A hidden folder that lasts until `remove` is called, its `with` block ends, or this object is dropped.

    Args:
        parent: Where to make it. By default, in the system's temporary folder.
        private: Whether only this user may enter it.

    Attributes:
        root: The hidden folder, which holds the lock and the drafts.
        path: An empty folder in `root`, for the caller's files.

    Raises:
        OSError: The folder cannot be made.
    """

    def __init__(self, parent: Path | None = None, *, private: bool = True) -> None:
        parent = (parent or Path(gettempdir())).resolve()
        remove_abandoned(parent)
        _catch_sigterm()
        lock = None
        while lock is None:
            self.root = _new_name(parent)
            _owners[self.root] = os.getpid()
            try:
                lock = hold(self.root, private=private)
            finally:
                if lock is None:
                    _release(self.root, None)
        self.path = self.root / "files"
        self.remove = weakref.finalize(self, _release, self.root, lock)

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *failure: object) -> None:
        self.remove()


def hold(root: Path, *, private: bool = True) -> BinaryIO | None:
    """Keep a workspace from being taken for abandoned, and make its folders if they are missing.

    Args:
        root: The workspace's `root`. Several processes may hold it at once.
        private: Whether only this user may enter a folder that has to be made.

    Returns:
        The lock, which holds until it is closed. None if another process removed the folder before it was locked.

    Raises:
        OSError: The folder cannot be made, or another user has taken its name.
    """
    try:
        root.mkdir(0o700 if private else 0o777)
    except FileExistsError:
        if not _is_ours(root):
            raise PermissionError(errno.EACCES, f"{root} belongs to another user") from None
    try:
        lock = (root / "lock").open("a+b")
    except FileNotFoundError:
        return None
    with suppress(OSError):  # where a file system has no locks, nobody can get the lock for removing either
        _flock(lock, exclusive=False)
    try:
        (root / "files").mkdir(exist_ok=True)
    except FileNotFoundError:
        lock.close()
        return None
    except OSError:
        lock.close()
        raise
    return lock


def enclosing(path: Path) -> Path | None:
    """Return the root of the workspace that `path` lies in, if any."""
    return next((folder for folder in path.parents if folder.match(_PATTERN)), None)


def remove_abandoned(parent: Path) -> None:
    """Remove this user's workspaces in `parent` that no process holds."""
    for root in list(parent.glob(_PATTERN)):
        # Our own are passed over, since on NFS a process does not conflict with its own locks.
        if root in _owners:
            continue
        with suppress(OSError):  # it is held, or another process has just removed it
            if _is_ours(root):
                with (root / "lock").open("a+b") as lock:
                    _flock(lock, exclusive=True)
                    remove(root)


def remove(root: Path) -> None:
    """Delete a workspace. It is renamed first, so that tasks that still run can add nothing to it."""
    with suppress(OSError):
        root = root.rename(_new_name(root.parent))
    shutil.rmtree(root, ignore_errors=True)


def _flock(lock: BinaryIO, *, exclusive: bool) -> None:
    """Wait for a shared lock, or try once for an exclusive one."""
    if sys.platform == "win32":
        raise OSError(errno.ENOLCK, "Windows has no flock")
    import fcntl

    fcntl.flock(lock, (fcntl.LOCK_EX | fcntl.LOCK_NB) if exclusive else fcntl.LOCK_SH)


def _new_name(parent: Path) -> Path:
    return parent / f".contextrec-{secrets.token_hex(8)}.tmp"


def _is_ours(root: Path) -> bool:
    return not root.is_symlink() and (sys.platform == "win32" or root.stat().st_uid == os.geteuid())


def _release(root: Path, lock: BinaryIO | None) -> None:
    if lock is not None:  # first, since NFS cannot remove a folder that holds an open file
        lock.close()
    if _owners.get(root) == os.getpid():
        remove(root)
    _owners.pop(root, None)
    if not _owners and _on_main_thread() and signal.getsignal(signal.SIGTERM) is _terminate:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _catch_sigterm() -> None:
    """By default SIGTERM runs no `finally` block. A program that has a handler of its own keeps it."""
    if _on_main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminate)


def _terminate(number: int, frame: FrameType | None) -> None:
    """Remove this process's workspaces, and then die of the signal as it would have without them."""
    if signal.getsignal(number) is not _terminate:  # the program's own handler came later, and passes the signal on
        return
    for root, owner in list(_owners.items()):
        if owner == os.getpid():
            remove(root)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # a container's first process does not die of its own signal
