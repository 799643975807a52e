"""Data-parallel programs on MPI: one script, started as several ranks by `mpiexec`, or as one without it.

Import this at the top of the script. That joins the job, and from then on an uncaught exception ends all ranks.
"""

from arrayx._base.naming import publish
from arrayx.distributed._collectives import (
    all_gather,
    all_reduce,
    barrier,
    broadcast,
    get_rank,
    get_world_size,
    reduce_scatter,
)
from arrayx.distributed._parallel import DistributedDataParallel
from arrayx.distributed._sampler import DistributedSampler

__all__ = [
    "DistributedDataParallel", "DistributedSampler", "all_gather", "all_reduce", "barrier", "broadcast", "get_rank",
    "get_world_size", "reduce_scatter",
]  # fmt: skip

publish(globals(), with_classes=True)
