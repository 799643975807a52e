"""python -m fuzzing {calls,files} COUNT [FIRST]: runs cases in this process, under a memory cap."""

import collections
import contextlib
import faulthandler
import gc
import importlib
import os
import random
import signal
import sys
import tempfile
import traceback
import warnings

os.environ["ARRAYX_CPU_DEVICES"] = "2"

from pressure import cap_memory, resident_bytes

import arrayx as xp

HUNG_AFTER = 10  # seconds of CPU time
RESIDENT_SLACK = 100 << 20  # for what the allocators keep of a large call, and a sanitizer's quarantine


class OutOfTime(BaseException):
    pass


def run_out_of_time(*_):
    raise OutOfTime


def outcome_of(case):
    """Return the name of what the case did, and a report if that is a fault."""
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.05 if case.is_endless else HUNG_AFTER)
        try:
            case.run()
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except BaseException as raised:
        is_expected = case.is_endless if isinstance(raised, OutOfTime) else case.allows(raised)
        return type(raised).__name__, None if is_expected else "".join(traceback.format_exception(raised, limit=-2))
    return "returned", None


def in_use():
    gc.collect()
    xp.empty_cache()
    return xp.memory_stats()["live_bytes"], resident_bytes()


def main(kind, count, first=0):
    module, outcomes, faults = importlib.import_module(f"fuzzing.{kind}"), collections.Counter(), set()
    warnings.simplefilter("ignore")
    faulthandler.enable()
    signal.signal(signal.SIGPROF, run_out_of_time)
    cap_memory(768 << 20)
    marks = [in_use()]
    for done, seed in enumerate(range(first, first + count), 1):
        if done % 100 == 1:
            faulthandler.dump_traceback_later(300, exit=True)  # for a call that does not even heed a signal
        case = module.Case(random.Random(seed))
        outcome, report = outcome_of(case)
        outcomes[outcome] += 1
        if report and (place := (outcome, report.splitlines()[1])) not in faults:
            faults.add(place)
            print(f"case {seed}: {case}\n{report}", flush=True)
        del case
        if done % max(count // 5, 1) == 0:
            marks.append(in_use())
    faulthandler.cancel_dump_traceback_later()
    print(f"{count} cases: {dict(outcomes.most_common())}")
    print("live bytes, at the start and after each fifth:", *(live for live, _ in marks))
    print("resident MiB:", *(f"{resident / 2**20:.1f}" for _, resident in marks))
    return bool(faults) or marks[-1][0] != marks[0][0] or marks[-1][1] > marks[1][1] + RESIDENT_SLACK


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    status = main(sys.argv[1], *map(int, sys.argv[2:]))
sys.exit(status)
