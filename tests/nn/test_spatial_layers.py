"""Convolutions, pools and resizing, as modules and as functions."""

import numpy as np
import pytest
from against_torch import torch
from layer_cases import assert_close, check, check_halves, check_transforms, each, function, layer
from refusals import assert_same_refusal

import arrayx
from arrayx import ops
from arrayx.nn import functional as F

LINE, IMAGE, VOLUME = (2, 4, 7), (2, 4, 6, 5), (2, 4, 4, 5, 3)

CASES = [
    layer(lambda nn: nn.Conv1d(4, 6, 3, 2, 1), LINE),
    layer(lambda nn: nn.Conv1d(4, 6, 4, padding="same", padding_mode="circular"), LINE[1:]),
    layer(lambda nn: nn.Conv2d(4, 6, (3, 2), (1, 2), (2, 0), (2, 1), 2, False), IMAGE),
    layer(lambda nn: nn.Conv2d(4, 4, 3, padding=(1, 2), groups=4, padding_mode="reflect"), IMAGE),
    layer(lambda nn: nn.Conv2d(4, 2, 3, padding="valid"), (0, 4, 3, 3)),
    layer(lambda nn: nn.Conv3d(4, 2, (2, 3, 1), padding="same", padding_mode="replicate"), VOLUME),
    layer(lambda nn: nn.ConvTranspose1d(4, 6, 3, 2, 1, 1, 2, False, 2), LINE),
    layer(lambda nn: nn.ConvTranspose2d(4, 3, 3, 2, 1), IMAGE, output_size=[12, 9]),
    layer(lambda nn: nn.ConvTranspose2d(4, 3, 3, 2, 1), IMAGE[1:], output_size=[3, 11, 10]),
    layer(lambda nn: nn.ConvTranspose3d(4, 2, 2, (1, 2, 3)), VOLUME),
    layer(lambda nn: nn.MaxPool1d(3, 2, 1, 2, True, True), LINE[1:]),
    layer(lambda nn: nn.MaxPool2d(2), IMAGE),
    layer(lambda nn: nn.MaxPool2d(2, return_indices=True), (0, 2, 4, 4)),
    layer(lambda nn: nn.MaxPool3d((2, 3, 1), ceil_mode=True, return_indices=True), VOLUME),
    layer(lambda nn: nn.AvgPool1d(3, 2, 1, True, False), LINE),
    layer(lambda nn: nn.AvgPool2d(3, 2, 1, ceil_mode=True), IMAGE[1:]),
    layer(lambda nn: nn.AvgPool3d(2, divisor_override=3), VOLUME),
    layer(lambda nn: nn.AdaptiveMaxPool1d(3), LINE),
    layer(lambda nn: nn.AdaptiveMaxPool2d((None, 7), True), IMAGE),
    layer(lambda nn: nn.AdaptiveMaxPool3d(1, True), VOLUME[1:]),
    layer(lambda nn: nn.AdaptiveAvgPool1d(1), LINE[1:]),
    layer(lambda nn: nn.AdaptiveAvgPool2d((3, None)), IMAGE),
    layer(lambda nn: nn.AdaptiveAvgPool3d(2), VOLUME),
    layer(lambda nn: nn.Upsample(scale_factor=2), IMAGE),
    layer(lambda nn: nn.Upsample(11, mode="linear"), LINE),
    layer(lambda nn: nn.Upsample(scale_factor=1.7, mode="trilinear", recompute_scale_factor=True), VOLUME),
    layer(lambda nn: nn.Upsample((3, 8), mode="bicubic"), (0, 2, 4, 4)),
    layer(lambda nn: nn.UpsamplingNearest2d((4, 7)), IMAGE),
    layer(lambda nn: nn.UpsamplingBilinear2d(scale_factor=(2, 3)), IMAGE),
    layer(lambda nn: nn.PixelShuffle(2), (2, 3, 8, 2, 3)),
    layer(lambda nn: nn.PixelUnshuffle(2), (3, 4, 6)),
    layer(lambda nn: nn.Sequential(nn.Conv2d(4, 3, 1), nn.Upsample(7, mode="bilinear"), nn.MaxPool2d(2)), IMAGE),
    function(lambda F, x: F.interpolate(x, (3, 9), mode="lanczos", antialias=True), IMAGE),
    function(lambda F, x: F.interpolate(x, 5000, mode="nearest-exact"), (1, 1, 7)),
    function(lambda F, x: F.adaptive_avg_pool2d(x, [0, 2]).detach(), IMAGE),
    function(lambda F, x: F.max_pool2d(x, [2], []), np.arange(16).reshape(1, 4, 4)),
    function(lambda F, x, w: F.conv1d(x, w), np.arange(8).reshape(1, 2, 4), np.arange(4).reshape(1, 2, 2)),
    function(lambda F, x: F.interpolate(x, scale_factor=2), np.arange(4, dtype=np.uint8).reshape(1, 1, 2, 2)),
]


