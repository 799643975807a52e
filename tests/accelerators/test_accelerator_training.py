"""A training step compiles on a device, though the optimiser counts its steps on the CPU."""

import numpy as np
import pytest
from on_device import DEVICE, MARKS
from scenarios import traces

import arrayx as xp
from arrayx import nn, optim

pytestmark = MARKS


@pytest.mark.parametrize("kind", [optim.AdamW, optim.NAdam])
def test_a_compiled_step_is_the_step(kind):
    def run(wrap):
        w = nn.Parameter(xp.ones(3, dtype=xp.float32, device=DEVICE))
        scheduler = optim.lr_scheduler.ExponentialLR(optimizer := kind([w], 0.1), 0.5)

        @wrap
        def step():
            optimizer.zero_grad()
            xp.sum(w * w).backward()
            optimizer.step()
            scheduler.step()

        for _ in range(4):
            step()
        return step, [x.tolist() for x in (w.detach(), w.grad, *optimizer.state[w].values())]

    step, got = run(lambda f: xp.compile(f, fullgraph=True))
    for x, y in zip(got, run(lambda f: f)[1], strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-5)
    assert traces(step) == 2
