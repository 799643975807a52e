"""Attention, with its masks and dropout, against PyTorch."""

import numpy as np
import pytest
from against_torch import torch
from layer_cases import (
    Fixed,
    assert_close,
    assert_same_signature,
    check,
    check_devices,
    check_halves,
    check_interface,
    check_transforms,
    check_values,
    each,
    function,
    layer,
)
from refusals import assert_same_refusal

import arrayx
from arrayx import nn


def hiding(*shape):
    """A mask that leaves the first key in sight."""
    return (np.random.default_rng(1).random(shape) < 0.4) & (np.arange(shape[-1]) > 0)


def sdpa(*inputs, **options):
    return function(lambda F, *args, **options: F.scaled_dot_product_attention(*args, **options), *inputs, **options)


def on_itself(nn, *args, **options):
    module = nn.MultiheadAttention(*args, **options)
    module.register_forward_pre_hook(shared)
    return module


def shared(module, args):
    """Pass the last array for the key and the value."""
    return args[0], args[-1], args[-1]


def stateless(F, x, memory, weight, bias, out, **options):
    return F.multi_head_attention_forward(
        x, memory, memory, 4, 2, weight, bias, None, None, True, 0.5, out, None, False, **options
    )


QKV, BLIND = ((2, 3, 4, 5), (2, 3, 6, 5), (2, 3, 6, 2)), ~hiding(4, 6) & (np.arange(4)[:, None] != 1)
HINTED = {"attn_mask": np.triu(np.ones((3, 3), bool), 1), "is_causal": True}
CASES = [
    sdpa(*QKV, is_causal=True, scale=0.7),
    sdpa(*QKV, attn_mask=BLIND),
    sdpa((2, 6, 4, 5), (2, 2, 3, 5), (2, 2, 3, 5), attn_mask=~hiding(6, 1, 3), enable_gqa=True),
    layer(
        lambda nn: on_itself(nn, 4, 2, batch_first=True), (2, 3, 4), need_weights=False, key_padding_mask=hiding(2, 3)
    ),
    layer(lambda nn: on_itself(nn, 4, 2, add_bias_kv=True, add_zero_attn=True), (3, 2, 4), attn_mask=hiding(4, 3, 3)),
]
MORE_CASES = [
    sdpa((4, 5), (6, 5), (6, 2)),
    sdpa((6, 5), (4, 5), (4, 2), is_causal=True),
    sdpa(*QKV, attn_mask=(3, 1, 6)),
    sdpa(*QKV, attn_mask=Fixed(np.where(BLIND, 0.5, -np.inf))),
    sdpa(*QKV, attn_mask=BLIND, dropout_p=1.0),
    sdpa(*QKV, attn_mask=BLIND, dropout_p=1e-12),
    sdpa(*QKV, is_causal=True, dropout_p=1e-12),
    sdpa(*[(2, 2, 3, 4)] * 3, attn_mask=~hiding(3, 3), is_causal=True),
    sdpa((2, 1, 4, 5), (3, 6, 5), (6, 2)),
    sdpa((0, 4, 5), (0, 6, 5), (0, 6, 2)),
    sdpa((12, 4, 5), (2, 3, 5), (3, 3, 2), attn_mask=(4, 3), enable_gqa=True),
    sdpa((2, 4, 4, 5), (1, 1, 3, 5), (1, 1, 3, 2), is_causal=True, enable_gqa=True),
    function(stateless, (3, 2, 4), (5, 2, 4), (12, 4), (12,), (4, 4), static_k=(4, 6, 2), static_v=(4, 6, 2)),
    function(
        stateless, (3, 4), (5, 3), None, None, (4, 4), use_separate_proj_weight=True,
        q_proj_weight=(4, 4), k_proj_weight=(4, 3), v_proj_weight=(4, 3),
    ),
    layer(lambda nn: nn.MultiheadAttention(4, 2), (3, 2, 4), (5, 2, 4), (5, 2, 4), (2, 5), attn_mask=(3, 5)),
    layer(
        lambda nn: nn.MultiheadAttention(6, 3, bias=False, kdim=2, vdim=5, batch_first=True),
        (2, 3, 6), (2, 4, 2), (2, 4, 5), average_attn_weights=False,
    ),
    layer(lambda nn: on_itself(nn, 4, 2), (3, 4), (5, 4), key_padding_mask=hiding(5), attn_mask=hiding(2, 3, 5)),
    layer(lambda nn: on_itself(nn, 4, 2, add_bias_kv=True), (3, 4), need_weights=False, **HINTED),
    layer(lambda nn: on_itself(nn, 4, 1, 0.5), (3, 2, 4), is_random=True, **HINTED),
    layer(lambda nn: on_itself(nn, 4, 2, 1.0), (3, 2, 4), (2, 2, 4)),
    layer(lambda nn: on_itself(nn, 4, 2), (3, 0, 4), need_weights=False),
]  # fmt: skip


