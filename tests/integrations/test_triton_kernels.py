"""Triton's usual kernels match PyTorch on every GPU."""

import pytest

from softwave.targets import GPUS

pytest.importorskip("triton")
pytest.importorskip("torch")

import torch
from torch.nn import functional
from torch.testing import assert_close

from tests.integrations import triton_kernels as kernels

pytestmark = pytest.mark.usefixtures("triton_device")
every_gpu = pytest.mark.parametrize("target", [gpu.target for gpu in GPUS])


@every_gpu
def test_vector_add():
    x, y = torch.randn(10_007), torch.randn(10_007)
    assert torch.equal(kernels.add(x, y), x + y)


@every_gpu
def test_softmax():
    x = 5 * torch.randn(13, 781)
    assert_close(kernels.softmax(x), x.softmax(1), rtol=1e-5, atol=0)


@every_gpu
def test_layer_norm():
    x, weight, bias = torch.randn(13, 500) + 3, torch.randn(500), torch.randn(500)
    assert_close(kernels.layer_norm(x, weight, bias), functional.layer_norm(x, [500], weight, bias))


@every_gpu
def test_fp16_matmul():
    a, b = torch.randn(70, 112).half(), torch.randn(112, 80).half()
    assert_close(kernels.matmul(a, b), (a.double() @ b.double()).float(), rtol=0, atol=1e-4)


@every_gpu
def test_attention():
    q, k, v = torch.randn(3, 2, 80, 32).half()
    expected = functional.scaled_dot_product_attention(
        q.double(), k.double(), v.double(), is_causal=True
    )
    assert_close(kernels.attention(q, k, v), expected.half(), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_matmul_of_other_types_with_a_transposed_input(dtype):
    a, b = torch.randn(33, 48).to(dtype), torch.randn(40, 48).to(dtype).T
    expected = (a.double() @ b.double()).float()
    assert_close(kernels.matmul(a, b, tile=16, depth=16), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("target", "instruction"),
    [("gfx1151", "v_wmma_f32_16x16x16_f16"), ("gfx942", "v_mfma_f32_")],
)
def test_matmul_uses_the_matrix_cores(target, instruction):
    a, b, c = torch.ones(70, 112).half(), torch.ones(112, 80).half(), torch.empty(70, 80)
    compiled = kernels.matmul_kernel[3, 3](c, a, b, 70, 80, 112, 80, 1, TILE=32, DEPTH=32)
    assert compiled.metadata.target.arch == target
    assert instruction in compiled.asm["amdgcn"]
    assert (c == 112).all()
