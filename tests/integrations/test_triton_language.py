"""Parts of Triton's language whose machine code differs from what clang makes of HIP.

SOFTWAVE_GPU chooses the GPU.
"""

import pytest

from softwave.settings import Settings
from softwave.targets import selected_gpu

pytest.importorskip("triton")
pytest.importorskip("torch")

import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from triton.language.extra import libdevice

pytestmark = pytest.mark.usefixtures("triton_device")


@pytest.fixture
def target():
    return selected_gpu(Settings.from_environment()).target


@triton.jit
def tile_of(ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def convert(out, x):
    at = tl.arange(0, 256)
    tl.store(out + at, tl.load(x + at).to(out.dtype.element_ty))


@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16, torch.int64, torch.float64], ids=str)
def test_reductions_scans_and_sorting(dtype):
    @triton.jit
    def kernel(highest, where, running, ordered, x):
        at = tile_of(8, 32)
        tile = tl.load(x + at)
        tl.store(highest + tl.arange(0, 32), tl.max(tile, 0))
        tl.store(where + tl.arange(0, 8), tl.argmin(tile, 1))
        tl.store(running + at, tl.cumsum(tile, 0))
        tl.store(ordered + at, tl.sort(tile))

    x = torch.randint(-15, 16, (8, 32)).to(dtype)
    expected = [x.amax(0), x.argmin(1), x.cumsum(0, dtype=dtype), x.sort().values]
    results = list(map(torch.empty_like, expected))
    kernel[1,](*results, x, num_warps=2)
    assert_close(results, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "bfloat16", "float16"])
def test_narrow_floats_round_as_pytorch_s_do(name):
    x = torch.randn(256) * 2.0 ** torch.randint(-12, 6, (256,))
    narrow, wide = torch.empty(256, dtype=getattr(torch, name)), torch.empty(256)
    convert[1,](narrow, x)
    convert[1,](wide, narrow)
    assert torch.equal(narrow.float(), x.to(narrow.dtype).float())
    assert torch.equal(wide, narrow.float())


@pytest.mark.parametrize("name", ["int8", "float8_e4m3fn", "float8_e5m2", "float32", "float64"])
def test_dot(name):
    @triton.jit
    def kernel(c, a, b):
        at = tile_of(32, 32)
        tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))

    a, b = torch.randint(-8, 9, (2, 32, 32)).to(getattr(torch, name))
    c = torch.empty(32, 32, dtype=torch.float64)
    kernel[1,](c, a, b)
    assert torch.equal(c, a.double() @ b.double())


def test_maths_library():
    @triton.jit
    def kernel(out, x):
        at = tl.arange(0, 128)
        v = tl.load(x + at)
        results = tl.log(v), tl.sin(v), tl.erf(v), libdevice.tanh(v), libdevice.pow(v, v), 1 / v
        for index in tl.static_range(6):
            tl.store(out + 128 * index + at, results[index])

    x, out = torch.rand(128) * 8 + 0.01, torch.empty(6, 128)
    kernel[1,](out, x, enable_fp_fusion=False)  # fusing spoils pow's extra precision
    v = x.double()
    expected = torch.stack([v.log(), v.sin(), v.erf(), v.tanh(), v**v, 1 / v])
    assert_close(out, expected.float(), rtol=1e-6, atol=1e-7)


def test_philox():
    @triton.jit
    def kernel(out, zero):
        words = tl.randint4x(zero, tl.arange(0, 1))
        for index in tl.static_range(4):
            tl.store(out + index + tl.arange(0, 1), words[index].to(tl.uint32))

    out = torch.empty(4, dtype=torch.int64)
    kernel[1,](out, 0)
    # Random123's known answer for Philox4x32-10, with a zero counter and key.
    assert out.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64", "int64"])
def test_atomic_scatter(name):
    @triton.jit
    def kernel(sums, bins, x):
        at = tl.program_id(0) * 256 + tl.arange(0, 256)
        tl.atomic_add(sums + tl.load(bins + at), tl.load(x + at))

    bins, x = torch.randint(0, 37, (1024,)), torch.randint(-4, 5, (1024,)).to(getattr(torch, name))
    sums = torch.zeros(37, dtype=x.dtype)
    kernel[4,](sums, bins, x)
    assert torch.equal(sums, torch.zeros_like(sums).index_add(0, bins, x))


def test_spin_lock():
    @triton.jit
    def kernel(total, lock):
        at = tl.arange(0, 128)
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(total + at, tl.load(total + at) + at)
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0)

    total = torch.zeros(128, dtype=torch.int64)
    kernel[200,](total, torch.zeros(1, dtype=torch.int32))
    assert torch.equal(total, 200 * torch.arange(128))


def test_cooperative_grid_waits_for_all_its_programs():
    @triton.jit
    def kernel(seen, arrived):
        tl.atomic_add(arrived, 1)
        while tl.atomic_add(arrived, 0) < tl.num_programs(0):
            pass
        tl.store(seen + tl.program_id(0), tl.load(arrived, volatile=True))

    seen = torch.zeros(12, dtype=torch.int32)
    kernel[12,](seen, torch.zeros(1, dtype=torch.int32), launch_cooperative_grid=True)
    assert (seen == 12).all()


def test_histogram_transposition_and_a_real_call():
    @triton.jit(noinline=True)
    def store_quotient(out, a, b):
        tl.store(out, a // b)

    @triton.jit
    def kernel(counts, turned, quotient, x, big):
        tile = tl.load(x + tile_of(16, 32))
        tl.store(counts + tl.arange(0, 64), tl.histogram(tl.ravel(tile), 64))
        tl.store(turned + tile_of(32, 16), tl.trans(tile))
        store_quotient(quotient, big, tl.sum(tile))

    x = torch.randint(0, 64, (16, 32), dtype=torch.int32)
    expected = [x.flatten().bincount(minlength=64), x.T.contiguous(), 3**38 // x.sum()]
    results = list(map(torch.empty_like, expected))
    kernel[1,](*results, x, 3**38)
    assert_close(results, expected)
