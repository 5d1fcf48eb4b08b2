"""Writing a file so that it is either whole or untouched."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from contextrec.errors import StorageError

StrPath = str | os.PathLike[str]


def check_writable(path: StrPath) -> None:
    """Fail before the work, and not after it."""
    target = Path(path).expanduser()
    if target.is_dir() or str(path).endswith(os.sep):
        raise StorageError(
            f"Cannot write {path}: it is a folder. Name a file; only recommend --cluster writes folders."
        )
    if not target.parent.is_dir():
        raise StorageError(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")


@contextmanager
def replacing(path: StrPath, private: bool = False) -> Iterator[Path]:
    """A temporary path to write to, which takes the place of `path` once the block has ended well.

    A file that is replaced keeps its permissions. A new one that is `private` is its owner's alone.
    """
    check_writable(path)
    target = Path(path).expanduser()
    direct = target.exists() and not target.is_file()  # a pipe or a device cannot be replaced
    target = target if direct else target.resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        if direct:
            yield target
            return
        draft.touch(0o600 if private else 0o666, exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        mode = draft.stat().st_mode
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.chmod(mode)
        draft.replace(target)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from None
    finally:
        if draft.exists():
            draft.unlink()
