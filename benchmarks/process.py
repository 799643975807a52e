"""Starts a worker for one library, and keeps it paused between requests."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

HERE = Path(__file__).resolve().parent
WORKLOAD_FILES = (HERE / "workloads.py", HERE / "variety.py", HERE / "arithmetic.py", HERE / "models.py")


class Worker:
    def __init__(
        self, library: str, files: Sequence[Path] = WORKLOAD_FILES, script: str = "worker.py", **settings: str
    ) -> None:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that paused workers are ended too
        # A forced OpenBLAS kernel would slow NumPy and flatter the comparison.
        env = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")} | settings
        command = [sys.executable, "-B", str(HERE / script), library, *map(str, files)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.kill()
        self.process.wait()

    def ask(self, **request: Any) -> dict[str, Any]:
        if self.process.poll() is not None:
            return {"error": f"process ended with status {self.process.returncode}"}
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self.process.stdin, flush=True)
        assert self.process.stdout
        line = self.process.stdout.readline()
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(line) if line else {"error": f"process ended with status {self.process.wait()}"}

    def figure(self, key: str, **request: Any) -> float:
        """Return one number of the reply, or raise the worker's error."""
        reply = self.ask(**request)
        if "error" in reply:
            raise RuntimeError(f"{request}: {reply['error']}")
        return float(reply[key])
