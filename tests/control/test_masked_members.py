"""The values of a masked member reach no derivative."""

import pytest
from looping import assert_compiles

import arrayx as xp

W = xp.asarray([0.5, 1.5])
ROWS = xp.asarray([[1.0, 2.0], [xp.nan, 1.0], [0.0, 1.0], [3.0, 0.5]])


def matrix(w, x):
    return xp.stack([w / x, xp.log(x) + 2])


BODIES = {
    "product": lambda w, x: xp.log(x) @ w,
    "vecdot": lambda w, x: xp.vecdot(1 / x, w),
    "square": lambda w, x: matrix(w, x) @ matrix(w, x),
    "lstsq": lambda w, x: xp.linalg.lstsq(matrix(w, x), w / x)[0],
    "solve": lambda w, x: xp.linalg.solve(xp.eye(2) + w, 1 / x),
    "det": lambda w, x: xp.linalg.det(matrix(w, x)),
    "fft": lambda w, x: xp.abs(xp.fft.fft(w / x)),
    "reductions": lambda w, x: xp.prod(w / x) + xp.std(w / x) + xp.max(w / x) + xp.cumulative_prod(w / x),
    "layer": lambda w, x: xp.nn.functional.linear(xp.nn.functional.softmax(w / x, -1) / x, xp.stack([w, w * w])),
}
GUARDS = {
    "cond": lambda runs, body: xp.cond(runs, body, lambda: 0.0),
    "loop": lambda runs, body: xp.fori_loop(0, xp.astype(runs, xp.int64), lambda i, total: total + body(), 0.0),
}


@pytest.mark.parametrize(("name", "guard"), [*[(name, "cond") for name in BODIES], ("product", "loop")])
def test_gradients_are_those_of_each_member_alone(name, guard):
    def one(w, x):
        return GUARDS[guard](x[0] > 0, lambda: xp.sum(BODIES[name](w, x)))

    each = xp.stack([xp.grad(one)(W, x) for x in ROWS])
    assert xp.all(xp.isfinite(each))
    batched = xp.vmap(one, in_axes=(None, 0))
    assert_compiles(xp.grad(lambda w, rows: xp.sum(batched(w, rows))), W, ROWS, want=xp.sum(each, axis=0))
    assert_compiles(xp.vmap(xp.grad(one), in_axes=(None, 0)), W, ROWS, want=each)
