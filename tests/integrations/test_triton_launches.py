"""Arguments, memory, errors and tools of Triton launches."""

import mmap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import softwave
from softwave.integrations.triton.storage import LARGEST_COPIED_BYTES

pytest.importorskip("triton")
pytest.importorskip("torch")

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from tests.integrations.triton_kernels import add, add_kernel

pytestmark = pytest.mark.usefixtures("triton_device")
LARGE = LARGEST_COPIED_BYTES // 4 + 1024
small_and_large = pytest.mark.parametrize("n", [1024, LARGE])


@pytest.fixture
def checked_addresses(backend):
    if backend != "cpu":
        pytest.skip("only the CPU back end checks addresses")


@triton.jit
def peek(out, source):
    tl.store(out, tl.load(source.to(tl.int64).to(tl.pointer_type(tl.float32))))


@triton.jit
def fill_without_mask(out, value):
    tl.store(out + tl.arange(0, 256), value)


def test_scalars_of_every_type():
    @triton.jit
    def store(
        floats, integers, half: tl.float16, brain: tl.bfloat16, single, huge, double: tl.float64,
        flag, one, byte: tl.int8, word, long, unsigned, nothing,
    ):  # fmt: skip
        tl.static_assert(nothing is None)
        as_floats, as_integers = (half, brain, single, huge, double), (flag, one, byte, word, long)
        for index in tl.static_range(5):
            tl.store(floats + index, as_floats[index])
            tl.store(integers + index, as_integers[index])
        tl.store(integers + 5, unsigned >> 1)

    floats, integers = torch.zeros(5, dtype=torch.float64), torch.zeros(6, dtype=torch.int64)
    numbers = [True, 1, -3, -70_000, -(2**40)]
    store[1,](floats, integers, 1.5, -2.5, 0.1, 1e300, 0.1, *numbers, 2**64 - 1, None)
    assert floats.tolist() == [1.5, -2.5, float(np.float32(0.1)), float("inf"), 0.1]
    assert integers.tolist() == [*numbers, 2**63 - 1]


def test_nested_tuples():
    @triton.jit
    def combine(out, terms):
        tl.store(out, tl.load(terms[0][0]) * terms[0][1] + tl.load(terms[1]) * terms[2])

    out = torch.zeros(1)
    combine[1,](out, ((torch.tensor([3.0]), 10), torch.tensor([4.0]), 1))
    assert out.item() == 34


def test_tensor_descriptor_pads_beyond_its_shape():
    @triton.jit
    def double(out, source):
        corner = [tl.program_id(0) * 16, 0]
        out.store(corner, source.load(corner) * 2)

    source, out = torch.randn(20, 12), torch.ones(32, 16)
    double[2,](*(TensorDescriptor.from_tensor(each, [16, 16]) for each in (out, source)))
    assert torch.equal(out, torch.nn.functional.pad(2 * source, (0, 4, 0, 12)))


def test_reinterpreted_tensor():
    bits = torch.zeros(256, dtype=torch.int32)
    fill_without_mask[1,](triton.reinterpret(bits, tl.float32), 1.0)
    assert (bits == 0x3F800000).all()


def test_three_dimensions_and_atomics():
    @triton.jit
    def count(total):
        tl.atomic_add(total, tl.program_id(0) + 10 * tl.program_id(1) + tl.num_programs(2))

    total = torch.zeros(1, dtype=torch.int32)
    count[2, 3, 4](total)
    assert total.item() == sum(x + 10 * y + 4 for x, y, _ in np.ndindex(2, 3, 4))


def test_empty_tensors_launch_nothing():
    assert add(torch.empty(0), torch.empty(0)).shape == (0,)


@small_and_large
def test_views_at_any_offset_change_only_their_part(n):
    whole = torch.randn(3 * n + 3)
    expected = whole.clone()
    expected[1 : n + 1] = whole[n + 2 : 2 * n + 2] + whole[-n:]
    add(whole[n + 2 : 2 * n + 2], whole[-n:], out=whole[1 : n + 1])
    assert torch.equal(whole, expected)


def test_overlapping_storages_stay_one_memory():
    memory = np.zeros(2048, np.float32)
    memory[1024:] = 2
    front, whole = torch.from_numpy(memory[:1024]), torch.from_numpy(memory)
    add(whole[1024:], torch.from_numpy(memory[1024:]), out=front)
    assert memory.tolist() == [4] * 1024 + [2] * 1024


@small_and_large
@pytest.mark.filterwarnings("ignore:The given buffer is not writable")
def test_read_only_input(n):
    zeros = torch.frombuffer(mmap.mmap(-1, 4 * n, prot=mmap.PROT_READ), dtype=torch.float32)
    assert (add(zeros, torch.ones(n)) == 1).all()


@small_and_large
def test_memory_is_reachable_only_during_its_own_launch(n, checked_addresses):
    earlier = add(torch.ones(n), torch.ones(n))
    with pytest.raises(softwave.MemoryFault, match=r"peek read .*test_triton_launches.py:\d+"):
        peek[1,](torch.zeros(1), earlier.data_ptr())
    assert (add(earlier, earlier) == 4).all()


