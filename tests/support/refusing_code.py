"""A seccomp filter by which a process refuses itself executable pages, as systemd's MemoryDenyWriteExecute does."""

import ctypes
import errno
import mmap
import platform
import struct

CALLS = {"x86_64": (9, 10), "aarch64": (222, 226)}  # mmap and mprotect
LOAD, AND, JUMP_IF_EQUAL, RETURN = 0x20, 0x54, 0x15, 0x06
NUMBER, RIGHTS = 0, 32  # where a filter finds those of a call
ALLOW, REFUSE = 0x7FFF0000, 0x50000 | errno.EPERM
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, FILTER = 22, 38, 2


def forbid_executable_pages(*, only_writable=False):
    """Return 0 if the system took the filter. Libraries can still be loaded."""
    mapping, protecting = CALLS[platform.machine()]
    both = mmap.PROT_EXEC | mmap.PROT_WRITE
    steps = []
    for call, rights in ((mapping, both), (protecting, both if only_writable else mmap.PROT_EXEC)):
        steps += [(LOAD, 0, 0, NUMBER), (JUMP_IF_EQUAL, 0, 4, call), (LOAD, 0, 0, RIGHTS), (AND, 0, 0, rights)]
        steps += [(JUMP_IF_EQUAL, 0, 1, rights), (RETURN, 0, 0, REFUSE)]
    steps.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join([struct.pack("HBBI", *step) for step in steps]))
    prctl, program = ctypes.CDLL(None).prctl, struct.pack("HP", len(steps), ctypes.addressof(code))
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or prctl(PR_SET_SECCOMP, FILTER, program, 0, 0)
