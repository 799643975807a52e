"""Running a procedure's block as machine code, on arrays between guard pages."""

import mmap

import numpy as np
from emulation import run_routine
from random_instructions import guarded

import arrayx as ax
from arrayx._compiler.procedures.emitting.emission import FIRST_FAILURE, Emission
from arrayx._compiler.procedures.emitting.memory import Strided
from arrayx._compiler.procedures.optimising import optimised
from arrayx._procedures.interpreter import interpret
from arrayx._procedures.statements import Failed, Procedure

CPU = ax.zeros(1).device
ROOM = 4 * mmap.PAGESIZE
_rooms = []


def _placed(k, x, at_end):
    """Return a copy that touches a guard page."""
    _rooms.extend(guarded(ROOM) for _ in range(k + 1 - len(_rooms)))
    copy = _rooms[k][(ROOM - x.nbytes) * at_end :][: x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


class _Emission(Emission):
    def other(self, statement):
        assert statement.kind == "overlap"
        first, second = (self.array(x).memory for x in statement.args)
        return [int(first is None or second is None or first == second)]


def emitted(block, outputs, arrays, emitter, *, hides_strides=False):
    """Return the emission and its routine, which takes a table of the addresses of the arrays and of the outputs."""
    e = _Emission(emitter, CPU)
    table, args = e.w.of(e.b.argument(0)), []
    for k, (value, x) in enumerate(zip(block.params, arrays, strict=True)):
        address = e.load(ax.int64, table + 8 * k)
        strides = [e.w.of(e.b.move_word(e.b.word(n))) for n in x.strides] if hides_strides else x.strides
        args.append(
            e.load(value.dtype, address) if value.shape is None else Strided(address, x.shape, tuple(strides), k)
        )
    e.run(block, args)
    for k, (y, like) in enumerate(zip(block.yields, outputs, strict=True), len(arrays)):
        e.store(like.dtype, e.load(ax.int64, table + 8 * k), e.get(y, like.dtype))
    return e, e.finish("test")


def _comparable(x):
    """NaNs are alike, and zeros are not."""
    x = np.asarray(x).reshape(-1)
    x = x.view(x.real.dtype)
    return np.where(np.isnan(x), np.nan, x).view(f"i{x.itemsize}") if x.dtype.kind == "f" else x


def assert_as_interpreted(block, arrays, emitter, *, at_end=True, hides_strides=False, optimises=False):
    """The block yields values that are numbers. Return whether it ran without failing."""
    outputs = [y.like() for y in block.yields]
    written = tuple(k for k, x in enumerate(block.params) if x.shape is not None)
    try:
        wanted = interpret(Procedure(block, written, outputs), [ax.asarray(x, copy=True) for x in arrays], CPU)
    except Failed:
        wanted = None
    placed = [_placed(k, x, at_end) for k, x in enumerate(arrays)]
    results = [np.zeros((), y.dtype.name) for y in outputs]
    block = optimised(Procedure(block, written, outputs)).block if optimises else block
    e, routine = emitted(block, outputs, placed, emitter, hides_strides=hides_strides)
    table = np.array([x.ctypes.data for x in (*placed, *results)])
    outcome = run_routine(routine, table.ctypes.data, 0, 0)
    if wanted is None:
        assert 0 <= outcome - FIRST_FAILURE < len(e.failures)
        return False
    assert outcome == 0, e.failures[outcome - FIRST_FAILURE]
    for k, (got, want) in enumerate(zip([*[placed[k] for k in written], *results], wanted, strict=True)):
        assert np.array_equal(_comparable(got), _comparable(want)), (k, got, np.asarray(want))
    return True
