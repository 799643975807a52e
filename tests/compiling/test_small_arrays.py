"""Small arrays in registers, alone and with one member of a batch in each lane, give what the core's rows give."""

import numpy as np
import pytest
from calling import outcome
from effort import examples, seeds
from records import RECORDS, Draw, assert_matches

import arrayx as xp
from arrayx._compiler import control_lowering
from arrayx._compiler.machine import regions
from arrayx._compiler.machine.builder import current_emitter

pytestmark = pytest.mark.skipif(current_emitter() is None, reason="there is no machine code here")
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-200, 1e200, 1.5e308, 5e-324]


@pytest.fixture
def _always(monkeypatch):
    monkeypatch.setattr(regions, "_pays", lambda survey, is_in_loop: True)
    monkeypatch.setattr(control_lowering, "may_have_regions", lambda emitter, steps: True)
    monkeypatch.setattr(regions, "_is_by_member", lambda step: True)
    monkeypatch.setattr(regions, "SMALL", regions.SMALL_IN_LOOPS)


@pytest.mark.usefixtures("_always")
@pytest.mark.filterwarnings("ignore:compiled .* runs eagerly")
def test_each_op_in_registers():
    for record in RECORDS.values():
        function = record.function(xp)
        for seed in seeds(examples(1, 20)):
            want, got = outcome(record, function, seed), outcome(record, xp.compile(function), seed)
            if isinstance(want, type) or isinstance(got, type):
                assert got is want, (record.name, seed)
            else:
                assert_matches(got, want, record, (record.name, seed))


def written(a, v):
    a = a * 1
    a[xp.argmax(v)] += v
    a[1, xp.argmin(v)] = 7
    return a


def picked(a, v):
    return (a + 1)[xp.argmax(v), ::-1] + a[xp.argmin(v) - len(v), 0]


# Each takes a square matrix and a vector.
EXACT = {
    "solve": xp.linalg.solve,
    "inv": lambda a, v: xp.linalg.inv(a),
    "det": lambda a, v: xp.linalg.det(a),
    "cholesky": lambda a, v: xp.linalg.cholesky(a * a.T + 9 * xp.eye(len(v), dtype=a.dtype), upper=len(v) == 3),
    "extremes": lambda a, v: xp.stack([xp.argmax(a, axis=0), xp.argmin(a, axis=1), xp.count_nonzero(a > v, axis=1)]),
    "running": lambda a, v: xp.concat(
        [xp.cumulative_sum(a, axis=0, include_initial=True), xp.cumulative_max(a, axis=1)]
    ),
    "elementary": lambda a, v: xp.stack([xp.sin(v), xp.exp(a[0]) ** 5, xp.hypot(v, a[1]) ** v, a[0] % v, v**0.5]),
    "integers": lambda a, v: xp.stack([xp.astype(v > 0, xp.int8) - 3, xp.astype(a[0] < 1, xp.uint16) // 2]),
    "written": written,
    "picked": picked,
}
ROUNDED = {
    "products": lambda a, v: v @ a @ a.T + a @ v,
    "slogdet": lambda a, v: xp.stack(xp.linalg.slogdet(a)),
    "triangular": lambda a, v: xp.ops.triangular_solve(a, v, len(v) == 3, len(v) == 2),
    "norms": lambda a, v: xp.stack([xp.linalg.vector_norm(a, axis=0), xp.mean(a, axis=1), xp.prod(a, axis=0)]),
    "sums": lambda a, v: xp.stack([xp.sum(a * v, axis=0), xp.special.logsumexp(a, axis=1), xp.max(a, axis=0)]),
    "complex": lambda a, v: xp.imag((a + 1j * v) @ (v - 2j)),
}


@pytest.mark.usefixtures("_always")
@pytest.mark.parametrize("name", EXACT | ROUNDED)
def test_a_batch_of_small_problems(name):
    for seed in seeds(examples(8, 100)):
        d, f = Draw(name, seed), (EXACT | ROUNDED)[name]
        n, batch, dtype = d.pick(2, 3, 4), d.pick((), (8,), (11,), (37,), (130,)), d.pick("float64", "float32")
        a, v = (d.rng.uniform(-2, 2, (*batch, *shape)) for shape in ((n, n), (n,)))
        if d.flag() and name not in ("products", "complex", "triangular"):
            a = np.where(d.rng.random(a.shape) < 0.3, d.rng.choice(SPECIAL, a.shape), a)
        with np.errstate(all="ignore"):
            a, v = (xp.asarray(d.laid_out(x.astype(dtype))) for x in (a, v))
        f = xp.vmap(f) if batch else f
        try:
            want = f(a, v)
        except xp.linalg.LinAlgError:
            with pytest.raises(xp.linalg.LinAlgError):
                xp.compile(f)(a, v)
            continue
        compiled = xp.compile(f, fullgraph=True)
        got, slack = compiled(a, v), 0 if name in EXACT else 64 * np.finfo(dtype).eps
        assert "In registers" in compiled.explain(), seed
        np.testing.assert_allclose(got, want, slack, 8 * slack * (name != "norms"), err_msg=str(seed), strict=True)


@pytest.mark.usefixtures("_always")
@pytest.mark.parametrize("dtype", ["uint32", "uint64", "float32", "float64"])
@pytest.mark.parametrize("batch", [(), (2,), (37,)])
def test_draws_in_registers(dtype, batch):
    positions = xp.asarray(np.random.default_rng(0).integers(-(2**63), 2**63, (*batch, 3)))
    for shape in [(), (2,), (3,), (2, 3), (4,)]:
        compiled = xp.compile(lambda x: xp.ops.philox_at(x, shape, dtype))
        assert compiled(positions).tolist() == xp.ops.philox_at(positions, shape, dtype).tolist()
        assert "In registers" in compiled.explain()


def test_joins_and_gathers_of_a_long_batch():
    def f(x, order):
        rolled = xp.roll(x, 1, axis=1) * xp.take(x, order, axis=1)
        y = xp.concat([rolled[:, :1], x[:, ::2]], axis=1) + xp.roll(x, 1, axis=0)
        return xp.fori_loop(0, 3, lambda i, y: xp.roll(y, 1, axis=1) + x, xp.stack([y[:, 0], y[:, 2], x[:, 1]], axis=1))

    args = xp.random.default_rng(0).normal(size=(2000, 3)), xp.asarray([2, 0, -2])
    assert xp.all(xp.compile(f, fullgraph=True)(*args) == f(*args))


def test_cross_products_take_one_pass():
    x, y = xp.random.default_rng(0).normal(size=(2, 50_001, 3))
    compiled = xp.compile(xp.linalg.cross)
    assert xp.all(compiled(x, y) == xp.linalg.cross(x, y))
    assert "] for each of 50001" in " ".join(compiled.explain().split())


@pytest.mark.parametrize("index", [3, -4, 2**63 - 1, -(2**63)])
def test_an_index_out_of_bounds_is_met_before_any_write(index):
    def f(x, table, i):
        y = xp.stack([table[i], (table + 1)[i]])
        x += xp.sum(y)

    compiled, x, table = xp.compile(f, fullgraph=True), xp.zeros(2), xp.arange(3.0)
    compiled(x, table, xp.asarray(-1))
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(x, table, xp.asarray(index))
    assert x.tolist() == [5, 5]
