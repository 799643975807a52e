"""What a user of an accelerator meets beside the values of ops."""

import copy
import gc
import io
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from on_device import DEVICE, KIND, MARKS, Foreign, fetch, put

import arrayx as xp
from arrayx import nn
from arrayx._accelerator import expressions, services
from arrayx.profiler import profile

pytestmark = MARKS


def test_the_device_is_named_and_listed(python):
    device = xp.Device(KIND)
    assert (str(device), device.type, device.index) == (DEVICE, KIND, 0)
    assert device in xp.__array_namespace_info__().devices()
    assert xp.device_count(KIND) >= 1 and not xp.device_available(f"{KIND}:99")
    assert f"{DEVICE + ':':16} {device._found.name}" in python("-m", "arrayx")


def test_gpu_names_the_best_accelerator(python):
    best = "cuda" if xp.device_available("cuda") else "opencl"
    script = f"""import arrayx as xp
assert xp.Device("{best}") == "gpu" == xp.ones(1, device="gpu:0").device
assert xp.device_count("gpu") == xp.device_count("{best}")
print(xp.Device("gpu"), xp.get_default_device(), xp.device_available("gpu:99"))"""
    assert python("-c", script) == f"{best}:0 cpu False"
    refusal = python("-c", "import arrayx; arrayx.Device('gpu')", fails=True, ARRAYX_CUDA="0", ARRAYX_OPENCL="0")
    assert "'gpu' is not available" in refusal and "ARRAYX_CUDA=0" in refusal and "ARRAYX_OPENCL=0" in refusal


def test_work_on_the_cpu_never_loads_a_driver(python):
    script = "import arrayx, sys; print(arrayx.ones(2) + 1, {'pyopencl', 'cuda.bindings'} & set(sys.modules))"
    assert python("-c", script) == "[2. 2.] set()"


def test_nothing_moves_implicitly():
    with pytest.raises(ValueError, match=f"'{DEVICE}' and 'cpu'"):
        put([1.0]) + xp.ones(1)
    with pytest.raises(TypeError, match="to_device"):
        np.asarray(put([1.0]))


def test_values_reach_python():
    x = put([[1, 2], [3, 4]]).T
    assert repr(x) == f"Array([[1, 3],\n       [2, 4]], device='{DEVICE}')"
    assert str(xp.arange(2000, device=DEVICE)) == "[   0    1    2 ... 1997 1998 1999]"
    assert (x.tolist(), int(x[1, 0]), x.tobytes()) == ([[1, 3], [2, 4]], 2, np.array([1, 3, 2, 4]).tobytes())


def test_an_upload_is_not_changed_by_later_writes_to_its_source():
    source = np.ones(1000)
    x = put(source)
    source[:] = 2
    assert float(xp.sum(x)) == 1000


def test_overlapping_operands_act_as_if_copied_first():
    x = xp.arange(6.0, device=DEVICE)
    x[1:] += x[:-1]
    x[::-1] = x
    assert x.tolist() == [9, 7, 5, 3, 1, 0]


def test_arrays_are_pickled_copied_saved_and_loaded(tmp_path):
    x = put([[1.5, 2], [3, 4]], xp.bfloat16).T
    xp.save(tmp_path / "x.safetensors", {"x": x})
    for y in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x), xp.load(tmp_path / "x.safetensors", device=DEVICE)["x"]):
        assert (y.device, y.dtype, y.tolist()) == (DEVICE, xp.bfloat16, [[1.5, 3], [2, 4]])


def test_the_integer_stream_is_the_cpus():
    draws = [xp.random.default_rng(5).integers(-7, 10**12, 1001, device=device).tolist() for device in ("cpu", DEVICE)]
    assert draws[0] == draws[1]


# DLPack


