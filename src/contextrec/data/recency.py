"""The moment from which the age of events is counted."""

import numpy as np

from contextrec.kernels.jit import Ints

EARLIEST_DATE = 10**11  # milliseconds, in 1973: smaller times are sequence numbers
STRAGGLER_SHARE = 0.05  # of the events, at either end, which may have a wrong date
LEAST_STRAGGLERS = 3
WIDEST_GAP = 0.02  # as a share of the time that the bulk of the events span


def latest_time(times: Ints) -> int:
    """Return the time at which the data ends.

    That is the time of the newest event, unless a few events lie beyond a long silence, as those with a mistyped
    year or a wrong clock do. Counted from them, all the real events would seem ancient.
    """
    stragglers = min(max(int(STRAGGLER_SHARE * len(times)), LEAST_STRAGGLERS), len(times) // 2)
    last = len(times) - 1 - stragglers
    first = min(stragglers, last)
    # NumPy vectorises a partition at one place, but not at two.
    partitioned = np.partition(times, last)
    newest = np.sort(partitioned[last:])
    partitioned[: last + 1].partition(first)
    span = int(newest[0]) - int(partitioned[first])
    silences = np.flatnonzero(np.diff(newest) > WIDEST_GAP * span)
    return int(newest[silences[0]] if len(silences) else newest[-1])
