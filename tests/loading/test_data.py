"""Data sets, samplers, collation and the loader without workers, against PyTorch."""

import collections
import copy
import inspect
import itertools
import pickle
import types

import numpy as np
import pytest
from against_torch import torch

import arrayx as xp
from arrayx import data
from arrayx.random import default_rng

OURS, THEIRS = (data, xp.asarray), (torch.utils.data, lambda x: torch.as_tensor(np.asarray(x)))
FIVE = list(range(5))
Pair = collections.namedtuple("Pair", "x y")


def described(value):
    """Return the types, dtypes and values of a structure, in terms that are the same for both libraries."""
    if isinstance(value, xp.Array | torch.Tensor):
        return str(value.dtype).rpartition(".")[2], tuple(value.shape), value.tolist()
    if isinstance(value, collections.abc.Mapping):
        return type(value), [(key, described(entry)) for key, entry in value.items()]
    if isinstance(value, collections.abc.Sequence) and not isinstance(value, str | bytes):
        return type(value), [described(entry) for entry in value]
    return repr(value)


def stream(d, count=5):
    methods = {"__iter__": lambda self: iter(range(count)), "__len__": lambda self: count}
    return type("Stream", (d.IterableDataset,), methods)()


def rows(d, array):
    return d.TensorDataset(array(np.arange(14, dtype=np.float32).reshape(2, 7).T), array(range(7)))


def batches(loader):
    return len(loader), loader.batch_size, loader.drop_last, loader.prefetch_factor, list(loader)


@pytest.mark.parametrize("name", data.__all__)
def test_arguments_are_pytorchs(name):
    def arguments(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind, None if p.name == "generator" else p.default) for p in found]

    assert arguments(data) == arguments(torch.utils.data)


ITEMS = [
    lambda a, i: a([[i, 2.5]]),
    lambda a, i: a(i),
    lambda a, i: np.full((2, 3), i, np.float32),
    lambda a, i: np.zeros((0, 2), np.uint8),
    lambda a, i: [np.float16(i), np.float64(i), np.int32(i), np.bool_(i), np.str_(i), np.array(i)],
    lambda a, i: (i, i / 3, i > 0, str(i), b"b"),
    lambda a, i: {"x": a([i]), "more": {"names": [str(i), "z"], "name": "n", "pair": Pair(i, (0.5, ()))}},
    lambda a, i: collections.OrderedDict(b=i, a=np.ones(1)),
    lambda a, i: collections.defaultdict(list, a=i),
    lambda a, i: collections.UserDict(a=i),
    lambda a, i: types.MappingProxyType({"a": i}),
    lambda a, i: collections.deque([i, np.ones(2)]),
    lambda a, i: range(i, i + 2),
    lambda a, i: [0.5, 1, True][i],
    lambda a, i: [True, 2, 3][i],
]


@pytest.mark.parametrize("item", ITEMS)
def test_collation_and_conversion_match(item):
    def results(d, array):
        return d.default_collate([item(array, i) for i in range(3)]), d.default_convert(item(array, 1))

    assert described(results(*OURS)) == described(results(*THEIRS))


