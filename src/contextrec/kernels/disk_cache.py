"""A faster and safer disk cache for kernels. It rests on Numba's internals, so `jit` uses it only where it is tested.

It differs from Numba's own cache in three ways:

- Numba sets up its whole compiler before it loads a kernel, a third of a command's time, though the runtime will do.
- Numba watches only a kernel's own file for changes, though kernels call each other.
- Numba fails on a damaged file or a full disk. Here the kernel is just compiled again.
"""

import pickle
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps


class KernelCache(FunctionCache):  # type: ignore[misc]
    """The compiled forms of one kernel, on disk."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self._cache_file)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the kernel as compiled for `signature`, or None if it has to be compiled."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store the kernel if the disk allows. It runs all the same."""
        with suppress(OSError):
            self._save_overload(signature, compiled)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _source_checksum()


class _CheckedFiles:
    """Numba's index and data files, with a checksum on each entry, since damaged machine code ends the process."""

    def __init__(self, files: Any) -> None:
        self._files = files

    def load(self, key: Any) -> Any:
        try:
            checksum, content = self._files.load(key)
            if zlib.crc32(content) != checksum:
                return None
            saved_key, kernel = pickle.loads(content)
        except Exception:  # there is no entry, or it is damaged, and then unpickling may raise anything
            return None
        # After a write that failed half way, the index may point to the file of another entry.
        return kernel if saved_key == key else None

    def save(self, key: Any, kernel: Any) -> None:
        content = dumps((key, kernel))
        entry = (zlib.crc32(content), content)
        try:
            self._files.save(key, entry)
        except Exception:  # saving reads the index first, so replace a damaged one
            self.flush()
            self._files.save(key, entry)

    def flush(self) -> None:
        self._files.flush()


@cache
def _source_checksum() -> int:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return zlib.crc32(b"".join(path.read_bytes() for path in sources))
