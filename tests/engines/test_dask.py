"""arrayx arrays as the chunks of Dask's, in this process and on a cluster of two."""

import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from dask.sizeof import sizeof
from dask.tokenize import tokenize
from distributed import Client, LocalCluster
from distributed.protocol import deserialize, serialize

import arrayx as xp
from arrayx.numpy import _protocols as protocols

A = np.random.default_rng(0).normal(size=(12, 8))
GIVEN = {
    "a": A,
    "f": A.astype("f4"),
    "i": (A * 3).astype(int),
    "n": np.where(np.eye(12, 8), np.nan, A),
    "z": A + 1j * A[::-1],
}

CALLS = """
1 - a; a * f; i // 2; (a > 0) & (i > 1); a + A; wrap(A) * a; a - wrap(A)[0, 0]; np.exp(a); da.where(a > 0, a, 0)
a.clip(0, 1); a.round(1); a.astype("f4"); da.angle(z); da.nan_to_num(n); da.fmax(a, n); da.frexp(a)[1]; z.imag
(a - a.mean()) / a.std(); a + da.ones((12, 8)); (a > 0).any(0); z.var(); da.nanstd(z)
z[0, 0].var(); z.sum().std(); da.average(z, weights=abs(z))
z.argmax(0); z.std(0, keepdims=True); da.moment(z, 3); da.linalg.norm(z); da.count_nonzero(z)
a.sum(); i.sum(0); a.prod(1, keepdims=True); f.mean(1); z.var(0); a.std(split_every=2); a.min(); i.max(0)
a.argmax(0); a.argmin(1, split_every=2); da.nanmean(n, axis=0); da.nanstd(n); da.nanmax(n); da.nanargmax(n, axis=1)
da.nanprod(n, axis=0); a.cumsum(0); da.nancumsum(n, axis=1); da.median(a, axis=0); da.quantile(a, 0.3, axis=0)
a.topk(2); a.argtopk(2); a.trace(); da.linalg.norm(a); da.count_nonzero(i); da.cov(a); da.bincount(abs(i[:, 0]))
a[2:9]; a[::-1, 1::3]; a[3, 4]; a[None, ..., 2]; a[[1, 7, 3]]; a[a > 0]; a[i[:, 0]]; a.vindex[[0, 5], [1, 7]]; a[:0]
a.rechunk((3, 8)); a.rechunk(-1); a.rechunk("auto"); a.T; a.reshape(3, 4, 8); da.concatenate([a, f]); da.stack([a, a])
da.roll(a, 2, 0); da.pad(a, 1); da.tril(a); da.diagonal(a); da.zeros_like(a); a.view("i8"); a.persist()
a @ a.T; f.T @ f; i @ i.T; a @ wrap(A.T); A.T @ a; a[0] @ a[1]; a.dot(a.T); da.einsum("ij,kj", a, a)
da.outer(a[0], a[1]); da.linalg.svd(a.rechunk((6, 8)))[1]; da.fft.rfft(a.rechunk((5, 8)))
a.map_blocks(lambda x: x.__array_namespace__().tanh(x)); a.map_blocks(lambda x, y: x * y, i)
da.from_array(A, 5).map_blocks(wrap).mean(0); a.map_overlap(lambda x: np.roll(x, 1, 0), 1, boundary=0)
"""


def lazily(call, wrap):
    arrays = {name: da.from_array(wrap(values), (5, 3)) for name, values in GIVEN.items()}
    return eval(call, {"np": np, "da": da, "A": A, "wrap": wrap, **arrays})


def check(call, scheduler):
    got, want = (lazily(call, wrap).compute(scheduler=scheduler) for wrap in (xp.asarray, np.asarray))
    assert type(got) is xp.Array
    np.testing.assert_allclose(np.asarray(got), want, rtol=1e-5 if "f" in call else 1e-12, atol=1e-6, strict=True)


@pytest.mark.parametrize("call", [call.strip() for line in CALLS.split("\n") for call in line.split(";") if call])
def test_chunks_stay_arrayx_arrays_and_the_core_computes(call, monkeypatch):
    in_numpy, results = protocols._in_numpy, []
    monkeypatch.setattr(protocols, "_in_numpy", lambda *args: results.append(in_numpy(*args)))
    check(call, scheduler="threads")
    assert not results


def test_chunks_keep_their_device_and_their_gradients():
    x = xp.asarray(A, device="cpu:1").requires_grad_()
    da.from_array(x, 5).var().compute(scheduler="sync").backward()
    xp.testing.assert_close(x.grad, xp.grad(xp.var)(x.detach()))


