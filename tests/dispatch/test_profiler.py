"""Profiles, spans, counters and the count of arithmetic."""

import json
import threading

import pytest
from records import RECORDS, Draw, map_arrays

import arrayx as xp
from arrayx import nn, ops
from arrayx._table import ROWS
from arrayx.profiler import count, count_flops, profile, span
from arrayx.profiler._formulas import FORMULAS


def about(nbytes):
    """An array's block also holds the record of its storage."""
    return pytest.approx(nbytes, abs=64)


@pytest.mark.parametrize(
    ("name", "function", "expected"),
    [
        ("add", lambda x: x + x, (1600, 800, 800)),
        ("multiply", lambda x: xp.broadcast_to(x[0], (10, 10)) * 2, (80, 800, 800)),
        ("subview", lambda x: x[1:], (0, 0, 0)),
        ("reshape", lambda x: x.T.reshape(-1), (800, 800, 800)),
        ("assign", lambda x: x.__setitem__(0, x[1]), (80, 80, 0)),
        ("update", lambda x: x.__iadd__(1), (800, 800, 0)),
        ("gather", lambda x: x[xp.asarray([1, 2])], (176, 160, None)),
        ("place", lambda x: x.__setitem__(xp.asarray([1, 2]), 0), (16, 160, None)),
    ],
)
def test_the_bytes_of_an_op(name, function, expected):
    x = xp.ones((10, 10))
    with profile() as p:
        function(x)
    got = p.ops[name]
    assert (got.calls, got.bytes_read, got.bytes_written) == (1, *expected[:2])
    assert expected[2] is None or got.bytes_allocated == about(expected[2])


def test_peaks_include_scratch_and_leave_the_global_peak_alone():
    xp.empty(1 << 20)
    x, before = xp.eye(100), xp.memory_stats()["peak_bytes"]
    with profile() as outer:
        xp.empty(1 << 16)
        with profile() as inner:
            xp.linalg.det(x)
    assert inner.ops["det"].bytes_written == 8
    assert x.nbytes <= inner.ops["det"].peak_bytes == inner.peak_bytes == outer.ops["det"].peak_bytes < 1 << 19
    assert outer.peak_bytes == about(1 << 19)
    assert xp.memory_stats()["peak_bytes"] == before


@span("step")
def step():
    with span("inner"):
        xp.ones(10)
    xp.zeros(100)
    count("rows", 3)


def test_spans_nest_and_counters_add_up():
    step()
    with profile() as p:
        step()
        step()
    assert {name: (t.calls, t.bytes_written, t.peak_bytes) for name, t in p.spans.items()} == {
        "inner": (2, 160, about(80)),
        "step": (2, 1760, about(800)),
    }
    assert p.counters == {"rows": 6}
    lines = [line.split()[0] for line in p.table(sort_by="bytes_written", limit=1).splitlines() if line]
    assert lines == ["op", "zeros", "span", "step", "counter", "rows", "peak"]


def test_the_trace_is_json_with_nested_events(tmp_path):
    with profile() as p:
        step()
        count("rows", float("inf"))
    p.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text(), parse_constant=pytest.fail)["traceEvents"]
    calls = [e for e in events if e["ph"] == "X"]
    assert [e["name"] for e in calls] == ["step", "inner", "ones", "zeros"]
    assert all(calls[0]["ts"] <= e["ts"] <= e["ts"] + e["dur"] <= calls[0]["ts"] + calls[0]["dur"] for e in calls)
    assert [e["args"] for e in events if e["name"] == "rows"] == [{"value": 3}]
    assert [path.name for path in tmp_path.iterdir()] == ["trace.json"]


def test_a_profile_survives_errors_and_other_threads_and_is_reusable():
    p, late = profile(), span("late")
    for _ in range(70):  # more than there are watches
        with pytest.raises(ValueError, match="negative"), p, span("failing"):
            xp.ones(-1)
    with p:
        thread = threading.Thread(target=step)
        thread.start()
        thread.join()
        late.__enter__()
        with pytest.raises(RuntimeError, match="active already"), p:
            pass
    late.__exit__()
    assert {name: t.calls for name, t in (p.ops | p.spans).items()} == {"ones": 70, "failing": 70}


def test_a_compiled_program_is_one_op():
    @xp.compile
    def f(x):
        return xp.exp(x) + 1

    f(x := xp.ones(100))
    with profile() as p:
        f(x)
    assert {name: (t.bytes_read, t.bytes_written) for name, t in p.ops.items()} == {"compiled f": (800, 800)}
    with count_flops() as flops, pytest.warns(UserWarning, match="within the mode count_flops"):
        f(x)
    assert flops.total == 200


