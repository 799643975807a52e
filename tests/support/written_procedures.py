"""Procedures that tests write by hand."""

import signal
import time

import numpy as np
import pytest

import arrayx as xp
from arrayx._compiler.machine.routines import current_emitter
from arrayx._compiler.procedures.building import build
from arrayx._graph.control import perform
from arrayx._procedures.interpreter import interpret
from arrayx._procedures.statements import Procedure, Value
from arrayx._procedures.writer import Writer
from arrayx.devices import CPU


def procedure_of(write, operands, written=()):
    """`write(writer, *params)` returns what is to be yielded. A 0-d operand is a number."""
    w = Writer([Value(x.dtype, x.shape or None) for x in operands])
    w.block.yields = list(write(w, *w.block.params))
    return Procedure(w.block, written, [y.like() for y in w.block.yields])


def row(w, name, args, shape, dtype=xp.float64):
    return w.add("row", name, args, [Value(dtype, shape)])[0]


def head(w, x, length):
    return w.view(x, [0], [[1]], [length])


def code_of(procedure, operands):
    return build(procedure, [x._strides for x in operands], current_emitter(), CPU)


def interrupt(function, *args):
    """Call it, and do as Ctrl-C does soon after."""
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.03)
        with pytest.raises(KeyboardInterrupt):
            function(*args)
            time.sleep(10)  # if it was done before the signal
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def assert_as_interpreted(procedure, operands):
    before = [np.array(x) for x in operands]
    found, expected = perform(procedure, tuple(operands)), interpret(procedure, operands, CPU)
    for y, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.asarray(y), np.asarray(wanted), rtol=1e-12, strict=True)
    for x, old in zip(operands, before, strict=True):
        np.testing.assert_array_equal(np.asarray(x), old)
    return found
