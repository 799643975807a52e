import subprocess
import sys
from pathlib import Path


def run(name, *args):
    script = Path(__file__).parents[1] / "examples" / name
    output = subprocess.run([sys.executable, script, *args], stdout=subprocess.PIPE, text=True, check=True).stdout
    return dict(line.split(": ", 1) for line in output.splitlines() if ": " in line)


def test_the_fit_through_scipy_finds_the_truth(tmp_path):
    assert float(run("fit_with_scipy.py", "--plot", tmp_path / "fit.png")["largest error"]) < 0.05
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_the_digits_pipeline_stays_in_arrayx_and_learns():
    report = run("digits_with_sklearn.py")
    assert report["predictions"].startswith("Array(")
    assert float(report["accuracy"]) > 0.94
