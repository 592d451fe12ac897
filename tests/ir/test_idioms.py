"""Which of clang's sequences become one operation. tests/kernels/test_floats.py has the results."""

import functools

import pytest

from softwave.codeobject.bundle import find_code_objects
from softwave.ir.ops import Op
from softwave.ir.passes.idioms import recognise_idioms
from softwave.lift.lifter import lift
from softwave.lift.variant import variant_for
from softwave.targets import find_gpu
from softwave.toolchain import compile_code_object
from tests.ir.marks import fires, spares

SOURCE = """
#define KERNEL(name, T, result)                                  \\
  extern "C" __global__ void name(T *x, const T *y, T n, T m) {  \\
    const T a = x[threadIdx.x], b = y[threadIdx.x];              \\
    x[threadIdx.x] = result;                                     \\
  }
KERNEL(single_root, float, sqrtf(fabsf(a)) + sqrtf(-b))
KERNEL(uniform_root, float, sqrtf(m))
KERNEL(double_root, double, sqrt(-a) * sqrt(m))
KERNEL(stored_root, double, sqrt(a))
KERNEL(single_division, float, a / b)
KERNEL(quotient, unsigned, a / b)
KERNEL(signed_remainder, int, a % b)
KERNEL(uniform_quotient, int, n / m)
KERNEL(by_block_size, unsigned, a / (blockDim.x + 1))
KERNEL(shared_divisor, unsigned, a / m)
KERNEL(bare_root, float, __builtin_amdgcn_sqrtf(a < 0x1p-96f ? a * 0x1p32f : a))
"""
APPROXIMATIONS = {Op.APPROX_RCP, Op.APPROX_SQRT, Op.APPROX_RSQRT}
GPUS = pytest.mark.parametrize("target", ["gfx1151", "gfx942"])


@functools.cache
def compiled(target, *flags):
    gpu = find_gpu(target)
    (code,) = find_code_objects(compile_code_object(SOURCE, gpu, ["-O3", *flags]), gpu)
    return code.kernels, gpu


def operations(name, target, *flags):
    kernels, gpu = compiled(target, *flags)
    variant = variant_for(kernels[name], (64, 1, 1), kernels[name].descriptor.kernarg_bytes)
    return {node.op for node in lift(kernels[name], gpu, variant).nodes()}


@fires(recognise_idioms)
@GPUS
@pytest.mark.parametrize(
    ("name", "op"),
    [
        *((f"{kind}_root", Op.SQRT) for kind in ("single", "uniform", "double", "stored")),
        *((name, Op.UDIV) for name in ("quotient", "signed_remainder", "uniform_quotient")),
        ("by_block_size", Op.UDIV),
    ],
)
def test_a_whole_sequence_is_one_operation(name, op, target):
    assert operations(name, target) & {op, *APPROXIMATIONS} == {op}


@spares(recognise_idioms)
@pytest.mark.parametrize("name", ["shared_divisor", "bare_root"])
def test_other_uses_of_an_approximation_stay(name):
    assert not operations(name, "gfx1151") & {Op.SQRT, Op.UDIV}


@pytest.mark.parametrize("flags", [(), ("-fgpu-flush-denormals-to-zero",)])
def test_float_division_is_one_operation_in_either_denormal_mode(flags):
    assert operations("single_division", "gfx1151", *flags) & {Op.FDIV, Op.CALL} == {Op.FDIV}
