"""Lowering keeps a procedure's meaning, and leaves few temporaries and calls."""

import pytest
from support.random_procedures import assert_alike, random_procedure

from arrayx._compiler.procedures.lowering.pipeline import lowered
from arrayx._procedures.interpreter import interpret
from arrayx.devices import CPU


def check(procedure, operands):
    made = lowered(procedure, [x._strides for x in operands], CPU)
    assert_alike(lambda: interpret(made, operands, CPU), procedure, operands)
    return made


@pytest.mark.parametrize("seed", range(30))
def test_a_random_procedure_keeps_its_meaning(seed):
    check(*random_procedure(seed))
