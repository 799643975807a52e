"""Programs with loops, branches and callbacks: in the core, in registers, and on an accelerator."""

import signal
import threading

import numpy as np
import on_device
import pytest
from effort import examples, seeds
from random_loops import LARGE, SMALL, inputs_for, program

import arrayx as xp
from arrayx._compiler import fission, programs
from arrayx._compiler.machine.builder import current_emitter

needs_machine_code = pytest.mark.skipif(current_emitter() is None, reason="there is no machine code here")


def listed(arrays):
    return [(x.dtype, x.tolist()) for x in arrays]


def flat(compiled):
    return " ".join(compiled.explain().split())


@pytest.fixture(params=["registers", "core"])
def has_routines(request, monkeypatch):
    if request.param == "core":
        monkeypatch.setattr(programs, "current_emitter", lambda: None)
    return request.param == "registers" and current_emitter() is not None


@pytest.mark.parametrize("part", range(4))
def test_random_programs(part, monkeypatch):
    """Every other one is a batch. Short loops are split as long ones would be, and some of them into blocks."""
    monkeypatch.setattr(fission, "_LEAST_TURNS", 1)
    monkeypatch.setattr(fission, "_LEAST_BLOCKS", 0)
    monkeypatch.setattr(fission, "_BLOCK_BYTES", 48 if part > 1 else 1 << 18)
    for seed in seeds(examples(24, 200))[part::4]:
        shapes = SMALL + LARGE * (seed % 3)
        f, inputs = program(seed, shapes), [xp.asarray(x) for x in inputs_for(seed, shapes)]
        if part % 2:
            inputs[:2] = [xp.stack([(x + i) % 5 - 2 for i in range(8 + seed % 31)]) for x in inputs[:2]]
            f = xp.vmap(f, in_axes=(0, 0, None, None))
        before, graph = listed(inputs), xp.make_graph(f, *inputs)
        want = listed(graph(*inputs) if part % 2 else f(*inputs))
        with monkeypatch.context() as patch:
            patch.setattr(programs, "current_emitter", lambda: None)
            assert listed(xp.compile(graph, fullgraph=True)(*inputs)) == want, seed
        assert listed(xp.compile(graph, fullgraph=True)(*inputs)) == want, seed
        assert listed(inputs) == before, seed


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=on_device.MARKS) for seed in seeds(examples(2, 8))])
def test_random_programs_on_an_accelerator(seed):
    f, inputs = program(seed, SMALL + LARGE), [np.array(x) for x in inputs_for(seed, SMALL + LARGE)]
    moved = list(map(on_device.put, inputs))
    compiled = xp.compile(xp.make_graph(f, *moved), fullgraph=True)
    assert listed(compiled(*moved)) == listed(f(*map(xp.asarray, inputs)))


def volatility(p, returns):
    def step(state, r):
        variance, loss = state
        return (p[0] + p[1] * xp.sin(r) ** 2 + p[2] * variance, loss + xp.log(variance) + r / variance), loss

    return xp.scan(step, (xp.ones(()), xp.zeros(())), returns)


@needs_machine_code
@pytest.mark.parametrize("turns", [600, 601])
def test_slow_rows_leave_the_turns_and_keep_their_bits(turns, monkeypatch):
    monkeypatch.setattr(fission, "_BLOCK_BYTES", 4096)
    monkeypatch.setattr(fission, "_LEAST_BLOCKS", 1)
    args, compiled = (xp.asarray([0.1, 0.2, 0.7]), xp.linspace(-9, 9, turns)), xp.compile(volatility, fullgraph=True)
    (last, losses), (want_last, want_losses) = compiled(*args), volatility(*args)
    assert listed([*last, losses]) == listed([*want_last, want_losses])
    loops = [part.partition("]")[0] for part in flat(compiled).split("turns of [")[1:]]
    assert len(loops) == 2 and not any("sin" in loop or "log" in loop for loop in loops)
    assert ("A loop of" in flat(compiled)) == (turns == 600)


@needs_machine_code
def test_a_batch_of_loops_takes_a_lane_for_each_member():
    def swing(p):
        def step(state, t):
            angle, speed = state
            return xp.stack([angle + 0.1 * speed, speed - 0.1 * p[0] * xp.sin(angle) + p[1] * t]), angle

        return xp.scan(step, xp.ones(2), xp.linspace(0, 1, 9))

    compiled, ps = xp.compile(xp.vmap(swing), fullgraph=True), xp.random.default_rng(0).random((1001, 2))
    assert listed(compiled(ps)) == listed(xp.vmap(swing)(ps))
    assert "for each of 1001" in flat(compiled) and "A loop of" not in flat(compiled)


