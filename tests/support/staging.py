"""Running a loop's body on a stage, and comparing that with Python's own loop."""

import numpy as np

import arrayx as xp
from arrayx._procedures.interpreter import interpret
from arrayx._procedures.statements import walk
from arrayx._recording.stage import record


def recorded(body, turns, *arrays):
    def function(stage):
        def turn(i):
            body(stage.numbers.wrap(i), *arrays)
            return []

        stage.writer.loop((turns.start, turns.stop, turns.step), [], turn)
        return []

    return record(function, [])


def run(found):
    return found.store(interpret(found.procedure, found.operands, xp.Device("cpu")))


def statements(found, kind):
    return [each for each in walk(found.procedure.block) if each.kind == kind]


def assert_staged(body, turns, *arrays, arrange=lambda *arrays: arrays):
    """`body(i, *arrange(*arrays))` must leave the same in the arrays either way."""
    expected, got = ([xp.asarray(a, copy=True) for a in arrays] for _ in range(2))
    given = arrange(*expected)
    for i in turns:
        body(i, *given)
    run(found := recorded(body, turns, *arrange(*got)))
    for x, y in zip(got, expected, strict=True):
        np.testing.assert_allclose(x.to_numpy(), y.to_numpy(), rtol=1e-12)
    return found
