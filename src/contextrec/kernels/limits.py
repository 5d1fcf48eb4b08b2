"""The cores and the memory that this process may use, which in a container are fewer than the machine has.

The libraries that read control groups (joblib, Dask) are slow to import and look only at the root group, so they miss
the limits of a systemd service or a batch job.
"""

import math
import os
import sys
from pathlib import Path

ROOT = Path("/")
ASSUMED_MEMORY = 16 * 2**30  # on Windows, where the standard library cannot tell


def available_cores() -> int:
    """Count the cores that the process may run on, up to its CPU quota, which is rounded up."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups("cpu"):
        version_2 = _read_numbers(group / "cpu.max")
        version_1 = _read_numbers(group / "cpu.cfs_quota_us") + _read_numbers(group / "cpu.cfs_period_us")
        numbers = version_2 or version_1
        if len(numbers) == 2:
            quota, period = numbers
            cores = min(cores, math.ceil(quota / period))
    return cores


def available_memory() -> int:
    """Return the least of the machine's memory, the control groups' limits and `ulimit`, in bytes."""
    if sys.platform == "win32":
        return ASSUMED_MEMORY
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for group in _control_groups("memory"):
        limits += _read_numbers(group / "memory.max")
        limits += _read_numbers(group / "memory.limit_in_bytes")
    if cap := memory_cap():
        limits.append(cap)
    return min(limits)


def memory_cap() -> int | None:
    """Return the bytes past which an allocation fails (`ulimit -v` or `ulimit -d`), or None if there is no cap."""
    if sys.platform == "win32":
        return None
    import resource

    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min((cap for cap in caps if cap != resource.RLIM_INFINITY), default=None)


def _control_groups(controller: str) -> list[Path]:
    """List the folders of this process's control group and of those above it, since each one's limit binds."""
    folders = []
    for line in _read_text(ROOT / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:  # version 2 has one tree for all controllers
            mount = ROOT / "sys/fs/cgroup"
        elif controller in controllers.split(","):
            mount = ROOT / "sys/fs/cgroup" / controller
        else:
            continue
        # A container may see its own group at the mount point, which is the last of the parents.
        group = Path(name.lstrip("/"))
        folders += [mount / folder for folder in (group, *group.parents)]
    return folders


def _read_numbers(path: Path) -> list[int]:
    """Read the numbers in a file, without "max" and -1, which stand for no limit."""
    return [int(word) for word in _read_text(path).split() if word.isdecimal()]


def _read_text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:  # no such limit, or no control groups on this system
        return ""
