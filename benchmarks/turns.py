"""Times calls that share a process. They take turns, so that drift in the machine's speed hits all alike."""

import time
from collections.abc import Callable, Sequence

Prepare = Callable[[], Callable[[], object]]  # makes the call's arguments, which is not timed


def _wait_until_idle() -> None:
    """The threads of the last library may still be spinning."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.001:
            return


def _best_of_a_turn(prepare: Prepare) -> float:
    _wait_until_idle()
    times: list[float] = []
    while sum(times) < (0.1 if len(times) < 4 else 0.01):
        call = prepare()
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def best_times(sides: Sequence[Prepare], rounds: int = 5, budget: float = 1) -> list[float]:
    """Return each side's least seconds. There are fewer rounds once their best times add up to `budget`."""
    found: list[list[float]] = []
    while len(found) < rounds and sum(map(sum, found)) < budget:
        found.append([_best_of_a_turn(side) for side in sides])
    return [min(times) for times in zip(*found, strict=True)]
