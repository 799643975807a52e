"""A seeded search over the geometry of convolutions, pools and resizing, against PyTorch."""

import random

import numpy as np
import pytest
from against_torch import torch
from layer_cases import TOLERANCES, assert_close, function, make_inputs, run

import arrayx

EXAMPLES = 150


def lengths(rng, ndim, *choices):
    return rng.choice(choices) if rng.random() < 0.3 else tuple(rng.choices(choices, k=ndim))


def image_shape(rng, ndim, channels):
    return *rng.choice([(), (1,), (2,), (2,)]), channels, *(rng.randint(1, 14 - 2 * ndim) for _ in range(ndim))


def convolution(rng, ndim, transposed=False):
    groups, inputs, outputs = rng.randint(1, 3), rng.randint(1, 2), rng.randint(1, 2)
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    weight, bias = (*channels, *rng.choices([1, 2, 3, 4], k=ndim)), rng.choice([None, (groups * outputs,)])
    options = {"stride": lengths(rng, ndim, 1, 1, 2, 3), "padding": lengths(rng, ndim, 0, 1, 2, 3), "groups": groups}
    options["dilation"] = lengths(rng, ndim, 1, 1, 2, 3)
    if transposed:
        options["output_padding"] = lengths(rng, ndim, 0, 0, 0, 1, 2)
    elif rng.random() < 0.3:
        options |= {"padding": rng.choice(["same", "same", "valid"]), "stride": rng.choice([1, 1, 1, 2])}
    return f"conv{'_transpose' * transposed}{ndim}d", [image_shape(rng, ndim, groups * inputs), weight, bias], options


def transposed_convolution(rng, ndim):
    return convolution(rng, ndim, transposed=True)


def with_ties(rng, ndim):
    return np.random.default_rng(rng.getrandbits(32)).integers(-1, 2, image_shape(rng, ndim, 2)) * 1.0


def windows(rng, ndim):
    return {
        "kernel_size": lengths(rng, ndim, 1, 2, 2, 3, 3, 4),
        "stride": rng.choice([None, lengths(rng, ndim, 1, 2, 3, 4)]),
        "padding": lengths(rng, ndim, 0, 0, 0, 1, 1, 1, 2),
        "ceil_mode": rng.random() < 0.5,
    }


def max_pool(rng, ndim):
    options = windows(rng, ndim) | {"dilation": lengths(rng, ndim, 1, 1, 2), "return_indices": True}
    return f"max_pool{ndim}d", [with_ties(rng, ndim)], options


def avg_pool(rng, ndim):
    options = {name: value for name, value in windows(rng, ndim).items() if value is not None}
    options["count_include_pad"] = rng.random() < 0.5
    if ndim > 1:
        options["divisor_override"] = rng.choice([None, None, None, 5])
    return f"avg_pool{ndim}d", [image_shape(rng, ndim, 2)], options


def adaptive_pool(rng, ndim):
    kind, options = rng.choice([("max", {"return_indices": True}), ("avg", {})])
    options["output_size"] = lengths(rng, ndim, 1, 1, 2, 3, 5, 9)
    return f"adaptive_{kind}_pool{ndim}d", [with_ties(rng, ndim)], options


def interpolation(rng, ndim):
    smooth = [["linear"], ["bilinear", "bicubic", "lanczos"], ["trilinear"]][ndim - 1]
    options = {"mode": rng.choice(["nearest", "nearest-exact", "area", *smooth, *smooth])}
    if options["mode"] in smooth:
        options["align_corners"] = rng.choice([None, False, True])
        options["antialias"] = rng.random() < (0.6 if ndim == 2 else 0.05)
    if rng.random() < 0.5:
        options["size"] = lengths(rng, ndim, *range(1, 16), *[130] * (ndim < 3))
    else:
        options["scale_factor"] = lengths(rng, ndim, 0.3, 0.5, 0.75, 1.0, 1.1, 1.5, 2.0, 2.1, 3.0)
        options["recompute_scale_factor"] = rng.choice([None, False, True])
    return "interpolate", [(1, 2, *image_shape(rng, ndim, 1)[-ndim:])], options


def has_an_empty_window(name, outputs):
    """Dilation can step over a whole axis. PyTorch then gives an index outside it, and arrayx refuses."""
    return name.startswith("max_pool") and outputs[0].isinf().any()


def gradients_by_linearity(call, x, cotangent):
    """PyTorch's own backward pass can read other pixels than its forward pass did, so use only the forward one."""
    count = x[0, 0].numel()
    basis = torch.eye(count, dtype=x.dtype).reshape(count, 1, *x.shape[2:])
    return (cotangent.flatten(2) @ call(basis).flatten(1).T).reshape(x.shape)


def compare(name, inputs, options, dtype):
    """Return whether the call was valid."""

    def call(F, *args):
        return getattr(F, name)(*args, **options)

    case, tolerance = function(call, *inputs), TOLERANCES[dtype]
    args = make_inputs(case, torch, dtype)[0]
    try:
        outputs = call(torch.nn.functional, *args)
        if has_an_empty_window(name, outputs):
            raise ValueError
        if name.startswith("conv_transpose") and not outputs.numel():  # only some of PyTorch's kernels refuse this
            raise RuntimeError
    except (RuntimeError, ValueError) as refusal:
        with pytest.raises(type(refusal)):
            run(case, None, arrayx, dtype)
        return False
    if options.get("antialias") and outputs.shape[-1] == 1:
        return False  # PyTorch gives every row of such a result the weights of the first
    if name == "interpolate" and outputs.numel():
        x = make_inputs(case, arrayx, dtype)[0][0].detach()
        found, pull_back = arrayx.vjp(lambda x: call(arrayx.nn.functional, x), x)
        cotangent = outputs.detach().cos()
        expected = gradients_by_linearity(lambda x: call(torch.nn.functional, x), args[0].detach(), cotangent)
        assert_close([found, pull_back(arrayx.asarray(cotangent))], [outputs, expected], tolerance)
    elif name != "interpolate":
        assert_close(run(case, None, arrayx, dtype), run(case, None, torch, dtype), tolerance)
    return True


@pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
@pytest.mark.parametrize(
    "draw", [convolution, transposed_convolution, max_pool, avg_pool, adaptive_pool, interpolation]
)
def test_random_geometry_matches_pytorch(draw):
    valid = 0
    for seed in range(EXAMPLES):
        rng = random.Random(seed)
        example = *draw(rng, rng.choice([1, 2, 2, 3])), rng.choice(list(TOLERANCES))
        try:
            valid += compare(*example)
        except BaseException as failure:
            failure.add_note(f"seed {seed}: {example}")
            raise
    assert valid > EXAMPLES // 3


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("height", [(), (1,)], ids=["line", "image"])
def test_nearest_settles_ties_as_pytorch_does(height, mode, dtype):
    for length in 2, 6, 14, 26, 44:
        x = np.arange(length, dtype=dtype).reshape(1, 1, *height, length)
        for size in [*range(1, 50, 2), 82, 94, 110, 141, 164, 188]:
            ours, theirs = (
                m.nn.functional.interpolate(m.asarray(x), (*height, size), mode=mode) for m in (arrayx, torch)
            )
            assert ours.tolist() == theirs.tolist(), (length, size)
