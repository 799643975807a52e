"""When memory runs out, an op raises `MemoryError`, changes nothing, leaks nothing, and the process carries on."""

import contextlib
import gc
import io
import itertools
import pickle

import numpy as np
import pytest
from effort import examples, seeds
from records import RECORDS, Draw, leaves, map_arrays

import arrayx as xp
from arrayx._ffi import lib

MOST_IN_TURN = 60  # after so many, the allocations that fail are further apart


@contextlib.contextmanager
def refusing(after, count):
    refused = []
    lib.ax_refuse_allocations(after, count)
    try:
        yield refused
    finally:
        refused.append(lib.ax_refuse_allocations(0, 0))


def as_bytes(result):
    return [np.asarray(x.detach() if isinstance(x, xp.Array) else x).tobytes() for x in leaves(result)]


def fail_each_allocation(function, targets=(), compare=True):
    """Refuse each allocation and its retry in turn, until `function` has made them all. Returns how many there were."""
    targets = [x for x in targets if isinstance(x, xp.Array)]
    originals = [xp.asarray(x, copy=True) for x in targets]

    def restore():
        for x, original in zip(targets, originals, strict=True):
            x[...] = original

    want = as_bytes((function(), targets)[bool(targets)])
    restore()
    live, after = xp.memory_stats()["live_bytes"], 0
    while True:
        xp.empty_cache()  # so that Fourier plans are made again
        try:
            with refusing(after, 2 if after % 2 else 2**62) as refused:
                result = function()
        except MemoryError as refusal:
            assert " bytes" in str(refusal)
            assert as_bytes(targets) == as_bytes(originals), after
        else:
            assert not compare or as_bytes(targets or result) == want, after
            del result
            restore()
        if xp.memory_stats()["live_bytes"] > live:
            gc.collect()
        assert xp.memory_stats()["live_bytes"] <= live, after
        if not refused[0]:
            return after
        after += 1 + after // MOST_IN_TURN * 7


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_each_allocation_of_an_op_can_fail(record):
    for seed in seeds(examples(4)):
        given = record.draw(Draw(record.name, seed))
        args, kwargs = map_arrays(xp.asarray, (given.args, given.kwargs))
        with contextlib.suppress(TypeError, ValueError, IndexError, ArithmeticError):
            call = lambda: record.function(xp)(*args, **kwargs)  # noqa: E731
            fail_each_allocation(call, args[: record.writes], compare=not record.name.startswith("empty"))


def saved_and_loaded(x, format):
    file = io.BytesIO()
    xp.save(file, x if format == "npy" else {"x": x}, format=format)
    return xp.load(io.BytesIO(file.getvalue()))


def loss(x):
    y = xp.sin(x[:3, :3]) * 2
    y[0] = y[1] * y[2]
    return xp.sum(xp.checkpoint(xp.exp)(y @ y))


def on_the_tape(x):
    leaf = x.detach().requires_grad_()
    loss(leaf).backward()
    return leaf.grad


