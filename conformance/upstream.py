"""Runs SciPy's and scikit-learn's own array-API tests on arrayx. Options that it does not know go to pytest."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

FULL = {
    "scipy": "special stats fft signal cluster integrate differentiate optimize spatial.transform",
    "sklearn": "decomposition linear_model preprocessing mixture metrics",
}
QUICK = {
    "scipy": "special.tests.test_logsumexp fft cluster differentiate spatial.transform",
    "sklearn": "decomposition preprocessing mixture",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--quick", action="store_true", help="run only a few packages")
    options, rest = parser.parse_known_args()
    path = os.pathsep.join(filter(None, (str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH"))))
    env = os.environ | {"SCIPY_ARRAY_API": "1", "PYTHONPATH": path}
    pytest = [sys.executable, "-m", "pytest", "-p", "upstream_suites", "-q", "--tb=line", "--disable-warnings", "-rN"]
    statuses = []
    for library, packages in (QUICK if options.quick else FULL).items():
        # Away from this repository, whose pytest settings are not theirs.
        with tempfile.TemporaryDirectory() as folder:
            command = [
                *pytest,
                "-m",
                "not slow",
                *rest,
                "--pyargs",
                *[f"{library}.{name}" for name in packages.split()],
            ]
            statuses.append(subprocess.run(command, cwd=folder, env=env).returncode)
    return max(statuses)


if __name__ == "__main__":
    sys.exit(main())
