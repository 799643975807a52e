"""The properties that every op has, each checked over the op's record."""

import dataclasses
import gc

import array_api_strict
import numpy as np
import pytest
from calling import REFUSALS, Lazy, arrays_in, call, call_arrayx, drawn_once
from effort import IS_FULL, examples, seeds
from leaks import live_bytes
from records import RECORDS, assert_matches, leaves

import arrayx as xp

EXAMPLES = examples(60, thorough=150)
THREADS = (1, 2, 5)

each_record = pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)


def draws(record, small=EXAMPLES, large=0):
    """Yield the seed of each draw. Drawing twice from one gives equal arguments, in memory of their own."""
    yield from ((record.name, seed, False) for seed in seeds(small))
    yield from ((record.name, seed, True) for seed in seeds(large))


@each_record
def test_matches_numpy(record):
    compared = 0
    for seed in draws(record, large=examples(4, thorough=10)):
        xp.set_num_threads(THREADS[(seed[1] + len(record.name)) % len(THREADS)])
        want, _ = call(record, record.reference or record.function(np), seed)
        got, _ = call_arrayx(record, seed)
        if isinstance(want, Exception):
            assert isinstance(got, next(kind for kind in REFUSALS if isinstance(want, kind))), (
                want,
                Lazy(record, seed),
            )
        else:
            assert not isinstance(got, Exception), Lazy(record, seed)
            assert_matches(got, want, record, Lazy(record, seed))
            compared += 1
    assert compared > EXAMPLES // 5 or not IS_FULL


def is_standard(name):
    *path, last = name.split(".")
    return last in getattr(getattr(array_api_strict, path[0], None) if path else array_api_strict, "__all__", ())


STANDARD = {name: record for name, record in RECORDS.items() if is_standard(name)}


@pytest.mark.parametrize("record", STANDARD.values(), ids=STANDARD)
def test_has_the_types_and_shapes_of_array_api_strict(record):
    """Its values are NumPy's, so this compares only that a call is valid, and the form of its result."""
    compared = 0
    for seed in draws(record):
        given = drawn_once(record, seed)
        if any(getattr(leaf, "dtype", leaf) == np.float16 for leaf in leaves([given.args, given.kwargs])):
            continue
        if given.kwargs.get("copy") is False:  # it refuses with an AttributeError
            continue
        want, _ = call(record, record.function(array_api_strict), seed, array_api_strict.asarray, array_api_strict)
        if isinstance(want, Exception):
            continue
        got, _ = call_arrayx(record, seed)
        assert not isinstance(got, Exception), Lazy(record, seed)
        assert getattr(got, "_fields", None) == getattr(want, "_fields", None)
        for mine, theirs in zip(leaves(got), leaves(want), strict=True):
            mine, theirs = np.asarray(mine), np.asarray(theirs)
            assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape), Lazy(record, seed)
        compared += 1
    assert compared or not IS_FULL


@each_record
def test_meta_plans_the_same_result(record):
    for seed in draws(record, EXAMPLES // 3, IS_FULL):
        want, _ = call_arrayx(record, seed)
        got, _ = call_arrayx(record, seed, "meta")
        if isinstance(want, Exception) or (record.needs_values and not arrays_in(got)):
            continue
        if isinstance(got, Exception):  # an empty view on the CPU may be one of a layout that `meta` does not copy
            assert record.name in ("reshape", "ops.bitcast"), (got, Lazy(record, seed))
            continue
        planned = [(x.dtype, x.shape, x.device) for x in arrays_in(got)]
        assert planned == [(x.dtype, x.shape, "meta") for x in arrays_in(want)], Lazy(record, seed)


@each_record
def test_stays_on_its_device_and_leaves_its_arguments_alone(record):
    for seed in draws(record, EXAMPLES // 3, IS_FULL):
        result, passed = call_arrayx(record, seed, "cpu:1")
        _, originals = call(record, lambda *args, **kwargs: None, seed, is_fresh=True)
        written = len(arrays_in(result)) if record.writes else 0
        for x, original in list(zip(passed, originals, strict=True))[written:]:
            assert np.asarray(x).tobytes() == original.tobytes(), Lazy(record, seed)
        for out in arrays_in(result):
            assert out.device == ("cpu" if record.name == "ops.transfer" else "cpu:1")
            if not record.view and not record.writes:
                assert np.asarray(out).flags.writeable, Lazy(record, seed)
                assert not any(out._base is x._base for x in passed), Lazy(record, seed)


@pytest.mark.unsanitized
@each_record
def test_gives_the_same_bits_on_any_number_of_threads_and_leaks_nothing(record):
    exact, live = dataclasses.replace(record, ulps=0, normwise=False, signed_zeros=True), live_bytes()
    for seed in draws(record, 0, examples(2, thorough=5)):
        results = []
        for threads in THREADS:
            xp.set_num_threads(threads)
            results.append(call_arrayx(record, seed)[0])
        for i in range(1, 0 if isinstance(results[0], Exception) else len(THREADS)):
            assert_matches(results[i], results[0], exact, Lazy(record, seed))
        del results
    if live_bytes() > live:  # a refusal's traceback is a cycle
        gc.collect()
    assert live_bytes() <= live
