"""How much of this machine a process may use."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

# By the controller's name in /proc/self/cgroup, which is empty in version 2.
_CGROUP_LIMITS = {
    "": "/sys/fs/cgroup{}/memory.max",
    "memory": "/sys/fs/cgroup/memory{}/memory.limit_in_bytes",
}


class MemoryLimit(NamedTuple):
    size: int
    cgroup: str  # The processes in it share the limit.


def every_core() -> int:
    """The number of cores that this process may run on. In a container it can be fewer than the host's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@functools.cache
def memory_limit() -> MemoryLimit:
    """The machine's memory, or the less that a container or a SLURM job may use."""
    limits = [MemoryLimit(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), "")]
    for line in _text_of("/proc/self/cgroup").splitlines():
        _, controller, path = line.split(":", 2)
        if controller in _CGROUP_LIMITS:
            for cgroup in map(str, (Path(path), *Path(path).parents)):
                if (size := _text_of(_CGROUP_LIMITS[controller].format(cgroup))).isdecimal():
                    limits.append(MemoryLimit(int(size), cgroup))
    return min(limits)


def _text_of(path: str) -> str:
    """Empty where the system has no such file."""
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
