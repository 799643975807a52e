"""Checks that every rank of a job runs. `tests/engines/test_mpi.py` starts it."""

import copy
import multiprocessing
import os
import pickle
import threading
import warnings
from contextlib import contextmanager, nullcontext

import arrayx as xp
from arrayx import distributed as dist
from arrayx import nn, optim
from arrayx._base.environment import usable_cpus
from arrayx.distributed import DistributedDataParallel
from arrayx.profiler import profile
from arrayx.testing import assert_close

RANK, SIZE = dist.get_rank(), dist.get_world_size()
DTYPES = [*xp.__array_namespace_info__().dtypes().values(), xp.float16, xp.bfloat16]


@contextmanager
def raises(kind, text):
    try:
        yield
    except kind as caught:
        assert text in str(caught), caught
    else:
        raise AssertionError(f"no {kind.__name__}")


def values(rank, dtype, shape=(5, 2)):
    return xp.random.default_rng(rank).integers(0, 4, size=shape).astype(dtype)


def check_ranks_share_the_cores():
    assert xp.get_num_threads() == max(1, usable_cpus() // SIZE)


def check_reductions_of_every_dtype():
    for dtype in DTYPES:
        stack = xp.stack([values(rank, dtype) for rank in range(SIZE)])
        for op in ("sum", "prod", "max", "min", "mean"):
            x = values(RANK, dtype)
            if dtype.kind not in {"max": "biuf", "min": "biuf", "mean": "fc"}.get(op, "biufc"):
                with raises(TypeError, str(dtype)):
                    dist.all_reduce(x, op)
                continue
            want = getattr(xp, op)(stack, axis=0).astype(dtype)
            assert_close(dist.all_gather(dist.reduce_scatter(x, op)), want)
            assert dist.all_reduce(x, op) is x
            assert_close(x, want)


def check_an_extreme_keeps_nan():
    for op in ("max", "min"):
        x = xp.where(xp.arange(SIZE + 1) == RANK, xp.nan, 1.0)
        assert xp.isnan(dist.all_reduce(x, op)).tolist() == [True] * SIZE + [False]


def check_a_mean_in_half_precision_does_not_overflow():
    x = xp.full(SIZE, 40000, dtype=xp.float16)
    assert dist.reduce_scatter(x, "mean").tolist() == [40000]
    assert dist.all_reduce(x, "mean").tolist() == [40000] * SIZE


def check_a_compiled_function_makes_its_calls_every_time():
    for call in (dist.barrier, lambda: dist.all_gather(xp.ones(1))) if SIZE > 1 else ():
        compiled = xp.compile(lambda x: (call(), x + 1)[1])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(3):
                compiled(xp.ones(1)) if RANK else call()
        assert not RANK or (len(caught) == 1 and "runs eagerly, as it calls arrayx's" in str(caught[0].message))


def check_a_second_thread_is_refused_during_a_call():
    class Interfere(xp.modes.Mode):
        def dispatch(self, op, args, kwargs):
            if op is xp.ops.empty:
                thread = threading.Thread(target=intrude)
                thread.start()
                thread.join()
            return op(*args, **kwargs)

    def intrude():
        with raises(RuntimeError, "another thread"):
            dist.barrier()
        refusals.append(True)

    x, refusals = xp.ones(1), []
    if SIZE > 1:
        with Interfere():
            assert dist.all_gather(x).tolist() == [1] * SIZE
        assert refusals


def check_views_empty_and_0d_arrays():
    base = xp.full((4, 4), RANK + 1)
    dist.all_reduce(base[::2, ::-2].T)
    assert (base[0, 1], base[0, 0]) == (SIZE * (SIZE + 1) // 2, RANK + 1)
    dist.broadcast(base[:, 0], SIZE - 1)
    assert (base[3, 0], base[3, 2]) == (SIZE, RANK + 1)
    assert dist.all_reduce(xp.asarray(1.0)) == SIZE
    assert dist.all_reduce(xp.sum(xp.ones(2)), "mean") == 2
    assert dist.broadcast(dist.all_reduce(xp.zeros((0, 2)), "max")).shape == (0, 2)
    assert dist.all_gather(xp.asarray(RANK)).tolist() == list(range(SIZE))
    uneven = dist.all_gather(xp.broadcast_to(xp.asarray(RANK), (RANK, 2)))
    assert uneven.tolist() == [[rank] * 2 for rank in range(SIZE) for _ in range(rank)]
    assert dist.reduce_scatter(xp.ones(1)).tolist() == [SIZE] * (RANK == 0)


def check_dense_arrays_are_not_copied():
    for dtype in (xp.float32, xp.bfloat16):
        x = xp.ones(1 << 20, dtype=dtype)
        with profile() as p:
            dist.broadcast(x)
            dist.all_reduce(x, "mean")
        assert p.peak_bytes < 10_000
        with profile() as p:
            dist.all_gather(dist.reduce_scatter(x))
        assert p.peak_bytes < x.nbytes * (1 + 1 / SIZE) + 10_000


def check_no_gradient_is_lost():
    weight, scale = xp.ones(2).requires_grad_(), xp.full(2, RANK + 1.0)
    loss = xp.sum(weight * scale)
    with raises(BufferError, "detach()"):
        dist.all_reduce(loss)
    dist.all_reduce(scale)
    loss.backward()
    assert weight.grad.tolist() == [RANK + 1] * 2
    with xp.no_grad():
        assert dist.all_reduce(weight).tolist() == [SIZE] * 2


def check_bad_arguments():
    for kind, text, call in [
        (TypeError, "asarray", lambda: dist.all_gather([1])),
        (ValueError, "meta", lambda: dist.broadcast(xp.ones(1, device="meta"))),
        (ValueError, "read-only", lambda: dist.all_reduce(xp.broadcast_to(xp.ones(1), (2,)))),
        (ValueError, "op must", lambda: dist.all_reduce(xp.ones(1), "total")),
        (ValueError, "src", lambda: dist.broadcast(xp.ones(1), SIZE)),
        (ValueError, "0-d", lambda: dist.reduce_scatter(xp.ones(()))),
        (TypeError, "Module", lambda: DistributedDataParallel(len)),
        (ValueError, "bucket_cap_mb", lambda: DistributedDataParallel(nn.Linear(1, 1), bucket_cap_mb=0)),
    ]:
        with raises(kind, text):
            call()


def check_ranks_that_disagree_all_raise_and_can_go_on():
    if SIZE > 1:
        is_odd = RANK == SIZE - 1
        with raises(RuntimeError, "shape (3,)"):
            dist.all_reduce(xp.ones(2 + is_odd))
        with raises(RuntimeError, "barrier"):
            dist.barrier() if is_odd else dist.broadcast(xp.ones(1))
        for make, text in [
            (lambda: nn.Linear(2, 2 + is_odd), "shape (3, 2)"),
            (lambda: nn.Linear(2, 2, bias=not is_odd), "nothing more"),
            (lambda: nn.Linear(2, 2).requires_grad_(not is_odd), "constant"),
            (lambda: nn.Linear(2, 2, dtype=xp.float64 if is_odd else None), "float64"),
        ]:
            with raises(RuntimeError, text):
                DistributedDataParallel(make())
    assert dist.all_reduce(xp.ones(1)) == SIZE


class Branches(nn.Module):
    """A rank uses only its own head, and none uses the last."""

    def __init__(self, seed):
        super().__init__()
        xp.random.seed(seed)
        self.body = nn.Sequential(nn.Conv1d(1, 3, 3), nn.Flatten(), nn.Linear(12, 8), nn.Tanh(), nn.Linear(8, 8))
        self.heads = nn.ModuleList(nn.Linear(8, 1) for _ in range(SIZE + 1))
        self.body[0].bias.requires_grad_(False)
        self.double()

    def forward(self, x, rank):
        hidden = self.body(x)
        hidden = xp.checkpoint(self.body[4])(hidden) + hidden @ self.body[4].weight.T[:, ::-1]
        return xp.mean(self.heads[rank](hidden) ** 2)


def batch(rank, step):
    return xp.random.default_rng(100 * step + rank).normal(size=(4, 1, 6))


def check_training_matches_one_process():
    for megabytes, passes, is_compiled in [(None, 1, False), (1e-4, 1, False), (1e-3, 2, False), (1e-3, 1, True)]:
        alone, model = Branches(0), DistributedDataParallel(Branches(RANK), bucket_cap_mb=megabytes)
        run = xp.compile(model) if is_compiled else model
        optimizers = [optim.AdamW(each.parameters(), lr=0.01) for each in (alone, model)]
        for step in range(4):
            for part in range(passes):
                (sum(alone(batch(rank, 2 * step + part), rank) for rank in range(SIZE)) / SIZE).backward()
                with model.no_sync() if part < passes - 1 else nullcontext():
                    run(batch(RANK, 2 * step + part), RANK).backward()
            assert model.module.heads[SIZE].weight.grad is None
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        assert_close(dict(model.module.state_dict()), dict(alone.state_dict()), rtol=1e-10, atol=1e-12)
        everywhere = dist.all_gather(nn.utils.parameters_to_vector(model.parameters()).detach()[None])
        assert xp.all(everywhere == everywhere[0])


def check_no_sync_keeps_gradients_local():
    model = DistributedDataParallel(nn.Linear(1, 1, dtype=xp.bfloat16))
    x = xp.full((1, 1), RANK + 1, dtype=xp.bfloat16)
    with model.no_sync():
        model(x).backward()
    assert model.module.weight.grad == RANK + 1
    model(x).backward()
    assert model.module.weight.grad == SIZE + 1


def check_buckets_are_bounded_and_start_during_the_pass():
    if SIZE > 1:
        model = DistributedDataParallel(nn.Sequential(*[nn.Linear(32, 32) for _ in range(6)]), bucket_cap_mb=0.005)
        loss = model(xp.ones((2, 32), dtype=xp.float32)).sum()
        loss.register_hook(lambda _: dist.barrier())  # after which every rank has begun its pass
        with profile() as p:
            loss.backward()
        names = [event.name for event in p.events]
        assert names[: len(names) - names[::-1].index("matmul")].count("start a bucket's reduction") >= 4
        assert max(event.bytes_read for event in p.events if "bucket" in event.name) <= 0.005 * 2**20


def check_buffers_follow_the_first_rank():
    for is_shared in (True, False):
        model = DistributedDataParallel(nn.BatchNorm1d(1, momentum=1), broadcast_buffers=is_shared)
        model(xp.full((2, 1), RANK + 1, dtype=xp.float32)).sum().backward()
        assert model.module.running_mean == (1 if is_shared else RANK + 1)


class Optional(nn.Linear):
    def forward(self, x):
        return super().forward(x) if RANK == 0 else x


def check_several_wrappers_copies_and_a_rank_that_uses_no_parameter():
    first = DistributedDataParallel(Optional(1, 1))
    second, third = copy.deepcopy(first), pickle.loads(pickle.dumps(first))
    x = xp.ones(1, dtype=xp.float32).requires_grad_()
    (first(x) + 2 * second(x)).backward()
    assert_close([each.module.bias.grad.item() for each in (first, second)], [1 / SIZE, 2 / SIZE], rtol=1e-6, atol=0)
    assert third.module.bias.grad is None


def check_like_models_are_not_confused():
    twins = [DistributedDataParallel(nn.Linear(1, 1)) for _ in range(2)]
    if SIZE > 1:
        with raises(RuntimeError, "through wrappers"):
            twins[RANK == 0](xp.ones(1)).backward()


def check_a_dropped_wrapper_averages_only_the_passes_that_it_began():
    model, x = nn.Linear(1, 1), xp.full(1, RANK + 1.0)
    loss = DistributedDataParallel(model)(x)
    loss.backward()
    assert model.weight.grad == (SIZE + 1) / 2
    model.zero_grad()
    model(x).backward()
    assert model.weight.grad == RANK + 1


def check_a_failed_pass_raises_everywhere_and_changes_nothing():
    model = DistributedDataParallel(nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1)), bucket_cap_mb=1e-5)
    x = xp.ones(2, dtype=xp.float32)
    model.module[0].weight.register_hook(lambda g: g * (1 / RANK))
    with raises(*((ZeroDivisionError, "") if RANK == 0 else (RuntimeError, "rank 0 raised"))):
        model(x).backward()
    assert all(parameter.grad is None for parameter in model.parameters())
    assert dist.all_reduce(xp.ones(1)) == SIZE
    if SIZE > 1:
        with raises(RuntimeError, "no_sync"):
            model(x).backward(create_graph=True)


def report_rank(connection):
    with raises(RuntimeError, "own process") if SIZE > 1 else nullcontext():
        dist.barrier()
    connection.send((dist.get_rank(), dist.get_world_size()))


def check_a_ranks_children_know_it_and_do_not_join():
    for method in ("fork", "spawn"):
        ours, theirs = multiprocessing.Pipe()
        child = multiprocessing.get_context(method).Process(target=report_rank, args=(theirs,))
        child.start()
        child.join()
        assert (child.exitcode, ours.poll() and ours.recv()) == (0, (RANK, SIZE))


if __name__ == "__main__":
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            check()
    os.write(1, f"rank {RANK} of {SIZE} passed\n".encode())
