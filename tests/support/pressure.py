"""The memory of this process, for tests that run in one of their own."""

import mmap
import resource
from pathlib import Path


def _bytes_of(field):
    return int(Path("/proc/self/statm").read_text().split()[field]) * mmap.PAGESIZE


def resident_bytes():
    return _bytes_of(1)


def status(field):
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def added_peak(function):
    """Return the most bytes that were resident during a call, beyond those before it."""
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    function()
    return status("VmHWM") - before << 10


def cap_memory(more):
    """Let the address space grow by so many bytes, or with None, without limit."""
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (hard if more is None else _bytes_of(0) + more, hard))
