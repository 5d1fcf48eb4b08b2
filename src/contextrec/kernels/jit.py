"""How kernels are compiled, and the array types that they share."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import NDArray

# The names tell the reader the element type. NumPy's stubs cannot follow it through arithmetic.
Floats = NDArray[Any]
Ints = NDArray[Any]
Flags = NDArray[np.bool_]
Function = TypeVar("Function", bound=Callable[..., Any])

# Numba checks every signed index for wrap-around, which halves the speed of a scatter loop.
at: Callable[[Any], int] = cast(Any, np.uint64)
f32: Callable[[Any], float] = cast(Any, np.float32)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache with two changes. Both rest on its internals, which is why its version is capped.

    Numba sets up its whole compiler before it loads a cached kernel, a third of a command's time, though
    loading needs only the runtime. And it watches only a kernel's own file, though kernels call each other.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _sources()


@cache
def _sources() -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def _compile(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache is writable
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and release the GIL while running."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered and fused, so that they vectorise. NaN keeps its meaning."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


@contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if a kernel is not in the cache, since compiling takes seconds."""
    waiting = [notify]

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, event: object) -> None:
            while waiting:
                waiting.pop()()

        def on_end(self, event: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
