"""What is particular to OpenCL."""

import gc
import warnings

import numpy as np
import pytest
from on_device import DEVICE, KIND, MARKS, put, tuned

import arrayx as xp
from arrayx._accelerator.driver import GroupTooLarge

pytestmark = [*MARKS, pytest.mark.skipif(KIND != "opencl", reason="another kind of device is under test")]


@pytest.mark.parametrize(
    ("before", "settings", "advice"),
    [
        ("import sys; sys.modules['pyopencl'] = None", {}, "arrayx[opencl]"),
        ("", {"OCL_ICD_VENDORS": "/no/such/folder"}, "pocl-opencl-icd"),
        ("", {"ARRAYX_OPENCL": "0"}, "ARRAYX_OPENCL=0"),
    ],
)
def test_without_the_extra_or_a_driver_the_error_says_what_to_install(python, before, settings, advice):
    script = f"""{before}
import arrayx as xp
assert xp.__array_namespace_info__().devices() == ("cpu",)
xp.ones(1, device="opencl:0")"""
    assert advice in python("-c", script, fails=True, **settings).splitlines()[-1]


def test_a_consumer_that_refuses_the_device_does_no_harm():
    from against_torch import torch

    x = put([1.0, 2.0])
    for consumer in (torch, np):
        with pytest.raises((RuntimeError, BufferError)):
            consumer.from_dlpack(x)
    gc.collect()
    assert (x._sharers, x.tolist()) == (1, [1, 2])


def test_a_drivers_log_is_not_a_warning_and_its_errors_name_the_device():
    driver = put([0])._block.driver
    with warnings.catch_warnings(action="error"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "_options", [])
        program = driver.build("#warning a remark\n__kernel void run() {}")
    with pytest.raises(RuntimeError, match="the OpenCL driver of 'opencl:0' failed"):
        driver.entry_point(program, "missing", 1)


def test_exhausted_memory_raises_and_is_recovered_from(monkeypatch):
    with pytest.raises(MemoryError, match="opencl:0"):
        xp.empty(2**50, device=DEVICE)
    gc.collect()
    monkeypatch.setattr(put([0])._block.driver, "_capacity", xp.memory_stats(DEVICE)["live_bytes"] + 10**6)
    held = xp.empty(80_000, device=DEVICE)
    with pytest.raises(MemoryError, match="are in use"):
        xp.empty(80_000, device=DEVICE)
    del held
    assert xp.empty(80_000, device=DEVICE).size == 80_000


def test_the_pool_follows_the_live_peak():
    gc.collect()
    xp.empty_cache()
    live = xp.memory_stats(DEVICE)["live_bytes"]
    for mib in range(8, 32):
        xp.empty(mib << 20, dtype=xp.uint8, device=DEVICE)
        assert xp.memory_stats(DEVICE)["cached_bytes"] <= live + (96 << 20)


def test_a_device_without_float64_says_so_and_defaults_to_float32(python):
    script = """
import numpy as np, pytest, arrayx as xp
from arrayx.nn import functional as F
info = xp.__array_namespace_info__()
assert not {"float64", "complex128"} & set(info.dtypes()) and "float64" in info.dtypes(device="cpu")
assert [info.default_dtypes()[f"{kind} floating"] for kind in ("real", "complex")] == [xp.float32, xp.complex64]
whole = xp.arange(4)
made = [
    xp.ones(2), xp.asarray([0.5]), xp.linspace(0, 1, 3), whole / 2, whole + 0.5, whole * xp.ones(4), xp.mean(whole),
    xp.random.random(2), xp.fft.fftfreq(4), xp.linalg.vector_norm(whole), xp.asarray(np.ones(2), dtype=xp.float32),
    xp.grad(lambda x: xp.sum(x / xp.sum(x)))(xp.ones(3)), xp.compile(lambda x: x / 2, fullgraph=True)(whole),
    xp.einsum("i,i", whole, xp.ones(4)), F.linear(whole, xp.ones((1, 4))), F.leaky_relu(whole), F.softmax(whole, 0),
]
assert all(x.dtype == xp.float32 for x in made), made
assert xp.result_type(whole, 0.5) == xp.float32 and xp.searchsorted(whole, 1.5).item() == 2
for refused in (lambda: xp.ones(1, dtype=xp.float64), lambda: whole.astype("c16"), lambda: xp.asarray(np.ones(1))):
    pytest.raises(TypeError, refused).match("'opencl:0' has no")
print((whole / 2).tolist())
"""
    assert python("-c", script, ARRAYX_OPENCL_FLOAT64="0", ARRAYX_DEVICE=DEVICE) == "[0.0, 0.5, 1.0, 1.5]"


def test_a_built_program_is_kept_in_the_users_cache(python, tmp_path):
    def cached():
        python("-c", f"import arrayx as xp; xp.arange(3, device={DEVICE!r}).tolist()", XDG_CACHE_HOME=str(tmp_path))
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.so")} or set(tmp_path.rglob("binary"))

    assert cached() == cached() != set()


def test_a_kernel_that_needs_small_groups_gets_them(monkeypatch):
    driver, groups = put([0])._block.driver, set()

    def entry_point(program, name, group, real=driver.entry_point):
        if group > 48:
            raise GroupTooLarge(48)
        groups.add(group)
        return real(program, name, group)

    monkeypatch.setattr(driver, "entry_point", entry_point)
    values = np.arange(300 * 301).reshape(300, 301) % 7
    with tuned(group=256, team=256, is_serial=False, units=3):
        x = put(values)
        assert xp.sum(x @ (x.T + 1), axis=0).tolist() == (values @ (values.T + 1)).sum(0).tolist()
    assert groups == {32}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_array_of_half_the_largest_allocation_is_sorted(dtype, monkeypatch):
    values = np.random.default_rng(0).permutation(5000).astype(dtype)
    x = put(values)
    monkeypatch.setattr(x._block.driver, "_largest", 2 * x.nbytes)
    assert (xp.sort(x).tolist(), xp.argsort(x).tolist()) == (list(range(5000)), np.argsort(values).tolist())
