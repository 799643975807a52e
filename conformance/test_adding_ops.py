"""The steps of docs/architecture.md, taken in a copy of the checkout: a row and a record make a whole op."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
FUSING = """
import arrayx as xp
x, compiled = xp.ones((4, 9)), xp.compile(lambda x: x / xp.rms(xp.exp10(x), axis=-1, keepdims=True), fullgraph=True)
xp.testing.assert_close(compiled(x), x / 10)
assert "Fused: [exp10 square rms sqrt divide]" in compiled.explain(), compiled.explain()
"""


def test_a_row_and_a_record_are_all_that_an_op_takes(tmp_path):
    def run(*args):
        env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        done = subprocess.run([sys.executable, *args], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert not done.returncode, done.stdout + done.stderr
        return done.stdout

    shutil.copytree(ROOT, tmp_path, ignore=shutil.ignore_patterns(".*", "build", "dist"), dirs_exist_ok=True)
    section = (ROOT / "docs" / "architecture.md").read_text().partition("## Adding an op")[2].partition("\n## ")[0]
    additions = re.findall(r"^# (\S+)\n(.+)", section, re.MULTILINE)
    assert len(additions) == 4
    for name, line in additions:
        path = tmp_path / name
        path.write_text(re.sub(r"(?m)^(ROWS = \(|(RECORDS|REDUCTIONS) = \[)$", rf"\g<0>\n    {line}", path.read_text()))

    run("-m", "tools.codegen.wrappers")
    quickly = [f"-Csetup-args=-D{option}" for option in ("optimization=0", "instruction_sets=baseline")]
    run("-m", "pip", "install", "--no-build-isolation", "--no-deps", "--target", "site", *quickly, ".")
    run("tools/public_api.py")

    run("-c", FUSING)
    tests = [
        f"tests/{name}"
        for name in ("table", "transforms", "compiling", "accelerators", "namespaces/test_public_api.py")
    ]
    report = run("-m", "pytest", "-rp", *tests, "-k", "[exp10] or [rms] or test_table.py or test_public_api.py")
    for folder in ("table", "transforms", "compiling", *["accelerators"] * bool(os.environ.get("ARRAYX_TEST_DEVICE"))):
        assert all(re.search(rf"PASSED tests/{folder}/\S+\[{name}\]", report) for name in ("exp10", "rms")), report
