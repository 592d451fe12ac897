"""Arguments, launch shapes, streams and faults."""

import ctypes
import re

import numpy as np
import pytest

import softwave

LINE = np.dtype([("slope", "f4"), ("offset", "i2"), ("scale", "f8")], align=True)


class Line(ctypes.Structure):
    _fields_ = (("slope", ctypes.c_float), ("offset", ctypes.c_short), ("scale", ctypes.c_double))


def test_scale(device, module):
    x = np.random.default_rng(1).random(1000, np.float32)
    y = device.array(x)
    module["scale"][4, 256](y, 2.0, 999)
    assert y.numpy().tolist() == [*(2 * x[:-1]), x[-1]]


def test_numbers_take_their_parameter_s_type(device, module):
    out = device.zeros(7, float)
    module["scalars"][1, 1](out, True, -5, 65535, -(2**40), 0.1, 1 + 3 / 256, 3)
    assert out.numpy().tolist() == [1, -5, 65535, -(2**40), float(np.float16(0.1)), 1 + 4 / 256, 3]


@pytest.mark.parametrize(
    ("count", "factor"),
    [(-3, 0.5), (np.int32(-3), np.float32(0.5)), (np.int64(-3), np.float64(0.5))],
)
def test_python_and_numpy_numbers(device, module, count, factor):
    out, y = device.zeros(1, float), device.array([4, 4], np.float32)
    module["product"][1, 1](out, count, factor, 10)
    module["scale"][1, 2](y, factor, count + 4)
    assert (out.numpy()[0], y.numpy().tolist()) == (8.5, [2, 4])


def test_the_bits_of_a_float16_do_not_pass_for_a_bfloat16(device, module):
    out, three = device.zeros(1, float), device.array([0x4040], np.uint16)
    module["widen"][1, 1](out, three, np.float16(1.5))
    assert out.numpy()[0] == 4.5
    with pytest.raises(softwave.LaunchError, match="bfloat16, as uint16, not an array of float16"):
        module["widen"][1, 1](out, device.array([3], np.float16), 1.5)


def test_types_of_an_extern_c_kernel_are_known(device, module):
    with pytest.raises(softwave.LaunchError, match=r"product: argument 1 .* array of float64"):
        module["product"][1, 1](device.zeros(2, np.float32), 1, 1.0, 0)
    with pytest.raises(softwave.LaunchError, match=r"\(int const count\) needs an integer"):
        module["product"][1, 1](None, 1.0, 1.0, 0)


@pytest.mark.parametrize("line", [np.array((2, -1, 0.5), LINE), Line(2, -1, 0.5)])
def test_structure_by_value(device, module, line):
    out = device.zeros(1, float)
    module["evaluate"][1, 1](out, line, 4)
    assert out.numpy()[0] == 3.5


def test_raw_address_and_null(device, module):
    y = device.array([1, 1], np.float32)
    module["scale"][1, 1](y.address + 4, 2, 1)
    module["scale"][1, 1](None, 2, 0)
    assert y.numpy().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda y: (y, 2), "it takes 3 arguments (float* y, float factor, int n), but was given 2"),
        (lambda y: (y.numpy(), 2, 1), "argument 1 (float* y) is a host ndarray"),
        (lambda y: (y.view("i4"), 2, 1), "argument 1 (float* y) needs an array of float32"),
        (lambda y: (2, y, 1), "argument 1 (float* y) needs a device array"),
        (lambda y: (y, y, 1), "argument 2 (float factor) needs a number"),
        (lambda y: (y, "2", 1), "argument 2 (float factor) needs a number"),
        (lambda y: (y, 1e60, 1), "argument 2 (float factor) cannot hold 1e+60"),
        (lambda y: (y, 2, 1.5), "argument 3 (int n) needs an integer, not 1.5"),
        (lambda y: (y, 2, np.float32(1)), "argument 3 (int n) needs an integer"),
        (lambda y: (y, 2, 2**31), "argument 3 (int n) cannot hold 2147483648"),
        (lambda y: (y, 2, np.int64(2**31)), "argument 3 (int n) cannot hold 2147483648"),
        (lambda y: (y, 2, b"\0"), "argument 3 (int n) has 4 bytes, but the bytes given has 1"),
        (
            lambda y: (softwave.Device("gfx942").empty(1), 2, 1),
            "argument 1 (float* y) is an array of another",
        ),
    ],
)
def test_wrong_argument_names_kernel_and_argument(device, module, arguments, message):
    expected = re.escape(f"cannot launch scale(float*, float, int): {message}")
    with pytest.raises(softwave.LaunchError, match=expected):
        module["scale"][1, 1](*arguments(device.zeros(1)))


