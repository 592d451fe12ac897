"""The analysis of missing waits, on instructions that LLVM assembles."""

from types import SimpleNamespace

import pytest

from scripts.llvm_reference import assemble_all
from softwave.lift.control import find_code
from softwave.observers.check.hazards import find_hazards
from softwave.targets import find_gpu

pytestmark = pytest.mark.compiler

RDNA2_LOAD = "global_load_dword v1, v20, s[0:1]"
LOAD = "global_load_b32 v1, v0, s[0:1]"
USE = "v_mov_b32 v9, v1"


def hazards_in(target: str, *lines: str) -> dict[int, tuple[str, int, str]]:
    """Returns the kind, the source's line and the advice, by the line that reads too early."""
    gpu = find_gpu(target)
    pieces = assemble_all(target, gpu.wave_size, [*lines, "s_endpgm"])
    assert all(pieces), f"LLVM refuses one of {lines}"
    text = b"".join(pieces)
    line_at = {sum(map(len, pieces[:line])): line for line in range(len(pieces))}
    code_object = SimpleNamespace(code_at=lambda start, size: text[start : start + size])
    descriptor = SimpleNamespace(wave_size=gpu.wave_size)
    code = find_code(SimpleNamespace(code_object=code_object, descriptor=descriptor, entry=0), gpu)
    return {
        line_at[address]: (hazard.kind, line_at[hazard.source], hazard.advice)
        for address, hazard in find_hazards(code, gpu).items()
    }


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
    found = hazards_in(target, load, reader, load, "s_waitcnt 0", reader)
    assert {line: hazard[:2] for line, hazard in found.items()} == {1: ("missing-wait", 0)}


def test_overwriting_a_register_ends_the_wait_for_it():
    assert hazards_in("gfx1151", LOAD, "v_add_f32 v1, v2, v3", USE) == {}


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
def test_the_advice_names_the_wait_that_helps(target, load, wait, other_wait):
    advice = f"put `{wait}` before the instruction that reads v1"
    found = hazards_in(target, load, other_wait, USE, wait, USE)
    assert found == {2: ("missing-wait", 0, advice)}


@pytest.mark.parametrize(("target", "lines"), [("gfx90a", []), ("gfx1030", [3])])
def test_a_store_queues_behind_a_load_only_where_they_share_a_counter(target, lines):
    store = "global_store_dword v0, v2, s[0:1]"
    assert list(hazards_in(target, RDNA2_LOAD, store, "s_waitcnt vmcnt(1)", USE)) == lines


def test_scalar_loads_return_in_any_order():
    loads = "s_load_b32 s4, s[0:1]", "s_load_b32 s5, s[0:1]", "ds_load_b32 v1, v0"
    assert list(hazards_in("gfx1151", *loads, "s_waitcnt lgkmcnt(1)", "s_mov_b32 s6, s4")) == [4]


@pytest.mark.parametrize(("later", "lines"), [(14, [16]), (15, [])])
def test_a_full_counter_has_let_the_oldest_operation_finish(later, lines):
    """CDNA's lgkmcnt has four bits."""
    reads = [f"ds_read_b32 v{n}, v0" for n in range(1, 2 + later)]
    assert list(hazards_in("gfx90a", *reads, "s_waitcnt lgkmcnt(15)", USE)) == lines


def test_a_wait_on_one_path_is_not_enough():
    assert list(hazards_in("gfx1151", LOAD, "s_cbranch_scc0 1", "s_waitcnt 0", USE)) == [3]


def test_an_mfma_needs_wait_states_unless_it_feeds_the_next_sum():
    product = "v_mfma_f32_32x32x2f32 a[0:15], v0, v1, a[0:15]"  # 16 passes
    read = "v_accvgpr_read_b32 v2, a3"
    found = hazards_in("gfx90a", product, product, read, "s_nop 15", "s_nop 0", read)
    advice = "put `s_nop 15` and `s_nop 1` before the instruction that reads a3"
    assert found == {2: ("matrix-hazard", 1, advice)}
