"""The analyses of waits and wait states, on what LLVM assembles and what clang compiles."""

from types import SimpleNamespace

import pytest

from scripts.llvm_reference import assemble_all
from softwave.codeobject.bundle import load_code_object
from softwave.isa.properties import Operation
from softwave.lift.control import find_code
from softwave.observers.check.waits.wait_counts import Effects, find_doubts
from softwave.observers.check.waits.wait_states import find_hazards
from softwave.targets import find_gpu
from softwave.toolchain.cached import compile_code_object

pytestmark = pytest.mark.compiler

RDNA2_LOAD = "global_load_dword v1, v20, s[0:1]"
LOAD = "global_load_b32 v1, v0, s[0:1]"
USE = "v_mov_b32 v9, v1"


def code_of(gpu, lines):
    """Returns the code, and each instruction's line by its address."""
    pieces = assemble_all(gpu.target, gpu.wave_size, [*lines, "s_endpgm"])
    assert all(pieces), f"LLVM refuses one of {lines}"
    text = b"".join(pieces)
    line_at = {sum(map(len, pieces[:line])): line for line in range(len(pieces))}
    code_object = SimpleNamespace(code_at=lambda start, size: text[start : start + size])
    descriptor = SimpleNamespace(wave_size=gpu.wave_size, wgp_mode=False)
    kernel = SimpleNamespace(code_object=code_object, descriptor=descriptor, entry=0)
    return find_code(kernel, gpu), line_at


def doubted_in(code, gpu):
    return sorted(find_doubts(code, Effects(code, gpu)).reads)


def doubted(target, *lines):
    """Returns the lines that may come before a wait that they need."""
    code, line_at = code_of(gpu := find_gpu(target), lines)
    return [line_at[address] for address in doubted_in(code, gpu)]


def missing(target, *lines):
    """Returns the wait states that are missing, by line."""
    code, line_at = code_of(gpu := find_gpu(target), lines)
    return {line_at[address]: each.missing for address, each in find_hazards(code, gpu).items()}


@pytest.mark.parametrize(
    ("target", "load", "reader"),
    [
        ("gfx1030", RDNA2_LOAD, "v_pk_fmac_f16 v1, v2, v3"),
        ("gfx1030", RDNA2_LOAD, "v_dot4c_i32_i8 v1, v2, v3"),
        ("gfx1030", RDNA2_LOAD, "v_dot2c_f32_f16 v1, v2, v3"),
        ("gfx1030", RDNA2_LOAD, "v_swap_b32 v1, v2"),
        ("gfx1030", RDNA2_LOAD, "v_writelane_b32 v1, s2, 3"),
        ("gfx1030", RDNA2_LOAD, "v_mov_b32_sdwa v1, v2 dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE"),
        ("gfx90a", RDNA2_LOAD, "v_dot8c_i32_i4 v1, v2, v3"),
        ("gfx90a", RDNA2_LOAD, "v_fmac_f64 v[0:1], v[2:3], v[4:5]"),
        ("gfx90a", RDNA2_LOAD, "v_cvt_pkaccum_u8_f32 v1, v2, v3"),
        ("gfx942", RDNA2_LOAD, "v_smfmac_f32_16x16x32_f16 v[0:3], v[4:5], v[6:9], v10"),
        ("gfx1151", LOAD, "v_dual_mov_b32 v4, v5 :: v_dual_fmac_f32 v1, v2, v3"),
        ("gfx1151", "s_load_b32 s4, s[0:1]", "s_fmac_f32 s4, s2, s3"),
        ("gfx1151", "s_load_b32 s4, s[0:1]", "s_addk_i32 s4, 1"),
        ("gfx1151", "s_load_b32 s4, s[0:1]", "s_cmpk_eq_u32 s4, 1"),
        ("gfx1151", "s_load_b32 s4, s[0:1]", "s_bitset1_b32 s4, 1"),
        ("gfx1151", "s_load_b32 vcc_lo, s[0:1]", "v_div_fmas_f32 v1, v2, v3, v4"),
    ],
)
def test_a_tied_or_implicit_operand_is_a_use(target, load, reader):
    assert doubted(target, load, reader, load, "s_waitcnt 0", reader) == [1]


