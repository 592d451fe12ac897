"""The headers that pip alone gives, against NumPy and PyTorch. Those in headers/ need AMD's."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import softwave
from softwave.errors import SetupError
from softwave.native import BUILT_DIRECTORY
from softwave.toolchain.sdk.headers import write_headers

VALUES = np.random.default_rng(7).integers(-1000, 1000, 32, np.int32)


@pytest.fixture(scope="module")
def run(backend):
    """Launches a kernel on copies of the arrays, and returns them as it left them."""
    device = softwave.Device("gfx1151", backend=backend)
    module = device.compile(Path(__file__).with_name("rocm7.hip"))

    def launch(name, *arguments, blocks=1):
        copies = [
            device.array(each) if isinstance(each, np.ndarray) else each for each in arguments
        ]
        module[name][blocks, 32](*copies)
        return [each.numpy() for each in copies if isinstance(each, softwave.Array)]

    return launch


def bits(flags):
    return sum(1 << rank for rank, flag in enumerate(flags) if flag)


def test_wave_reductions(run):
    sums, least, parity, shifted = run("reductions", VALUES, np.zeros((4, 32), np.int32))[1]
    columns = VALUES.reshape(16, 2)
    assert list(sums) == [VALUES.sum()] * 32
    assert list(least) == [*columns.min(0)] * 16
    assert list(parity) == [np.bitwise_xor.reduce(VALUES)] * 32
    assert list(shifted) == [*VALUES[1:], VALUES[-1]]


def test_group_votes_and_partitions(run):
    found = run("groups", VALUES, np.zeros((4, 32), np.int32))[1]
    for lane, value in enumerate(VALUES):
        tile = VALUES[lane & ~7 :][:8]
        same_side = (tile < 0) == (value < 0)
        votes = [bits(tile < 0), bits(tile & 3 == value & 3)]
        ranks = [same_side.sum(), same_side[: lane % 8].sum()]
        assert list(found[:, lane]) == [*votes, *ranks]


def test_a_shuffle_takes_a_value_that_only_the_source_lane_has_set(run):
    counter, tickets = run("broadcast", np.array([5], np.int32), np.zeros(32, np.int32))
    assert (list(counter), list(tickets)) == ([6], [5] * 32)


def test_integer_intrinsics(run):
    values = VALUES * 2_000_001
    _, found, cells = run("integers", values, np.zeros((5, 32), int), np.arange(32, dtype="u2"))
    sums = [each + each[::-1] for each in (values.astype(int), values.view("u4").astype(int))]
    averages = [(total + half) >> 1 for total in sums for half in (0, 1)]
    lowest_bits = [(int(each) & -int(each)).bit_length() - 1 for each in values & 6]
    np.testing.assert_array_equal(found, [*averages, lowest_bits])
    assert list(cells) == [0, 1, 2, 1000, *range(4, 32)]


def test_half_arithmetic_on_the_host(run_hip):
    program = """
        #include <hip/hip_runtime.h>
        #include <hip/hip_fp16.h>
        int main(int one, char**) {
          __half a = one + 0.5f, b = -a * a;
          b += __hmax(a, __habs(b)) / HIPRT_ONE_FP16 + a;
          printf("%g %x %d", float(b), __half_as_ushort(a), a < b || __hisnan(b));
        }
    """
    assert run_hip(program).stdout == "1.5 3e00 0"


def test_half_and_bfloat_atomics(run):
    evens, odds = sum(range(0, 32, 2)), sum(range(1, 32, 2))
    assert list(run("narrow_floats", np.zeros(32, np.float32))[0][:4]) == [evens, odds, odds, evens]


@pytest.mark.parametrize(
    ("number", "name"), list(enumerate(["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"]))
)
def test_fp8_agrees_with_pytorch(run, number, name):
    torch = pytest.importorskip("torch")
    kind = getattr(torch, f"float8_{name}")
    table = torch.arange(256, dtype=torch.uint8).view(kind).float().numpy()
    finite = np.where(np.isfinite(table), table, 0)
    ties = (finite + np.roll(finite, 1)) / 2
    values = np.concatenate([finite, ties, ties * 1.001, ties * 0.999, finite * 3])
    arrays = (values, np.zeros(values.size, np.uint8), np.zeros_like(values))
    _, codes, decoded = run("fp8", number, *arrays, blocks=values.size // 32)
    np.testing.assert_array_equal(decoded[:256], table)
    saturated = torch.tensor(values).clamp(finite.min(), finite.max())
    np.testing.assert_array_equal(codes, saturated.to(kind).view(torch.uint8).numpy())


def test_fp8_types(run):
    given = np.array([[1.07, -17, 1e6, 0], [1.2, -9, 1e6, 0], [1.2, -13, -5.6, 0]], np.float32)
    expected = [[1.125, -16, 448, 0], [1.25, -8, 57344, 0], [1.25, -12, -5, 0]]
    assert run("fp8_types", given)[0].tolist() == expected


@pytest.mark.parametrize(
    ("header", "old", "new"),
    [
        ("hip_runtime_api.h", "CompatibleEnd = 9999", "CompatibleEnd = 9998"),  # only context
        ("hip_runtime_api.h", "hipJitOption** jitOptions", "void** jitOptions"),
        ("amd_detail/amd_warp_functions.h", "/*", "\n/*"),
    ],
)
def test_a_patch_that_does_not_fit_stops_the_build(tmp_path, header, old, new):
    path = shutil.copytree(BUILT_DIRECTORY / ".original", tmp_path / "in") / "hip" / header
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(SetupError, match="does not apply"):
        write_headers(tmp_path / "in", tmp_path / "out")
