"""What the profiler and the timing model are told of an instruction, against its assembly."""

import pytest

from softwave.analysis.listing import listing_of, traits_of
from softwave.codeobject.code_object import CodeObject
from softwave.lift.control import find_code
from softwave.record.probes import WaitLimits
from softwave.targets import find_gpu
from softwave.toolchain import compile_code_object

V0, EXEC, VCC = 128, 126, 106  # in the scoreboard


def described(target, assembly):
    """The row and the traits of the first instruction of a kernel that has only this."""
    gpu, source = find_gpu(target), 'extern "C" __global__ void k() { asm volatile("%s"); }'
    kernel = CodeObject(compile_code_object(source % assembly, gpu)).kernels["k"]
    inst = find_code(kernel, gpu).instructions[kernel.entry]
    return listing_of(kernel, gpu, [inst])[0], traits_of(inst, gpu)


@pytest.mark.parametrize(
    ("target", "assembly", "reads", "writes"),
    [
        ("gfx90a", "v_dot4c_i32_i8 v3, v1, v2", [V0 + 1, V0 + 2, V0 + 3], [V0 + 3]),
        ("gfx1151", "v_pk_fmac_f16 v3, v1, v2", [V0 + 1, V0 + 2, V0 + 3], [V0 + 3]),
        ("gfx1151", "v_add_f32 v3, s1, v2", [1, V0 + 2], [V0 + 3]),
        ("gfx1151", "v_cmpx_eq_u32 0, v2", [V0 + 2], [EXEC]),
        ("gfx1151", "s_cmpk_eq_u32 s4, 1", [4], []),
        ("gfx90a", "s_cbranch_vccz 0", [VCC], []),
    ],
)
def test_dependencies(target, assembly, reads, writes):
    _, traits = described(target, assembly)
    assert [first for first, _ in traits.reads] == reads
    assert [first for first, _ in traits.writes] == writes


@pytest.mark.parametrize(
    ("target", "assembly", "limits"),
    [
        ("gfx90a", "s_waitcnt vmcnt(33) lgkmcnt(2)", WaitLimits(loads=33, lds=2)),
        ("gfx1151", "s_waitcnt_vscnt null, 5", WaitLimits(stores=5)),
        ("gfx1201", "s_wait_loadcnt_dscnt 0x301", WaitLimits(loads=3, lds=1)),
        ("gfx1201", "s_wait_kmcnt 0", WaitLimits(scalar_loads=0)),
    ],
)
def test_waits(target, assembly, limits):
    row, traits = described(target, assembly)
    assert (row.unit, traits.waits) == ("wait", limits)


def test_a_matrix_product_has_two_operations_for_each_term():
    row, _ = described("gfx942", "v_mfma_f32_16x16x16_bf16 v[0:3], v[4:5], v[6:7], v[0:3]")
    assert (row.unit, row.type, row.operations) == ("matrix", "f16", 2 * 16**3)
