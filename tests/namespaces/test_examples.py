"""The demo, the examples in docstrings and docs, and the conformance runner."""

import doctest
import importlib
import pkgutil
import re
import subprocess
from pathlib import Path

import pytest
from on_device import IS_MISSING

import arrayx

ROOT = Path(__file__).parents[2]


def test_the_examples_in_docstrings_hold():
    names = ["arrayx", *(module.name for module in pkgutil.walk_packages(arrayx.__path__, "arrayx."))]
    results = [doctest.testmod(importlib.import_module(name), extraglobs={"arrayx": arrayx}) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.unsanitized
@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_the_examples_in_the_docs_hold(page, python):
    """Each page gets a process of its own, as SciPy reads its setting once."""
    if page.name == "opencl.md" and IS_MISSING:
        pytest.skip("there is no OpenCL device")
    code = """
import doctest, pathlib, sys
text = pathlib.Path(sys.argv[1]).read_text().replace("```", "")
examples = doctest.DocTestParser().get_doctest(text, {}, sys.argv[1], None, 0)
print(doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed)
"""
    assert python("-c", code, page) == "0"


def test_the_links_in_the_docs_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    pages = sorted(ROOT.glob("docs/*.md"))
    readme = ROOT / "README.md"
    assert all(f"(docs/{page.name})" in readme.read_text() for page in pages)
    for page in (readme, *pages):
        prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text())
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)


def test_the_demo_installs_only_what_it_needs():
    """A target with the name of a source folder would be made before every build."""
    plan = subprocess.check_output(["make", "--dry-run", "--always-make", "demo"], cwd=ROOT, text=True)
    assert re.findall(r"--group (\w+)", plan) == ["build", "demo"]


def test_the_demo_agrees_with_numpy(python):
    assert "The results agree" in python(ROOT / "examples" / "demo.py", "--points", "2000")


def test_the_demo_runs_without_numpy(python):
    blocked = "import runpy, sys; sys.modules['numpy'] = None; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    output = python("-c", blocked, ROOT / "examples" / "demo.py", "--points", "2000")
    assert "NumPy is not installed" in output
    assert "inertia" in output


def test_the_conformance_runner_says_what_it_needs(python, tmp_path):
    runner = ROOT / "conformance" / "run.py"
    assert "ARRAY_API_TESTS_DIR" in python(runner, ARRAY_API_TESTS_DIR="", fails=True)
    (tmp_path / "array_api_tests").mkdir()
    assert "submodule" in python(runner, ARRAY_API_TESTS_DIR=str(tmp_path), fails=True)