@pytest.mark.parametrize(
    ("configuration", "message"),
    [
        (4, "write kernel[grid, block](arguments)"),
        ((1, 2048), "a block of 2048x1x1 threads"),
        ((0, 32), "a grid of 0 blocks"),
        ((1.0, 32), "the grid must be one to three integers, not 1.0"),
        ((1, (1, 1, 1, 1)), "the block must be one to three integers"),
        ((1, 32, 65537), "65537 of dynamic shared memory"),
        ((1, 32, 0, 0), "0 is not a stream"),
    ],
)
def test_wrong_configuration(module, configuration, message):
    with pytest.raises(softwave.LaunchError, match=f"cannot launch scale.*{re.escape(message)}"):
        module["scale"][configuration](None, 1, 0)


def test_three_dimensions(device, module):
    out = device.zeros((4, 6, 10), np.int32)
    module["coordinates"][(2, 3, 1), (np.int64(5), 2, 4)](out)
    z, y, x = np.indices(out.shape)
    assert (out.numpy() == 100 * z + 10 * y + x).all()


def test_dynamic_lds(device, module):
    values = device.array(range(100), np.int32)
    module["reverse"][1, 100, 400](values)
    assert values.numpy().tolist() == list(range(99, -1, -1))


def test_cooperative_launch(device, module):
    kernel, seen = module["count_blocks"].cooperative, device.zeros(5, np.int32)
    kernel[5, 64](seen, device.zeros(1, np.int32))
    assert seen.numpy().tolist() == [5] * 5
    with pytest.raises(softwave.LaunchError, match="cooperative grid"):
        kernel[kernel.max_cooperative_blocks(64) + 1, 64](None, None)


def test_stream_waits_for_an_event(device, module):
    flag, y = device.zeros(1, np.int32, pinned=True), device.array([1], np.float32, pinned=True)
    host_flag, host_y = np.from_dlpack(flag), np.from_dlpack(y)
    module["scale"][1, 1](y, 1, 1)  # a card loads code only between kernels
    first, second, start = device.stream(), device.stream(), device.record()
    module["wait_for"][1, 1, 0, first](flag)
    second.wait(first.record())
    module["scale"][1, 1, 0, second](y, 2, 1)
    end, before = second.record(), host_y[0]
    host_flag[0] = 1
    second.synchronize()
    assert (before, host_y[0]) == (1, 2)
    assert end.seconds_since(start) > 0


def test_printf_goes_to_python_s_stdout(device, module, capsys):
    module["greet"][1, 2](7)
    device.synchronize()
    assert capsys.readouterr().out == "hello 7\n" * 2


def test_fault_is_raised_once_and_the_device_goes_on(device, module, on_cpu):
    y = device.array([1], np.float32)
    module["scale"][1, 1](None, 2, 1)
    module["scale"][1, 1](y, 100, 1)
    with pytest.raises(softwave.MemoryFault, match=r"scale\(.*kernels.hip:17.*null pointer"):
        y.numpy()
    module["scale"][1, 1](y, 3, 1)
    assert y.numpy()[0] == 3


def test_failed_assertion(device, module, capsys, on_cpu):
    module["expect_positive"][1, 1](-1)
    with pytest.raises(softwave.KernelTrap, match="expect_positive"):
        device.synchronize()
    assert "number > 0" in capsys.readouterr().err


def test_stack_size(device, module, monkeypatch, on_cpu):
    out = device.zeros(1, np.int32)
    module["recurse"][1, 1](out, 100)
    with pytest.raises(softwave.StackOverflow, match=r"Device\.stack_bytes"):
        device.synchronize()
    monkeypatch.setattr(device, "stack_bytes", 32768)
    module["recurse"][1, 1](out, 100)
    assert out.numpy()[0] == 100


@pytest.mark.parametrize("grid", [(1, 65537, 1), (1, 1, 65537)])
def test_gfx12_refuses_a_grid_whose_ids_would_wrap(grid):
    """As ROCm's ihipLaunchKernel does."""
    source = "__global__ void count(int *seen) { atomicAdd(seen + blockIdx.y + blockIdx.z, 1); }"
    gpu = softwave.Device("gfx1201", backend="cpu")
    kernel, seen = gpu.compile(source)["count"], gpu.zeros(65537, "int32")
    with pytest.raises(softwave.LaunchError, match="allows 65536 there"):
        kernel[grid, 1](seen)
    kernel[tuple(min(each, 65536) for each in grid), 1](seen)
    assert seen.numpy().tolist() == [1] * 65536 + [0]
