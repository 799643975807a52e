"""Runs the official array-api-tests suite on arrayx. Options that it does not know go to pytest."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import arrayx

SUITE_COMMIT, SPEC_COMMIT = "55fcc60", "5f847a3"

NEEDED = f"""\
Set ARRAY_API_TESTS_DIR to a checkout of data-apis/array-api-tests (commit {SUITE_COMMIT}) outside this repository,
with its array-api submodule filled in (commit {SPEC_COMMIT}). This runner fetches nothing."""


def find_suite() -> Path:
    given = os.environ.get("ARRAY_API_TESTS_DIR")
    if not given:
        sys.exit(f"The suite was not found.\n{NEEDED}")
    suite = Path(given).expanduser()
    if not (suite / "array_api_tests").is_dir():
        sys.exit(f"{suite} has no array_api_tests folder.\n{NEEDED}")
    if not (suite / "array-api" / "src" / "array_api_stubs").is_dir():
        sys.exit(f"The array-api submodule of {suite} is empty.\n{NEEDED}")
    return suite


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog=NEEDED, allow_abbrev=False)
    parser.add_argument("--device", default="cpu", help="the default device during the run (default: cpu)")
    parser.add_argument("--max-examples", type=int, default=200, help="for each test (default: 200)")
    parser.add_argument("--in-mode", action="store_true", help="run inside a mode that passes every op on")
    options, rest = parser.parse_known_args()
    suite = find_suite()
    env = os.environ | {
        "ARRAY_API_TESTS_MODULE": "arrayx",
        "ARRAY_API_TESTS_VERSION": arrayx.__array_api_version__,
        "ARRAYX_DEVICE": options.device,
    }
    kind, _, index = options.device.partition(":")
    if kind == "cpu" and index.isdecimal():
        env.setdefault("ARRAYX_CPU_DEVICES", str(int(index) + 1))
    probe = subprocess.run([sys.executable, "-m", "arrayx"], env=env, capture_output=True, text=True)
    if probe.returncode:
        sys.exit(probe.stderr.splitlines()[-1])
    print(probe.stdout, flush=True)
    chosen = [] if any(arg.startswith("array_api_tests") for arg in rest) else ["array_api_tests"]
    settings = ["--max-examples", str(options.max_examples), "--disable-deadline", "--disable-warnings", "-q"]
    if options.in_mode:  # as a plugin, which xdist's workers load too
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (env.get("PYTHONPATH"), str(Path(__file__).parent.resolve()))))
        settings += ["-p", "in_mode"]
    return subprocess.run([sys.executable, "-m", "pytest", *chosen, *settings, *rest], cwd=suite, env=env).returncode


if __name__ == "__main__":
    sys.exit(main())
