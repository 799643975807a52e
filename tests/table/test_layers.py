"""Imports point one way, in the order that docs/architecture.md draws."""

import ast
import pkgutil
import re
from graphlib import TopologicalSorter
from pathlib import Path

from arrayx._observer import known

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src" / "arrayx"
MODULES = {
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in SOURCE.rglob("*.py")
}


def drawn_layers():
    """Return each part's height in the picture. Those on one line do not import one another."""
    picture = (ROOT / "docs" / "architecture.md").read_text().split("```")[1].strip().splitlines()
    rows = [re.split(r"\s{2,}", line.strip())[0].split() for line in reversed(picture)]
    return {name.removesuffix("/").removesuffix(".py"): height for height, row in enumerate(rows) for name in row}


def part_of(module):
    return [*module.split("."), "__init__"][1]


def imports(node, module, is_in_function=False):
    """Yield the modules of ours that some code imports when it runs, each with whether a function does that."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        node = ast.Module(node.orelse, [])
    if isinstance(node, ast.ImportFrom | ast.Import):
        base = getattr(node, "module", None) or ""
        if getattr(node, "level", 0):
            is_package = SOURCE.parent.joinpath(*module.split(".")).is_dir()
            base = f"{module.rsplit('.', node.level - is_package)[0]}.{base}".rstrip(".")
        for alias in node.names:
            if found := next((name for name in (f"{base}.{alias.name}".lstrip("."), base) if name in MODULES), None):
                yield found, is_in_function
    for child in ast.iter_child_nodes(node):
        yield from imports(child, module, is_in_function or isinstance(node, ast.FunctionDef))


IMPORTS = {module: set(imports(tree, module)) for module, tree in MODULES.items()}


def test_the_picture_shows_every_part():
    assert drawn_layers().keys() == set(map(part_of, MODULES))


def test_each_part_imports_only_from_below():
    height = drawn_layers()
    pairs = {(part_of(module), part_of(other)) for module, others in IMPORTS.items() for other, _ in others}
    assert not {(upper, lower) for upper, lower in pairs if upper != lower and height[upper] <= height[lower]}


def test_no_modules_import_one_another():
    graph = {module: {other for other, _ in others} for module, others in IMPORTS.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_function_imports_a_module_of_ours():
    assert not [(module, other) for module, others in IMPORTS.items() for other, is_hidden in others if is_hidden]


def test_few_modules_and_no_tests_lie_loose():
    assert len([path for path in SOURCE.glob("_*.py") if not path.name.startswith("__")]) <= 8
    assert [path.name for path in (ROOT / "tests").glob("*.py")] == ["conftest.py"]


def test_only_its_own_folder_and_one_line_name_a_kind_of_accelerator():
    def strings(tree):
        docs = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        return [str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docs]

    naming = {module for module, tree in MODULES.items() if any("opencl" in text.lower() for text in strings(tree))}
    assert {module for module in naming if not module.startswith("arrayx._accelerator.opencl")} == {"arrayx.backend"}


def test_the_observer_knows_our_code_by_names_that_exist():
    """After a move, a stale name would make it trust code that has effects."""
    for start in (start for start in known._STARTS if start.startswith("arrayx.")):
        owner, _, prefix = start.rpartition(".")
        assert any(name.startswith(prefix) for name in dir(pkgutil.resolve_name(owner))), start
