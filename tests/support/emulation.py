"""Runs machine code that this CPU cannot: NEON under qemu, and AVX-512 under Bochs.

With `ARRAYX_TEST_EMITTER=neon` or `avx512`, the tests compile with that emitter, and each call of a routine goes to
`tests/native/guest.c` in the emulator. That asks for each page of this process that the code touches, and leaves the
calls of C functions to us, so a compiled function runs unchanged, guard pages and all. The exception is a loop so long
that it pauses, as the core cannot release the GIL from within a callback.
"""

import atexit
import ctypes
import os
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

import arrayx
from arrayx._compiler.machine import routines
from arrayx._ffi import find_emitter, lib, new_routine

EMULATED = os.environ.get("ARRAYX_TEST_EMITTER")
_NATIVE = [found[0] for found in map(find_emitter, ["", *lib.ax_available_isas().split()]) if found]
RUNNABLE = [EMULATED] if EMULATED else list(dict.fromkeys(_NATIVE))

SOURCES = Path(__file__).parents[1] / "native"
FREESTANDING = ["-O2", "-Wall", "-Wextra", "-Werror", "-ffreestanding", "-nostdlib", "-static", "-fno-pie", "-no-pie"]
FREESTANDING += ["-fno-stack-protector", "-fno-asynchronous-unwind-tables", "-Wl,--build-id=none"]
PAGE, MESSAGE = 4096, 512
RUN, RESULT, FAULT, CONTENTS, FOREIGN, CALL, BROKEN = range(7)  # as in `guest.h`
ENTRY = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)


class Results(ctypes.Structure):
    """On x86-64 these are in the registers of a word result and of a real one, so one type serves every function."""

    _fields_ = (("word", ctypes.c_int64), ("real", ctypes.c_double))


FUNCTION = ctypes.CFUNCTYPE(Results, *[ctypes.c_int64] * 5, *[ctypes.c_double] * 2)


class Routine(ctypes.Structure):
    """`ax_routine` of `native/machine/routine.h`."""

    _fields_ = [(name, ctypes.c_int64) for name in ("entry", "frame_bytes", "mapping", "bytes")]


def emitter_named(name):
    return routines.Emitter(*find_emitter(name))


def run_routine(routine, *words):
    found = Routine.from_address(routine.address)
    memory = np.full(found.frame_bytes + 128, 0xA5, np.uint8)
    start = -memory.ctypes.data % 64
    result = ENTRY(found.entry)(memory.ctypes.data + start, *words)
    assert (memory[start + found.frame_bytes :] == 0xA5).all() and (memory[:start] == 0xA5).all()
    return result


def _mappings(process):
    lines = Path(f"/proc/{process}/maps").read_text().splitlines()
    return [[int(end, 16) for end in line.split()[0].split("-")] for line in lines]


