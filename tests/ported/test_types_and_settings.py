"""Scalar types, errors in floating point, files, text, `testing`, and what is out of scope."""

import io
import itertools
import math
import pickle
import threading

import numpy as np
import pytest

import arrayx as xp
import arrayx.numpy as anp

each = pytest.mark.parametrize
CONCRETE = ["bool", "int8", "int64", "uint8", "uint64", "float16", "float32", "float64", "complex64", "complex128"]
ABSTRACT = ["generic", "number", "integer", "signedinteger", "unsignedinteger", "inexact", "floating", "character"]


def test_the_hierarchy_and_promotion_are_numpys():
    for first, second in itertools.product(CONCRETE, CONCRETE + ABSTRACT):
        ours, theirs = ((getattr(module, first), getattr(module, second)) for module in (anp, np))
        assert anp.issubdtype(*ours) == anp.issubdtype(*theirs) == issubclass(*ours) == np.issubdtype(*theirs)
        assert isinstance(ours[0](1), ours[1]) == isinstance(theirs[0](1), theirs[1])
        if second in CONCRETE:
            assert anp.promote_types(*ours) == anp.result_type(*ours) == np.promote_types(*theirs)
            for rule in ("safe", "same_kind", "no"):
                assert anp.can_cast(*ours, rule) == np.can_cast(*theirs, rule)