RESULTS = [
    lambda d, a: batches(d.DataLoader(rows(d, a))),
    lambda d, a: batches(d.DataLoader(rows(d, a), 3)),
    lambda d, a: len(iter(d.DataLoader(FIVE, 2))),
    lambda d, a: batches(d.DataLoader(rows(d, a), 3, drop_last=True)),
    lambda d, a: batches(d.DataLoader(rows(d, a), 9, drop_last=True)),
    lambda d, a: batches(d.DataLoader(rows(d, a), None)),
    lambda d, a: batches(d.DataLoader(rows(d, a), None, sampler=[[0, 2], slice(3)])),
    lambda d, a: batches(d.DataLoader(rows(d, a), 2, sampler=[6, -1, 0])),
    lambda d, a: batches(d.DataLoader(rows(d, a), 2, sampler=np.array([6, 1, 0]))),
    lambda d, a: batches(d.DataLoader(rows(d, a), batch_sampler=[[1], (2, 2), a([3, 4]), [slice(2)], [True, True]])),
    lambda d, a: batches(d.DataLoader(rows(d, a), 4, collate_fn=tuple)),
    lambda d, a: batches(d.DataLoader(d.Subset(d.Subset(rows(d, a), a([6, 4, 2, 0])), [3, -4, 1]), 2)),
    lambda d, a: batches(d.DataLoader(rows(d, a) + d.Subset(rows(d, a), range(2)), 4)),
    lambda d, a: batches(d.DataLoader(a([[1, 2], [3, 4], [5, 6]]), 2)),
    lambda d, a: batches(d.DataLoader([], 2)),
    lambda d, a: batches(d.DataLoader(stream(d), 2)),
    lambda d, a: batches(d.DataLoader(stream(d) + stream(d, 2), 3, drop_last=True)),
    lambda d, a: batches(d.DataLoader(stream(d), None, collate_fn=str)),
    lambda d, a: [d.Subset(rows(d, a), [3, 1, 2])[index] for index in (-1, slice(2), [0, 2])],
    lambda d, a: [d.ConcatDataset([[], FIVE, [], "ab"])[index] for index in range(-7, 7)],
    lambda d, a: d.ConcatDataset(iter([FIVE, [], FIVE])).cumulative_sizes,
    lambda d, a: [len(part) for split in ([0.5, 0.3, 0.2], [4, 0, 13]) for part in d.random_split(range(17), split)],
    lambda d, a: [list(d.BatchSampler(d.SequentialSampler(FIVE), 2, drop)) for drop in (False, True)],
    lambda d, a: list(d.WeightedRandomSampler([0, 1e-30, 1], 3, replacement=False)),
]


@pytest.mark.parametrize("result", RESULTS)
def test_lengths_and_batches_match(result):
    assert described(result(*OURS)) == described(result(*THEIRS))


BAD_OPTIONS = [
    *({"batch_size": size} for size in (0, True, 2.0)),
    *({name: -1} for name in ("num_workers", "timeout")),
    *({"batch_sampler": [[0]], **other} for other in ({"batch_size": 2}, {"shuffle": True}, {"sampler": []})),
    *({"num_workers": 1, "prefetch_factor": factor} for factor in (0, -1)),
    *({"num_workers": 1, "multiprocessing_context": context} for context in ("knife", 3)),
    {"batch_sampler": [[0]], "drop_last": True},
    {"batch_size": None, "drop_last": True},
    {"drop_last": 1},
    {"sampler": FIVE, "shuffle": True},
    {"timeout": 1},
    {"prefetch_factor": 2},
    {"persistent_workers": True},
    {"multiprocessing_context": "fork"},
    {"generator": 0},
]
REFUSALS = [
    *(lambda d, a, options=options: list(d.DataLoader(FIVE, **options)) for options in BAD_OPTIONS),
    lambda d, a: d.DataLoader(stream(d), shuffle=True),
    lambda d, a: d.DataLoader(stream(d), sampler=FIVE),
    lambda d, a: d.DataLoader(stream(d), batch_sampler=[FIVE]),
    lambda d, a: d.DataLoader([], shuffle=True),
    lambda d, a: setattr(d.DataLoader(FIVE), "batch_size", 2),
    lambda d, a: len(d.DataLoader(FIVE, sampler=iter(FIVE))),
    lambda d, a: list(d.DataLoader(rows(d, a), sampler=[7])),
    lambda d, a: list(d.DataLoader(rows(d, a), batch_sampler=[[]])),
    lambda d, a: pickle.dumps(iter(d.DataLoader(FIVE))),
    lambda d, a: d.default_collate([None]),
    lambda d, a: d.default_collate([1j]),
    lambda d, a: d.default_collate([np.array(["a"])]),
    lambda d, a: d.default_collate([[1], [1, 2]]),
    lambda d, a: d.default_collate([a([1]), a([1, 2])]),
    lambda d, a: d.default_collate([np.ones(1), np.ones(2)]),
    lambda d, a: d.default_collate([{"a": 1}, {"b": 1}]),
    lambda d, a: d.Dataset()[0],
    lambda d, a: d.IterableDataset(),
    lambda d, a: iter(d.Sampler()),
    lambda d, a: d.TensorDataset(a([1]), a([1, 2])),
    lambda d, a: d.TensorDataset(a(1)),
    lambda d, a: d.ConcatDataset([]),
    lambda d, a: rows(d, a) + stream(d),
    lambda d, a: list(stream(d) + rows(d, a)),
    lambda d, a: d.ConcatDataset([FIVE])[5],
    lambda d, a: d.ConcatDataset([FIVE])[-6],
    *(lambda d, a, split=split: d.random_split(FIVE, split) for split in ([2, 2], [1.5, -0.5], [0.5, 0.4], [2.0, 3.0])),
    lambda d, a: d.RandomSampler(FIVE, replacement=1),
    lambda d, a: d.RandomSampler(FIVE, num_samples=0),
    lambda d, a: d.WeightedRandomSampler([[1]], 1),
    lambda d, a: d.WeightedRandomSampler([1], 1, replacement=1),
    lambda d, a: list(d.WeightedRandomSampler([1, 1], 3, replacement=False)),
    *(lambda d, a, w=w: list(d.WeightedRandomSampler(w, 1)) for w in ([1, -1], [0, 0], [1, xp.nan], [xp.inf], [])),
]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # PyTorch's half-made iterators
@pytest.mark.parametrize("call", REFUSALS)
def test_refusals_match(call):
    def refusal(library):
        try:
            call(*library)
        except Exception as exception:
            return type(exception)
        pytest.fail("it was accepted")

    assert refusal(OURS) is refusal(THEIRS)