@each(CASES)
def test_matches_pytorch(case):
    check(case)


@each(MORE_CASES)
def test_other_arguments_match_pytorch(case):
    check_interface(case)
    check_values(case)
    check_devices(case)


@each(CASES)
def test_transforms_and_halves(case):
    check_transforms(case)
    check_halves(case)


def test_the_stateless_form_has_pytorchs_signature():
    assert_same_signature(nn.functional.multi_head_attention_forward, torch.nn.functional.multi_head_attention_forward)


def test_dropout_acts_on_the_weights():
    arrayx.random.seed(0)
    x = arrayx.zeros((64, 4))
    weights = nn.functional.scaled_dot_product_attention(x, x, arrayx.eye(64), dropout_p=0.75)
    assert set(weights.reshape(-1).tolist()) == {0, 4 / 64}
    assert abs(float(weights.mean()) * 64 - 1) < 0.1


def test_a_query_that_sees_no_key_gives_zeros_with_weights_too():
    module, x, padding = nn.MultiheadAttention(4, 2), arrayx.ones((3, 4)), arrayx.ones(3, dtype=bool)
    assert_close(module(x, x, x, padding), (arrayx.zeros((3, 4)), arrayx.zeros((3, 3))), 0)


@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(4,), (4,), (4,)], {}),
        ([(3, 2, 4), (3, 4), (3, 4)], {}),
        ([(3, 5), (3, 4), (3, 4)], {}),
        ([(3, 4), (3, 4), (2, 4)], {}),
        ([(3, 2, 4), (3, 1, 4), (3, 1, 4)], {}),
        ([(3, 2, 4)] * 3, {"attn_mask": (1, 3)}),
        ([(3, 2, 4)] * 3, {"attn_mask": (2, 3, 3)}),
        ([(3, 2, 4)] * 3, {"attn_mask": (3,)}),
        ([(3, 4)] * 3, {"attn_mask": (3, 3, 3)}),
        ([(3, 2, 4)] * 3, {"key_padding_mask": (3, 2)}),
        ([(3, 2, 4)] * 3, {"is_causal": ()}),
    ],
)
def test_refuses_inputs_as_pytorch_does(shapes, options):
    assert_same_refusal(
        lambda nn, ones: nn.MultiheadAttention(4, 2)(
            *map(ones, shapes), **{name: ones(shape) if shape else True for name, shape in options.items()}
        )
    )


@pytest.mark.parametrize("sizes", [(4, 3), (0, 1), (4, 0)])
def test_refuses_sizes_as_pytorch_does(sizes):
    assert_same_refusal(lambda nn, ones: nn.MultiheadAttention(*sizes))


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((4,), {}, "expected shapes"),
        ((2, 3, 5), {}, "expected shapes"),
        ((2, 3, 4), {}, "broadcast"),
        ((2, 3, 4), {"enable_gqa": True}, "must divide"),
        ((3, 3, 4), {"attn_mask": arrayx.ones((3, 3), dtype="int64")}, "bool or floating"),
        ((3, 3, 4), {"attn_mask": arrayx.ones((2, 1, 3, 3))}, "does not broadcast"),
        ((3, 3, 4), {"attn_mask": arrayx.ones((2, 1, 3, 3)), "dropout_p": 0.5}, "does not broadcast"),
        ((3, 3, 4), {"dropout_p": 2}, "from 0 to 1"),
    ],
)
def test_bad_arguments_are_named(shape, options, message):
    key = arrayx.ones(shape)
    with pytest.raises((TypeError, ValueError), match=message):
        nn.functional.scaled_dot_product_attention(arrayx.ones((3, 3, 4)), key, key, **options)