@each(
    "text",
    [
        "np.float32(0.1).item()", "np.int8([1, 2]).tolist()", "np.float64('1.5') + 1", "np.uint8(250) + np.uint8(3)",
        "np.dtype('f4').itemsize", "np.dtype(float) == np.float64", "np.zeros(2, np.intp).dtype == int",
        "[isinstance(x, np.ndarray) for x in (np.ones(2), np.ones(()), np.ones(2)[0], 1.0)]",
        "[np.isscalar(x) for x in (np.ones(2), np.ones(()), np.ones(2).sum(), 1.0)]",
        "[np.iterable(x) for x in (np.ones(2), np.ones(()))]", "np.min_scalar_type(-200).name",
        "np.common_type(np.ones(2, 'f4')).__name__", "np.isdtype(np.dtype(int), 'integral')",
        "[getattr(np.finfo('f4'), name) for name in ('eps', 'tiny', 'max', 'nmant', 'maxexp', 'minexp', 'precision')]",
        "np.iinfo(np.int16).min", "np.sqrt(16).is_integer()", "math.trunc(np.float64(-2.5))", "[0] * np.int64(2)",
        "np.ndarray((2,), 'u1', bytes([1, 2, 3]), 1).tolist()", "np.array2string(np.arange(3) / 3, precision=2)",
        "np.array_str(np.eye(2))", "np.format_float_scientific(np.float32(0.1))", "str(np.poly1d([1, -2, 0.5]))",
        "(np.matrix('1 2; 3 4') ** 2 * np.asmatrix([[1], [0]])).tolist()",
        "np.einsum_path('ij,jk,k', np.eye(9), np.eye(9), np.ones(9))[0]",
        "np.issubdtype(numpy.dtype('U1'), np.character)",
        "pickle.loads(pickle.dumps((np.add, np.float32))) == (np.add, np.float32)",
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_gives_what_numpy_gives(text):
    got, want = (eval(text, {"np": module, "numpy": np, "math": math, "pickle": pickle}) for module in (anp, np))
    assert got == want


@each(
    "text",
    [
        "np.array(['a'])", "np.array([None])", "np.zeros(2, object)", "np.zeros(2, 'U3')", "np.zeros(2, [('a', int)])",
        "np.datetime64('2020')", "np.array([1], 'datetime64[s]')", "np.ma", "np.char", "np.object_(1)", "np.dtype(str)",
        "np.sort(np.ones(2), order='a')", "np.loadtxt(['a'], str)", "np.genfromtxt(['1'], usemask=True)",
        "np.ones(2).astype(str)", "np.ones(2, np.object_)",
    ],
)  # fmt: skip
def test_what_is_out_of_scope_says_to_keep_it_in_numpy(text):
    with pytest.raises((TypeError, ValueError, AttributeError), match="keep that data in NumPy"):
        eval(text, {"np": anp})


@each(
    "kind, text",
    [("divide", "1 / (x - 1)"), ("divide", "np.log(x - 1)"), ("invalid", "np.sqrt(-x)"), ("over", "np.exp(x * 999)"),
     ("under", "np.exp(x * -999)"), ("invalid", "(x * np.inf).__isub__(np.inf)"), ("divide", "x.astype(int) // 0")],
)  # fmt: skip
def test_errstate_reports_its_own_kind_alone(kind, text):
    for module in (np, anp):
        scope = {"np": module, "x": module.ones(2)}
        with module.errstate(all="raise", **{kind: "ignore"}):
            eval(text, scope)
        with module.errstate(**{kind: "raise"}), pytest.raises(FloatingPointError):
            eval(text, scope)
        with module.errstate(**{kind: "warn"}), pytest.warns(RuntimeWarning, match="encountered in"):
            eval(text, scope)
    assert set(anp.geterr().values()) == {"ignore"}


def test_errstate_passes_over_what_is_masked_out():
    x, out = anp.array([0.0, 2.0]), anp.ones(2)
    with anp.errstate(all="raise"):
        assert (anp.divide(1, x, out=out, where=x > 0).tolist(), (x * 10**20)[1], anp.sinc(x)[0]) == ([1, 0.5], 2e20, 1)
        with pytest.raises(FloatingPointError):
            anp.log(x, out=out, where=x < 1)


def test_resize_in_place_loses_nothing_unasked():
    x = anp.ones(3)
    x.resize()
    x.setflags(write=False)
    with pytest.raises(ValueError, match="read-only"):
        x.resize(1)
    assert x.tolist() == [1, 1, 1]


def test_errstate_calls_its_handler_and_belongs_to_a_thread():
    heard, zeros = [], anp.zeros(1)
    with anp.errstate(divide="call", call=lambda *report: heard.append(report)):
        (thread := threading.Thread(target=lambda: 1 / zeros)).start()
        thread.join()
        assert (1 / zeros).item() == math.inf
    assert (heard, anp.geterrcall()) == ([("divide by zero", 1)], None)


def test_files_pass_between_the_two_libraries(tmp_path):
    x = np.arange(6.0).reshape(2, 3) / 7
    for writer, reader in ((anp, np), (np, anp)):
        writer.save(tmp_path / "x", writer.array(x))
        writer.savez(tmp_path / "plain", x, name=x)
        writer.savez_compressed(tmp_path / "small", name=x)
        writer.savetxt(tmp_path / "x.csv", writer.array(x), delimiter=",", header="a,b,c")
        writer.array(x).tofile(tmp_path / "x.bin")
        with reader.load(tmp_path / "plain.npz") as plain, reader.load(tmp_path / "small.npz") as small:
            found = [plain["arr_0"], plain["name"], small["name"], reader.load(tmp_path / "x.npy")]
        found += [read(tmp_path / "x.csv", delimiter=",") for read in (reader.loadtxt, reader.genfromtxt)]
        for got in (*found, reader.fromfile(tmp_path / "x.bin").reshape(2, 3)):
            assert (type(got), got.tolist()) == (type(reader.ones(1)), x.tolist())
    assert [column.tolist() for column in anp.loadtxt(io.StringIO("1 2\r\n3 4"), unpack=True)] == [[1, 3], [2, 4]]


def test_print_options_hold_within_their_block():
    x = anp.array([1 / 3, math.nan])
    with anp.printoptions(precision=2, nanstr="?"):
        assert str(x) == "[0.33    ?]"
    assert str(x) == str(np.asarray(x))


@each(
    "name, passing, failing",
    [
        ("assert_allclose", ([1, math.nan], [1 + 1e-8, math.nan]), ([1], [1.1])),
        ("assert_array_equal", ([1, 1], 1), ([1, 1], [1, 1, 1])),
        ("assert_array_less", ([1, 2], 3), ([1, 2], 2)),
        ("assert_array_almost_equal", ([1], [1.000001]), ([1], [1.00001])),
        ("assert_almost_equal", (1, 1.001, 2), (1, 1.001, 4)),
        ("assert_approx_equal", (1e9, 1e9 + 1), (1, 1.001)),
        ("assert_array_max_ulp", (1.0, 1 + 2**-52), (1.0, 1 + 2**-50)),
        ("assert_equal", ({"a": [1, "b"]}, {"a": [1, "b"]}), ({"a": [1, 2]}, {"a": [1, 3]})),
    ],
)
def test_the_assertions_pass_and_fail_as_numpys_do(name, passing, failing):
    for module in (np, anp):
        getattr(module.testing, name)(*passing)
        with pytest.raises(AssertionError):
            getattr(module.testing, name)(*failing)


def test_a_new_shape_or_flag_keeps_the_views_and_the_gradient():
    def loss(x):
        y = x * 2
        row, y.shape = y[:2], (2, 2)
        row *= 3
        return y[0].sum() + y[1, 1]

    assert xp.grad(loss)(anp.ones(4)).tolist() == [6, 6, 0, 2]
    x = anp.ones((2, 3))
    with pytest.raises(AttributeError, match="reshape"):
        x.T.shape = 6
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        x[0, 0] = 2
    x.setflags(write=True)
    x[0] += 1
    assert (x.sum(), x[0].base is x) == (9, True)


def test_the_namespace_loads_without_numpy(python):
    code = "import sys, arrayx.numpy as np; np.histogram(np.random.randn(9))[0].sum(); print('numpy' in sys.modules)"
    assert python("-c", code) == "False"
