"""Times a training step on one rank and on several of one thread each, which divide the same batch."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import arrayx as xp
from arrayx import distributed as dist
from arrayx import nn, optim

STEPS, TURNS = 8, 5


class Case(NamedTuple):
    build: Callable[[], nn.Module]
    batch: tuple[int, ...]
    target: float | None = 0.85  # of the ideal speed-up


def mlp() -> nn.Module:
    hidden = [layer for _ in range(3) for layer in (nn.Linear(512, 512), nn.GELU())]
    return nn.Sequential(*hidden, nn.Linear(512, 10))


def convnet() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 32), (32, 64), (64, 128)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * 4 * 4, 10))


def transformer() -> nn.Module:
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 512, batch_first=True), 2)
    return nn.Sequential(encoder, nn.Flatten(), nn.Linear(64 * 128, 10))


CASES = {
    "mlp": Case(mlp, (4096, 512)),
    "convnet": Case(convnet, (256, 3, 32, 32)),
    "transformer": Case(transformer, (128, 64, 128)),
    "mlp_small_batch": Case(mlp, (128, 512), None),  # where the exchange and the optimiser are most of a step
}


def seconds_per_step(case: Case) -> float:
    model = dist.DistributedDataParallel(case.build())
    optimizer, count = optim.AdamW(model.parameters()), case.batch[0] // dist.get_world_size()
    x, labels = xp.random.normal(size=(count, *case.batch[1:]), dtype=xp.float32), xp.random.integers(10, size=count)
    marks = []
    for _ in range(STEPS + 3):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
        marks.append(time.perf_counter())
    return (marks[-1] - marks[2]) / STEPS


def launch(ranks: int) -> dict[str, float]:
    launcher = str(Path(sys.executable).with_name("mpiexec.gforker"))  # MPICH's, for one host
    command = [launcher, "-n", str(ranks), sys.executable, __file__, "--rank"]
    times: dict[str, float] = json.loads(subprocess.check_output(command, env=os.environ | {"ARRAYX_NUM_THREADS": "1"}))
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rank", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rank:
        times = {name: seconds_per_step(case) for name, case in CASES.items()}
        if dist.get_rank() == 0:
            print(json.dumps(times))
        return 0
    turns, missed = [(launch(1), launch(options.ranks)) for _ in range(TURNS)], False
    print(f"{'ms per step':18}{'1 rank':>9}{f'{options.ranks} ranks':>9}{'speed-up':>10}{'target':>8}")
    for name, case in CASES.items():
        one, several = (1e3 * median(turn[side][name] for turn in turns) for side in (0, 1))
        speed_up, target = median(a[name] / b[name] for a, b in turns), (case.target or 0) * options.ranks
        missed |= speed_up < target
        print(f"{name:18}{one:9.1f}{several:9.1f}{speed_up:10.2f}{f'{target:.1f}' if target else '':>8}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