def test_missing_mask_leaves_the_host_s_memory_alone():
    memory = np.zeros(256, np.float32)
    fill_without_mask[1,](torch.from_numpy(memory[:200]), 1.0)
    assert memory.tolist() == [1] * 200 + [0] * 56


@small_and_large
@pytest.mark.parametrize("shift", [-3, 3])
def test_overrun_and_underrun_leave_the_host_s_memory_alone(n, shift):
    @triton.jit
    def fill_from(out, start):
        tl.store(out + start + tl.arange(0, 256), 1.0)

    memory = np.zeros(n + 4096, np.float32)
    first = 1024 + -memory.ctypes.data % 4096 // 4 + 512  # in the middle of a page
    tensor = torch.from_numpy(memory[first : first + n])
    fill_from[1,](tensor, n - 256)
    assert memory.sum() == tensor[-256:].sum() == 256
    fill_from[1,](tensor, shift if shift < 0 else n - 256 + shift)
    assert not memory[:first].any() and not memory[first + n :].any()


def test_what_the_host_writes_beside_a_view_during_a_launch_is_kept(monkeypatch):
    whole, context = torch.zeros(512), triton.runtime.driver.active._device._context
    synchronize = context.synchronize

    def write_meanwhile():
        synchronize()
        whole[256:] = 2

    monkeypatch.setattr(context, "synchronize", write_meanwhile)
    fill_without_mask[1,](whole[:256], 1.0)
    assert whole.tolist() == [1] * 256 + [2] * 256


def test_tensor_on_another_device_is_named():
    with pytest.raises(softwave.LaunchError, match=r"add_kernel: argument y \(\*fp32\) .* meta"):
        add(torch.ones(1024), torch.ones(1024, device="meta"))


def test_grid_beyond_the_limit():
    with pytest.raises(softwave.LaunchError, match="fill_without_mask: a grid of 2147483648"):
        fill_without_mask[2**31,](torch.zeros(256), 1.0)


def test_exceeding_lds_is_triton_s_own_error():
    @triton.jit
    def reverse(x):
        at = tl.arange(0, 16384)
        tl.store(x + at, tl.gather(tl.load(x + at), 16383 - at, 0))

    with pytest.raises(triton.OutOfResources, match=r"shared memory.* 131072.* 65536"):
        reverse[1,](torch.ones(16384, dtype=torch.float64), num_warps=32)


def test_compiled_kernel_launches_directly_and_calls_hooks():
    x, out, names = torch.ones(1024), torch.zeros(1024), []
    compiled = add_kernel.warmup(out, x, x, 1024, BLOCK=1024, grid=(1,))

    def hook(metadata):
        names.append(metadata.get()["name"])

    triton.knobs.runtime.launch_exit_hook.add(hook)
    try:
        compiled[1, 1, 1](out, x, x, 1024, 1024)
    finally:
        triton.knobs.runtime.launch_exit_hook.remove(hook)
    assert (out == 2).all()
    assert names == ["add_kernel"]
    assert f".vgpr_count:     {compiled.n_regs}\n" in compiled.asm["amdgcn"]
    with pytest.raises(softwave.LaunchError, match="takes 5 arguments"):
        compiled[1, 1, 1](out, x, x)


def test_autotune_tries_each_configuration():
    tried = []

    @triton.autotune(
        [triton.Config({"BLOCK": size}, pre_hook=tried.append) for size in (128, 256)],
        key=["n"],
        restore_value=["x"],
    )
    @triton.jit
    def increment(x, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + at, tl.load(x + at, at < n) + 1, at < n)

    x = torch.zeros(1000)
    increment[lambda meta: (triton.cdiv(1000, meta["BLOCK"]),)](x, 1000)
    assert (x == 1).all()
    assert {arguments["BLOCK"] for arguments in tried} == {128, 256}


def test_do_bench():
    x = torch.ones(1024)
    low, high = triton.testing.do_bench(lambda: add(x, x), warmup=1, rep=5, quantiles=[0.2, 0.8])
    assert 0 < low <= high


def test_device_print(capsys):
    @triton.jit
    def show(x):
        tl.device_print("value", tl.load(x + tl.arange(0, 32)))

    show[1,](torch.arange(32) / 4, num_warps=1)
    expected = [f"pid (0, 0, 0) idx ({i:2}) value: {i / 4:f}" for i in range(32)]
    assert sorted(capsys.readouterr().out.splitlines()) == expected


def test_device_assert(capsys, checked_addresses):
    @triton.jit(debug=True)
    def check(x):
        tl.device_assert(tl.load(x) > 0, "x must be positive")

    with pytest.raises(softwave.KernelTrap, match="kernel check"):
        check[1,](torch.zeros(1), num_warps=1)
    assert "x must be positive" in capsys.readouterr().err
    check[1,](torch.ones(1), num_warps=1)


def test_launches_from_several_threads():
    inputs = [torch.full((1024,), float(value)) for value in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(add, inputs, inputs))
    assert torch.equal(torch.stack(results), 2 * torch.stack(inputs))


def test_properties_are_the_gpu_s():
    driver = triton.runtime.driver.active
    properties = driver.utils.get_device_properties(driver.get_active_torch_device().index)
    assert (properties["arch"], properties["warpSize"]) == ("gfx1151", 32)
    assert (properties["multiprocessor_count"], properties["max_shared_mem"]) == (20, 65536)
