"""No C file depends on itself through others, by what it includes or by the symbols that it uses."""

import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

NATIVE = Path(__file__).parents[2] / "native"

# These lean on clang-format, which starts only what is at file scope in the first column.
NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.DOTALL)
DECLARATION = re.compile(r"^extern [^;{]*;|^\w[\w *]*[ *]\w+\([^;{]*\);", re.MULTILINE)
DEFINITION = re.compile(r"^(?!static|typedef|AX_INLINE)\w[\w *]*[ *](?:\(\*)?(\w+)(?: =|[(\[;)])", re.MULTILINE)

# The names that macros paste together. The last makes one symbol of the entry points, many of which are generated.
SPELLINGS = {
    r"\b(?:PY_FUNCTION|ENTRY)\((\w+)\)": r"PyObject *py_\1()",
    r"\bAX_FOR_ISA\((\w+)\)": r"\1_baseline",
    r"\barrayx_\w+\(": "arrayx_entry(",
}


def unit_of(path):
    """A source and its header are one unit, except that `arrayx.h` lies below every file and `arrayx.c` above."""
    return path.name if path.stem == "arrayx" else path.with_suffix("").as_posix()


def dependencies(sources):
    needs, words, homes = defaultdict(set), defaultdict(set), {}
    needs["generated/row_calls"].add("arrayx.c")  # the build writes this header, which calls every entry point
    for path, text in sources.items():
        unit, code = unit_of(path), NOT_CODE.sub("", text)
        needs[unit] |= {unit_of(Path(name)) for name in re.findall(r'#include "(.+)"', text)}
        for pattern, spelling in SPELLINGS.items():
            code = re.sub(pattern, spelling, code)
        code = DECLARATION.sub("", code)
        words[unit] |= set(re.findall(r"\w+", code))
        if path.suffix == ".c":
            homes |= dict.fromkeys(DEFINITION.findall(code), unit)
    return {unit: (needs[unit] | {homes[word] for word in words[unit] & homes.keys()}) - {unit} for unit in needs}


@pytest.fixture
def sources():
    paths = [path for path in NATIVE.rglob("*") if path.suffix in {".c", ".h", ".inc"}]
    return {path.relative_to(NATIVE): path.read_text(encoding="utf-8") for path in paths}


def test_no_file_depends_on_itself(sources):
    TopologicalSorter(dependencies(sources)).prepare()


@pytest.mark.parametrize("line", ['#include "ops/ops.h"', "void f(void) { ax_free(0); }", "void *p = &py_hooks;"])
def test_a_new_circle_is_found(sources, line):
    sources[Path("runtime/error.c")] += line
    with pytest.raises(CycleError):
        TopologicalSorter(dependencies(sources)).prepare()