@pytest.mark.parametrize(
    ("second", "lines"),
    [("v_add_f32 v1, v2, v3", [1]), ("ds_load_b32 v1, v0", [1]), (LOAD, [])],
)
def test_only_a_load_of_the_same_queue_may_overwrite_a_pending_register(second, lines):
    assert doubted("gfx1151", LOAD, second) == lines


@pytest.mark.parametrize(
    ("target", "load", "wait", "other_wait"),
    [
        ("gfx1030", RDNA2_LOAD, "s_waitcnt vmcnt(0)", "s_waitcnt lgkmcnt(0)"),
        ("gfx1151", LOAD, "s_waitcnt vmcnt(0)", "s_waitcnt_vscnt null, 0"),
        ("gfx1151", "ds_load_b32 v1, v0", "s_waitcnt lgkmcnt(0)", "s_waitcnt vmcnt(0)"),
        ("gfx1201", LOAD, "s_wait_loadcnt 0", "s_wait_storecnt_dscnt 0"),
        ("gfx1201", "ds_load_b32 v1, v0", "s_wait_dscnt 0", "s_wait_kmcnt 0"),
        ("gfx942", RDNA2_LOAD, "s_waitcnt vmcnt(0)", "s_waitcnt vmcnt(16)"),
    ],
)
def test_only_its_own_counter_awaits_a_load(target, load, wait, other_wait):
    assert doubted(target, load, other_wait, USE, load, wait, USE) == [2]


@pytest.mark.parametrize(("target", "lines"), [("gfx90a", []), ("gfx1030", [3])])
def test_a_store_queues_behind_a_load_only_where_they_share_a_counter(target, lines):
    store = "global_store_dword v0, v2, s[0:1]"
    assert doubted(target, RDNA2_LOAD, store, "s_waitcnt vmcnt(1)", USE) == lines


def test_scalar_loads_return_in_any_order():
    loads = "s_load_b32 s4, s[0:1]", "s_load_b32 s5, s[0:1]", "ds_load_b32 v1, v0"
    assert doubted("gfx1151", *loads, "s_waitcnt lgkmcnt(1)", "s_mov_b32 s6, s4") == [4]


@pytest.mark.parametrize(("later", "lines"), [(14, [16]), (15, [])])
def test_a_full_counter_has_let_the_oldest_operation_finish(later, lines):
    """CDNA's lgkmcnt has four bits."""
    reads = [f"ds_read_b32 v{n}, v0" for n in range(1, 2 + later)]
    assert doubted("gfx90a", *reads, "s_waitcnt lgkmcnt(15)", "v_not_b32 v1, v1") == lines


def test_a_wait_on_one_path_is_not_enough():
    assert doubted("gfx1151", LOAD, "s_cbranch_scc0 1", "s_waitcnt 0", USE) == [3]


@pytest.mark.parametrize(
    ("reader", "lines"),
    [
        ("v_add_f16 v2.l, v1.l, v3.l", []),
        ("v_add_f16 v2.l, v1.h, v3.l", [1]),
        ("v_add_f16 v1.l, v2.l, v3.l", []),
        ("ds_store_b16 v0, v1", []),
        ("ds_store_b16_d16_hi v0, v1", [1]),
        ("v_pk_add_f16 v2, v1, v3", [1]),
        (USE, [1]),
    ],
)
def test_a_load_into_one_half_leaves_the_other_free(reader, lines):
    assert doubted("gfx1151", "global_load_d16_hi_b16 v1, v0, s[0:1]", reader) == lines


@pytest.mark.parametrize(
    ("caller", "callee", "lines"),
    [
        (LOAD, "s_nop 0", [2]),
        (LOAD, "s_waitcnt 0", []),
        (LOAD, USE, [2, 4]),
        ("s_nop 0", LOAD, [2]),
    ],
)
def test_a_load_stays_pending_across_calls_and_returns(caller, callee, lines):
    program = caller, "s_call_b64 s[30:31], 2", USE, "s_endpgm", callee, "s_setpc_b64 s[30:31]"
    assert doubted("gfx1151", *program) == lines


WRITE, COMPARE = "v_mov_b32 v1, v2", "v_cmp_eq_u32 vcc, v1, v2"
MASK, DPP = "v_cmpx_eq_u32 vcc, v3, v2", "v_mov_b32_dpp v4, v1 row_shr:1"
TO_SGPR, DOT = "v_readfirstlane_b32 s4, v2", "v_dot4_i32_i8 v1, v2, v3, v1"
MFMA = "v_mfma_f32_16x16x4f32 v[4:7], v0, v1, v[8:11]"  # 8 passes
WIDE_STORE = "buffer_store_dwordx4 v[0:3], v4, s[0:3], {} offen"


