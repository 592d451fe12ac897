"""Code written for "cuda", under `softwave run --torch-cuda --torch-fallback`."""

import copy
import io
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.utils.checkpoint
import triton
import triton.language as tl

from tests.cases import run


def case_devices():
    x = torch.ones(3, device="cuda")
    assert x.is_cuda and x.device == torch.device("cuda:0") and not x.cpu().is_cuda
    assert repr(x) == "tensor([1., 1., 1.], device='cuda:0')"
    assert torch.nn.Linear(2, 2).cuda().weight.is_cuda and torch.ones(1).to(0).is_cuda
    assert x.cpu().type(torch.cuda.FloatTensor).type() == "torch.cuda.FloatTensor"
    assert torch.nn.DataParallel(torch.nn.Identity())(torch.ones(1)).is_cuda
    with torch.device("cuda"):
        assert torch.zeros(2).is_cuda
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: torch.zeros(2, device="cuda:0").is_cuda).result()
    properties = torch.cuda.get_device_properties(0)
    assert (properties.major, properties.minor, properties.warp_size) == (11, 5, 32)
    assert torch.version.hip and torch.cuda.device_count() == 1


def case_what_modules_and_optimisers_ask():
    layer = torch.nn.LSTM(2, 2).cuda()
    with torch.cuda.device_of(layer.weight_ih_l0):
        assert torch.cuda.current_device() == 0
    assert not torch.accelerator.current_stream().is_capturing()


def case_moving_a_module_keeps_its_parameters():
    layers = torch.nn.Sequential(torch.nn.Embedding(5, 4), torch.nn.Linear(4, 5))
    tied = layers[1].weight = layers[0].weight
    for move, kind in ((layers.cuda, "cuda"), (layers.cpu, "cpu")):
        assert move()[0].weight is layers[1].weight is tied and tied.device.type == kind
    tied.data = tied.data.cuda()
    assert tied.is_cuda and torch.nn.LazyLinear(2).cuda().weight.is_cuda


def case_older_and_newer_spellings():
    torch.set_default_tensor_type("torch.cuda.DoubleTensor")
    assert torch.empty(1).is_cuda and torch.empty(1).dtype == torch.float64
    torch.set_default_tensor_type(torch.FloatTensor)
    assert not torch.empty(1).is_cuda
    start, end = torch.Event(enable_timing=True), torch.Event("cuda", enable_timing=True)
    with torch.Stream("cuda") as side:
        assert isinstance(side, torch.Stream) and side.device == torch.device("cuda:0")
        start.record()
        x = torch.ones(2, device="cuda")
        end.record()
    assert start.elapsed_time(end) > 0 and f"{x}" == "tensor([1., 1.], device='cuda:0')"


def case_scripts_and_custom_operations():
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(torch.nn.Linear(2, 2)), file)
    assert torch.jit.load(io.BytesIO(file.getvalue()), map_location="cuda").weight.is_cuda
    global library  # PyTorch 2.11 cannot import Inductor once a library has been destroyed
    library = torch.library.Library("mine", "DEF")
    library.define("raised(Tensor x) -> Tensor")
    library.impl("raised", lambda x: x + torch.full((2,), 2.0 * x.is_cuda, device="cuda"), "CUDA")
    assert torch.ops.mine.raised(torch.ones(2).cuda()).tolist() == [3, 3]


def case_refusals():
    for message, attempt in {
        "input is on the CPU": lambda: torch.nn.Conv2d(1, 1, 1).cuda()(torch.ones(1, 1, 2, 2)),
        "only dense tensors": lambda: torch.eye(2).to_sparse().cuda(),
        "no torch.cuda.utilization": torch.cuda.utilization,
    }.items():
        with pytest.raises(RuntimeError, match=message):
            attempt()
    torch.cuda.set_per_process_memory_fraction(0.001)
    with pytest.raises(torch.OutOfMemoryError, match="HIP out of memory"):
        torch.empty(torch.cuda.mem_get_info()[1] // 999, dtype=torch.uint8, device="cuda")
    torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] == 1


def case_profiler():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        torch.zeros(2, device="cuda")
    assert "aten::zeros" in profile.key_averages().table(sort_by="cuda_time_total")


def case_memory():
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    view = torch.empty(1000, device="cuda")[5:]
    assert torch.cuda.memory_allocated() - before == 4096
    del view
    assert torch.cuda.memory_allocated() == before == torch.cuda.max_memory_allocated() - 4096
    reserved = torch.cuda.memory_reserved()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= reserved - 4096


def case_copies_of_objects():
    x = torch.arange(6.0).cuda()
    file = io.BytesIO()
    torch.save([x, x[2:]], file)
    for whole, part in (copy.deepcopy([x, x[2:]]), torch.load(io.BytesIO(file.getvalue()))):
        part.zero_()
        assert whole.is_cuda and whole.tolist() == [0, 1, 0, 0, 0, 0]
    assert x.resize_(4000)[:6].tolist() == [0, 1, 2, 3, 4, 5]


