"""A debugger, a profiler and a coverage tool see a traced call as they see any other, and the trace sees all too."""

import bdb
import cProfile
import io
import pdb
import pstats
import subprocess
import sys

import coverage
import pytest
from scenarios import traces

import arrayx as xp

X = xp.asarray([1.0, -2.0])


def helper(x, state):
    state["calls"] += 1
    return x * state["scale"]


def step(x, state):
    y = helper(x, state)
    if state["scale"] > 100:
        y = -y
    return y + 1


FIRST = step.__code__.co_firstlineno


@pytest.fixture
def call():
    """Give a call of a compiled function, and check afterwards that its trace is whole."""
    f, state = xp.compile(step, fullgraph=True), {"calls": 0, "scale": 2}
    yield lambda: f(X, state)
    assert traces(f) == 1
    state.update(calls=0)
    assert (f(X, state).tolist(), state["calls"], traces(f)) == ([3, -3], 1, 1)
    state.update(calls=0, scale=3)
    assert f(X, state).tolist() == [4, -5]


def test_a_trace_function_hears_the_same_events(call):
    def heard(function):
        events = []

        def trace(frame, event, arg):
            if frame.f_code.co_filename == __file__ and frame.f_code.co_name in ("step", "helper"):
                events.append((event, frame.f_lineno))
                return trace
            return None

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            function()
            assert sys.gettrace() is trace
        finally:
            sys.settrace(before)
        return events

    assert heard(call) == heard(lambda: step(X, {"calls": 0, "scale": 2}))


def test_cprofile_counts_its_calls(call):
    with cProfile.Profile() as profile:
        call()
    counts = {name: counts[0] for (file, _, name), counts in pstats.Stats(profile).stats.items() if file == __file__}
    assert (counts["step"], counts["helper"]) == (1, 1)


@pytest.mark.parametrize("core", ["ctrace", "pytrace", *["sysmon"] * (sys.version_info >= (3, 12))])
def test_coverage_sees_its_lines(call, core, monkeypatch):
    monkeypatch.setenv("COVERAGE_CORE", core)
    measure = coverage.Coverage(data_file=None, include=[__file__], config_file=False)
    with measure.collect():
        call()
    lines = set(measure.get_data().lines(__file__))
    assert lines & set(range(FIRST + 1, FIRST + 5)) == {FIRST + 1, FIRST + 2, FIRST + 4}


def debugged(function, commands):
    output = io.StringIO()
    debugger = pdb.Pdb(stdin=io.StringIO("\n".join(commands) + "\n"), stdout=output, readrc=False, nosigint=True)
    try:
        return debugger.runcall(function), output.getvalue()
    finally:
        debugger.clear_all_breaks()
        bdb.Breakpoint.clearBreakpoints()


def test_a_debugger_stops_steps_and_leaves(call):
    commands = f"tbreak {__file__}:{FIRST + 1}", "continue", "next", "p y.shape, state", "continue"
    result, output = debugged(call, commands)
    assert result.tolist() == [3, -3] and "((2,), {'calls': 1, 'scale': 2})" in output


def test_a_debugger_can_print_an_array_and_call_a_compiled_function():
    f, state = xp.compile(step), {"calls": 0, "scale": 2}
    commands = "p f(X, dict(state)).tolist()", f"tbreak {__file__}:{FIRST + 2}", "continue", "p y.tolist()", "continue"
    with pytest.warns(UserWarning, match="debugger|values"):
        result, output = debugged(lambda: f(X, state), commands)
    assert (result.tolist(), state["calls"]) == ([3, -3], 1)
    assert "[3.0, -3.0]" in output and "[2.0, -4.0]" in output


@pytest.mark.parametrize(
    "use", ["nn.functional.relu(x)", "random.normal(x)", "special.erf(x)", "data and x", "abs(x).dot(x)"]
)
def test_a_subpackage_may_first_load_within_a_trace(use):
    finder = "import sys; sys.meta_path.insert(0, type('', (), {'find_spec': lambda *_: print(end='')})())"
    program = f"{finder}; import arrayx as xp; xp.compile(lambda x: xp.{use}, fullgraph=True)(xp.ones(3))"
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True, timeout=60)
