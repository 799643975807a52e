"""Machine code does what its instructions mean, on each emitter that this CPU, or the emulator of this run, has."""

import ctypes
from functools import cache, partial, reduce
from itertools import product

import numpy as np
import pytest
from effort import examples, seeds
from emulation import RUNNABLE, emitter_named, run_routine
from random_instructions import REGION, contents, guarded
from random_ir import RandomRoutine
from reference_ir import Reference, as_word, from_libm

from arrayx._compiler.machine.builder import F32, F64, FRAME, I32, I64, SPREAD, Address, Builder
from arrayx._table.machine import Code, When

pytestmark = pytest.mark.parametrize("emitter", list(map(emitter_named, RUNNABLE)), ids=RUNNABLE)


def mixed(*words):
    return as_word(sum(word * 31**place for place, word in enumerate(words)))


MIXED = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)(mixed)
SCRATCH = guarded(REGION)


@cache
def spoiler(emitter):
    """Return a routine that uses every register, and gives the sum of its words."""
    b = Builder(emitter)
    at, words = Address(FRAME, b.local(64), stride=8), [b.move_word(b.word(n)) for n in range(40)]
    b.set_lanes(emitter.vector_bytes // 8, 1, I64)
    for x in [b.op(Code.MOVE, I64, b.bits(I64, n - 20)) for n in range(40)]:
        b.store_bytes(I64, 8, at, x)
    for word in words:
        b.store_word(at, word)
    b.leave(b.on_words(Code.ADD, b.on_words(Code.ADD, b.argument(0), b.argument(1)), b.argument(2)))
    return b.finish("spoiler")


def assert_means_the_same(builder, seed=0, functions=None):
    regions, outcomes = [guarded(REGION) for _ in range(3)], []
    routine = builder.finish("test")
    for run in (Reference(builder.words, functions).run, lambda *words: run_routine(routine, *words)):
        views = [region.view(first.dtype) for region, first in zip(regions, contents(seed), strict=True)]
        for view, first in zip(views, contents(seed), strict=True):
            view[:] = first
        result = run(*[region.ctypes.data for region in regions])
        reals = [np.where(np.isnan(view), np.nan, view).view(f"i{view.itemsize}") for view in views[:2]]
        outcomes.append([result, *reals, views[2].copy()])
    for want, got in zip(*outcomes, strict=True):
        assert np.array_equal(got, want), np.flatnonzero(got != want)


@pytest.mark.parametrize("seed", seeds(examples(150, 400)))
def test_a_random_routine(emitter, seed):
    callback, generated = ctypes.cast(MIXED, ctypes.c_void_p).value, spoiler(emitter).entry
    routine = RandomRoutine(emitter, seed, [(callback, []), (generated, [SCRATCH.ctypes.data])])
    assert_means_the_same(routine.builder, seed, {callback: mixed, generated: lambda _, *words: sum(words[:3])})


@pytest.mark.parametrize(("source", "kind"), [(F64, F32), (F64, I32), (I64, I32), (I64, None)])
def test_a_constant_is_as_wide_as_the_only_instruction_that_reads_it(emitter, source, kind):
    b = Builder(emitter)
    start = b.argument(2)
    b.set_lanes(emitter.vector_bytes // 8, 1, I64)
    x = b.constant(source, 24)
    b.bits(I64, 1000)  # which is next in the pool
    if kind is None:
        x = b.op(Code.GATHER, I32, start, x)
        b.words[-7] |= 4 << 32
    else:
        x = b.op(Code.CONVERT, kind, x, number=source)
    b.store_bytes(I32, 4, Address(start, stride=4), x)
    b.leave(b.word(0))
    assert_means_the_same(b)


def test_reals_reach_a_function_from_any_registers(emitter):
    address = ctypes.cast(from_libm("atan2", F64, 2), ctypes.c_void_p).value
    for first, second in product(range(3), repeat=2):
        b = Builder(emitter)
        start = b.argument(1)
        xs = [b.op(Code.MOVE, F64, b.constant(F64, number)) for number in (1, 2, 5)]
        for place, x in enumerate([b.op(Code.CALL, F64, xs[first], xs[second], number=address), *xs]):
            b.store_bytes(F64, 8, Address(start, 8 * place), x)
        b.leave(b.word(0))
        assert_means_the_same(b)


def test_jumps_and_constants_reach_across_megabytes(emitter):
    b = Builder(emitter)
    start, turn, skip = b.argument(2), b.move_word(b.word(0)), b.new_label()
    with b.loop(turn, When.LESS, b.word(3)):
        b.jump_if(turn, When.BELOW, b.word(5), skip)
        b.set_lanes(emitter.vector_bytes // 4, 250, I32)
        for _ in range(200):
            b.store_bytes(I32, 4, Address(start, 70_000, turn, stride=12), b.bits(I32, 1))
        b.label(skip)
        b.store_word(Address(start, 0, b.times(turn, 8)), b.word(2**40 + 1))
        b.plus(turn, 1, out=turn)
    b.leave(turn)
    assert b.finish("long").code_bytes > 1 << 20
    assert_means_the_same(b)


@pytest.mark.parametrize("crossing", [0, 3, 4])
def test_copies_that_take_turns_still_see_each_other_and_their_stores(emitter, crossing):
    """Six values in eight copies fit no CPU's registers side by side."""
    b = Builder(emitter)
    at, lanes = Address(b.argument(2), stride=4), emitter.vector_bytes // 4
    b.set_lanes(lanes, 8, I32)
    xs = [b.load_bytes(I32, 4, at._replace(offset=4 * i)) for i in range(6)]
    for step in range(40):
        other = xs[-1] % SPREAD + 7 if crossing and step % crossing == 0 else xs[-1]
        xs = [*xs[1:], b.op(Code.ADD, I32, b.op(Code.XOR, I32, xs[0], b.constant(I32, step)), other)]
        if step == 20:
            b.store_bytes(I32, 4, at._replace(offset=4 * lanes), xs[-1])
            xs[0] = b.load_bytes(I32, 4, at)
    b.store_bytes(I32, 4, at, reduce(partial(b.op, Code.SUBTRACT, I32), xs))
    b.leave(b.word(0))
    assert_means_the_same(b)