def test_invariant_and_dead_work_leaves_a_loop():
    def f(w, x):
        def step(state, _):
            h, unused = state
            return (xp.tanh(xp.exp(w) @ h), xp.cos(unused)), xp.sort(h)

        return xp.scan(step, (x, x), length=5)[0][0]

    compiled, args = xp.compile(f, fullgraph=True), (xp.full((99, 99), -5.0), xp.ones(99))
    np.testing.assert_allclose(compiled(*args), f(*args), 1e-14)
    outside, inside = flat(compiled).partition("Read afresh")[0].split("A loop of 5 turns:")
    assert "exp" in outside and "tanh" in inside and not any(name in inside for name in ("exp", "cos", "sort"))


def test_a_carried_array_is_written_in_place(has_routines):
    def sieve(marks):
        def cross_out(i, marks):
            def strike(state):
                state[1][state[0]] = False
                return state[0] + i, state[1]

            def all_multiples(marks):
                return xp.while_loop(lambda state: state[0] < len(marks), strike, (i * i, marks))[1]

            return xp.cond(marks[i], all_multiples, lambda marks: marks, marks)

        return xp.fori_loop(2, 1000, cross_out, marks)

    compiled, marks = xp.compile(sieve, fullgraph=True), xp.ones(10**6 if has_routines else 10**5, dtype=xp.bool)
    compiled(marks)
    with xp.profiler.profile() as profile:
        primes = compiled(marks)
    assert xp.sum(primes[2 : 10**5]) == 9592 and xp.all(marks)
    assert profile.peak_bytes < 2.5 * marks.nbytes  # the argument, and one copy
    assert ("A loop" not in compiled.explain()) == has_routines


@needs_machine_code
def test_a_branch_does_not_take_an_array_that_it_only_reads():
    def f(x):
        def step(i, out):
            def write(out):
                out[i] = 2 * x[i]
                return out

            return xp.cond(x[i] > 0, write, lambda out: out, out)

        return xp.fori_loop(0, len(x), step, xp.zeros_like(x))

    compiled, x = xp.compile(f, fullgraph=True), xp.linspace(-1, 1, 999)
    assert xp.all(compiled(x) == xp.maximum(2 * x, 0)) and "A loop" not in compiled.explain()


@pytest.mark.usefixtures("has_routines")
def test_an_error_in_a_late_turn_comes_before_any_write():
    def f(total, table, places):
        total += xp.scan(lambda s, i: (s + table[i], None), xp.zeros(()), places)[0]

    compiled, total, table = xp.compile(f, fullgraph=True), xp.zeros(2), xp.arange(100.0)
    compiled(total, table, xp.asarray([1, -1, 5]))
    with pytest.raises(IndexError, match="index 100 is out of bounds"):
        compiled(total, table, xp.asarray([1, -1, 100]))
    assert total.tolist() == [105, 105]


@pytest.mark.usefixtures("has_routines")
def test_a_callback_in_a_loop_raises_its_own_exception():
    def halved(x):
        if x[0] < 1:
            raise KeyError("too small")
        return np.asarray(x) / 2

    compiled = xp.compile(lambda x: xp.fori_loop(0, 3, lambda i, x: xp.pure_callback(halved, x, x) + i, x))
    assert compiled(xp.asarray([8.0, 16.0])).tolist() == [3.5, 4.5]
    with pytest.raises(KeyError, match="too small"):
        compiled(xp.asarray([1.0, 16.0]))


@pytest.mark.usefixtures("has_routines")
@pytest.mark.parametrize("size", [1, 300])
def test_an_endless_loop_lets_other_threads_run_and_stops_on_a_signal(size):
    compiled = xp.compile(lambda x: xp.while_loop(lambda x: x[0] > 0, lambda x: x * 2, x), fullgraph=True)
    compiled(xp.zeros(size))
    sender = threading.Timer(0.05, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            sender.start()
            compiled(xp.ones(size))
    finally:
        sender.join()
        signal.signal(signal.SIGINT, before)
    assert compiled(-xp.ones(size)).tolist() == [-1] * size


def test_an_endless_loop_stays_within_one_that_takes_no_turn():
    def f(turns, x):
        return xp.fori_loop(0, turns, lambda i, c: c + xp.while_loop(lambda y: y < 1, lambda y: y * 2, x), xp.zeros(()))

    compiled = xp.compile(f, fullgraph=True)
    assert [float(compiled(xp.asarray(n), xp.asarray(x))) for n, x in ((0, 0.0), (3, 0.3))] == [0, 1.2 + 1.2 + 1.2]
