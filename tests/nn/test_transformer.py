"""The transformer's layers, stacks and whole model, against PyTorch."""

import numpy as np
import pytest
from against_torch import torch
from layer_cases import (
    Fixed,
    assert_close,
    check,
    check_devices,
    check_halves,
    check_initial_values,
    check_interface,
    check_transforms,
    check_values,
    each,
    layer,
)
from refusals import assert_same_refusal

import arrayx
from arrayx import nn

pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor")

CAUSAL, PADDING = np.triu(np.ones((3, 3), bool), 1), np.arange(3) > np.array([[1], [2]])
CASES = [
    layer(lambda nn: nn.TransformerEncoderLayer(4, 2, 6, 0.0, "gelu", batch_first=True), (2, 3, 4)),
    layer(
        lambda nn: nn.TransformerDecoderLayer(4, 2, 6, 0.0, nn.PReLU(), 0.1, norm_first=True, bias=False),
        (3, 2, 4), (3, 2, 4), CAUSAL, CAUSAL[::-1], PADDING, PADDING[::-1],
    ),
]  # fmt: skip
MORE_CASES = [
    layer(lambda nn: nn.TransformerEncoderLayer(4, 2, 6), (3, 4), CAUSAL, is_causal=True, is_random=True),
    layer(lambda nn: nn.TransformerDecoderLayer(4, 1, 6, 1.0), (3, 4), (2, 4)),
    layer(
        lambda nn: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6, 0.0, norm_first=True), 2, nn.LayerNorm(4)),
        (3, 2, 4), CAUSAL[::-1], PADDING,
    ),
    layer(
        lambda nn: nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 6, 0.0), 1),
        (3, 4), (3, 4), memory_mask=CAUSAL, memory_is_causal=True,
    ),
    layer(
        lambda nn: nn.Transformer(4, 2, 1, 1, 6, 0.0, batch_first=True),
        (2, 3, 4), (2, 3, 4), tgt_mask=Fixed(np.where(CAUSAL, -np.inf, 0)), memory_mask=(3, 3),
        src_key_padding_mask=PADDING, memory_key_padding_mask=(2, 3),
    ),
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


def test_the_whole_model_starts_as_pytorchs_does():
    check_initial_values(layer(lambda nn: nn.Transformer(32, 2, 1, 1, 64, bias=False)))


def test_layers_are_copies():
    template = nn.TransformerEncoderLayer(4, 2, 6)
    layers = nn.TransformerEncoder(template, 2).layers
    assert_close(list(layers[1].parameters()), list(template.parameters()), 0)
    assert len({id(each.linear1.weight) for each in (template, *layers)}) == 3


def test_custom_stacks_are_kept_and_drawn_afresh():
    encoder, decoder = nn.Linear(4, 4), nn.Identity()
    nn.init.zeros_(encoder.weight)
    model = nn.Transformer(4, 2, custom_encoder=encoder, custom_decoder=decoder)
    assert (model.encoder, model.decoder) == (encoder, decoder)
    assert arrayx.any(encoder.weight != 0)


def test_a_causal_mask_is_recognised_unless_it_is_learnt():
    encoder, hints = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6), 1), []
    encoder.layers[0].register_forward_pre_hook(
        lambda _, args, kwargs: hints.append(kwargs["is_causal"]), with_kwargs=True
    )
    mask = nn.Transformer.generate_square_subsequent_mask(3)
    for given in mask, mask < 0, mask.T, None, mask.copy().requires_grad_():
        encoder(arrayx.ones((3, 2, 4)), given)
    assert hints == [True, True, False, False, False]


@pytest.mark.parametrize(("size", "dtype"), [(3, None), (0, None), (2, "float64"), (3, "bool")])
def test_the_causal_mask(size, dtype):
    masks = (
        x.nn.Transformer.generate_square_subsequent_mask(size, dtype=dtype and getattr(x, dtype))
        for x in (arrayx, torch)
    )
    assert_close(*masks, 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda nn, ones: nn.TransformerEncoderLayer(4, 2, activation="elu"),
        lambda nn, ones: nn.TransformerEncoderLayer(4, 2, 6)(ones((3, 4)), is_causal=True),
        lambda nn, ones: nn.Transformer(4, 2, 1, 1, 6)(ones((3, 2, 4)), ones((3, 1, 4))),
        lambda nn, ones: nn.Transformer(4, 2, 1, 1, 6)(ones((3, 4)), ones((3, 5))),
    ],
)
def test_refuses_as_pytorch_does(call):
    assert_same_refusal(call)
