"""Joins the job that started this process, if there is one."""

from __future__ import annotations

import atexit
import os
import sys
import time
from typing import Any

from arrayx._base.environment import allowed_cpus, share_of_cpus
from arrayx._runtime import lower_default_threads
from arrayx.distributed._world import World

_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("PMIX_RANK", "PALS_RANKID")  # of launchers that give no size
# A process that a rank starts inherits the launcher's variables, and this, which keeps it from joining too.
_PARENT_VARIABLE = "_ARRAYX_PARENT_RANK"
_OUTERMOST = ("__main__", "runpy")
_FORWARDING_SECONDS = 0.2  # an abort drops the output that the launcher has not yet passed on


def _end_the_job_on_errors(world: World) -> None:
    report = sys.excepthook

    def abort(*exception: Any) -> None:
        try:
            sys.stderr.write(f"Rank {world.rank} of {world.size} raised an exception, which ends the job.\n")
            if exception:
                report(*exception)
            sys.stderr.flush()
            sys.stdout.flush()
            time.sleep(_FORWARDING_SECONDS)
        finally:
            world.mpi.COMM_WORLD.Abort(1)

    def report_and_abort(*exception: Any) -> None:
        (abort if world.is_connected else report)(*exception)

    def leave() -> None:
        """A script may have replaced the hook. Python keeps an uncaught exception too, as pytest does a caught one."""
        trace = getattr(sys, "last_traceback", None)
        if world.is_connected and trace is not None and trace.tb_frame.f_globals.get("__name__") in _OUTERMOST:
            abort()
        world.leave()

    sys.excepthook = report_and_abort
    atexit.register(leave)


def _share_the_host(world: World) -> None:
    host = world.calls.Split_type(world.mpi.COMM_TYPE_SHARED)
    lower_default_threads(share_of_cpus(allowed_cpus(), host.allgather(allowed_cpus())))
    host.Free()


def _join() -> World:
    if parent := os.environ.get(_PARENT_VARIABLE):
        rank, size = map(int, parent.split("/"))
        return World(rank, size)
    sizes = [int(text) for name in _SIZE_VARIABLES if (text := os.environ.get(name, "")).isdecimal()]
    is_launched = sizes[0] > 1 if sizes else any(name in os.environ for name in _RANK_VARIABLES)
    if not is_launched and "mpi4py.MPI" not in sys.modules:
        return World()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as cause:  # the second when it finds no MPI library
        raise ImportError(
            "several ranks need mpi4py and an MPI library: install the extra arrayx[mpi], and mpich if there is no MPI"
        ) from cause
    if not MPI.Is_initialized():
        MPI.Init_thread()
    if MPI.COMM_WORLD.size == 1:
        if sizes and sizes[0] > 1:
            raise RuntimeError(
                f"{sizes[0]} ranks were started, but MPI sees one; use the launcher of the MPI library that mpi4py "
                f"loads, which is {MPI.get_vendor()[0]}"
            )
        return World()
    world = World(MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size, MPI)
    os.environ[_PARENT_VARIABLE] = f"{world.rank}/{world.size}"
    _end_the_job_on_errors(world)
    _share_the_host(world)
    return world


WORLD = _join()