def test_ragged_items_are_named():
    with pytest.raises(RuntimeError, match=r"item 0 has shape \(1,\) and item 2 has shape \(2,\).*collate_fn"):
        data.default_collate([xp.ones(1), xp.ones(1), xp.ones(2)])


def test_collation_keeps_dtypes_gradients_and_items():
    class Wrapper(collections.abc.MutableMapping):
        def __init__(self):
            self.entries = {"a": 1}

        __getitem__, __setitem__ = lambda self, key: self.entries[key], lambda self, *e: self.entries.__setitem__(*e)
        __iter__, __len__, __delitem__ = lambda self: iter(self.entries), lambda self: 1, None

    item = Wrapper()
    assert data.default_collate([item, item])["a"].tolist() == [1, 1]
    assert type(item["a"]) is int
    xp.set_default_dtype(xp.float32)
    assert data.default_collate([0.1]).tolist() == [0.1]
    assert data.default_collate([torch.ones(2)] * 3).shape == (3, 2)
    assert xp.grad(lambda x: xp.sum(data.default_collate([x, 2 * x])))(1.0) == 3


def test_splits_share_no_item_and_follow_the_seed():
    first, again, other = (data.random_split(range(20), [0.7, 0.3], default_rng(seed)) for seed in (0, 0, 1))
    assert sorted([*first[0], *first[1]]) == list(range(20))
    assert first[0].indices == again[0].indices != other[0].indices
    assert [len(part) for part in data.random_split(range(10), [0.2, 0.4, 0.3, 0.1])] == [2, 4, 3, 1]
    with pytest.warns(UserWarning, match="empty"):
        data.random_split(FIVE, [0.99, 0.01])
    with pytest.raises(ValueError, match="counts"):
        data.random_split(FIVE, [6, -1])


def test_a_chain_over_an_iterator_keeps_its_items():
    assert list(data.ChainDataset(stream(data, count) for count in (1, 2))) == [0, 0, 1]


