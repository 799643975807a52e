"""What only a GPU can show: the exchange with the real PyTorch, CuPy and JAX, and arrays of 2^32 elements."""

import os

import pytest
from neighbour import on_a_gpu
from on_device import DEVICE

import arrayx as xp

pytestmark = on_a_gpu
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
SIZE = 1 << 26  # so that a missing wait would be seen


def peer(name):
    module = pytest.importorskip(name)
    if (name == "torch" and not module.cuda.is_available()) or (name == "jax" and module.default_backend() != "gpu"):
        pytest.skip(f"{name} is built without CUDA")
    return module


class ByInterface:
    def __init__(self, x):
        self.x, self.__cuda_array_interface__ = x, x.__cuda_array_interface__


def slowly_counted(x):
    for _ in range(100):
        x += 1
    return x


def test_pytorch_on_a_stream_of_its_own():
    torch = peer("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        t = slowly_counted(torch.zeros(SIZE, device="cuda"))
        x = xp.from_dlpack(t[3::2])
        assert (x.device, float(xp.min(x))) == (DEVICE, 100)
        back = torch.from_dlpack(slowly_counted(x)[1:])
        assert (back.min().item(), back.data_ptr(), t[:6].tolist()) == (
            200,
            t[5:].data_ptr(),
            [100] * 3 + [200, 100, 200],
        )


def test_pytorch_by_the_interface_and_in_every_dtype():
    torch = peer("torch")
    for name in ("bool", "uint8", "int64", "float16", "bfloat16", "float32", "complex128"):
        t = torch.arange(12, device="cuda").reshape(3, 4).to(getattr(torch, name)).T[1:]
        x = xp.asarray(t)
        assert (x.dtype.name, x.tolist(), torch.from_dlpack(x).tolist()) == (name, t.tolist(), t.tolist())
        if name != "bfloat16":
            assert (
                xp.asarray(ByInterface(t)).tolist()
                == torch.as_tensor(ByInterface(x), device="cuda").tolist()
                == t.tolist()
            )


def test_overlapping_views_of_a_tensor():
    t = peer("torch").arange(SIZE, device="cuda")
    xp.from_dlpack(t[1:])[...] = xp.from_dlpack(t[:-1])
    assert (t.diff()[1:] == 1).all() and t[:2].tolist() == [0, 0]


@pytest.mark.parametrize("by", [lambda x: x, ByInterface], ids=["dlpack", "interface"])
def test_cupy_on_a_stream_of_its_own(by):
    cupy = peer("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = xp.asarray(by(slowly_counted(cupy.zeros(SIZE, "f4"))[::-2]))
        assert (x.device, float(xp.min(x))) == (DEVICE, 100)
        back = (cupy.asarray if by is ByInterface else cupy.from_dlpack)(slowly_counted(x[1:] + 0))
        assert float(back.min()) == 200


def test_jax():
    jax = peer("jax")
    x = xp.from_dlpack(slowly_counted(jax.numpy.zeros(SIZE)))
    assert (x.device, float(jax.numpy.from_dlpack(slowly_counted(x + 0)).min())) == (DEVICE, 200)


def test_an_array_of_more_than_2_to_the_32_elements():
    size = 2**32 + 48
    try:
        x, spare = xp.zeros(size, dtype=xp.uint8, device=DEVICE), xp.empty((2, size), dtype=xp.uint8, device=DEVICE)
    except MemoryError:
        pytest.skip("needs 13 GB of memory")
    del spare
    x[-1], x[2**31] = 9, 4
    x += 1
    assert (int(xp.sum(x)), int(xp.argmax(x)), int(xp.max(x[::-1][1:]))) == (size + 13, size - 1, 5)
    assert x[xp.asarray([2**31, -1, 7], device=DEVICE)].tolist() == [5, 10, 1]
    columns = xp.reshape(x, (-1, 16))
    assert xp.max(columns, axis=0).tolist() == [5, *[1] * 14, 10] and int(columns.T.copy(order="C")[15, -1]) == 10
