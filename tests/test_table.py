"""The op table is the one source: everything that mirrors it agrees with it."""

import inspect
import pickle

import array_api_strict
import numpy as np
import pytest
from records import RECORDS

import arrayx as xp
from arrayx._ffi import lib
from arrayx._table.rows import Rule

TABLE = xp.ops.table()
NAMES = {row.name for row in TABLE}
NAMESPACES = [(xp, array_api_strict), (xp.linalg, array_api_strict.linalg), (xp.fft, array_api_strict.fft)]


def standard_names(strict):
    return [name for name in strict.__all__ if "strict" not in name.lower() and name not in ("__version__", "Device")]


def test_rows_and_entry_points_mirror_each_other():
    assert {name.removeprefix("arrayx_") for name in dir(lib) if name.startswith("arrayx_")} == NAMES
    assert len(TABLE) == len(NAMES)


def test_every_row_has_a_documented_wrapper():
    assert set(xp.ops.__all__) == NAMES | {"table", "Row"}
    for row in TABLE:
        wrapper = getattr(xp.ops, row.name)
        assert row.kind in ("defdevice", "deftensor", "defvalue")
        assert wrapper.__doc__ == row.doc
        assert list(inspect.signature(wrapper).parameters) == [param.name for param in row.params]


def test_every_row_has_a_record():
    assert {name.rpartition(".")[2] for name in RECORDS} >= NAMES


def test_every_function_of_the_standard_on_arrays_has_a_record():
    tested_elsewhere = {
        "can_cast",
        "finfo",
        "iinfo",
        "isdtype",
        "result_type",
        "from_dlpack",
        "__array_namespace_info__",
    }
    recorded = {record.function(xp) for record in RECORDS.values()}
    for ours, strict in NAMESPACES:
        functions = {name for name in standard_names(strict) if inspect.isfunction(getattr(ours, name))}
        assert {name for name in functions if getattr(ours, name) not in recorded} <= tested_elsewhere


@pytest.mark.parametrize("ours, strict", NAMESPACES)
def test_signatures_are_the_standards(ours, strict):
    for name in standard_names(strict):
        assert name in ours.__all__
        if inspect.isfunction(function := getattr(ours, name)):
            assert function.__doc__
            assert pickle.loads(pickle.dumps(function)) is function
            own = inspect.signature(function).parameters
            for param in inspect.signature(getattr(strict, name)).parameters.values():
                if param.kind is not param.POSITIONAL_ONLY:
                    assert own[param.name].kind in (param.kind, param.POSITIONAL_OR_KEYWORD), (name, param)


def test_all_lists_what_is_public():
    modules = {name for name, value in vars(xp).items() if inspect.ismodule(value)}
    public = {name for name in vars(xp) if not name.startswith("_")}
    assert public - modules <= set(xp.__all__) <= set(vars(xp))


def test_every_row_states_its_derivative_rule():
    for row in TABLE:
        assert isinstance(row.rule, Rule)
        if row.formula:
            assert len(row.formula.partials) == len(row.params) * (row.rule is Rule.ELEMENTWISE)


@pytest.mark.parametrize("row", [row for row in TABLE if row.rule is Rule.ELEMENTWISE], ids=lambda row: row.name)
def test_partials_match_finite_differences(row):
    rng, step, function = np.random.default_rng(0), 1e-6, getattr(xp.ops, row.name)
    inputs = {param.name: xp.asarray(rng.uniform(0.1, 3, 200) * rng.choice([-1, 1], 200)) for param in row.params}
    if "condition" in inputs:
        inputs["condition"] = inputs["condition"] > 0
    scope = vars(xp.ops) | inputs | {"y": function(*inputs.values())}
    defined = np.asarray(xp.isfinite(scope["y"]))
    assert defined.sum() > 30
    for name, partial in zip(inputs, row.formula.partials, strict=True):
        if name != "condition":
            above, below = (function(*(inputs | {name: inputs[name] + h}).values()) for h in (step, -step))
            stated = np.broadcast_to(np.asarray(eval(partial, scope), float), defined.shape)
            measured = np.asarray((above - below) / (2 * step))
            np.testing.assert_allclose(stated[defined], measured[defined], rtol=1e-5, atol=1e-7)


def test_a_misspelt_op_gets_the_nearest_name():
    with pytest.raises(AttributeError, match="Did you mean 'matmul'"):
        _ = xp.ops.matmull
