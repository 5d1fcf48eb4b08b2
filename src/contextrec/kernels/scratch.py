"""Working arrays with one entry an item, which each thread keeps from call to call.

Making one for each request would cost time in proportion to the catalogue. A kernel that takes one must leave it as
it found it.
"""

import threading

import numpy as np

from contextrec.kernels.jit import Floats, Ints


class _Kept(threading.local):
    slots: Ints = np.zeros(0, np.int32)
    zeros: Floats = np.zeros(0, np.float32)
    sums: Floats = np.zeros(0, np.float64)


_kept = _Kept()


def empty_slots(size: int) -> Ints:
    """Return this thread's int32 array of at least so many entries, all -1."""
    if len(_kept.slots) < size:
        _kept.slots = np.full(size, -1, np.int32)
    return _kept.slots


def zeros(size: int) -> Floats:
    """Return this thread's float32 array of at least so many entries, all 0."""
    if len(_kept.zeros) < size:
        _kept.zeros = np.zeros(size, np.float32)
    return _kept.zeros


def untouched_sums(size: int) -> Floats:
    """Return this thread's float64 array of at least so many entries, all -0.0.

    Adding anything else to -0.0 clears that pattern of bits, even 0.0. So a sum itself tells whether it has a term yet.
    """
    if len(_kept.sums) < size:
        _kept.sums = np.full(size, -0.0)
    return _kept.sums