def test_dlpack_shares_the_buffer_and_keeps_it_alive():
    x = xp.arange(6.0, device=DEVICE)
    y = xp.from_dlpack(Foreign(x[4::-2]), copy=False)
    assert (y.device, x.__dlpack_device__()) == (DEVICE, ({"cuda": 2, "opencl": 4}[KIND], 0))
    y[0] = 9
    assert x.tolist() == [0, 1, 2, 3, 9, 5]
    del x
    others = [xp.zeros(6, device=DEVICE) for _ in range(3)]
    assert (y.tolist(), len(others)) == ([9, 2, 0], 3)


def test_another_librarys_array_stays_on_its_device():
    x = put([1.0, 2.0])
    y = xp.asarray(Foreign(x))
    y[...] = xp.add(y, Foreign(put([10.0, 20.0])))
    assert (y.device, x.tolist(), xp.asarray(Foreign(x), device="cpu").device) == (DEVICE, [11, 22], "cpu")
    with pytest.raises(ValueError, match="different devices"):
        xp.add(xp.ones(2), Foreign(x))


def test_imported_views_of_one_array_are_known_to_overlap():
    x = xp.arange(3000.0, device=DEVICE)
    for _ in range(4):
        want = fetch(x)
        want[1:] += want[:-1].copy()
        later, earlier = (xp.from_dlpack(Foreign(view)) for view in (x[1:], x[:-1]))
        later += earlier
        assert np.array_equal(fetch(x), want)
    evens, odds = (xp.from_dlpack(Foreign(x[first::2])) for first in (0, 1))
    assert xp.numpy.shares_memory(evens, x) and not xp.numpy.shares_memory(evens, odds)
    assert xp.numpy.may_share_memory(evens, odds) and not xp.numpy.may_share_memory(x[:5], later[4:])


def test_export_to_the_cpu_copies_when_it_may():
    x = put([1.0, 2.0])
    assert np.from_dlpack(x, device="cpu").tolist() == xp.from_dlpack(Foreign(x), device="cpu").tolist() == [1, 2]
    for refused in (
        lambda: x.__dlpack__(dl_device=(1, 0), copy=False),
        lambda: xp.from_dlpack(Foreign(x), device="cpu", copy=False),
        lambda: xp.from_dlpack(np.ones(2), device=DEVICE, copy=False),
    ):
        with pytest.raises(BufferError, match="copy"):
            refused()


# Errors


@pytest.mark.parametrize("make", [put, lambda indices: put(indices) + 0], ids=["uploaded", "computed"])
@pytest.mark.parametrize("index", [3, -4])
def test_an_index_out_of_range_raises_and_writes_nothing(make, index):
    x, indices = put([1.0, 2.0, 3.0]), make([0, index])
    for use in (lambda: x[indices], lambda: x.__setitem__(indices, 0)):
        with pytest.raises(IndexError, match=f"index {index} is out of bounds for axis 0 with size 3"):
            use()
    with pytest.raises(IndexError, match=f"target {index} is out of bounds"):
        nn.functional.cross_entropy(xp.stack([x, x]), indices)
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "write",
    [
        lambda i: i.__iadd__(5),
        lambda i: i[1:].__setitem__(0, 5),
        lambda i: i.__iadd__(0).__setitem__(i, 5),
        lambda i: xp.ops.bitcast(i, xp.uint8).__setitem__(9, 1),
        lambda i: xp.from_dlpack(Foreign(i)).__imul__(7),
        xp.compile(lambda i: i.__setitem__(1, 5)),
    ],
)
def test_indices_are_checked_again_after_any_write(write):
    x, indices = put([1.0, 2.0]), put([0, 1])
    assert x[indices].tolist() == [1, 2]
    write(indices)
    with pytest.raises(IndexError):
        x[indices]


def test_computed_indices_are_checked_once_until_they_are_written_to():
    x, indices = put([1.0, 2.0]).requires_grad_(), put([0, 1]) + 0
    with profile() as p:
        (nn.functional.cross_entropy(xp.stack([x, x]), indices) + xp.sum(x[indices])).backward()
    assert p.spans["device to host"].calls == 1
    xp.compile(lambda i, x: (x[i], i.__setitem__(1, 5)), fullgraph=True)(indices, x.detach())
    with pytest.raises(IndexError):
        x[indices]