@each(CASES)
def test_matches_pytorch(case):
    check(case)


@each([case for case in CASES if case.is_layer][::3])
def test_layers_under_transforms_and_in_half_precision(case):
    check_transforms(case)
    check_halves(case)


CALLS = {
    "max_pool": lambda F, x: F.max_pool2d(x, 2),
    "avg_pool": lambda F, x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
    "global_pool": lambda F, x: F.adaptive_avg_pool2d(x, 1),
    "area": lambda F, x: F.interpolate(x, 4, mode="area"),
    "repeat": lambda F, x: F.interpolate(x, scale_factor=2),
    "nearest": lambda F, x: F.interpolate(x, 7),
    "bilinear": lambda F, x: F.interpolate(x, 7, mode="bilinear"),
    "antialias": lambda F, x: F.interpolate(x, 3, mode="bilinear", antialias=True),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def images(*shape):
    return np.random.default_rng(0).random(shape)


@each_call
@pytest.mark.parametrize("dtype", [arrayx.float16, arrayx.bfloat16], ids=str)
def test_half_precision_is_rounded_once_and_does_not_overflow(call, dtype):
    x = arrayx.asarray(images(*IMAGE) * 60000, dtype=dtype)
    assert call(F, x).dtype == dtype
    assert call(F, x).tolist() == call(F, x.astype(arrayx.float32)).astype(dtype).tolist()


@each_call
def test_channels_stay_adjacent_in_memory(call):
    x = arrayx.asarray(images(2, 6, 5, 4)).transpose(0, 3, 1, 2)
    assert ops.is_contiguous(call(F, x).transpose(0, 2, 3, 1))
    assert_close(call(F, x), call(torch.nn.functional, torch.asarray(np.asarray(x))), 1e-12)


@each_call
def test_a_nan_reaches_only_its_own_windows(call):
    x = images(1, 1, 9, 8)
    x[..., 4, 3] = np.nan
    assert_close(call(F, arrayx.asarray(x)), call(torch.nn.functional, torch.asarray(x)), 1e-12)


@each_call
def test_transforms(call):
    def f(x):
        return call(F, x)

    x = arrayx.asarray(images(3, 1, 2, 4, 3))
    assert_close(arrayx.vmap(f)(x), arrayx.stack([f(member) for member in x]), 1e-12)
    assert arrayx.autograd.gradgradcheck(lambda x: f(x) ** 2, (x[0, :, :1],))


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_bytes_are_interpolated_to_within_rounding(mode, antialias):
    x = (images(1, 3, 9, 8) * 256).astype(np.uint8)
    ours = F.interpolate(arrayx.asarray(x), (5, 13), mode=mode, antialias=antialias)
    theirs = torch.nn.functional.interpolate(torch.asarray(x), (5, 13), mode=mode, antialias=antialias)
    assert ours.dtype == arrayx.uint8
    assert np.abs(np.asarray(ours).astype(int) - theirs.numpy()).max() <= 1


@pytest.mark.parametrize("call", [lambda x: F.interpolate(x, 2, mode="bilinear"), lambda x: F.pixel_shuffle(x, 1)])
def test_a_result_of_the_same_size_is_a_copy(call):
    x = arrayx.ones((1, 1, 2, 2))
    call(x)[...] = 0
    assert x.all()


REFUSED = [
    lambda nn, ones: nn.Conv2d(3, 4, 1, groups=2),
    lambda nn, ones: nn.Conv2d(2, 4, 1, groups=0),
    lambda nn, ones: nn.Conv2d(2, 2, 3, stride=2, padding="same"),
    lambda nn, ones: nn.Conv2d(2, 2, 3, padding="full"),
    lambda nn, ones: nn.Conv2d(2, 2, 3, padding_mode="wrap"),
    lambda nn, ones: nn.Conv2d(2, 2, 1)(ones((1, 3, 4, 4))),
    lambda nn, ones: nn.Conv2d(2, 2, 1)(ones((4, 4))),
    lambda nn, ones: nn.Conv1d(2, 2, 1, padding=1)(ones((1, 2, 0))),
    lambda nn, ones: nn.ConvTranspose1d(2, 2, 3, padding_mode="reflect"),
    lambda nn, ones: nn.ConvTranspose1d(2, 2, 3, 2)(ones((1, 2, 3)), [9]),
    lambda nn, ones: nn.ConvTranspose1d(2, 2, 3, 2)(ones((1, 2, 3)), [2, 7]),
    lambda nn, ones: nn.functional.conv1d(ones((1, 2, 3)), ones((2, 2, 1)), ones(3)),
    lambda nn, ones: nn.functional.conv1d(ones((1, 2, 3)), ones((2, 2))),
    lambda nn, ones: nn.functional.conv1d(ones((1, 2, 3)), ones((3, 1, 1)), groups=2),
    lambda nn, ones: nn.MaxPool2d(2.0)(ones((1, 4, 4))),
    lambda nn, ones: nn.MaxPool2d((2, 2, 2))(ones((1, 4, 4))),
    lambda nn, ones: nn.MaxPool2d(2)(ones((1, 0, 4, 4))),
    lambda nn, ones: nn.AvgPool2d(2, divisor_override=0)(ones((1, 4, 4))),
    lambda nn, ones: nn.AdaptiveAvgPool2d((2,))(ones((1, 4, 4))),
    lambda nn, ones: nn.AdaptiveAvgPool2d((2, 2))(ones((4, 4))),
    lambda nn, ones: nn.Upsample()(ones((1, 1, 4))),
    lambda nn, ones: nn.Upsample(2, 2)(ones((1, 1, 4))),
    lambda nn, ones: nn.Upsample((2, 2))(ones((1, 1, 4))),
    lambda nn, ones: nn.Upsample(2)(ones((1, 4))),
    lambda nn, ones: nn.Upsample(2, mode="bilinear")(ones((1, 1, 4))),
    lambda nn, ones: nn.Upsample(2, align_corners=False)(ones((1, 1, 4))),
    lambda nn, ones: nn.Upsample(2, recompute_scale_factor=True)(ones((1, 1, 4))),
    lambda nn, ones: nn.Upsample(scale_factor=-1)(ones((1, 1, 4))),
    lambda nn, ones: nn.PixelShuffle(2)(ones((3, 2, 2))),
    lambda nn, ones: nn.PixelShuffle(0)(ones((4, 2, 2))),
    lambda nn, ones: nn.PixelUnshuffle(2)(ones((4, 3, 2))),
]


@pytest.mark.parametrize("call", REFUSED)
def test_refuses_what_pytorch_does(call):
    assert_same_refusal(call)


def test_an_absurd_size_is_refused_at_once():
    with pytest.raises(MemoryError):
        F.interpolate(arrayx.ones((1, 1, 2, 2)), 10**9)


def test_a_max_pool_of_large_integers_is_exact():
    x = [[2**62, 2**62 + 1, -(2**63), 1 - 2**63, 5, 5]]
    values, places = arrayx.nn.functional.max_pool1d(arrayx.asarray(x), 2, return_indices=True)
    assert (values.tolist(), places.tolist()) == ([[2**62 + 1, 1 - 2**63, 5]], [[1, 3, 4]])


@pytest.mark.parametrize("name", ["conv1d", "conv_transpose1d"])
def test_a_convolution_of_integers_is_exact_or_refused(name):
    def product(a, b, dtype):
        return getattr(arrayx.nn.functional, name)(*(arrayx.asarray([[[x]]], dtype=dtype) for x in (a, b))).item()

    assert product(2**26 + 1, 2**26 - 1, "int64") == 2**52 - 1
    assert product(2**20 + 1, 2**20, "int32") == 2**20  # it wraps, as a product does
    with pytest.raises(OverflowError, match="astype"):
        product(2**53 + 1, 1, "int64")
