"""Refusing work that would not fit in memory, before any of it is done."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from foldwise.errors import FoldwiseError

USABLE = 0.7  # the share of the memory that one job may take; the rest is for its input and the system
CGROUPS = Path("/sys/fs/cgroup")


def require_memory(needed: float, work: str, remedy: str) -> None:
    """`needed` is in bytes, and `work` is the subject of the sentence that refuses it."""
    if needed > USABLE * (limit := memory_limit()):
        raise FoldwiseError(
            f"{work} needs about {needed / 2**30:,.1f} GiB of memory, and {USABLE * limit / 2**30:,.1f} GiB "
            f"of the {limit / 2**30:,.1f} here can be used. {remedy}"
        )


@cache
def memory_limit() -> float:
    """The machine's memory in bytes, or this process's or its container's limit where that is lower."""
    if not hasattr(os, "sysconf"):
        return 2.0**34  # Windows has no portable way to ask, so assume a laptop
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.partition("/")[2])
            for folder in (group, *group.parents):
                for file in (CGROUPS / folder / "memory.max", CGROUPS / "memory" / folder / "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):  # the file is absent, or says "max"
                        limits.append(int(file.read_text()))
    return float(min(limit for limit in limits if limit > 0))
