"""The derivatives and the batching of every op, driven by its record."""

import itertools

import numpy as np
import pytest
from effort import IS_FULL, examples
from records import RECORDS, Draw, assert_matches, leaves, map_arrays

import arrayx as xp

EXAMPLES = examples(25)
STEP = 1e-6
REFUSALS = (TypeError, OverflowError, IndexError, ValueError, ZeroDivisionError)


class Case:
    """A drawn call, as a function from some of its arrays to a list of results."""

    def __init__(self, record, seed, smooth=True):
        self.record, self.d = record, Draw(record.name, seed, smooth=smooth)
        self.given = record.draw(self.d)
        self.arrays = [xp.asarray(x) for x in leaves([self.given.args, self.given.kwargs]) if isinstance(x, np.ndarray)]
        self.places = range(len(self.arrays))

    def __repr__(self):
        return f"{self.record.name} by {list(self.places)}: {self.given}"

    def call(self, inputs):
        arrays = [inputs[self.places.index(i)] if i in self.places else x for i, x in enumerate(self.arrays)]
        for i in range(self.record.writes):
            arrays[i] = xp.asarray(arrays[i], copy=True)
        remaining = iter(arrays)
        args, kwargs = map_arrays(lambda _: next(remaining), (self.given.args, self.given.kwargs))
        result = self.record.function(xp)(*args, **kwargs)
        return [y for y in leaves(args[: self.record.writes] or result) if isinstance(y, xp.Array)]

    def __call__(self, inputs):
        results = self.call(inputs)
        return [y for y in (self.record.phases(*results) if self.record.phases else results) if y.dtype.kind in "fc"]

    def choose(self, places):
        self.places = [i for i in places if self.d.integer(0, 2)] or places
        return [self.arrays[i] for i in self.places]

    def directions(self, arrays):
        return [xp.asarray(self.d.values(x.shape, np.dtype(x.dtype), False)) for x in arrays]


def differentiable_cases(record, count=EXAMPLES):
    for seed in range(count):
        case = Case(record, seed)
        inputs = case.choose([i for i, x in enumerate(case.arrays) if x.dtype.kind in "fc"])
        try:
            outputs = case(inputs) if inputs else []
        except REFUSALS:
            continue
        # A copy may be needed once the layout is the transform's own.
        if outputs and case.given.kwargs.get("copy") is not False:
            yield case, inputs


def differences(function, inputs, directions):
    """Return central differences, with NaN where two step sizes disagree, as they do across a kink."""

    def difference(step):
        ahead, behind = (function([x + h * v for x, v in zip(inputs, directions, strict=True)]) for h in (step, -step))
        return [np.asarray((a - b) / (2 * step)) for a, b in zip(ahead, behind, strict=True)]

    with np.errstate(all="ignore"):
        pairs = zip(difference(STEP), difference(7 * STEP), strict=True)
        return [np.where(abs(fine - coarse) <= 1e-6 * (1 + abs(fine)), fine, np.nan) for fine, coarse in pairs]


def assert_close(got, want, tolerance, case):
    """Describes the case only on failure, as that takes longer than the check."""
    got, want = np.asarray(got), np.asarray(want)
    if got.shape != want.shape or not np.allclose(got, want, tolerance, tolerance, equal_nan=True):
        np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=repr(case))


def assert_close_where_known(got, want, case):
    """Return how many elements were compared."""
    known = [~np.isnan(x) for x in want]
    for x, y, mask in zip(got, want, known, strict=True):
        assert_close(np.asarray(x)[mask], y[mask], 2e-5, case)
    return sum(mask.sum() for mask in known)


def inner(first, second):
    return sum(xp.sum(xp.real(xp.ops.chain_multiply(xp.conj(a), b))) for a, b in zip(first, second, strict=True))


def cotangents_for(case, inputs):
    """Zero where the result is not finite, so that those elements drop out."""
    outputs = case(inputs)
    return [
        xp.where(xp.isfinite(y), g.to_device(y.device), 0)
        for y, g in zip(outputs, case.directions(outputs), strict=True)
    ]


# These take bytes, or give only float32, which is too coarse for differences. tests/published has their derivatives.
OF_WEIGHTS = {"dequantize", "quantized_linear", "integer_linear"}
OF_WEIGHTS |= {"finished_linear", "finished_integer_linear", "finished_convolve"}
NOT_DIFFERENTIABLE = {"empty_like", "ops.bitcast", *(name for name in RECORDS if name.endswith("_variate"))}
NOT_DIFFERENTIABLE |= {f"ops.{name}" for name in OF_WEIGHTS}
DIFFERENTIABLE = {
    name: record
    for name, record in RECORDS.items()
    if name not in NOT_DIFFERENTIABLE and any(differentiable_cases(record, 25))
}
each_differentiable = pytest.mark.parametrize("record", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)


def test_the_records_reach_every_differentiable_row():
    stated = {row.name for row in xp.ops.table() if row.rule.name != "NONE"}
    assert stated - OF_WEIGHTS <= {name.rpartition(".")[2] for name in DIFFERENTIABLE}


@each_differentiable
def test_forward_mode_matches_finite_differences(record):
    compared = 0
    for case, inputs in differentiable_cases(record):
        directions = case.directions(inputs)
        outputs, tangents = xp.jvp(case, [inputs], [directions])
        assert [(t.shape, t.dtype) for t in tangents] == [(y.shape, y.dtype) for y in outputs]
        compared += assert_close_where_known(tangents, differences(case, inputs, directions), case)
    assert compared or not IS_FULL


