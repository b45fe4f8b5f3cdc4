"""How much memory a job may plan with."""

import sys
from collections.abc import Callable
from pathlib import Path

import psutil

_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def available_bytes() -> int:
    """Return the memory that this process can still take, within its container's and its own limits."""
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            room.append(address_space - used.vms)
        limits = (path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists())
        room += [int(limit) - used.rss for limit in limits if limit.isdecimal()]
    return max(0, min(room))


def require_memory(n_bytes: float, purpose: str, remedy: str) -> None:
    """Refuse an allocation in host memory that cannot succeed."""
    require_space(n_bytes, available_bytes, purpose, remedy, "memory", "available")


def require_space(
    n_bytes: float, look: Callable[[], int], purpose: str, remedy: str, place: str, state: str
) -> None:
    """Refuse an allocation of more than `look` finds. Small ones are not worth the time of a look."""
    if n_bytes > 2**26 and n_bytes > (room := look()):
        raise MemoryError(
            f"{purpose} would take {n_bytes / 1e9:.3g} GB of {place}, and {room / 1e9:.3g} GB "
            f"is {state}; {remedy}"
        )
