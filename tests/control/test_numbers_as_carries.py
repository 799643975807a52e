"""A Python number that takes the body's dtype is not narrowed before the first turn."""

import pytest
from looping import assert_compiles, assert_same

import arrayx as xp

CASES = [
    (10**10, lambda c: xp.astype(c // 1000, xp.int32)),
    (-1, lambda c: xp.astype(c < 0, xp.uint8)),
    (2**24 + 1, lambda c: xp.astype(c % 2, xp.float32)),
    (0.1, lambda c: xp.astype((c - 0.1) * 1e9, xp.float32)),
]


@pytest.mark.parametrize(("init", "body"), CASES)
def test_the_first_turn_gets_the_whole_number(init, body):
    def loop(n):
        return xp.fori_loop(0, n, lambda i, c: body(c), init)

    once = body(xp.asarray(init))
    for n, want in [(1, once), (2, body(once))]:
        assert_compiles(lambda n=n: loop(n), want=want, has_loops=n > 1)
        assert_compiles(loop, xp.asarray(n), want=want)
    assert_compiles(lambda: loop(0), want=xp.asarray(init), has_loops=False)
    compiled = xp.compile(loop, fullgraph=True)
    for n in map(xp.asarray, (0, 1, 0, 2)):
        assert_same(compiled(n), loop(n))
    assert_compiles(lambda ns: xp.scan(lambda _, n: (None, loop(n)), None, ns)[1], xp.asarray([2, 1]))
    assert_compiles(xp.vmap(loop), xp.asarray([2, 1]), want=xp.stack([body(once), once]))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_stacks_the_turns_in_which_dtypes_change(reverse):
    def f(xs):
        return xp.scan(lambda c, x: ((c[0] % 2 + x, c[0]), c[1] + x), (2**24 + 1, 3), xs, reverse=reverse)

    xs = xp.arange(5, dtype=xp.float32)
    assert_compiles(f, xs)
    assert_compiles(xp.grad(lambda xs: xp.sum(f(xs)[1] ** 2)), xs)


@pytest.mark.parametrize("factor", [lambda i: i, lambda i: [2, 3, 4][i]], ids=["traced", "unrolled"])
def test_the_first_turn_writes_once(factor):
    def f(n):
        visits = xp.zeros(3)

        def body(i, total):
            visits[i] += 1
            return total + visits[i] * factor(i)

        return xp.fori_loop(0, n, body, 0), visits

    compiled = xp.compile(f, fullgraph=True)
    for n in (1, 2, 3, 0, 1):
        assert_same(compiled(n), f(n))


def test_carries_and_the_results_of_branches_share_no_memory():
    def body(i, pair):
        pair[0][...] += 1
        return (both := pair[0] + pair[1]), both

    def f(x):
        xp.cond(x[0] == 0, lambda: x, lambda: -x)[...] = 9
        return xp.fori_loop(0, 2, body, (x, x))[0], x

    assert_compiles(f, xp.zeros(2), want=(xp.full(2, 3.0), xp.zeros(2)))
