"""The machine code of a procedure does what the interpreter does, and touches nothing beyond its arrays."""

import pytest
from effort import examples, seeds
from emulation import RUNNABLE, emitter_named
from random_statements import RandomIndependentLoop, RandomProcedure, assert_as_interpreted

pytestmark = pytest.mark.parametrize("emitter", list(map(emitter_named, RUNNABLE)), ids=RUNNABLE)


@pytest.mark.parametrize("make", [RandomProcedure, RandomIndependentLoop])
@pytest.mark.parametrize("seed", seeds(examples(80, 500)))
def test_a_random_procedure(emitter, make, seed):
    made = make(seed)
    assert_as_interpreted(made.writer.block, made.arrays, emitter, at_end=seed % 2, hides_strides=seed % 7 == 0)