class Qemu:
    """The guest is a process, whose addresses are also qemu's. It starts again until those are far from ours."""

    def __init__(self, folder):
        sources = [SOURCES / "guest.c", SOURCES / "guest_aarch64.c"]
        build = [
            "aarch64-linux-gnu-gcc",
            *FREESTANDING,
            "-Wl,-Ttext-segment=0x100000",
            *sources,
            "-o",
            folder / "guest",
        ]
        subprocess.run(build, check=True)
        ours = [start for start, _ in _mappings("self") if 1 << 44 < start < 0x7FFC << 32]
        for _ in range(50):
            self.process = subprocess.Popen(
                ["qemu-aarch64", folder / "guest"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            self.receive(MESSAGE)
            if all(abs(start - own) > 1 << 33 for start, _ in _mappings(self.process.pid) for own in ours):
                return
            self.close()
        raise RuntimeError("qemu has the addresses of this process. Are they not randomised?")

    def send(self, data):
        self.process.stdin.write(data)

    def receive(self, size):
        self.process.stdin.flush()
        if len(data := self.process.stdout.read(size)) < size:
            raise RuntimeError(f"the emulator stopped with {self.process.wait()}")
        return data

    def close(self):
        self.process.kill()
        self.process.communicate()


class Bochs:
    """The guest is the ROM of a bare machine. Messages are on its disk, and it waits for ours in the debugger."""

    def __init__(self, folder):
        sources = [SOURCES / "guest.c", SOURCES / "guest_x86_64.c"]
        layout = "-Wl,-N,-Ttext=0xf0000,--section-start=.reset=0xffff0,-Tbss=0x100000,--oformat=binary"
        build = [
            "x86_64-linux-gnu-gcc",
            *FREESTANDING,
            "-mgeneral-regs-only",
            "-mno-red-zone",
            layout,
            *sources,
            "-o",
            folder / "rom",
        ]
        subprocess.run(build, check=True)
        self._disk, self._is_sending = open(folder / "disk", "w+b", buffering=0), False  # noqa: SIM115
        self._disk.truncate(256 * 16 * 63 * 512)
        (folder / "disk.lock").unlink(missing_ok=True)
        (folder / "vga").write_bytes(b"\x55\xaa\x01" + bytes(509))
        self._log = folder / "log"
        self.process = subprocess.Popen(
            ["bochs", "-f", SOURCES / "guest.bochsrc"],
            cwd=folder,
            env=os.environ | {"TERM": "dumb"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._go_on()
        self.receive(MESSAGE)

    def _go_on(self):
        self.process.stdin.write(b"c\n")
        self.process.stdin.flush()
        while b"Magic breakpoint" not in (line := self.process.stdout.readline()):
            if not line:
                raise RuntimeError(f"the emulator stopped: {self._log.read_text()[-3000:]}")

    def send(self, data):
        if not self._is_sending:
            self._is_sending = True
            self._disk.seek(0)
        self._disk.write(data)

    def receive(self, size):
        if self._is_sending:
            self._is_sending = False
            self._go_on()
            self._disk.seek(0)
        return self._disk.read(size)

    def close(self):
        self.process.kill()
        self.process.communicate()
        self._disk.close()


class Emulator:
    """Stands in for `new_routine`. It keeps every routine, so that an address never has two meanings."""

    def __init__(self, name):
        self._start, self._guest, self._lock = {"neon": Qemu, "avx512": Bochs}[name], None, threading.RLock()
        self._folder, self._probe = tempfile.TemporaryDirectory(), os.memfd_create("probe")
        self._routines, self._code_pages, self._lent = [], set(), []
        atexit.register(self._close)

    def _close(self):
        if self._guest:
            self._guest.close()
        self._folder.cleanup()

    def new_routine(self, words, name):
        made = new_routine(words, name)
        routine, entry = Routine.from_address(made[1]), made[2]
        stand_in = ENTRY(lambda *words: self._run(entry, *words))
        routine.entry = ctypes.cast(stand_in, ctypes.c_void_p).value
        self._routines.append((made, stand_in))
        self._code_pages.update(range(routine.mapping, routine.mapping + routine.bytes, PAGE))
        return made

    def _send(self, *words):
        self._guest.send(np.array(words, np.int64).tobytes().ljust(MESSAGE, b"\0"))

    def _lend(self, page):
        """The system copies the page, so that one which cannot be read raises `OSError`."""
        os.pwrite(self._probe, (ctypes.c_char * PAGE).from_address(page), 0)
        self._lent.append((page, contents := os.pread(self._probe, PAGE, 0)))
        self._send(CONTENTS)
        self._guest.send(contents)

    def _take_back(self):
        """Only the bytes that the guest changed, as this process has gone on using the others."""
        for page, before in self._lent:
            if (after := self._guest.receive(PAGE)) != before:
                old, new = np.frombuffer(before, np.uint8), np.frombuffer(after, np.uint8)
                changed = np.flatnonzero(old != new)
                np.frombuffer((ctypes.c_char * PAGE).from_address(page), np.uint8)[changed] = new[changed]
        self._lent.clear()

    def _serve(self):
        while True:
            kind, address, *words = np.frombuffer(self._guest.receive(MESSAGE), np.int64, 9).tolist()
            if kind == FAULT and address == words[0] and address & -PAGE not in self._code_pages:
                self._send(FOREIGN)
            elif kind == FAULT:
                self._lend(address & -PAGE)
            elif kind == BROKEN:
                raise RuntimeError(f"a check of the guest failed, in line {address}")
            else:
                self._take_back()
                if kind == RESULT:
                    return address
                results = FUNCTION(address)(*words[:5], *np.array(words[5:], np.int64).view(np.float64).tolist())
                self._send(RESULT, *np.frombuffer(results, np.int64))

    def _run(self, entry, *words):
        """C calls this, so pytest meets a failure as an exception that could not be raised."""
        with self._lock:
            self._guest = self._guest or self._start(Path(self._folder.name))
            try:
                self._send(RUN, entry, *words)
                return self._serve()
            except BaseException:
                self._guest.close()
                self._guest, self._lent = None, []
                raise


def install():
    """A worker of the pool could wait for ever to run Python, as a short program keeps the GIL. So there are none."""
    arrayx.set_num_threads(1)
    arrayx.set_num_threads = lambda count: None
    routines.find_emitter = lambda _: find_emitter(EMULATED)
    routines.new_routine = Emulator(EMULATED).new_routine
