"""Memory that is shared with another library. The stand-in runs streams late, so it shows a missing wait."""

import gc

import neighbour
import numpy as np
import pytest
from neighbour import STREAM, ByDLPack, ByInterface, Memory
from on_device import DEVICE, put

import arrayx as xp

each_protocol = pytest.mark.parametrize("View", [ByDLPack, ByInterface])


@each_protocol
@pytest.mark.parametrize(("start", "count", "step"), [(0, 9, 1), (1, 8, 1), (3, 3, 2), (7, 4, -2)])
def test_an_import_waits_for_its_producer_and_shares_its_memory(View, start, count, step):
    memory, want = Memory(range(9)), np.arange(9.0)
    x = xp.asarray(View(memory, start, count, step), copy=False)
    assert (x.device, x.tolist()) == (DEVICE, want[start::step][:count].tolist())
    x += 10
    want[start::step][:count] += 10
    xp.synchronize(DEVICE)
    assert neighbour.read(memory.address, 9) == want.tolist()


@each_protocol
@pytest.mark.parametrize("start", [0, 1, 2])
def test_large_imports_are_read_whatever_their_alignment(View, start):
    memory = Memory(np.arange(70_002))
    for _ in range(4):
        assert float(xp.sum(xp.asarray(View(memory, start, 70_000)) * 2)) == 2 * sum(range(start, start + 70_000))


@each_protocol
def test_two_imports_of_one_allocation_are_known_to_overlap(View):
    memory, want = Memory(np.ones(5000)), np.ones(5000)
    for _ in range(4):
        later, earlier = xp.asarray(View(memory, 1)), xp.asarray(View(memory, 0, 4999))
        later += earlier
        want[1:] += want[:-1].copy()
    assert xp.asarray(View(memory)).tolist() == want.tolist()


@each_protocol
def test_an_owner_is_kept_until_our_work_on_its_memory_is_done(View):
    def reuse():
        memory.start_writing(np.zeros(3))
        neighbour.finish()
        released.append(True)

    memory, released = Memory([1, 2, 3]), []
    part = xp.asarray(View(memory, on_release=reuse))[1:]
    gc.collect()
    assert not released
    doubled = part * 2
    del part
    assert (released, doubled.tolist()) == ([True], [4, 6])


@each_protocol
def test_a_gradient_does_not_see_later_writes_by_the_owner(View):
    memory, w = Memory([1, 2]), put([1.0, 1.0]).requires_grad_()
    loss = xp.sum(w * xp.asarray(View(memory)))
    xp.synchronize(DEVICE)
    memory.start_writing(np.zeros(2))
    neighbour.finish()
    loss.backward()
    assert w.grad.tolist() == [1, 2]


def test_an_export_makes_the_consumers_stream_wait_and_has_its_offset_in_the_address():
    x = xp.arange(6.0, device=DEVICE) * 2
    tensor = neighbour.tensor_in(capsule := x[2:].__dlpack__(stream=int(STREAM)))
    assert (tensor.type, tensor.id, tensor.byte_offset, neighbour.read(tensor.data, 4)) == (2, 0, 0, [4, 6, 8, 10])
    del capsule


@pytest.mark.parametrize("stream", [None, 1, 2, -1, np.int64(1)])
def test_the_standard_streams_are_accepted(stream):
    tensor = neighbour.tensor_in(capsule := (put([1.0]) + 1).__dlpack__(stream=stream))
    xp.synchronize(DEVICE)
    assert neighbour.read(tensor.data, 1) == [2]
    del capsule


@pytest.mark.parametrize("stream", [0, -2, 2**64, "1", 1.0, True])
def test_other_streams_are_refused(stream):
    with pytest.raises(ValueError, match="stream must be None or 1"):
        put([1.0]).__dlpack__(stream=stream)


def test_memory_that_was_lent_is_not_reused_under_a_consumers_work():
    tensor = neighbour.tensor_in(capsule := xp.full(777, 5.0, device=DEVICE).__dlpack__(stream=int(STREAM)))
    values = neighbour.start_reading(tensor.data, 777)
    del capsule
    others = [xp.zeros(777, device=DEVICE) for _ in range(20)]
    xp.synchronize(DEVICE)
    neighbour.finish()
    assert set(values) == {5} and len(others) == 20


def test_lending_in_a_loop_does_not_grow_the_pool_for_ever():
    xp.empty_cache()
    for _ in range(1000):
        xp.empty(64, device=DEVICE).__dlpack__()
    assert xp.memory_stats(DEVICE)["cached_bytes"] < 300 * 512


def test_the_interface_describes_a_view():
    x = xp.reshape(xp.arange(12.0, device=DEVICE), (3, 4))
    whole, part = x.__cuda_array_interface__, x[1:, ::2].__cuda_array_interface__
    assert whole | {"data": 0} == {
        "version": 3,
        "shape": (3, 4),
        "typestr": "<f8",
        "strides": None,
        "data": 0,
        "stream": 1,
    }
    assert (part["data"], part["shape"], part["strides"]) == ((whole["data"][0] + 32, False), (2, 2), (32, 16))
    neighbour.order(whole["stream"], STREAM)
    assert neighbour.read(part["data"][0], 2) == [4, 5]
    assert xp.broadcast_to(x, (3, 4)).__cuda_array_interface__["data"][1] is True
    assert x[:0].__cuda_array_interface__["data"][0] == 0


def test_only_a_plain_array_on_cuda_has_the_interface():
    assert not any(hasattr(x, "__cuda_array_interface__") for x in (xp.ones(1), put([1], xp.bfloat16)))
    with pytest.raises(BufferError, match="detach"):
        _ = put([1.0]).requires_grad_().__cuda_array_interface__


def test_managed_memory_and_lists_of_imports_stay_on_the_gpu():
    class Managed(ByInterface, ByDLPack):
        def __dlpack_device__(self):
            return 13, 0

    view = Managed(Memory([1, 2]))
    for x in (xp.asarray(view), xp.from_dlpack(view), xp.asarray([view, view])[1], xp.asarray(changed(typestr="=f8"))):
        assert (x.device, x.tolist()) == (DEVICE, [1, 2])


def changed(**changes):
    view = ByInterface(Memory([1, 2]))
    view.changes = changes
    return view


def test_an_interface_may_be_read_only_or_empty():
    view = changed()
    view.changes = {"data": (view.memory.address, True)}
    with pytest.raises(ValueError, match="read-only"):
        xp.asarray(view)[0] = 1
    assert xp.asarray(changed(shape=(0, 2), data=(0, False))).shape == (0, 2)


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"mask": object()}, TypeError, "has a mask"),
        ({"typestr": ">f8"}, TypeError, "no counterpart"),
        ({"stream": 0}, ValueError, "the stream 0"),
        ({"data": (4096, False)}, BufferError, "not all in the memory of 'cuda:0'"),
        ({"strides": (4,)}, BufferError, "not aligned"),
    ],
)
def test_an_interface_that_cannot_be_kept_is_refused(changes, kind, message):
    with pytest.raises(kind, match=message):
        xp.asarray(changed(**changes))
