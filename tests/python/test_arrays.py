"""Device arrays, and their exchange with NumPy and through DLPack."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import softwave

RECORDS = np.array([(1, 2.5), (3, -4.5)], [("count", "i2"), ("value", "f8")])


@pytest.mark.parametrize(
    "values",
    [
        np.arange(24, dtype=np.float16).reshape(2, 3, 4),
        np.arange(24).reshape(4, 6)[::-2, 1::2],
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        np.array(2 + 3j),
        np.empty((0, 5), np.int8),
        np.array([True, False]),
        RECORDS,
    ],
    ids=lambda values: f"{values.dtype.name}{values.shape}",
)
def test_round_trip(device, values):
    array = device.array(values)
    assert (array.shape, array.dtype, array.nbytes) == (values.shape, values.dtype, values.nbytes)
    assert_array_equal(array.numpy(), values, strict=True)
    assert_array_equal(np.asarray(array), values, strict=True)


def test_other_sources(device):
    assert device.array([1, 2], np.float32).numpy().tobytes() == b"\0\0\x80\x3f\0\0\0\x40"
    assert device.array(b"ab").numpy().tolist() == [97, 98]
    assert device.array(np.array([1], ">i4")).numpy().tobytes() == b"\1\0\0\0"
    assert device.zeros((2, 2), int).numpy().tolist() == [[0, 0], [0, 0]]


def test_views_share_memory(device):
    array, expected = device.zeros((4, 3), np.int32), np.zeros((4, 3), np.int32)
    for each in (array, expected):
        each[1:3] = [1, 2, 3]
        each[-1][0] = 9
        each.reshape(-1)[1:2].view(np.uint8)[1] = 1
        each[1:] = each[:-1]
    assert_array_equal(array.numpy(), expected)
    assert [row.numpy().tolist() for row in array] == expected.tolist()


def test_copy_between_device_arrays(device):
    array = device.zeros(3, np.int64)
    array.set(device.array([1, 2, 3]))
    assert array.numpy().tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda d: d.empty(-1), ValueError, "negative"),
        (lambda d: d.empty(2.5), TypeError, "integer"),
        (lambda d: d.empty(1 << 40), softwave.OutOfMemoryError, "8060S has .* free"),
        (lambda d: d.array([{}]), TypeError, "numbers or records"),
        (lambda d: d.array("text"), TypeError, "numbers or records"),
        (lambda d: d.empty(4)[4], IndexError, "out of range"),
        (lambda d: d.empty(4)[::2], IndexError, "no step"),
        (lambda d: d.empty((4, 4))[1, 1], IndexError, "one integer or slice"),
        (lambda d: d.empty(4).set([1, 2]), ValueError, r"shape \(2,\) .* shape \(4,\)"),
        (lambda d: d.empty(4).reshape(3), ValueError, "reshape"),
        (lambda d: d.empty(3).view("f8"), ValueError, "12 bytes"),
        (lambda d: d.from_dlpack([1]), TypeError, "list has no __dlpack__"),
        (lambda d: d.from_dlpack(np.ones(4)[::2]), ValueError, "contiguous"),
        (lambda d: d.from_dlpack(np.frombuffer(bytes(8))), ValueError, "read-only"),
    ],
)
def test_mistakes_are_named(device, mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake(device)


def test_dropped_arrays_give_their_memory_back(device, on_cpu):
    for _ in range(20):  # 160 GiB in all, on a GPU of 64
        assert device.empty(8 << 30, np.uint8).address


def test_kernels_write_to_shared_numpy_memory(device, module):
    host = np.arange(100, dtype=np.float32)
    module["scale"][1, 64](device.from_dlpack(host[10:50]), 2, 40)
    device.synchronize()
    assert host.tolist() == [2 * i if 10 <= i < 50 else i for i in range(100)]


def test_export_waits_shares_and_outlives_the_array(device, module):
    array = device.array(np.ones((2, 4), np.float32), pinned=True)
    module["scale"][1, 8](array, 3, 8)
    row = np.from_dlpack(array[1])
    assert row.tolist() == [3] * 4
    array.set(5)
    del array
    gc.collect()
    device.synchronize()
    assert row.tolist() == [5] * 4


def test_export_of_a_copy(device):
    array = device.array([1, 2])
    copy = np.from_dlpack(array, copy=True)
    array.set(0)
    assert copy.tolist() == [1, 2]


def test_exchange_with_pytorch(device, module):
    torch = pytest.importorskip("torch")
    tensor = torch.arange(6.0).reshape(2, 3)
    copied, shared = device.array(tensor.T), device.from_dlpack(tensor)
    module["scale"][1, 6](shared, -1, 6)
    assert torch.from_dlpack(copied).tolist() == [[0, 3], [1, 4], [2, 5]]
    assert tensor.tolist() == [[0, -1, -2], [-3, -4, -5]]
    torch.from_dlpack(shared)[0, 0] = 7
    assert shared.numpy()[0, 0] == 7
    with pytest.raises(TypeError, match="bfloat16: view the tensor as integers"):
        device.array(tensor.bfloat16())
