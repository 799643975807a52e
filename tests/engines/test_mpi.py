"""`arrayx.distributed`, on ranks that `mpiexec` starts."""

from pathlib import Path

import pytest
from launching import mpiexec
from torch.utils.data import DistributedSampler as TorchSampler

import arrayx as xp
from arrayx.distributed import DistributedSampler

START = """
import sys, time
import arrayx as xp
from arrayx import distributed as dist, nn
is_odd = dist.get_rank() == 1
"""
MODEL = "model = dist.DistributedDataParallel(nn.Linear(1, 1))\nloss = model(xp.ones(1))\n"


@pytest.mark.parametrize("ranks", [None, 2, pytest.param(3, marks=pytest.mark.unsanitized)])
def test_every_rank_passes_its_checks(ranks):
    done, size = mpiexec(ranks, Path(__file__).parents[1] / "support" / "on_each_rank.py"), ranks or 1
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == [f"rank {rank} of {size} passed" for rank in range(size)]


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("1 / 0 if is_odd else time.sleep(500)", "ZeroDivisionError"),
        (f"{MODEL}if is_odd: loss.register_hook(lambda g: 1 / 0)\nloss.backward()", "ZeroDivisionError"),
        ("sys.excepthook = sys.__excepthook__\n1 / 0 if is_odd else time.sleep(500)", "ZeroDivisionError"),
        ("sys.exit(3) if is_odd else dist.barrier()", "rank 1 has ended its script"),
        (f"{MODEL}if not is_odd: loss.backward()", "rank 1 has ended its script"),
        ("dist.DistributedDataParallel(nn.Linear(1, 1 + is_odd))", "the models differ"),
    ],
    ids=["raises", "raises in backward", "has its own hook", "exits", "has fewer batches", "has another model"],
)
def test_a_rank_that_goes_wrong_ends_the_job_with_a_traceback(code, text):
    done = mpiexec(2, "-c", START + code)
    assert done.returncode != 0
    assert "imeout" not in done.stderr
    assert "Traceback" in done.stderr
    assert text in done.stderr


@pytest.mark.unsanitized
def test_a_chosen_thread_count_stands():
    assert mpiexec(2, "-c", START + "assert xp.get_num_threads() == 5", ARRAYX_NUM_THREADS="5").returncode == 0


@pytest.mark.unsanitized
def test_one_rank_needs_no_mpi_and_several_say_what_to_install(python):
    code = "import sys; sys.modules['mpi4py'] = None; import arrayx.distributed as d; print(d.get_world_size())"
    assert python("-c", code) == "1"
    assert "arrayx[mpi]" in python("-c", code, OMPI_COMM_WORLD_SIZE="2", fails=True)


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("length", "replicas"), [(0, 2), (1, 3), (7, 3), (8, 2), (2, 5)])
def test_the_sampler_divides_as_pytorchs_does(length, replicas, drop_last):
    shuffled = []
    for rank in range(replicas):
        args = range(length), replicas, rank
        ours, theirs = (kind(*args, False, 0, drop_last) for kind in (DistributedSampler, TorchSampler))
        assert (list(ours), len(ours)) == (list(theirs), len(theirs))
        shuffled += DistributedSampler(*args, drop_last=drop_last)
    assert len(set(shuffled)) == min(length, len(shuffled))


def test_the_seed_and_the_epoch_fix_the_samplers_order():
    sampler = DistributedSampler(range(50))
    first = list(sampler)
    assert first == list(sampler) != list(DistributedSampler(range(50), seed=7))
    sampler.set_epoch(1)
    assert first != list(sampler) != sorted(sampler) == list(range(50))
    with pytest.raises(ValueError, match="no rank 2"):
        DistributedSampler(range(5), 2, 2)


@pytest.mark.parametrize(("seed", "epoch"), [(0, 0), (0, 1), (1, 1)])
def test_the_sampler_does_not_sort_data_that_a_like_seed_drew(seed, epoch):
    sampler = DistributedSampler(range(1000), seed=seed)
    sampler.set_epoch(epoch)
    for like in (seed, seed + epoch, (seed, epoch)):
        assert 0.4 < xp.mean(xp.random.default_rng(like).random(1000)[list(sampler)[:200]]) < 0.6
