"""What the process's environment says: settings, and how many CPUs and how much memory may be used."""

import math
import os
from collections.abc import Iterator, Sequence


def count_from(variable: str, limit: int) -> int | None:
    """Return the count in an environment variable, or None if it is unset or empty."""
    text = os.environ.get(variable, "").strip()
    if text and not (text.isdecimal() and 1 <= int(text) <= limit):
        raise ValueError(f"{variable} must be a whole number from 1 to {limit}, not {text!r}")
    return int(text) if text else None


def flag_from(variable: str, *, default: bool = True) -> bool:
    """Return the setting in an environment variable, which is 0 or 1."""
    text = os.environ.get(variable, "").strip()
    if text not in ("", "0", "1"):
        raise ValueError(f"{variable} must be 0 or 1, not {text!r}")
    return text == "1" if text else default


def _read(path: str) -> str:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _groups(controller: str, root: str) -> Iterator[tuple[str, int]]:
    """Yield the folder of this process's control group and of each above it, with its version of cgroups."""
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and controller not in controllers.split(","):
            continue
        steps = group.rstrip("/").split("/")
        for depth in range(len(steps)):
            yield f"{root}/sys/fs/cgroup/{controllers}{'/'.join(steps[: depth + 1])}", 1 if controllers else 2


def _quotas(root: str) -> Iterator[float]:
    for folder, version in _groups("cpu", root):
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if version == 1 else ("cpu.max",)
        fields = " ".join(_read(f"{folder}/{name}") for name in names).split()
        if len(fields) == 2 and all(field.isdecimal() and int(field) for field in fields):
            yield int(fields[0]) / int(fields[1])


def usable_memory(root: str = "") -> int:
    """Return the bytes that the machine and the cgroups allow, before the process is killed or throttled."""
    limits = [
        _read(f"{folder}/{name}").strip()
        for folder, version in _groups("memory", root)
        for name in (("memory.limit_in_bytes",) if version == 1 else ("memory.max", "memory.high"))
    ]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *map(int, filter(str.isdecimal, limits))])


def allowed_cpus() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def usable_cpus(root: str = "") -> int:
    """Return the number of CPUs that the affinity mask and the cgroup quotas allow."""
    return math.ceil(min([len(allowed_cpus()), *_quotas(root)]))


def share_of_cpus(own: set[int], masks: Sequence[set[int]], root: str = "") -> int:
    """Return a process's fair number of threads, given its mask, and those of all that share the host and a quota."""
    share = math.fsum(1 / sum(cpu in mask for mask in masks) for cpu in own)
    return max(1, math.floor(min([share, *[quota / len(masks) for quota in _quotas(root)]]) + 1e-9))
