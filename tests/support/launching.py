"""Starts ranks on this host, with the form of MPICH's `mpiexec` that does not listen on the network."""

import os
import subprocess
import sys
from pathlib import Path


def mpiexec(ranks, *args, **settings):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("ARRAYX_", "OMP_"))}
    env |= {"UCX_TLS": "self,sm", "UCX_NET_DEVICES": "lo", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"} | settings
    launcher = [Path(sys.executable).with_name("mpiexec.gforker"), "-n", str(ranks)] if ranks else []
    command = [*launcher, sys.executable, *args]
    env["MPIEXEC_TIMEOUT"] = "100"  # so that it ends its ranks itself
    return subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