@pytest.mark.parametrize(
    ("first", "second", "on_gfx90a", "on_gfx942"),
    [  # from LLVM's GCNHazardRecognizer
        ("s_setreg_b32 hwreg(HW_REG_MODE), s0", "s_getreg_b32 s1, hwreg(HW_REG_MODE)", 2, 2),
        ("s_setreg_b32 hwreg(HW_REG_MODE), s0", "s_getreg_b32 s1, hwreg(HW_REG_STATUS)", 0, 0),
        ("s_mov_b32 m0, s0", "buffer_load_dword v1, s[0:3], 0 offen lds", 1, 1),
        ("s_mov_b32 m0, s0", "s_movrels_b32 s1, s2", 1, 1),
        (WIDE_STORE.format(0), WRITE, 1, 2),
        (WIDE_STORE.format("s5"), WRITE, 0, 0),
        (TO_SGPR, "global_load_dword v1, v0, s[4:5]", 5, 5),
        (TO_SGPR, "v_writelane_b32 v1, 0, s4", 4, 4),
        (TO_SGPR, "v_add_u32 v1, s4, v1", 0, 2),
        (TO_SGPR, "s_add_u32 s4, s4, 1", 0, 0),
        (COMPARE, "v_div_fmas_f32 v1, v2, v3, v4", 4, 4),
        (MASK, DPP, 5, 5),
        (MASK, "v_readlane_b32 s0, v1, 0", 0, 4),
        (MASK, MFMA, 4, 4),
        (WRITE, DPP, 2, 2),
        (WRITE, "v_readlane_b32 s0, v1, 0", 0, 1),
        (WRITE, MFMA, 2, 2),
        ("v_rcp_f32 v1, v2", USE, 0, 1),
        ("v_rcp_f32 v1, v2", "v_sqrt_f32 v1, v1", 0, 0),
        ("v_mov_b32_sdwa v1, v2 dst_sel:WORD_1", USE, 0, 1),
        ("v_mad_u16 v1, v2, v3, v4 op_sel:[0,0,0,1]", USE, 0, 1),
        ("v_add_f16 v1, v2, v3", USE, 0, 0),
        (DOT, USE, 3, 3),
        (DOT, DOT, 0, 0),
        (MFMA, "v_mov_b32 v5, 0", 11, 10),
        (MFMA, "v_mov_b32 v9, 0", 7, 0),
        (MFMA, "v_mfma_f32_16x16x4f32 v[8:11], v4, v1, v[8:11]", 11, 10),
        (MFMA, "v_mfma_f32_16x16x4f32 v[4:7], v0, v1, v[4:7]", 0, 0),
        (MFMA, "v_mfma_f32_32x32x2f32 v[4:19], v0, v1, v[4:19]", 8, 8),
    ],
)
def test_a_pair_needs_its_wait_states(first, second, on_gfx90a, on_gfx942):
    for target, states in (("gfx90a", on_gfx90a), ("gfx942", on_gfx942)):
        pairs = first, second, "s_nop 15", first, f"s_nop {max(states - 1, 0)}", second
        assert missing(target, *pairs) == ({1: states} if states else {})


def test_a_store_that_has_been_waited_for_has_read_its_data():
    assert missing("gfx942", WIDE_STORE.format(0), "s_waitcnt vmcnt(0)", WRITE) == {}


def test_a_window_reaches_across_a_branch():
    assert missing("gfx90a", WRITE, "s_cbranch_scc0 1", "s_nop 7", DPP) == {3: 1}


def test_an_mfma_in_between_counts_for_its_passes():
    other = "v_mfma_f32_16x16x4f32 v[12:15], v0, v0, v[12:15]"
    assert missing("gfx90a", WRITE, other, MFMA, other, other, "v_mov_b32 v2, v4") == {}


def test_a_wmma_needs_a_vector_instruction_before_its_result_is_a_factor():
    first = "v_wmma_f16_16x16x16_f16 v[0:7], v[8:15], v[8:15], v[0:7]"
    second = "v_wmma_f16_16x16x16_f16 v[16:23], v[0:7], v[8:15], v[16:23]"
    assert missing("gfx1100", first, first, "s_nop 7", second, first, "v_nop", second) == {3: 1}