PROGRAMS = {
    **{name: getattr(xp.linalg, name) for name in ("eigh", "eig", "svd", "qr", "inv")},
    "tall svd": lambda x: xp.linalg.svd(x[:, :30]),
    "batch": lambda x: xp.linalg.svd(xp.reshape(x, (-1, 8, 8))),
    "long product": lambda x: xp.reshape(x, -1) @ xp.reshape(x, -1),
    "long fft": lambda x: xp.fft.irfft(xp.fft.fft(x[:3], n=20_011), n=9000),
    "long sort": lambda x: xp.argsort(xp.tile(x.T, (8, 1)), axis=0),
    "long folds": lambda x: [f(xp.tile(x, (40, 1)), axis=0) for f in (xp.argmax, xp.var)],
    "random": lambda x: xp.random.default_rng(0).normal(x),
    "interchange": lambda x: [xp.asarray(np.asarray(x.T)), xp.from_dlpack(np.from_dlpack(x)), xp.asarray([x[0], x[1]])],
    "pickle": lambda x: pickle.loads(pickle.dumps(x.T, 5)),
    **{f: lambda x, f=f: saved_and_loaded(x, f) for f in ("npy", "npz", "safetensors")},
    "grad": xp.grad(loss),
    "tape": on_the_tape,
    "vmap of jvp": lambda x: xp.vmap(lambda y: xp.jvp(loss, (y,), (y,)))(xp.reshape(x, (4, 40, -1))),
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_each_allocation_of_a_program_can_fail(program, threads):
    xp.set_num_threads(threads)
    x = xp.random.default_rng(1).normal(size=(80, 80))
    assert fail_each_allocation(lambda: program(x)) > 0


def test_the_cache_is_emptied_and_the_allocation_tried_again():
    for after in itertools.count():
        xp.ones(1 << 20)
        with refusing(after, 1) as refused:
            x = xp.full(1 << 16, 3)
        if not refused[0]:
            break
        assert (xp.sum(x), xp.memory_stats()["cached_bytes"] < 1 << 20) == (3 << 16, True)
    assert after > 1


def test_cached_blocks_make_way_under_a_real_cap(python):
    code = """
import arrayx as xp
from pressure import cap_memory
xp.set_num_threads(1)
cap_memory(100 << 20)
for mebibytes in (60, 80, 200, 70):
    try:
        print(xp.ones(mebibytes << 20, dtype=xp.bool).size >> 20)
    except MemoryError as refusal:
        print(refusal)
"""
    assert python("-c", code).splitlines() == ["60", "80", "ones: unable to allocate 209715200 bytes (0.195 GiB)", "70"]


@pytest.mark.unsanitized
def test_threads_and_libraries_survive_any_real_cap(python):
    """Each child starts the pool, loads LAPACK and saves a file with a different amount of memory to do it in."""
    code = """
import io, os, arrayx as xp
from pressure import cap_memory
xp.set_num_threads(1)
x = xp.random.normal(size=(6, 40, 40)) + 40 * xp.eye(40)
def round_trip(x):
    xp.save(file := io.BytesIO(), x, format="safetensors")
    return xp.load(io.BytesIO(file.getvalue()))
round_trip(x)
for room in [*range(0, 24 << 20, 1 << 19), *range(24 << 20, 330 << 20, 9 << 20)]:
    if not os.fork():
        xp.set_num_threads(3)
        cap_memory(room)
        done = 0
        for step in (xp.ops.cholesky, lambda _: round_trip(xp.ones(1 << 19)), xp.linalg.eig, xp.linalg.svd):
            try:
                done += step(x) is not None
            except MemoryError:
                pass
        os._exit(100 + done)
    print(os.waitstatus_to_exitcode(os.wait()[1]) - 100)
"""
    done = [int(line) for line in python("-c", code).split()]
    assert set(done) <= {0, 1, 2, 3, 4}
    assert (done[0], done[-1]) == (0, 4)


@pytest.mark.unsanitized
def test_a_new_thread_survives_a_cap_that_leaves_almost_nothing(python):
    """The C library and OpenBLAS allocate on a thread's first call, and do not check."""
    code = """
import os, threading, arrayx as xp
from pressure import cap_memory
xp.set_num_threads(1)
x, long = xp.random.normal(size=(100, 100)), xp.ones(1 << 19)
xp.linalg.eig(x), xp.empty_cache()
def attempt(step, pages):
    cap_memory(pages << 12)
    try:
        step()
    except MemoryError:
        pass
    os._exit(0)
def lapack(pages):
    x @ x
    attempt(lambda: xp.linalg.eig(x), pages)
def worker(pages):
    xp.set_num_threads(2)
    attempt(lambda: long.__iadd__(1), 2048 + pages // 40)
for case in (lapack, worker):
    for pages in range(0, 480, 8 if case is lapack else 40):
        if not os.fork():
            threading.Thread(target=case, args=[pages]).start()
            threading.Event().wait()
        print(os.wait()[1])
"""
    assert set(python("-c", code).split()) == {"0"}
