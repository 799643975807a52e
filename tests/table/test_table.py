"""The op table is the one source: everything that mirrors it agrees with it."""

import inspect
import pickle

import array_api_strict
import pytest
from records import RECORDS

import arrayx as xp
from arrayx._ffi import lib
from arrayx._rules import RULES
from arrayx._rules.compositions import COMPOSITIONS
from arrayx._rules.writes import TRANSPOSES
from arrayx._table.rows import Rule
from arrayx._transforms.batch_rules import RULES as BATCH_RULES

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
    assert public - modules - {"TYPE_CHECKING"} <= set(xp.__all__)
    assert all(hasattr(xp, name) for name in xp.__all__)


def test_every_row_states_its_derivative_rule():
    for row in TABLE:
        assert isinstance(row.rule, Rule)
        if row.formula:
            assert len(row.formula.partials) == len(row.params) * (row.rule is Rule.ELEMENTWISE)


def test_every_row_has_the_rules_that_it_states():
    writes = {row.name for row in TABLE if row.returns == "none"}
    fused = {row.name for row in TABLE if row.rule is Rule.FUSED}
    assert fused == COMPOSITIONS.keys()
    assert {row.name for row in TABLE if row.rule not in (Rule.NONE, Rule.VIEW)} == RULES.keys() | writes | fused
    assert writes - fused == TRANSPOSES.keys() | {"update"}
    batched = {row.name for row in TABLE if row.kind != "defdevice" and row.rule is not Rule.VIEW}
    assert batched - fused == BATCH_RULES.keys() | {"is_contiguous", "bitcast"}


def test_a_misspelt_op_gets_the_nearest_name():
    with pytest.raises(AttributeError, match="Did you mean 'matmul'"):
        _ = xp.ops.matmull