def test_arrays_report_their_size():
    x = xp.zeros((1000, 100))
    sizes = [sizeof(each) // 1000 for each in (x, x[::2], xp.broadcast_to(x[0], (10**6, 100)), x.to_device("meta"))]
    assert sizes == [800, 400, 0, 0]
    assert sizeof(xp.nn.Parameter(x)) // 1000 == sizeof(xp.nn.Linear(1000, 200, bias=False)) // 1000 == 800


@pytest.mark.unsanitized
@pytest.mark.parametrize("imports", ["arrayx as xp, dask.array as da", "dask.array as da, arrayx as xp"])
def test_tokens_are_the_same_in_every_process_whichever_is_imported_first(imports, python):
    name = "(da.ones(3, chunks=2) * xp.arange(3)).name"
    assert python("-c", f"import {imports}; print({name})") == eval(name)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("call", ["z.astype(float)", "z[0, 0].astype(float)", "(0 * z).astype(int)"])
def test_complex_chunks_are_not_cast_to_real(call):
    with pytest.raises(TypeError, match="imaginary"):
        lazily(call, xp.asarray).compute(scheduler="sync")


@pytest.mark.unsanitized
@pytest.mark.parametrize("imports", ["arrayx as xp, dask.array as da", "dask.array as da, arrayx as xp"])
def test_chunks_stay_arrayx_arrays_under_query_planning(imports, python):
    code = f"import {imports}; print(repr((da.from_array(xp.arange(4.0), chunks=2) + 1).mean().compute()))"
    assert python("-c", code, DASK_ARRAY__QUERY_PLANNING="True") == "Array(2.5)"


def test_a_token_depends_on_values_and_form_and_not_on_layout():
    x = xp.arange(6).reshape(2, 3)
    others = [x, x + 1, x.reshape(3, 2), x.view(xp.uint64), x.to_device("cpu:1"), x.to_device("meta"), x[:0], x[0, 0]]
    assert len({tokenize(each, ensure_deterministic=True) for each in others}) == len(others)
    assert tokenize(x) == tokenize(x.copy("F"))
    assert tokenize(xp.ones(1).requires_grad_()) != tokenize(xp.ones(1).requires_grad_())


@pytest.mark.parametrize("order", "CF")
def test_an_array_is_sent_without_a_copy(order):
    x = xp.ones((300, 200)).copy(order)
    received = deserialize(*serialize(x))
    received[2, 1] = 5
    assert x[2, 1] == 5


def test_a_broadcast_array_is_sent_compactly():
    x = xp.broadcast_to(xp.arange(3.0)[:, None], (1000, 3, 1000))
    header, frames = serialize(x)
    assert sum(memoryview(frame).nbytes for frame in frames) < 1000
    xp.testing.assert_close(deserialize(header, frames), x)


LIMIT = 300 * 2**20


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    quiet = {"scheduler_kwargs": {"dashboard": False}, "silence_logs": 50}
    with (
        dask.config.set(
            {"temporary-directory": tmp_path_factory.mktemp("dask"), "distributed.worker.profile.enabled": False}
        ),
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=LIMIT, **places, **quiet) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.unsanitized
def test_a_cluster_computes_on_more_data_than_its_memory_also_when_a_worker_is_killed(client, tmp_path):
    """Every chunk is needed again after the mean, so most must spill."""
    rows, width, count, marker = 1000, 1000, 84, tmp_path / "killed"
    assert 8 * rows * width * count > 2 * LIMIT

    def make(block_id=None):
        return xp.arange(float(width)) + xp.full((rows, 1), float(block_id[0]))

    def die_midway(chunk, block_id=None):
        if block_id[0] == count // 2 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    def describe(dask_worker):
        return len(dask_worker.data.disk), xp.memory_stats()["cache_limit_bytes"]

    x = da.map_blocks(make, chunks=((rows,) * count, (width,)), meta=xp.empty((0, 0))).persist()
    means = x.mean(axis=0).compute()
    assert means.tolist() == (np.arange(width) + (count - 1) / 2).tolist()
    before = client.run(describe).values()
    assert all(spilled and cache <= LIMIT / 10 for spilled, cache in before)
    variances = ((x - means).map_blocks(die_midway, meta=x._meta) ** 2).mean(axis=0).compute()
    assert marker.exists()
    xp.testing.assert_close(variances, xp.full(width, (count**2 - 1) / 12))
    assert type(means) is type(variances) is xp.Array
    client.wait_for_workers(2)


@pytest.mark.unsanitized
@pytest.mark.parametrize("call", ["a @ a.T", "z.var(0)", "a.argmax(0)", "a.rechunk((12, 1), method='p2p')"])
def test_chunks_stay_arrayx_arrays_on_a_cluster(client, call):
    check(call, scheduler=client)


@pytest.mark.unsanitized
def test_a_tracked_result_raises_where_it_is_needed_and_the_cluster_goes_on(client):
    first, second = client.nthreads()
    model, x = xp.nn.Linear(3, 1).double(), xp.ones((4, 3))
    tracked = client.submit(model, x, workers=[first])
    for future in (client.submit(xp.sum, tracked, workers=[second]), client.submit(model, x + 1)):
        with pytest.raises(BufferError, match="no_grad"):
            future.result(timeout=60)
    frozen = da.from_array(x, (2, 3)).map_blocks(model.requires_grad_(False), chunks=(2, 1), dtype=float)
    xp.testing.assert_close(frozen.compute(), model(x))
