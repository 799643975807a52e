"""The memory of machine code: its life, its rights, its name in a profile, and what happens where there is none."""

import ctypes
import gc
import re
from pathlib import Path

import pytest
from random_ir import RandomRoutine

import arrayx as xp
from arrayx._compiler.machine import routines
from arrayx._compiler.machine.builder import current_emitter
from arrayx._ffi import lib

pytestmark = pytest.mark.skipif(current_emitter() is None, reason="programs are interpreted here")

PRELUDE = """
import ctypes, os, arrayx as xp
from arrayx._compiler.machine import routines
x = xp.linspace(0, 1, 300_000)
def compiled(factor):
    def f(x):
        last, _ = xp.scan(lambda total, each: (total * factor + each, None), x[0], x[:50])
        return xp.abs(x * factor - 1) * x + last
    g = xp.compile(f, fullgraph=True)
    assert all(xp.all(g(x) == f(x)) for _ in range(2))
    return lambda: bool(xp.all(g(x) == f(x)))
"""
REFUSALS = {
    "prctl": "ctypes.CDLL(None).prctl(65, 1, 0, 0, 0)",  # PR_SET_MDWE
    "seccomp": "__import__('refusing_code').forbid_executable_pages()",
}


def mappings():
    """Yield the ends, the rights and the file, if any, of each."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, rights, _, _, _, *file = line.split()
        yield *[int(end, 16) for end in span.split("-")], rights, file


def rights_at(address):
    return next((rights[:3] for start, end, rights, _ in mappings() if start <= address < end), None)


def code_bytes():
    return sum(end - start for start, end, rights, file in mappings() if rights.startswith("r-x") and not file)


def test_code_is_never_writable_and_goes_with_its_function():
    def f(x):
        last = xp.fori_loop(0, 9, lambda i, total: total * 0.3751 + 1, x[0])
        return xp.sum(xp.abs(x * 1.2345 - last) * x)

    gc.collect()
    before, others = code_bytes(), set(routines._alive.values())
    compiled = xp.compile(f, fullgraph=True)
    compiled(xp.arange(1234.0))
    entries = [routine.entry for routine in routines._alive.values() if routine not in others]
    assert set(map(rights_at, entries)) == {"r-x"}
    assert code_bytes() > before
    del compiled
    gc.collect()
    assert code_bytes() == before


def test_code_that_two_functions_share_outlives_the_first():
    x = xp.arange(777.0)
    first, second = (xp.compile(lambda x: xp.abs(x * 3 - 7) * x) for _ in range(2))
    want, _ = first(x), second(x)
    del first
    gc.collect()
    assert xp.all(second(x) == want)


@pytest.mark.unsanitized
def test_no_page_is_ever_writable_and_executable(python):
    code = "import refusing_code\nassert not refusing_code.forbid_executable_pages(only_writable=True)\n"
    assert python("-c", code + PRELUDE + "f = compiled(0.5); print(f(), len(routines._alive) > 0)") == "True True"


def test_code_survives_fork(python):
    code = """
inherited = compiled(0.5)
if not os.fork():
    os._exit(not (inherited() and compiled(0.25)() and routines._alive))
print(os.wait()[1], inherited())
reading, writing = os.pipe()
if not os.fork():
    os.read(reading, 1)
    os._exit(not inherited())
del inherited
__import__("gc").collect()
os.write(writing, b"!")
print(os.wait()[1], len(routines._alive))
"""
    assert python("-W", "ignore::DeprecationWarning", "-c", PRELUDE + code).split() == ["0", "True", "0", "0"]


@pytest.mark.parametrize("refusal", REFUSALS.values(), ids=REFUSALS)
@pytest.mark.parametrize("is_late", [False, True])
def test_programs_are_interpreted_where_code_is_refused(python, refusal, is_late):
    code = f"""
old = compiled(0.5) if {is_late} else lambda: True
count = len(routines._alive)
if {refusal}:
    print("unsupported")
else:
    new = compiled(0.25)
    print(old(), new(), count > 0, len(routines._alive) - count)
"""
    if (printed := python("-W", "error", "-c", PRELUDE + code)) == "unsupported":
        pytest.skip("this system cannot refuse it so")
    assert printed == f"True True {is_late} 0"


@pytest.mark.parametrize("setting", ["0", "1"])
def test_code_is_named_to_perf_on_request(python, setting):
    code = """
for factor in (0.5, 0.25, 0.125):
    compiled(factor)
    __import__("gc").collect()
last = compiled(0.75)
path = f"/tmp/perf-{os.getpid()}.map"
print(*[f"{routine.entry:x} {routine.code_bytes:x}" for routine in routines._alive.values()], sep=",")
if os.path.exists(path):
    print(open(path).read())
    os.remove(path)
"""
    alive, *lines = python("-c", PRELUDE + code, ARRAYX_PERF_MAP=setting).splitlines()
    if setting == "0":
        assert alive and not lines
        return
    named = [re.fullmatch(r"(\w+ \w+) arrayx: (.+)", line).groups() for line in lines]
    assert set(alive.split(",")) < {span for span, _ in named}
    assert len({span.split()[0] for span, _ in named}) == len(named)
    assert any("abs" in name for _, name in named)


class HeapCounts(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = [("counts", ctypes.c_size_t * 10)]


def heap_bytes():
    counts = ctypes.CFUNCTYPE(HeapCounts)(("mallinfo2", ctypes.CDLL(None)))().counts
    return counts[4] + counts[7]


def test_each_allocation_for_a_routine_can_fail():
    if not hasattr(ctypes.CDLL(None), "mallinfo2"):
        pytest.skip("the heap cannot be measured here")
    builders = [RandomRoutine(current_emitter(), seed, [(1, [])]).builder for seed in range(8)]
    builder = max(builders, key=lambda builder: len(builder.words))

    def fails(after):
        lib.ax_refuse_allocations(after, 2**62)
        try:
            builder.finish("test")
        except MemoryError as refusal:
            return " bytes" in str(refusal)
        finally:
            lib.ax_refuse_allocations(0, 0)
        return False

    count = next(after for after in range(100) if not fails(after))
    assert count >= 6
    gc.collect()
    code, heap = code_bytes(), heap_bytes()
    assert all(fails(after) == (after < count) for after in range(count + 1) for _ in range(100))
    gc.collect()
    assert code_bytes() == code and heap_bytes() - heap < 100 * 32


@pytest.mark.unsanitized
def test_a_process_that_can_map_no_more_gets_a_memory_error_and_then_code_again(python):
    code = """
import resource
from arrayx._compiler.machine.builder import Builder, current_emitter
b, limits = Builder(current_emitter()), resource.getrlimit(resource.RLIMIT_AS)
b.leave(b.word(0))
b.finish("test"), xp.empty_cache()
resource.setrlimit(resource.RLIMIT_AS, (1, limits[1]))
try:
    b.finish("test")
except MemoryError as refusal:
    print(refusal, current_emitter() is None)
resource.setrlimit(resource.RLIMIT_AS, limits)
f = compiled(0.5)
print(f(), len(routines._alive) > 0)
"""
    assert re.fullmatch(
        r".*unable to allocate \d+ bytes for machine code False\nTrue True", python("-c", PRELUDE + code)
    )
