"""What NVIDIA's assembler makes of the kernels that speed depends on. No kernel runs here."""

import re
import subprocess
from importlib.metadata import PackageNotFoundError, distribution

import pytest
from on_device import DEVICE, tuned

import arrayx as xp
from arrayx._accelerator.cuda import cubins
from arrayx._accelerator.sources import template
from arrayx.backend import driver_of
from arrayx.nn import functional as F


def adam(x):
    p = xp.nn.Parameter(x)
    p.grad = x + 1
    xp.optim.AdamW([p]).step()


def heads(x):
    return xp.reshape(x, (2, 4, -1, 64))[:, :, :256]


WIDE_LOAD, WIDE_STORE, SHUFFLE, SHARED_LOAD = r"LDG\.E\.128", r"STG\.E\.128", "SHFL", "LDS"
CASES = {
    "add": (lambda x: x + x, WIDE_LOAD, WIDE_STORE),
    "exp": (xp.exp, WIDE_LOAD, WIDE_STORE),
    "broadcast": (lambda x: x * x[0], WIDE_LOAD, WIDE_STORE),
    "chain": (xp.compile(lambda x: xp.tanh(x * 2 + 1) * x), WIDE_LOAD, WIDE_STORE),
    "sum": (xp.sum, WIDE_LOAD, SHUFFLE),
    "sum_of_2_to_the_35": (lambda x: xp.sum(xp.broadcast_to(x, (2**17, 512, 512))), WIDE_LOAD, SHUFFLE),
    "row_max": (lambda x: xp.max(x, axis=-1), WIDE_LOAD, SHUFFLE),
    "transpose": (lambda x: x.T.copy(order="C"), SHARED_LOAD, WIDE_STORE),
    "softmax": (lambda x: F.softmax(x, -1), WIDE_LOAD, SHUFFLE, WIDE_STORE),
    "layer_norm": (lambda x: F.layer_norm(x, (512,), x[0], x[1]), WIDE_LOAD, SHUFFLE, WIDE_STORE),
    "adam": (adam, WIDE_LOAD, WIDE_STORE),
    "product": (lambda x: x @ x, SHARED_LOAD),
    "attention": (xp.grad(lambda x: xp.sum(F.scaled_dot_product_attention(*[heads(x)] * 3))), SHARED_LOAD),
    "sort": (xp.sort, SHARED_LOAD),
}


@pytest.fixture
def sources(monkeypatch):
    """The text of each kernel that would have been launched."""
    driver, launched = driver_of(xp.Device(DEVICE)), {}
    monkeypatch.setattr(driver, "program", lambda source: source)
    monkeypatch.setattr(driver, "entry_point", lambda source, name, group: source)
    monkeypatch.setattr(driver, "launch", lambda source, *args: launched.setdefault(source))
    monkeypatch.setattr(driver, "multiply", lambda *args: False)
    with tuned(units=131):  # a tuning of their own keeps these out of other tests' plans
        yield launched


def listing(image, folder):
    try:
        tools = distribution("nvidia-cuda-cuobjdump").locate_file("nvidia/cu13/bin")
    except PackageNotFoundError:
        pytest.skip("cuobjdump is not installed")
    (path := folder / "kernel.cubin").write_bytes(image)
    command = [tools / "cuobjdump", "-sass", path]
    return subprocess.run(command, env={"PATH": str(tools)}, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64"])
@pytest.mark.parametrize("name", CASES)
def test_a_kernel_keeps_its_values_in_registers_and_takes_the_quick_instructions(name, dtype, sources, tmp_path):
    function, *wanted = CASES[name]
    function(xp.empty((512, 512), dtype=dtype, device=DEVICE))
    listings = []
    for source in sources:
        image, log = cubins.compiled(source, *cubins.OPTIONS, cubins.architecture(90), "--ptxas-options=-v")
        spills = re.findall(r"(\d+) bytes spill", log)
        # A division of 64-bit counts is a call, which saves a few registers. Only tiny and huge arrays have those.
        divides = template("any_fold.h") in source or name == "sum_of_2_to_the_35"
        assert max(map(int, spills)) <= 16 * divides, log
        listings.append(listing(image, tmp_path))
    assert any(all(re.search(instruction, text) for instruction in wanted) for text in listings)