SAMPLERS = [
    (lambda g: data.RandomSampler(range(30), generator=g), [1 / 30] * 30, 0),
    (lambda g: data.RandomSampler(range(4), num_samples=42, generator=g), [0.25] * 4, 0.02),
    (lambda g: data.RandomSampler(range(4), True, 20_000, g), [0.25] * 4, 0.02),
    (lambda g: data.SubsetRandomSampler(xp.arange(1, 21), g), [0] + [0.05] * 20, 0),
    (lambda g: data.SubsetRandomSampler(list(np.arange(20)), g), [0.05] * 20, 0),
    (lambda g: data.WeightedRandomSampler([5e307, 0, 1.5e308], 20_000, generator=g), [0.25, 0, 0.75], 0.02),
    (lambda g: data.WeightedRandomSampler(np.arange(21), 20, False, g), [0] + [0.05] * 20, 0),
]


@pytest.mark.parametrize(("make", "shares", "tolerance"), SAMPLERS)
def test_random_samplers(make, shares, tolerance):
    sampler = make(default_rng(0))
    first, second = list(sampler), list(sampler)
    assert len(first) == len(sampler)
    assert set(map(type, first)) == {int}
    assert first != second
    np.testing.assert_allclose(np.bincount(first) / len(first), shares, atol=tolerance)
    xp.random.seed(0)
    sampler = make(None)
    with xp.default_device("meta"):
        indices = iter(sampler)
        xp.random.random()
        assert list(indices) == first


def test_a_very_long_pass_is_drawn_lazily():
    for sampler in data.RandomSampler(FIVE, num_samples=10**15), data.WeightedRandomSampler([1, 2], 10**15):
        assert len(list(itertools.islice(sampler, 12))) == 12


@pytest.mark.parametrize("device", ["cpu", "cpu:1", "meta"])
@pytest.mark.parametrize("indices", [[5, 0, -1, 3], np.array([5, 0, 6]), list(np.arange(3)), xp.arange(4), range(7)])
def test_rows_are_gathered_as_they_would_be_collated(device, indices, monkeypatch):
    x = xp.reshape(xp.arange(42, dtype=xp.bfloat16, device=device), (2, 3, 7)).transpose(2, 1, 0)
    dataset = data.Subset(data.TensorDataset(x, np.arange(7) > 2, xp.broadcast_to(xp.ones(2), (7, 2))), indices)
    expected = data.default_collate([dataset[i] for i in range(3)])
    monkeypatch.setattr(xp.ops, "stack", None)
    batch = next(iter(data.DataLoader(dataset, 3)))
    assert type(batch) is list
    for ours, theirs in zip(batch, expected, strict=True):
        assert (ours.shape, ours.dtype, ours.device) == (theirs.shape, theirs.dtype, theirs.device)
        assert xp.ops.is_contiguous(ours) == xp.ops.is_contiguous(theirs)
        assert ours.device == "meta" or ours.tolist() == theirs.tolist()
        ours[...] = False
    assert dataset.dataset.tensors[1].tolist() == [False] * 3 + [True] * 4


def test_gathered_rows_are_differentiable():
    x = xp.ones(3).requires_grad_()
    xp.sum(next(iter(data.DataLoader(data.TensorDataset(x), batch_sampler=[[2, 0, 2]])))[0]).backward()
    assert x.grad.tolist() == [1, 0, 2]


@pytest.mark.parametrize("method", ["__getitem__", "__getitems__"])
@pytest.mark.parametrize("base", [data.TensorDataset, data.Subset])
def test_a_subclass_is_not_passed_over(base, method):
    kind = type("Custom", (base,), {method: lambda self, at: 9 if method == "__getitem__" else [9] * len(at)})
    dataset = kind(xp.arange(3)) if base is data.TensorDataset else kind(rows(*OURS), range(3))
    for each in dataset, data.Subset(dataset, [2, 1, 0]):
        assert [batch.tolist() for batch in data.DataLoader(each, 2)] == [[9, 9], [9]]


def test_a_copied_loader_gives_the_same_epochs():
    loader = data.DataLoader(rows(*OURS), 2, shuffle=True, generator=default_rng(0), pin_memory=True)
    assert b"arrayx.data._" not in pickle.dumps(loader)
    copies = copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))
    assert described(list(copies[0])) == described(list(copies[1])) == described(list(loader))