@pytest.mark.parametrize(
    ("use", "kind"),
    [
        (lambda p: p.table(sort_by="speed"), ValueError),
        (lambda p: p.table(limit=-1), ValueError),
        (lambda p: span(step), TypeError),
        (lambda p: count("rows", "3"), TypeError),
        (lambda p: p.export_chrome_trace(3), TypeError),
    ],
)
def test_bad_arguments_are_refused(use, kind):
    with profile() as p, pytest.raises(kind):
        use(p)


# These make, move, order or inspect elements.
FREE = {name for name, row in ROWS.items() if row.kind != "deftensor" or row.rule.name == "VIEW"} | {
    *("bitcast", "cast", "transfer", "concat", "stack", "assign", "place", "masked_fill"),
    *("gather", "embedding", "compress", "coordinates", "repeat_indices", "philox_at"),
    *("sort", "argsort", "argpartition", "partition", "pack_bits", "unpack_bits", "ranked", "bisect", "row_order"),
}


def test_every_row_is_counted_or_free():
    assert sorted([*FORMULAS, *FREE]) == sorted(ROWS)


def test_every_record_can_be_profiled_and_counted():
    for record in RECORDS.values():
        for seed in range(2):
            given = record.draw(Draw(record.name, seed))
            args, kwargs = map_arrays(xp.asarray, (given.args, given.kwargs), lambda dtype: getattr(xp, dtype.name))
            try:
                record.function(xp)(*args, **kwargs)
            except (TypeError, OverflowError, IndexError, ValueError, ZeroDivisionError):
                continue
            with profile() as p, count_flops() as flops:
                record.function(xp)(*args, **kwargs)
            assert all(type(n) is int and n >= 0 for n in flops.ops.values())
            assert set(flops.ops) <= set(p.ops) - FREE


def meta(*shape, dtype=xp.float32):
    return xp.empty(shape, dtype=dtype, device="meta")


def trained(layer, *shape):
    y = layer.to("meta")(meta(*shape).requires_grad_())
    xp.sum(y[0] if type(y) is tuple else y).backward()


def attend():
    arrays = [meta(2, 5, 4).requires_grad_(), meta(2, 7, 4), meta(2, 7, 3)]
    xp.sum(ops.attention(*arrays, 0, 1.0, False)).backward()


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda: meta(7, 2, 3) @ meta(3, 5), {"matmul": 2 * 7 * 2 * 3 * 5}),
        (lambda: meta(3, dtype=xp.complex64) @ meta(3), {"matmul": 8 * 3}),
        (lambda: xp.sum(meta(4, 1) + meta(5)), {"add": 20, "sum": 20}),
        (lambda: xp.linalg.cholesky(meta(2, 30, 30)), {"cholesky": 18000}),
        (lambda: xp.linalg.solve(meta(30, 30), meta(30, 2)), {"solve": 18000 + 3600}),
        (lambda: xp.fft.fft(meta(3, 8, dtype=xp.complex64)), {"fft_c2c": 3 * 5 * 8 * 3}),
        (lambda: trained(nn.Linear(3, 5), 2, 3), {"linear": 60 + 10, "matmul": 120}),
        (
            lambda: trained(nn.Conv2d(4, 6, 3, groups=2, bias=False), 1, 4, 7, 7),
            dict.fromkeys(("convolve", "convolve_transposed", "convolve_weights"), 2 * 6 * 25 * 2 * 9),
        ),
        (attend, {"attention": 70 * (8 + 6 + 5), "attention_backward": 70 * (24 + 12 + 10)}),
        (lambda: trained(nn.RNN(3, 4), 5, 2, 3), dict.fromkeys(("rnn", "rnn_backward"), 10 * (32 + 8))),
        (lambda: trained(nn.LSTM(3, 4), 5, 2, 3), dict.fromkeys(("lstm", "lstm_backward"), 10 * (128 + 52))),
        (lambda: trained(nn.GRU(3, 4), 5, 2, 3), dict.fromkeys(("gru", "gru_backward"), 10 * (96 + 52))),
    ],
)
def test_flops_on_meta(function, expected):
    with count_flops() as flops:
        function()
    assert {name: flops.ops.get(name) for name in expected} == expected
    assert flops.table().split()[-2:] == ["total", f"{sum(flops.ops.values()):,}"]


def test_reports_print_as_their_tables_and_a_counter_takes_an_array():
    with profile() as p, count_flops() as flops:
        count("loss", xp.sum(xp.ones(3)))
    assert (str(p), str(flops), p.counters) == (p.table(), flops.table(), {"loss": 3})