PRODUCTS = r"""
template <typename T, int N> using vector = T __attribute__((ext_vector_type(N)));
using half4 = vector<_Float16, 4>;
#define PRODUCT(name, Factor, Sum, count)                                           \
  extern "C" __global__ void stores_##name(Factor *in, vector<Sum, count> *out) {   \
    auto &sum = out[threadIdx.x];                                                   \
    sum = __builtin_amdgcn_mfma_##name(in[0], in[1], sum, 0, 0, 0);                 \
  }                                                                                 \
  extern "C" __global__ void adds_##name(Factor *in, Sum *out) {                    \
    *out = 1 + __builtin_amdgcn_mfma_##name(*in, *in, vector<Sum, count>{}, 0, 0, 0)[0]; \
  }
PRODUCT(f32_4x4x1f32, float, float, 4)
PRODUCT(f32_16x16x4f32, float, float, 4)
PRODUCT(f32_32x32x2f32, float, float, 16)
PRODUCT(f32_4x4x4f16, half4, float, 4)
PRODUCT(f32_16x16x4f16, half4, float, 16)
PRODUCT(f32_16x16x16f16, half4, float, 4)
PRODUCT(f32_32x32x8f16, half4, float, 16)
PRODUCT(i32_16x16x4i8, int, int, 16)
PRODUCT(f64_16x16x4f64, double, double, 4)
extern "C" __global__ void small_doubles(double *p) {
  *p = __builtin_amdgcn_mfma_f64_4x4x4f64(p[1], p[2], 0, 0, 0, 0);
}
#ifdef __gfx942__
PRODUCT(f32_16x16x32_fp8_fp8, long, float, 4)
PRODUCT(i32_32x32x16_i8, long, int, 16)
using float2_ = vector<float, 2>;
PRODUCT(f32_16x16x8_xf32, float2_, float, 4)
#endif
"""
MIXTURE = """
__attribute__((noinline)) __device__ float callee(float *p) { return p[threadIdx.x] / p[1]; }
extern "C" __global__ void mixture(float *p, _Float16 *halves, int n) {
  __shared__ float tile[256];
  for (int i = 0; i < n; i++) {
    tile[threadIdx.x] = callee(p + i) + halves[i + threadIdx.x] * halves[i];
    __syncthreads();
    p[threadIdx.x] = __expf(__shfl_xor(tile[threadIdx.x ^ 64], 1)) + clock64();
    __syncthreads();
  }
}
"""


def compiled(source, gpu):
    kernels = load_code_object(compile_code_object(source, gpu), gpu).kernels
    return [find_code(kernel, gpu) for kernel in kernels.values()]


def with_each_weakened(code, operation, weaken):
    """Yields each such instruction while the code has it replaced."""
    for block in code.blocks.values():
        for index, inst in enumerate(list(block.instructions)):
            if inst.properties.operation is operation:
                block.instructions[index] = weaken(inst)._replace(raw=inst.raw[::-1])
                yield block.instructions[:index]
                block.instructions[index] = inst


def without_effect(inst):
    return inst._replace(name="s_setprio", dst=None)


def one_shorter(nop):
    count = nop.fields["simm16"]
    return nop._replace(fields={"simm16": count - 1}) if count else nop


@pytest.mark.parametrize("target", ["gfx90a", "gfx942"])
def test_clang_pads_each_mfma_by_just_what_it_needs(target):
    for code in compiled(PRODUCTS, gpu := find_gpu(target)):
        assert find_hazards(code, gpu) == {}
        shortened = [
            [each.missing for each in find_hazards(code, gpu).values()][:1]
            for earlier in with_each_weakened(code, Operation.NOP, one_shorter)
            if any(inst.properties.matrix for inst in earlier)
        ]
        assert shortened[0] == [1], code.kernel.name


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx1030", "gfx1151", "gfx1201"])
def test_clang_leaves_no_doubt_and_most_of_its_waits_are_needed(target):
    [code] = compiled(MIXTURE, gpu := find_gpu(target))
    assert (doubted_in(code, gpu), find_hazards(code, gpu)) == ([], {})
    weakened = with_each_weakened(code, Operation.WAIT_COUNTS, without_effect)
    needed = [bool(doubted_in(code, gpu)) for _ in weakened]
    assert sum(needed) > len(needed) / 2
