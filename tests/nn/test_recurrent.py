"""The recurrent layers and packed sequences, against PyTorch."""

import pickle

import numpy as np
import pytest
from against_torch import torch
from layer_cases import (
    assert_close,
    assert_same_signature,
    check,
    check_devices,
    check_halves,
    check_interface,
    check_transforms,
    check_values,
    each,
    layer,
    leaves,
)
from refusals import assert_same_refusal

import arrayx
from arrayx import nn
from arrayx.nn.utils import rnn

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")

LAYERS = [
    layer(lambda nn: nn.RNN(3, 4), (3, 2, 3)),
    layer(lambda nn: nn.RNN(3, 4, 2, "relu", False, True, 0.0, True), (2, 3, 3), (4, 2, 4)),
    layer(lambda nn: nn.LSTM(3, 4, batch_first=True), (2, 5, 3)),
    layer(lambda nn: nn.LSTM(3, 4, 2, bidirectional=True), (3, 2, 3), [(4, 2, 4), (4, 2, 4)]),
    layer(lambda nn: nn.LSTM(3, 4, bias=False, bidirectional=True, proj_size=2), (3, 3), [(2, 2), (2, 4)]),
    layer(lambda nn: nn.GRU(3, 4, 2, batch_first=True, bidirectional=True), (2, 3, 3), (4, 2, 4)),
    layer(lambda nn: nn.RNNCell(3, 4, False, "relu"), (3,), (4,)),
    layer(lambda nn: nn.LSTMCell(3, 4), (2, 3), [(2, 4), (2, 4)]),
    layer(lambda nn: nn.GRUCell(3, 4), (2, 3), (2, 4)),
]
MORE_LAYERS = [
    layer(lambda nn: nn.LSTM(3, 4, 2, proj_size=3), (2, 2, 3)),
    layer(lambda nn: nn.LSTM(3, 4), (2, 0, 3)),
    layer(lambda nn: nn.LSTM(3, 4, 2, dropout=0.5), (1, 2, 3), is_random=True),
    layer(lambda nn: nn.GRU(3, 4, 2, dropout=1), (2, 2, 3)),
    layer(lambda nn: nn.GRU(3, 4, bias=False, batch_first=True), (5, 3)),
    layer(lambda nn: nn.RNNCell(3, 4), (2, 3)),
    layer(lambda nn: nn.LSTMCell(3, 4, bias=False), (3,)),
    layer(lambda nn: nn.GRUCell(3, 4), (0, 3)),
]


@each(LAYERS)
def test_matches_pytorch(case):
    check(case)


@each(MORE_LAYERS)
def test_other_arguments_match_pytorch(case):
    check_interface(case)
    check_values(case)
    check_devices(case)


@each(LAYERS)
def test_transforms(case):
    check_transforms(case)


@each([layer(case.build, case.inputs[0]) for case in LAYERS])
def test_halves(case):
    check_halves(case)


@pytest.mark.parametrize("name", ["RNN", "LSTM", "GRU", "LSTMCell"])
def test_parameters_are_read_on_each_call(name):
    module, other, x = getattr(nn, name)(3, 4), getattr(nn, name)(3, 4), arrayx.ones((2, 3), dtype="float32")
    gradients = arrayx.grad(lambda state: nn.functional_call(module, state, (x,))[0].sum())(other.state_dict())
    other(x)[0].sum().backward()
    assert_close(list(gradients.values()), [parameter.grad for parameter in other.parameters()], 1e-6)


def test_all_weights():
    module = nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2)
    module.flatten_parameters()
    assert list(map(len, module.all_weights)) == [5] * 4
    assert list(map(id, leaves(module.all_weights))) == list(map(id, module.parameters()))


def test_the_final_state_has_its_own_memory():
    output, hidden = nn.GRU(3, 4)(arrayx.ones((2, 3)))
    output[...] = 0
    assert arrayx.all(hidden != 0)


def through_packing(library, module, lengths, batch_first, has_state, device="cpu"):
    """Return the results of packing, a layer and padding, and the gradients."""
    rng, tools = np.random.default_rng(0), library.nn.utils.rnn
    count, batch = module.num_layers * (1 + module.bidirectional), len(lengths)
    shapes = (batch, 6, 3) if batch_first else (6, batch, 3), (count, batch, module.proj_size or 4), (count, batch, 4)
    x, *state = (library.asarray(rng.standard_normal(shape), device=device).requires_grad_() for shape in shapes)
    state = state[: has_state * (1 + (module.mode == "LSTM"))]
    packed = tools.pack_padded_sequence(x, lengths, batch_first, lengths == sorted(lengths, reverse=True))
    output, final = module(packed, *([tuple(state)] if len(state) == 2 else state))
    padded, found = tools.pad_packed_sequence(output, batch_first, -1.0, 7)
    sum(library.sin(3 * y).sum() for y in leaves([padded, final])).backward()
    return packed, output, final, padded, found, [y.grad for y in (x, *state, *module.parameters())]


@pytest.mark.parametrize(
    ("lengths", "batch_first", "has_state"),
    [([5, 3, 3, 1], False, False), ([2, 6, 1, 3], True, True), ([2], False, True)],
)
@pytest.mark.parametrize(
    ("name", "options"), [("RNN", {}), ("GRU", {"bidirectional": False}), ("LSTM", {}), ("LSTM", {"proj_size": 2})]
)
def test_packed_input(name, options, lengths, batch_first, has_state):
    torch.manual_seed(0)
    ours, theirs = (
        getattr(each, name)(3, 4, 2, **{"bidirectional": True, **options}).double() for each in (nn, torch.nn)
    )
    ours.load_state_dict(theirs.state_dict())
    found = through_packing(arrayx, ours, lengths, batch_first, has_state)
    assert_close(found, through_packing(torch, theirs, lengths, batch_first, has_state), 1e-10)


