import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from launching import mpiexec


def output_of(name, *args):
    script = Path(__file__).parents[1] / "examples" / name
    return subprocess.run([sys.executable, script, *args], stdout=subprocess.PIPE, text=True, check=True).stdout


def run(name, *args):
    return dict(line.split(": ", 1) for line in output_of(name, *args).splitlines() if ": " in line)


def test_the_fit_through_scipy_finds_the_truth(tmp_path):
    assert float(run("fit_with_scipy.py", "--plot", tmp_path / "fit.png")["largest error"]) < 0.05
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_the_fit_through_a_simulation_finds_the_speeds(tmp_path):
    report = run("fit_a_simulation.py", "--plot", tmp_path / "speeds.png")
    assert float(report["largest error"]) < float(report["largest error before"]) / 10
    assert (tmp_path / "speeds.png").read_bytes().startswith(b"\x89PNG")


def test_the_digits_pipeline_stays_in_arrayx_and_learns():
    report = run("digits_with_sklearn.py")
    assert report["predictions"].startswith("Array(")
    assert float(report["accuracy"]) > 0.94


def test_the_digits_network_learns_and_resumes_with_the_same_bits(tmp_path):
    common = "train_digits.py", "--plot", tmp_path / "loss.png"
    whole = run(*common)
    assert float(whole["held-out accuracy"]) >= 0.97
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
    saving = *common, "--checkpoint", tmp_path / "run.safetensors"
    assert run(*saving, "--stop-after", "5")["weights"] != whole["weights"]
    assert run(*saving) == whole


def test_the_principal_components_on_dask_are_the_planted_ones():
    report = run("pca_with_dask.py", "--rows", "40000")
    assert report["result"] == "arrayx.Array"
    assert float(report["largest relative error"]) < 0.05


def test_two_ranks_learn_what_one_does():
    script = Path(__file__).parents[1] / "examples" / "train_with_mpi.py"
    outputs = [mpiexec(ranks, script, "--epochs", "3").stdout for ranks in (None, 2)]
    one, two = (dict(line.split(": ") for line in output.splitlines()) for output in outputs)
    assert (one["ranks"], two["ranks"]) == ("1", "2")
    assert float(one["loss in epoch 3"]) == pytest.approx(float(two["loss in epoch 3"]), rel=1e-3)
    assert float(two["held-out accuracy"]) > 0.9


def test_distilgpt2_gives_the_greedy_text_that_transformers_does():
    """This downloads 350 MB. `make bench-text` compares the logits too."""
    text = output_of("generate_text.py", "Hello, my name is", "--tokens", "14")
    assert text.startswith("Hello, my name is J.J.K. Rowling. I am a fan of the\n")


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_the_search_finds_the_sentence_that_shares_only_a_meaning(precision, tmp_path):
    (path := tmp_path / "lines.txt").write_text("The bus is late. " * 400 + "\n\nShe tuned the violin.\nRates fell.\n")
    best = output_of("search.py", "music", "--sentences", path, "--precision", precision, "--best", "1")
    assert best.strip().endswith("She tuned the violin.")


@pytest.mark.parametrize("precision", ["bfloat16", "int8", "q8_0", "q4_0"])
def test_the_chat_knows_a_capital(precision):
    """This downloads 270 MB."""
    assert "Paris" in output_of("chat.py", "What is the capital of France?", "--precision", precision, "--tokens", "30")


def test_the_sampler_finds_the_posterior_that_a_grid_does(tmp_path):
    """The schools' own effects integrate out, which leaves two dimensions."""
    effects, errors = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    mean, spread = np.meshgrid(np.linspace(-20, 30, 201), np.arange(0.05, 100, 0.1))
    variances = spread[..., None] ** 2 + errors**2
    likelihood = np.prod(np.exp(-0.5 * (effects - mean[..., None]) ** 2 / variances) / np.sqrt(variances), axis=-1)
    weights = likelihood * np.exp(-0.5 * (mean / 5) ** 2) / (1 + (spread / 5) ** 2)
    report = run("sample_posterior.py", "--draws", "5000", "--plot", tmp_path / "posterior.png")
    assert float(report["mean effect"]) == pytest.approx(np.average(mean, weights=weights), abs=0.12)
    assert float(report["spread"]) == pytest.approx(np.average(spread, weights=weights), abs=0.12)
    assert float(report["largest R-hat"]) < 1.01
    assert (tmp_path / "posterior.png").read_bytes().startswith(b"\x89PNG")
