"""The cores and memory that this process may use, and keeping its memory small."""

import ctypes
import math
import os
import platform
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def usable_cpus(root: Path = Path("/")) -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [
        *_numbers(root, "", "cpu.max"),
        *_numbers(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min([cpus or 1, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def usable_memory_bytes(root: Path = Path("/")) -> int:
    limits = [*_numbers(root, "", "memory.max"), *_numbers(root, "memory", "memory.limit_in_bytes")]
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([machine, *(limit for (limit,) in limits)])


def _numbers(root: Path, controller: str, *names: str) -> Iterator[list[int]]:
    """From this process's control group and each above it. Version 2 names no controller."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                folder = root / "sys/fs/cgroup" / controller / group
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    yield [int(n) for name in names for n in (folder / name).read_text().split()]


def tune_allocator(threads: int, kept_bytes: int = 64 * 2**20) -> None:
    """Left alone, glibc keeps a heap for each of many threads, as large as its largest call."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, threads)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, kept_bytes // 2)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, kept_bytes)


def return_free_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


@contextmanager
def memory_cap(more_bytes: int) -> Iterator[None]:
    """Inside, on Linux, allocations fail once the process has grown by this much."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    with suppress(OSError, ValueError):  # another system, or one with a lower cap of its own
        pages = int(Path("/proc/self/statm").read_text().split()[5])
        cap = pages * resource.getpagesize() + more_bytes
        resource.setrlimit(resource.RLIMIT_DATA, (cap, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def forbid_core_dumps() -> None:
    """One would put scans on the disk. Child processes inherit this."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