def test_checking_some_indices_says_nothing_of_the_others():
    x, indices = put([1.0, 2.0]), put([0, 5]) + 0
    for some in (indices[:1], xp.broadcast_to(indices[:1], (2,))):
        assert x[some].tolist()[0] == 1
        with pytest.raises(IndexError):
            x[indices]


@pytest.mark.parametrize("bounds", [(-3, 3, 1), (300, 0, -100)])
def test_a_range_must_start_within_its_dtype(bounds):
    with pytest.raises(OverflowError, match=f"{bounds[0]} is out of bounds for uint8"):
        xp.arange(*bounds, dtype=xp.uint8, device=DEVICE)


def test_bytes_that_are_not_aligned_are_refused():
    with pytest.raises(ValueError, match="not aligned"):
        xp.ops.bitcast(xp.zeros(9, dtype=xp.uint8, device=DEVICE)[1:], xp.float64)


def test_buffers_are_pooled():
    gc.collect()
    xp.empty_cache()
    before = xp.memory_stats(DEVICE)
    for _ in range(5):
        xp.empty(2**15, device=DEVICE)
    after = xp.memory_stats(DEVICE)
    assert (after["live_bytes"], before["cached_bytes"]) == (before["live_bytes"], 0)
    assert 2**18 <= after["cached_bytes"] < 2**19


@pytest.mark.parametrize("format", ["npy", "npz", "safetensors"])
def test_a_large_view_is_saved_and_loaded_in_pieces(format):
    values = np.arange(700 * 900, dtype=np.float32).reshape(700, 900)
    x, file = put(values).T, io.BytesIO()
    xp.save(file, x if format == "npy" else {"x": x}, format=format)
    back = xp.load(io.BytesIO(file.getvalue()), device=DEVICE)
    assert np.array_equal(fetch(back if format == "npy" else back["x"]), values.T)


def test_use_after_a_fork_raises_and_leaves_the_parent_working(python):
    script = f"""
import os, sys, arrayx as xp
x = xp.asarray([1, 2], device="{DEVICE}")
if not os.fork():
    for use in (x.tolist, lambda: x + 1, lambda: xp.ones(1, device=x.device), lambda: xp.synchronize(x.device)):
        try:
            use()
        except RuntimeError as refusal:
            print("after a fork" in str(refusal), end=" ", flush=True)
    sys.exit(int(xp.sum(xp.ones(3))))
print(os.waitstatus_to_exitcode(os.wait()[1]), x.tolist())
"""
    assert python("-W", "ignore", "-c", script) == "True True True True 3 [1, 2]"


def test_threads_share_the_device():
    def count(step):
        x = xp.zeros(10, device=DEVICE)
        for _ in range(200):
            x = x + step
        return float(x[3])

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count, [1, 2, 3])) == [200, 400, 600]


# The host


def test_work_on_the_host_warns_once_for_each_op_and_shows_in_a_profile(monkeypatch):
    monkeypatch.setattr("arrayx._base.crossings._warned", set())
    x = put([[4.0, 0.0], [0.0, 9.0]])
    monkeypatch.setattr(x._block.driver, "by_library", lambda *args: None)
    with warnings.catch_warnings(record=True, action="always") as caught, profile() as p:
        roots = [xp.linalg.cholesky(x) for _ in range(2)]
        xp.special.psi(x)
    assert [(w.category, w.filename, str(w.message).split()[0]) for w in caught] == [
        (xp.HostFallbackWarning, __file__, name) for name in ("cholesky", "psi")
    ]
    assert {name: (each.calls, each.bytes_read) for name, each in p.spans.items() if "on the" not in name} == {
        "device to host": (3, 96),
        "host to device": (3, 96),
    }
    assert (p.spans["cholesky on the host"].calls, fetch(roots[1]).tolist()) == (2, [[2, 0], [0, 3]])


