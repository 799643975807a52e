"""Every op's record, on an accelerator against the CPU."""

import dataclasses

import numpy as np
import pytest
from calling import Lazy, arrays_in, call
from effort import examples, seeds
from on_device import DEVICE, MARKS
from records import RECORDS, assert_matches, leaves

import arrayx as xp
from arrayx._ffi import in_block, span, spanned_bytes

pytestmark = [*MARKS, pytest.mark.filterwarnings("ignore::arrayx.HostFallbackWarning")]

LIBRARY_ULPS = 16  # the most that OpenCL allows a function of its library, which is more than CUDA's need


def on_cpu(values):
    return xp.asarray(values if values.flags.aligned else values.copy(), device="cpu")


def with_its_layout(values):
    """Return a NumPy array on the device, with the same strides."""
    x = on_cpu(values)
    if not x.size:
        return x.to_device(DEVICE)
    memory = xp.asarray(spanned_bytes(x), device=DEVICE)
    return in_block(memory._block, memory.device, x, span(x)[0])


def check(record, seed):
    want, _ = call(record, record.function(xp), seed, on_cpu, xp)
    with xp.default_device(DEVICE):
        got, _ = call(record, record.function(xp), seed, with_its_layout, xp)
    if isinstance(want, Exception) or isinstance(got, Exception):
        assert type(got) is type(want), (got, want, Lazy(record, seed))
        return
    assert all(x.device == ("cpu" if record.name == "ops.transfer" else DEVICE) for x in arrays_in(got))
    fetched = [np.asarray(x.to_device("cpu")) if isinstance(x, xp.Array) else x for x in leaves(got)]
    assert_matches(
        fetched, want, dataclasses.replace(record, ulps=record.ulps and record.ulps + LIBRARY_ULPS), Lazy(record, seed)
    )


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_matches_the_cpu(record):
    for seed in seeds(examples(20)):
        check(record, (record.name, seed, False))