def case_streams_and_events():
    (batch,) = torch.utils.data.DataLoader(torch.ones(1, 1 << 20), pin_memory=True)
    assert batch.is_pinned() and torch.ones(2, pin_memory=True).is_pinned()
    side, (start, end) = torch.cuda.Stream(), (torch.cuda.Event(True) for _ in range(2))
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side
        start.record()
        x = batch.to("cuda", non_blocking=True)
        end.record()
    torch.cuda.current_stream().wait_stream(side)
    x.record_stream(torch.cuda.current_stream())
    y = (x + x).to("cpu", non_blocking=True)
    torch.cuda.synchronize()
    assert y.sum() == 2 << 20 and start.elapsed_time(end) > 0


def case_generators():
    def draw():
        return torch.randn(5, device="cuda", generator=torch.Generator("cuda").manual_seed(1))

    assert draw().tolist() == draw().tolist()
    with torch.random.fork_rng():
        first = torch.randn(5, device="cuda").tolist()
    assert torch.randn(5, device="cuda").tolist() == first


def case_exceptions_that_cross_autograd():
    x = torch.ones(5, device="cuda", requires_grad=True)
    y = torch.utils.checkpoint.checkpoint(lambda x: x * x * x, x, use_reentrant=False)
    y.backward(x.detach())
    assert x.grad.tolist() == [3] * 5
    x.register_hook(lambda gradient: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (x + x).backward(x.detach())


def case_what_autograd_saves():
    for reentrant in (True, False):
        x = torch.ones(50, device="cuda", requires_grad=True)
        y = torch.utils.checkpoint.checkpoint(torch.dropout, x, 0.5, True, use_reentrant=reentrant)
        y.backward(x.detach())
        assert x.grad.tolist() == y.tolist()
    with torch.autograd.graph.save_on_cpu(pin_memory=True):
        y = x * x
    assert torch.autograd.grad(y, x, x.detach())[0].tolist() == [2] * 50


def case_autocast():
    x = torch.full((2, 2), 1 + 2**-9, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        product, total = x @ x, x + x
    assert (product.dtype, total.dtype) == (torch.bfloat16, torch.float32)
    assert product.tolist() == [[2, 2], [2, 2]]
    assert torch.mm(*[x.half()] * 2, torch.float32).tolist() == [[2 * (1 + 2**-9) ** 2] * 2] * 2
    with torch.autocast("cuda"), pytest.raises(RuntimeError, match="unsafe to autocast"):
        torch.nn.functional.binary_cross_entropy(x, x)


def thorough_gradient_scaling():
    weight = torch.ones(2, 2, device="cuda", requires_grad=True)
    optimiser, scaler = torch.optim.SGD([weight], lr=0.125), torch.amp.GradScaler()
    for _ in range(3):  # the first two overflow
        optimiser.zero_grad()
        with torch.autocast("cuda"):
            loss = (weight @ torch.ones(2, 2, device="cuda")).sum()
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
    assert scaler.get_scale() == 2**14 and weight.tolist() == [[0.75, 0.75], [0.75, 0.75]]


def case_a_full_graph_is_demanded_and_sees_cuda():
    def whole(x):
        on_card = x.is_cuda and x.device.type == "cuda" and not torch.is_autocast_enabled()
        return x + torch.ones(2, device=x.device) if on_card else x

    def branching(x):
        return x if x[0] else x + x

    x = torch.ones(2, device="cuda")
    with pytest.warns(UserWarning, match="fuses nothing"):
        inner, broken = torch.compile(whole), torch.compile(fullgraph=True)(branching)
        assert torch.compile(lambda x: inner(x), fullgraph=True)(x).tolist() == [2, 2]
        assert torch.compile(branching)(x).tolist() == [1, 1]
    with pytest.raises(torch._dynamo.exc.Unsupported):
        broken(x)
    with pytest.raises(RuntimeError, match="mode"):
        torch.compile(whole, mode="fastest")


def thorough_compiling():
    with pytest.warns(UserWarning, match="fuses nothing"):
        assert torch.compile(lambda x: x + x)(torch.ones(2).cuda()).tolist() == [2, 2]
        layer = torch.compile(torch.nn.Linear(2, 2).cuda())
    x = torch.ones(1, 2).cuda()
    assert torch.equal(torch.export.export(layer._orig_mod, (x,)).module()(x), layer(x))


@triton.jit
def _accumulate(x, y, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


def case_triton():
    x, y = torch.arange(5.0).cuda(), torch.ones(6, device="cuda")
    _accumulate[1,](x + x, y, 5, BLOCK=8)
    _accumulate[1,](torch.ones(5), y, 5, BLOCK=8)
    assert (y + y).tolist() == [4, 8, 12, 16, 20, 2]


def case_fallback():
    values = torch.linalg.svdvals(torch.tensor([[0.0, 2], [-3, 0]]).cuda())
    assert values.is_cuda and values.tolist() == pytest.approx([3, 2])
    assert torch.softwave.cpu_fallbacks() == {"aten::_linalg_svd": 1}


if __name__ == "__main__":
    run(globals())
