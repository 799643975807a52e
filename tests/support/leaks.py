"""Counts of what is in use. `python -m leaks` prints each record whose op makes one of them grow.

That needs a process of its own, as the threads and the garbage of other tests would change the counts.
"""

import gc
import sys

from calling import call_arrayx
from records import RECORDS

import arrayx as xp

DRAWS = 12
REPEATS = 20
ATTEMPTS = 4


def live_bytes():
    return xp.memory_stats()["live_bytes"]


def python_blocks():
    """The interpreter's cache of attribute lookups holds up to 4096 strings, which would look like a leak."""
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    return sys.getallocatedblocks()


def growth(count, record, draws, repeats):
    """Return by how much a count rises over so many calls with each draw."""
    gc.collect()  # a refusal's traceback is a cycle, and this also empties the interpreter's free lists
    before = count()
    for draw in draws:
        for _ in range(repeats):
            call_arrayx(record, draw)
    gc.collect()
    return count() - before


def leaks_of(record):
    large, *small = [(record.name, seed, seed == 0) for seed in range(DRAWS)]
    if lost := growth(live_bytes, record, [large, *small], 1):
        yield f"{lost} bytes of arrays"
    # A cache stops growing. An object lost in each call of even one draw adds REPEATS blocks at every attempt.
    if all((lost := growth(python_blocks, record, small, REPEATS)) >= REPEATS // 2 for _ in range(ATTEMPTS)):
        yield f"{lost} blocks of Python's in {len(small) * REPEATS} calls"


def main():
    for record in RECORDS.values():
        gc.freeze()  # so that a collection visits only this op's objects
        for leak in leaks_of(record):
            print(f"{record.name} leaks {leak}")
    print(f"{len(RECORDS)} records")


if __name__ == "__main__":
    main()