@each_differentiable
def test_reverse_mode_is_the_transpose_of_forward_mode(record):
    for case, inputs in differentiable_cases(record):
        directions, cotangents = case.directions(inputs), cotangents_for(case, inputs)
        (gradients,) = xp.vjp(case, inputs)[1](cotangents)
        assert [(g.shape, g.dtype) for g in gradients] == [(x.shape, x.dtype) for x in inputs]
        forward = inner(cotangents, xp.jvp(case, [inputs], [directions])[1])
        assert_close(inner(gradients, directions), forward, 1e-9, case)


@pytest.mark.unsanitized
@each_differentiable
def test_second_derivatives_agree_in_every_order_of_modes(record):
    for case, inputs in itertools.islice(differentiable_cases(record), examples(5, thorough=25)):
        # The deviation of one element is 0, where docs/autograd.md allows this loss a second derivative of NaN.
        if record.name == "std" and xp.any(case(inputs)[0] == 0):
            continue
        directions, cotangents = case.directions(inputs), cotangents_for(case, inputs)

        def loss(xs):
            # The square makes the cotangents depend on the inputs, so that linear ops are tested too.
            return inner(cotangents, [y + 0.1 * xp.sin(xp.real(y)) ** 2 for y in case(xs)])

        product = xp.hvp(loss, inputs, directions)
        assert_close_where_known(product, differences(xp.grad(loss), inputs, directions), case)
        leaves_ = [xp.asarray(x, copy=True).requires_grad_() for x in inputs]
        if (value := loss(leaves_)).requires_grad:
            value.backward(create_graph=True)
        gradients = [xp.zeros_like(x) if x.grad is None else x.grad for x in leaves_]
        for x in leaves_:
            x.grad = None
        if (slope := inner(gradients, directions)).requires_grad:
            slope.backward()
        for other in (
            xp.grad(lambda xs: inner(xp.grad(loss)(xs), directions))(inputs),
            xp.grad(lambda xs: xp.jvp(loss, [xs], [directions])[1])(inputs),
            [xp.zeros_like(x) if x.grad is None else x.grad for x in leaves_],
        ):
            for got, want in zip(other, product, strict=True):
                assert_close(got, want, 1e-7, case)


@each_differentiable
def test_gradients_work_under_vmap_checkpoint_and_on_other_devices(record):
    for case, inputs in itertools.islice(differentiable_cases(record), examples(8)):
        cotangents = cotangents_for(case, inputs)
        gradient = xp.grad(lambda xs: inner(cotangents, case(xs)))
        nearby = [x * 1.01 for x in inputs]
        batch = [xp.stack(pair) for pair in zip(inputs, nearby, strict=True)]
        want = [xp.stack(pair) for pair in zip(gradient(inputs), gradient(nearby), strict=True)]
        recomputed = xp.checkpoint(lambda xs: inner(cotangents, case([x * 1 for x in xs])))
        results = [[xp.stack(pair) for pair in zip(*map(xp.grad(recomputed), (inputs, nearby)), strict=True)]]
        if not record.needs_values:
            results.append(xp.vmap(gradient)(batch))
            results.append(xp.grad(lambda xs: xp.sum(xp.vmap(lambda ys: inner(cotangents, case(ys)))(xs)))(batch))
        for result in results:
            for got, each in zip(result, want, strict=True):
                assert_close(got, each, 1e-9, case)
        for device in ["cpu:1"] + ["meta"] * (not record.needs_values) if record.name != "ops.transfer" else ():
            case.arrays = [x.to_device(device) for x in case.arrays]
            cotangents = [g.to_device(device) for g in cotangents]
            assert all(g.device == device for g in gradient([x.to_device(device) for x in inputs]))


BATCHABLE = {name: r for name, r in RECORDS.items() if Case(r, 0).arrays or name == "meshgrid"}
VARYING = (
    "unique_",
    "nonzero",
    "ops.coordinates",
    "ops.repeat_indices",
    "ops.item",
    "ops.compress",
    "repeat",
    "bincount",
    "allclose",
)


@pytest.mark.parametrize("record", BATCHABLE.values(), ids=BATCHABLE)
def test_vmap_matches_a_loop(record):
    compared = 0
    for seed in range(3 * EXAMPLES):
        case = Case(record, seed, smooth=False)
        inputs = case.choose(range(len(case.arrays)))
        if not inputs or case.given.kwargs.get("copy") is False:
            continue
        if record.name == "ops.bitcast":  # members are dense, whatever the batch's layout
            inputs = [xp.ops.cast(x, x.dtype, row_major=True) for x in inputs]
        keeps_order = record.name.startswith(
            ("linalg.", "searchsorted", "ops.bisect", "ops.interpolate", "ops.bitcast", "as_strided")
        )
        keeps_order |= record.name in ("ops.dequantize", "ops.quantized_linear", "ops.finished_linear")
        others = [x + x if keeps_order and x.dtype.kind in "fc" else x if keeps_order else xp.flip(x) for x in inputs]
        members, axes = [inputs, others, inputs], [case.d.axis(x.ndim + 1) for x in inputs]
        mapped = xp.vmap(case.call, in_axes=(axes,))
        batch = [xp.stack(each, axis=axis) for *each, axis in zip(*members, axes, strict=True)]
        try:
            want = [case.call(member) for member in members]
        except REFUSALS as refusal:
            with pytest.raises(type(refusal) if not record.name.startswith(VARYING) else REFUSALS):
                mapped(batch)
            continue
        try:
            got = mapped(batch)
        except ValueError as refusal:
            assert record.name.startswith(VARYING), case
            assert "vmap" in str(refusal)
        else:
            for i, member in enumerate(want):
                assert_matches([y[i] for y in got], member, record, case)
        compared += 1
    assert compared or not IS_FULL