@pytest.mark.parametrize("device", ["cpu:1", "meta"])
def test_packed_input_stays_on_its_device(device):
    with arrayx.default_device(device):
        module = nn.GRU(3, 4, bidirectional=True)
        _, output, final, padded, _, gradients = through_packing(arrayx, module, [2, 4, 1], False, True, device)
    assert output.batch_sizes.device == "cpu"
    assert all(x.device == device for x in (output.data, output.sorted_indices, final, padded, *gradients))


def test_packing_under_transforms():
    def build(nn):
        module = nn.LSTM(3, 4, bidirectional=True)
        module.register_forward_pre_hook(lambda _, args: (rnn.pack_padded_sequence(*args, [2, 3], False, False),))
        module.register_forward_hook(lambda _, args, output: rnn.pad_packed_sequence(output[0]))
        return module

    check_transforms(layer(build, (3, 2, 3)))


@pytest.mark.parametrize(
    "call",
    [
        lambda rnn, xs: rnn.pad_sequence(xs),
        lambda rnn, xs: rnn.pad_sequence([*xs, xs[0][:0]], True, -2.5, "left"),
        lambda rnn, xs: rnn.pad_sequence([x[:0] for x in xs]),
        lambda rnn, xs: rnn.pad_sequence([x[:, 0] > 3 for x in xs]),
        lambda rnn, xs: rnn.pad_sequence(xs[1]),
        lambda rnn, xs: rnn.unpad_sequence(
            rnn.pad_sequence(xs), rnn.pad_packed_sequence(rnn.pack_sequence(xs, False))[1]
        ),
        lambda rnn, xs: rnn.pack_sequence(xs[1:]).float(),
        lambda rnn, xs: rnn.pack_sequence(xs, enforce_sorted=False).to("cpu").half().long().double().cpu(),
        lambda rnn, xs: rnn.unpack_sequence(rnn.pack_sequence(xs, enforce_sorted=False).to(xs[0] > 1)),
        lambda rnn, xs: rnn.PackedSequence(*rnn.pack_sequence(xs, enforce_sorted=False)[:3]),
    ],
)
def test_padding_and_packing(call):
    arrays = [np.arange(2 * n).reshape(n, 2) + n for n in (2, 4, 1)]
    found, expected = (call(each.nn.utils.rnn, list(map(each.asarray, arrays))) for each in (arrayx, torch))
    assert_close(found, expected, 0)
    assert_close(pickle.loads(pickle.dumps(found)), expected, 0)


@pytest.mark.parametrize("name", sorted(set(rnn.__all__) - {"PackedSequence"}))
def test_signatures_of_the_tools(name):
    assert_same_signature(getattr(rnn, name), getattr(torch.nn.utils.rnn, name))


@pytest.mark.parametrize(
    "call",
    [
        lambda nn, ones: nn.RNN(2, 0),
        lambda nn, ones: nn.RNN(2.0, 2),
        lambda nn, ones: nn.RNN(2, 2, nonlinearity="elu"),
        lambda nn, ones: nn.GRU(2, 2, 2, 1),
        lambda nn, ones: nn.GRU(2, 2, 2, dropout=True),
        lambda nn, ones: nn.GRU(2, 2, dropout=0.5),
        lambda nn, ones: nn.GRU(2, 2, proj_size=1),
        lambda nn, ones: nn.LSTM(2, 2, proj_size=2),
        lambda nn, ones: nn.LSTM(2, 2)(ones(2)),
        lambda nn, ones: nn.LSTM(2, 2)(ones((2, 3))),
        lambda nn, ones: nn.LSTM(2, 2)(ones((0, 1, 2))),
        lambda nn, ones: nn.LSTM(2, 2)(ones((1, 2)), (ones((1, 2)), ones((1, 3)))),
        lambda nn, ones: nn.GRU(2, 2)(ones((1, 2)), ones((1, 1, 2))),
        lambda nn, ones: nn.RNN(2, 2)(ones((1, 3, 2)), ones((1, 1, 2))),
        lambda nn, ones: nn.RNN(2, 2)(nn.utils.rnn.pack_sequence([ones(2)])),
        lambda nn, ones: nn.RNNCell(2, 2, nonlinearity="elu")(ones(2)),
        lambda nn, ones: nn.RNNCell(2, 2)(ones((3, 2)), ones((1, 2))),
        lambda nn, ones: nn.GRUCell(2, 2)(ones((1, 2)), ones((1, 1, 2))),
        lambda nn, ones: nn.utils.rnn.pack_padded_sequence(ones((3, 2)), [1, 2]),
        lambda nn, ones: nn.utils.rnn.pack_padded_sequence(ones((3, 2)), [1, 0]),
        lambda nn, ones: nn.utils.rnn.pack_padded_sequence(ones((3, 2)), [1]),
        lambda nn, ones: nn.utils.rnn.pad_packed_sequence(nn.utils.rnn.pack_sequence([ones(2)]), total_length=1),
        lambda nn, ones: nn.utils.rnn.pad_sequence([]),
        lambda nn, ones: nn.utils.rnn.pad_sequence([ones(2)], padding_side="both"),
    ],
)
def test_refuses_as_pytorch_does(call):
    assert_same_refusal(call)


def test_refuses_what_pytorch_misreads():
    with pytest.raises(RuntimeError, match="from 1 to 3"):
        rnn.pack_padded_sequence(arrayx.ones((3, 2)), [5, 1])
    with pytest.raises(TypeError, match="a pair of arrays"):
        nn.LSTM(2, 2)(arrayx.ones((1, 2)), arrayx.ones((2, 1, 2)))
