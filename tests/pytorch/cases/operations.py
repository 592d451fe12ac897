"""Each kind of kernel, on odd shapes. sweep.py tries every operation."""

import functools
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.nn import functional

from tests.cases import choose, run
from tests.pytorch.cases.harness import DEVICE, agree, random


def case_broadcasting_and_strides():
    for dtype in choose(torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int16):
        a, b = random(3, 5, 71, dtype=dtype), random(5, 1, dtype=dtype)
        agree(lambda a, b: (a + a, a * b, a[..., ::9].permute(2, 0, 1) - b[:, 0]), a, b)
    image = random(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert (image.to(DEVICE) + image.to(DEVICE)).stride() == image.stride()


def case_promotion_and_rounding():
    whole = torch.tensor([-7, 7, 2**40, -1, 0])
    agree(lambda n: (n // 3, n * 0.5), whole)
    agree(lambda x: x.bfloat16(), torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, math.nan, 3.4e38]))


def case_eight_bit_floats():
    every_half = torch.arange(1 << 16, dtype=torch.int32).short().view(torch.float16).float()
    for name in choose("e4m3fnuz", "e5m2", "e4m3fn", "e5m2fnuz"):
        dtype = getattr(torch, f"float8_{name}")
        agree(
            lambda x, dtype=dtype: x.to(dtype).float(), torch.cat([every_half, every_half * 1.0001])
        )


def case_reductions():
    x = random(7, 33, 301)  # the whole takes two launches
    agree(lambda x: (x.sum(), x.sum(0), x.sum((0, 2), keepdim=True)), x, tolerance=1e-4)
    x[1, 2, 3], x[2, :, 5] = math.nan, 9
    agree(lambda x: x.max(1), x)


def case_indexing():
    x, rows = random(9, 37), torch.tensor([8, 0, 8, -2])
    agree(lambda x, rows: x[rows], x, rows, gradients=True)
    agree(lambda x: x[x > 0.5], x)


def case_repeated_indices_are_summed_in_order():
    rows, terms = torch.randint(3, (2000,)), random(2000, 5) * random(2000, 1).mul(5).exp()
    sums = torch.zeros(3, 5, device=DEVICE).index_put_([rows], terms.to(DEVICE), accumulate=True)
    in_order = [functools.reduce(torch.add, terms[rows == row]) for row in range(3)]
    assert torch.equal(sums.cpu(), torch.stack(in_order))


def case_sorting():
    x = random(3, 77).round()
    x[1, 5] = math.nan
    agree(lambda x: x.sort(dim=1, descending=True, stable=True), x)


def case_random_numbers():
    torch.manual_seed(3)
    first, second = (torch.randn(40_000, device=DEVICE).cpu() for _ in range(2))
    torch.manual_seed(3)
    assert torch.equal(torch.randn(40_000, device=DEVICE).cpu(), first)
    assert abs(torch.corrcoef(torch.stack([first, second]))[0, 1]) < 0.02
    assert _distance(first, torch.distributions.Normal(0, 1)) < 0.01


def _distance(sample, distribution):
    """Kolmogorov's. For 40,000 draws it passes 0.01 once in 1,500 seeds."""
    ranks = torch.arange(len(sample)) / len(sample)
    return (distribution.cdf(sample.sort().values) - ranks).abs().max()


def case_convolution_and_pooling():
    layers = nn.Sequential(nn.Conv2d(3, 5, 3, 2, 1), nn.BatchNorm2d(5), nn.MaxPool2d(3, 2, 1))
    image = random(2, 3, 13, 11).contiguous(memory_format=torch.channels_last)
    agree(layers.eval(), image, tolerance=1e-5)


def case_a_backward_pass_follows_its_forward_pass_on_another_stream():
    """`check` would report the race."""
    x = torch.ones(64, device=DEVICE, requires_grad=True)
    torch.softwave.synchronize()
    with torch.softwave.Stream():
        y = (x + x) * x
    y.backward(x.detach())
    assert x.grad.tolist() == [4] * 64


def case_a_backward_pass_keeps_its_stream_in_any_thread():
    def step():
        with torch.softwave.Stream() as side:
            x = torch.ones(64, device=DEVICE, requires_grad=True)
            x.register_hook(lambda _: seen.append(torch.softwave.current_stream() == side))
            (x * x).backward(x.detach())
            return x.grad.tolist()

    seen = []
    torch.softwave.synchronize()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(step).result() == [2] * 64 and seen == [True]


def case_refusals():
    x, mask = torch.ones(2, 3, device=DEVICE), torch.ones(3, dtype=torch.bool, device=DEVICE)
    for message, attempt in {
        "same device": lambda: x + torch.ones(2, 3),
        "must match the size": lambda: x + x.T,
        r"cannot be multiplied \(2x3 and 2x3\)": lambda: x @ x,
        "without overflow": lambda: x.new_empty(3, dtype=torch.half).masked_fill(mask, -1e9),
        "can't be cast": lambda: torch.ones(2, dtype=torch.int64, device=DEVICE).mul_(0.5),
        "single memory location": lambda: x[0, 1:].add_(x[0, :-1]),
        "no kernel for aten::_linalg_svd.*--torch-fallback": lambda: torch.linalg.svd(x),
        "out of memory": lambda: torch.empty(1 << 45, device=DEVICE),
        "device ordinal": lambda: x.to("softwave:1"),
    }.items():
        with pytest.raises(RuntimeError, match=message):
            attempt()
    with pytest.raises(IndexError, match="out of range"):
        torch.ones(9, 37, device=DEVICE)[torch.tensor([0, 9, 1, 2])].cpu()
    assert (x + x).tolist() == [[2] * 3] * 2


def thorough_distributions():
    from torch.distributions import Cauchy, Exponential, Gamma, LogNormal, Uniform

    def draws(method, *parameters):
        return getattr(torch.empty(40_000, device=DEVICE), method)(*parameters).cpu()

    def filled(value):
        return torch.full((40_000,), value, device=DEVICE)

    for sample, distribution in (
        (draws("uniform_", -1, 3), Uniform(-1, 3)),
        (draws("exponential_", 2), Exponential(2)),
        (draws("cauchy_", 1, 2), Cauchy(1, 2)),
        (draws("log_normal_", 1, 2), LogNormal(1, 2)),
        (torch._standard_gamma(filled(0.4)).cpu(), Gamma(0.4, 1)),
        (torch._standard_gamma(filled(7.0)).cpu(), Gamma(7, 1)),
    ):
        assert _distance(sample, distribution) < 0.01
    weights, counts = torch.tensor([0.2, 0, 0.5, 0.3]), torch.arange(200.0)
    for sample, shares in (
        (draws("random_", 1, 4), torch.tensor([0, 1, 1, 1]) / 3),
        (draws("bernoulli_", 0.3), torch.tensor([0.7, 0.3])),
        (draws("geometric_", 0.5), 0.5**counts * (counts > 0)),
        (functional.dropout(filled(1.0), 0.75), torch.tensor([0.75, 0, 0, 0, 0.25])),
        (weights.to(DEVICE).multinomial(40_000, replacement=True), weights),
        (weights.to(DEVICE).expand(40_000, 4).multinomial(2)[:, 0], weights),
        *(
            (torch.poisson(filled(rate)), torch.distributions.Poisson(rate).log_prob(counts).exp())
            for rate in (3.0, 50.0)
        ),
    ):
        found = sample.cpu().long().bincount(minlength=len(shares)) / len(sample)
        torch.testing.assert_close(found, shares, rtol=0, atol=0.01)
    assert sorted(torch.randperm(300, device=DEVICE).tolist()) == list(range(300))


def thorough_layers():
    for layer, *inputs in (
        (nn.Conv2d(6, 10, (3, 2), (2, 1), (1, 2), (1, 2), groups=2), random(2, 6, 13, 11)),
        (nn.Conv2d(6, 6, 3, groups=6), random(2, 6, 13, 11)),
        (nn.ConvTranspose2d(6, 4, 3, 2, 1, 1), random(2, 6, 5, 7)),
        (nn.Conv3d(2, 5, 2).double(), random(1, 2, 4, 5, 6, dtype=torch.float64)),
        (nn.BatchNorm2d(5), random(3, 5, 9, 31)),
        (nn.GroupNorm(2, 6), random(3, 6, 41)),
        (nn.Upsample(scale_factor=1.7, mode="bilinear"), random(1, 2, 9, 31)),
        (nn.AvgPool2d(3, 2, 1, ceil_mode=True), random(1, 2, 9, 30)),
        (nn.MaxPool2d((3, 2), (2, 1), 1, (1, 2), ceil_mode=True), random(2, 3, 9, 30)),
        (nn.utils.parametrizations.weight_norm(nn.Conv1d(3, 4, 2)), random(2, 3, 9)),
        (nn.Embedding(11, 5, max_norm=1.5), torch.randint(11, (3, 9))),
        (nn.LSTM(5, 7, 2, bidirectional=True), random(4, 6, 5)),
        (nn.GRU(5, 7), random(4, 6, 5)),
        (nn.TransformerEncoderLayer(36, 3, 50, 0.0, "gelu", batch_first=True), random(2, 37, 36)),
        (nn.Embedding(11, 35, padding_idx=2), torch.randint(11, (3, 9))),
    ):
        agree(layer, *inputs, gradients=True, tolerance=2e-4)


def thorough_narrow_floats():
    for dtype in (torch.float16, torch.bfloat16):
        layers = nn.Sequential(
            nn.Conv2d(3, 8, 3), nn.Linear(9, 35), nn.LayerNorm(35), nn.Softmax(1)
        )
        tolerance = 8 * torch.finfo(dtype).eps
        agree(layers.to(dtype), random(2, 3, 13, 11, dtype=dtype), tolerance=tolerance)


def thorough_optimisers():
    def steps(kind, options, weights, *gradients):
        optimiser = kind([weights], lr=0.1, **options)
        for weights.grad in gradients:
            optimiser.step()
        return weights

    for kind, options in (
        (torch.optim.SGD, {"momentum": 0.9, "nesterov": True, "fused": True}),
        (torch.optim.Adam, {"amsgrad": True, "weight_decay": 0.1, "fused": True}),
        (torch.optim.AdamW, {"fused": True}),
        (torch.optim.AdamW, {"foreach": True}),
        (torch.optim.RMSprop, {}),
    ):
        agree(steps, kind, options, *random(4, 7, 9))


def thorough_algebra():
    a, b = random(2, 7, 7, dtype=torch.float64), random(2, 7, 5, dtype=torch.float64)
    agree(torch.linalg.solve, a, b, gradients=True)
    agree(lambda a: a.det() + 2 * a.mT.det(), a, gradients=True)
    agree(lambda a, b: (torch.linalg.cholesky(a @ a.mT), *torch.linalg.qr(b)), a, b)
    agree(lambda b: torch.fft.irfft2(torch.fft.rfft2(b) * 1j), b, gradients=True)


if __name__ == "__main__":
    run(globals())
