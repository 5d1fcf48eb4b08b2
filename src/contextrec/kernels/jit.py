"""How kernels are compiled, and the array types that they share."""

import os
import pickle
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable
from numpy.typing import NDArray

from contextrec.core.errors import StorageError

# The names tell the reader the element type. NumPy's stubs cannot follow it through arithmetic.
Floats = NDArray[Any]
Ints = NDArray[Any]
Flags = NDArray[np.bool_]
Function = TypeVar("Function", bound=Callable[..., Any])

# `at(i)` is `i` as an unsigned index. Numba checks each signed index for wrap-around, which halves a loop's speed.
at: Callable[[Any], int] = cast(Any, np.uint64)
# `f32(x)` keeps arithmetic in single precision, where a plain literal would widen it to double.
f32: Callable[[Any], float] = cast(Any, np.float32)

OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}  # no kernel is called from C
FREE_SUMS = {"reassoc", "contract", "nsz"}

# The releases of Numba whose internals `compiler` and `disk_cache` are tested with. Any other uses Numba's own
# compiler and cache, which are slower.
TESTED_NUMBA = ("0.68.",)
NUMBA_IS_TESTED = numba.__version__.startswith(TESTED_NUMBA)

if hasattr(os, "register_at_fork"):
    # A child that is forked while another thread loads a kernel would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel(function: Function) -> Function:
    """Compile a function on first use, keep the result on disk, and release the GIL while it runs."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """Make a `kernel` whose sums may be reordered and fused, so that they vectorise. NaN keeps its meaning."""
    return _compile(function, fastmath=FREE_SUMS)


def subroutine(function: Function) -> Function:
    """Compile a function as a part of the kernels that call it, which is quicker than making it a kernel itself.

    It cannot allocate, since it counts no references. Python would run it uncompiled.
    """
    return _as_part(function, fastmath=False, _nrt=False)


def allocating_subroutine(function: Function) -> Function:
    """Make a `subroutine` that may allocate arrays."""
    return _as_part(function, fastmath=False, _nrt=True)


def summing_subroutine(function: Function) -> Function:
    """Make a `subroutine` with the sums of a `summing_kernel`."""
    return _as_part(function, fastmath=FREE_SUMS, _nrt=False)


def _as_part(function: Function, **options: Any) -> Function:
    if NUMBA_IS_TESTED:
        options["pipeline_class"] = partial(_pipeline, is_subroutine=True)
    return cast(Function, register_jitable(**OPTIONS, **options)(function))


def _compile(function: Function, **options: Any) -> Function:
    if NUMBA_IS_TESTED:
        options["pipeline_class"] = partial(_pipeline, is_subroutine=False)
    compiled = numba.njit(nogil=True, **OPTIONS, **options)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache is writable
        if NUMBA_IS_TESTED:
            from contextrec.kernels.disk_cache import KernelCache

            compiled._cache = KernelCache(function)
        else:
            compiled.enable_caching()  # what `cache=True` does
    return cast(Function, compiled)


def _pipeline(*arguments: Any, is_subroutine: bool) -> Any:
    # A run that finds its kernels on disk is spared this import, which brings in much of Numba.
    from contextrec.kernels.compiler import KernelCompiler, SubroutineCompiler

    return SubroutineCompiler(*arguments) if is_subroutine else KernelCompiler(*arguments)


@contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if a kernel in the block is not in the cache, since compiling takes seconds."""

    class Listener(event.Listener):  # type: ignore[misc]
        notified = False

        def on_start(self, event: object) -> None:
            if not self.notified:
                self.notified = True
                notify()

        def on_end(self, event: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


@contextmanager
def report_damaged_cache() -> Iterator[None]:
    """Explain a failure of Numba's own cache in the block. Unlike `disk_cache`, it does not heal itself.

    Raises:
        StorageError: If a file of that cache is damaged.
    """
    try:
        yield
    except (EOFError, pickle.UnpicklingError) as error:
        modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
        if "numba.core.caching" not in modules:
            raise
        folder = os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).with_name("__pycache__")
        raise StorageError(
            "The cache of compiled kernels is damaged. Delete the .nbi and .nbc files under {folder}, "
            "or set NUMBA_CACHE_DIR to an empty folder.",
            code="damaged_kernel_cache",
            folder=folder,
        ) from None