def test_the_docs_list_the_ops_that_run_on_the_host(request):
    names = {
        name for name, run in services._FUNCTIONS.items() if getattr(run, "func", None) is services._without_kernel
    }
    names |= {
        r.name
        for r in xp.ops.table()
        for kind, dtype in (("f", xp.float32), ("u", xp.uint64))
        if r.formula and kind in r.formula.category.kinds and not expressions.has_kernel(r.name, dtype)
    }
    section = (request.config.rootpath / "docs" / "accelerators.md").read_text().partition("## Work on the host")[2]
    listed = "".join(line for line in section.partition("\n## ")[0].splitlines() if line.startswith("|"))
    assert set(listed.split("`")[1::2]) == names


# Autograd and training


def test_gradients_flow_through_to_device_and_the_transforms():
    def f(x):
        return xp.sum(xp.sin(x.to_device(DEVICE)) ** 2).to_device("cpu")

    x = xp.asarray([[0.5, 1.0], [1.5, 2.0]])
    xp.testing.assert_close(xp.vmap(xp.grad(f))(x), xp.sin(2 * x))
    xp.testing.assert_close(xp.hessian(f)(x[0]), xp.eye(2) * 2 * xp.cos(2 * x[0]))
    f(leaf := put(x).requires_grad_()).backward()
    np.testing.assert_allclose(fetch(leaf.grad), np.sin(2 * np.asarray(x)))


def test_tanh_reaches_1_so_that_its_slope_vanishes():
    x = put([-np.inf, 10, 1e30], xp.float32)
    assert xp.tanh(x).tolist() == [-1, 1, 1]
    assert xp.grad(lambda x: xp.sum(xp.tanh(x)))(x).tolist() == [0, 0, 0]


def test_training_matches_the_cpu_and_copies_only_the_batch_and_the_loss():
    def train(device):
        xp.random.seed(0)
        layers = (
            nn.Conv2d(1, 4, 3, bias=False),
            nn.BatchNorm2d(4),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Dropout(0.2),
        )
        model = nn.Sequential(*layers, nn.Linear(16, 3)).to(device)
        optimizer, losses = xp.optim.AdamW(model.parameters(), lr=0.01), []
        for _ in range(4):
            images, labels = xp.random.normal(size=(8, 1, 6, 6), dtype=xp.float32), xp.random.integers(3, size=8)
            with profile() as p:
                loss = nn.functional.cross_entropy(model(images.to_device(device)), labels.to_device(device))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
        return losses, {name: each.calls for name, each in p.spans.items()}

    (want, _), (got, crossings) = train("cpu"), train(DEVICE)
    assert got == pytest.approx(want, rel=1e-4)
    assert crossings == {"host to device": 2, "device to host": 1}


def test_a_profile_counts_the_memory_of_the_device():
    x = put(np.ones(50_000))
    with profile() as p:
        xp.sum(x + x)
    assert 400_000 <= p.ops["add"].bytes_allocated < 410_000
    assert 400_000 <= p.peak_bytes < 450_000


@pytest.mark.parametrize("mode", ["edge", "wrap", "reflect"])
def test_padding_does_not_wait(mode):
    x = put([1.0, 2.0, 4.0])
    with profile() as p:
        padded = xp.pad(x, 4, mode)
    assert "device to host" not in p.spans
    assert padded.tolist() == np.pad([1.0, 2.0, 4.0], 4, mode).tolist()


def test_a_loaders_workers_collate_on_the_cpu_when_this_is_the_default_device():
    with xp.default_device(DEVICE):
        (batch,) = xp.data.DataLoader([1.0, 2.0], batch_size=2, num_workers=1)
    assert (batch.device, batch.tolist()) == ("cpu", [1, 2])
