"""The properties of opcodes, against LLVM's descriptors, its disassembly, and the opcode tables."""

import random
import re
from collections import defaultdict
from functools import cache
from types import SimpleNamespace

import pytest

from scripts.llvm_reference import LlvmDisassembler, assemble_all
from softwave.codeobject.notes import is_memory_instruction
from softwave.isa.decoder import Decoder
from softwave.isa.forms import opcode_table, plain_name
from softwave.isa.opcodes import properties_of
from softwave.isa.properties import Destination, DualIssue, Implicit, Operation, Segment, Unit
from softwave.isa.waits import Counter
from softwave.lift.annotations import _is_ranked
from softwave.targets import GPUS, find_gpu
from tests.isa.llvm_descriptors import Descriptor, Flags, LlvmDescriptors, TargetFlags
from tests.isa.samples import samples_of

each_gpu = pytest.mark.parametrize("gpu", GPUS, ids=lambda gpu: gpu.target)


@cache
def _forms(gpu):
    return opcode_table(gpu).by_name()


def _decoded(target: str, text: str):
    gpu = find_gpu(target)
    [code] = assemble_all(target, gpu.wave_size, [text])
    return Decoder(gpu, gpu.wave_size).decode(code, 0, 0)


@each_gpu
def test_every_opcode_has_properties(gpu):
    def lacks(name):
        try:
            return not properties_of(name)
        except LookupError:
            return True

    assert list(filter(lacks, _forms(gpu))) == []


@pytest.mark.parametrize("name", ["v_frobnicate_f32", "s_load_b33", "ds_min3_u32", "v_sqrt_u32"])
def test_an_unknown_opcode_has_none(name):
    with pytest.raises(LookupError, match=name):
        properties_of(name)


@each_gpu
def test_dual_issue_is_what_the_encodings_offer(gpu):
    for name, forms in _forms(gpu).items() if gpu.features.vopd else ():
        encodings = {form.encoding.name for form in forms}
        second = DualIssue.SECOND if "vopd_y" in encodings else None
        expected = DualIssue.EITHER if "vopd_x" in encodings else second
        assert properties_of(name).dual_issue is expected, name
    assert gpu.features.vopd == any(each.second_half for each in opcode_table(gpu).encodings)


@each_gpu
def test_a_width_fills_the_data_registers(gpu):
    decoder, rng = Decoder(gpu, gpu.wave_size), random.Random(0)
    for name, [form, *_] in _forms(gpu).items():
        width = properties_of(name).width
        if not width or not width.size or "bvh" in name:
            continue
        inst = next(each for each in samples_of(form, decoder, rng) if not each.fields.get("tfe"))
        dwords = max(width.size // 4, 1)
        if inst.dst and "_tr_" not in name:  # a transposing load's share depends on the wave
            assert inst.dst.dwords == dwords * width.addresses, name
        elif inst.src and not inst.properties.compares and not name.startswith("image"):
            assert inst.src[0].dwords == dwords, name


@each_gpu
def test_a_matrix_shape_fills_the_result_registers(gpu):
    for name, [form, *_] in _forms(gpu).items():
        if matrix := properties_of(name).matrix:
            bits = int(matrix.result.lstrip("bfi"))
            padded = max(bits, 32) if gpu.features.wmma_256b_insts else bits
            held = 32 * gpu.wave_size * form.slots[0].dwords(gpu.wave_size)
            assert matrix.m * matrix.n * matrix.blocks * padded == held, name


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("target", "text", "limits"),
    [
        ("gfx90a", "s_waitcnt vmcnt(37) lgkmcnt(14)", {Counter.LOAD: 37, Counter.DS: 14}),
        ("gfx942", "s_waitcnt expcnt(2)", {Counter.EXPORT: 2}),
        ("gfx1030", "s_waitcnt vmcnt(16) lgkmcnt(15)", {Counter.LOAD: 16, Counter.DS: 15}),
        ("gfx1030", "s_waitcnt_vscnt null, 3", {Counter.STORE: 3}),
        ("gfx1151", "s_waitcnt vmcnt(62) expcnt(0)", {Counter.LOAD: 62, Counter.EXPORT: 0}),
        ("gfx1151", "s_waitcnt_lgkmcnt null, 5", {Counter.DS: 5}),
        ("gfx1151", "s_waitcnt_depctr 0", {}),
        ("gfx1201", "s_wait_kmcnt 0", {Counter.KM: 0}),
        ("gfx1201", "s_wait_loadcnt_dscnt 0x302", {Counter.LOAD: 3, Counter.DS: 2}),
        ("gfx1201", "s_wait_storecnt_dscnt 0x3f01", {Counter.DS: 1}),
        ("gfx1201", "s_wait_idle", dict.fromkeys(Counter, 0)),
    ],
)
def test_a_wait_gives_its_counts(target, text, limits):
    assert _decoded(target, text).waits() == limits


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("target", "text", "counters"),
    [
        ("gfx90a", "global_store_dword v0, v1, s[0:1]", (Counter.LOAD,)),
        ("gfx1151", "global_store_b32 v0, v1, s[0:1]", (Counter.STORE,)),
        ("gfx1151", "flat_atomic_add_u32 v[0:1], v2", (Counter.STORE, Counter.DS)),
        ("gfx1151", "flat_atomic_add_u32 v3, v[0:1], v2 glc", (Counter.LOAD, Counter.DS)),
        ("gfx1151", "s_load_b32 s2, s[0:1]", (Counter.DS,)),
        ("gfx1201", "s_load_b32 s2, s[0:1]", (Counter.KM,)),
    ],
)
def test_counters_follow_the_generation_and_the_return(target, text, counters):
    assert _decoded(target, text).counters == counters


@cache
def _llvm() -> LlvmDescriptors:
    disassembler = LlvmDisassembler(GPUS[0].target, GPUS[0].wave_size)
    if not disassembler.is_release:
        pytest.skip("reading LLVM's descriptors needs libllvm22")
    return LlvmDescriptors(disassembler)


@cache
def _descriptors() -> dict[str, Descriptor]:
    """Of the pseudo-instruction that each opcode stands for, where its name can be guessed."""
    mnemonics = defaultdict(set)
    for gpu in GPUS:
        for name, forms in _forms(gpu).items():
            mnemonics[name].update(plain_name(form.mnemonic).upper() for form in forms)
    suffixes = ("_gfx9", "_e64", "_e32", "", "_IMM", "_OFFEN", "_w32_threeaddr", "_w32_twoaddr")
    found = {}
    for name, spellings in mnemonics.items():
        guesses = (each + suffix for suffix in suffixes for each in sorted(spellings))
        if pseudo := next(filter(_llvm().__contains__, guesses), None):
            found[name] = _llvm()[pseudo]
    assert len(found) > 0.9 * len(mnemonics)
    return found


def _has(flags: TargetFlags):
    return lambda descriptor: descriptor.target_flags & flags


def _uses(model: str):
    """`model` is an opcode that implicitly reads only the register in question."""
    return lambda descriptor: descriptor.implicit_uses & _llvm()[model].implicit_uses


def _defines(model: str):
    return lambda descriptor: descriptor.implicit_defs & _llvm()[model].implicit_uses


_MEMORY_UNITS = (
    TargetFlags.SMRD | TargetFlags.DS | TargetFlags.FLAT | TargetFlags.MUBUF | TargetFlags.MTBUF
)
_ANY_EXEC = Implicit.EXEC | Implicit.EXEC_LO
_FORKS = "s_cbranch_([gi]_fork|join)"  # LLVM never emits these, and says little of them
_LDS_DMA = r"\w+_lds_\w+"  # LLVM counts it as a load and a store, on the VALU and in LDS
_PREFETCHES = r"s_\w*prefetch\w+"  # LLVM says that they load and store, so that they stay put

# Ours, LLVM's, and the opcodes on which they differ for a reason.
_AGREEMENTS = {
    "vector ALU": (
        lambda p: p.unit in (Unit.VALU, Unit.MATRIX),
        _has(TargetFlags.VALU),
        f"v_illegal|{_LDS_DMA}",
    ),
    "scalar memory": (lambda p: p.unit is Unit.SMEM, _has(TargetFlags.SMRD), ""),
    "vector memory": (
        lambda p: p.unit is Unit.VMEM,
        _has(TargetFlags.FLAT | TargetFlags.MUBUF | TargetFlags.MTBUF),
        "",
    ),
    "LDS": (lambda p: p.unit is Unit.LDS, _has(TargetFlags.DS), r"lds_\w+"),  # they are LDSDIR
    "global": (
        lambda p: p.unit is Unit.VMEM and p.segment is Segment.GLOBAL,
        _has(TargetFlags.FLAT_GLOBAL),
        "",
    ),
    "scratch": (
        lambda p: p.unit is Unit.VMEM and p.segment is Segment.SCRATCH,
        _has(TargetFlags.FLAT_SCRATCH),
        "",
    ),
    "branch": (
        lambda p: p.unit is Unit.BRANCH,
        lambda d: d.flags & (Flags.BRANCH | Flags.CALL),
        rf"{_FORKS}|s_rfe\w+",
    ),
    "transcendental": (
        lambda p: p.operation is Operation.TRANSCENDENTAL,
        _has(TargetFlags.TRANS),
        "",
    ),
    "dot": (lambda p: p.operation is Operation.DOT, _has(TargetFlags.DOT), ""),
    # v_accvgpr_mov_b32 is one of its spellings.
    "MFMA": (lambda p: p.operation is Operation.MFMA, _has(TargetFlags.MAI), "v_mov_b32"),
    "WMMA": (
        lambda p: p.operation is Operation.WMMA,
        _has(TargetFlags.WMMA | TargetFlags.SWMMAC),
        "",
    ),
    "atomic": (
        lambda p: p.operation is Operation.ATOMIC,
        _has(TargetFlags.ATOMIC_RETURN | TargetFlags.ATOMIC_NO_RETURN),
        # LLVM's flags follow the operands' shape among DS opcodes.
        r"ds_(store_b|storexchg_2addr|gws|append|consume|ordered|bvh|\w+_gs_reg)\w*",
    ),
    "loads": (
        lambda p: p.width and p.operation is not Operation.STORE,
        lambda d: d.flags & Flags.MAY_LOAD and d.target_flags & _MEMORY_UNITS,
        rf"ds_gws_init|lds_\w+|{_LDS_DMA}|{_PREFETCHES}",
    ),
    "stores": (
        lambda p: p.width and p.operation is not Operation.LOAD,
        lambda d: d.flags & Flags.MAY_STORE and d.target_flags & _MEMORY_UNITS,
        f"{_LDS_DMA}|{_PREFETCHES}",
    ),
    "vmcnt": (
        lambda p: {Counter.LOAD, Counter.STORE} & set(p.counters),
        _has(TargetFlags.VM_CNT),
        "",
    ),
    "lgkmcnt": (
        lambda p: {Counter.DS, Counter.KM} & set(p.counters),
        _has(TargetFlags.LGKM_CNT),
        # SIInsertWaitcnts counts messages by their opcodes, and not by this flag.
        rf"s_sendmsg\w*|s_barrier_signal_isfirst|s_get_barrier_state|{_LDS_DMA}",
    ),
    "reads SCC": (
        lambda p: Implicit.SCC in p.reads,
        _uses("S_CBRANCH_SCC0"),
        "s_barrier_signal_isfirst",  # it writes SCC later, which LLVM models as an update
    ),
    "writes SCC": (
        lambda p: Implicit.SCC in p.writes,
        _defines("S_CBRANCH_SCC0"),
        "s_setvskip",  # it is encoded as a compare, but writes VSKIP
    ),
    "reads VCC": (lambda p: Implicit.VCC in p.reads, _uses("S_CBRANCH_VCCZ"), ""),
    "writes EXEC": (lambda p: p.writes & _ANY_EXEC, _defines("V_MOV_B32_e32"), _FORKS),
    "reads EXEC": (
        lambda p: p.reads & _ANY_EXEC,
        _uses("V_MOV_B32_e32"),
        # LLVM gives it to whole encodings, also to opcodes that work on no lane.
        r"[vd]s?_nop|v_(pipeflush|illegal|clrexcp|s_\w+)|s_sendmsg(halt)?|\w+_(inv|wb|wbinv|wbl2)"
        rf"|v_movrelsd_2_b32|v_swaprel_b32|{_FORKS}",
    ),
    "reads M0": (
        lambda p: Implicit.M0 in p.reads,
        _uses("S_MOVRELS_B32"),
        # LLVM keeps GCN's LDS limit in M0 for these DS opcodes.
        r"ds_(nop|bpermute_fi|bvh|\w+_gs_reg)\w*|s_barrier_init|s_set_gpr_idx_mode",
    ),
    "tied": (
        lambda p: p.destination in (Destination.TIED, Destination.SWAPPED),
        lambda d: d.has_tied_operand,
        # LLVM also ties a destination of which a half is kept, and WMMA's, in its usual form.
        r"\w+_d16\w*|v_fma_mix(lo|hi)_f16|v_cvt_pk_[bf][fp]8_f32|v_wmma\w+|ds_bvh\w+"
        # It leaves these untied, since it never selects them or adds the operand itself.
        r"|s_cmovk?_\w+|s_subvector\w+|v_pk_fmac_f16|v_cvt_pkaccum_u8_f32|\w+_load_block",
    ),
}


@pytest.mark.parametrize("aspect", _AGREEMENTS)
def test_llvm_agrees(aspect):
    ours, theirs, excepted = _AGREEMENTS[aspect]
    differing = [
        name
        for name, descriptor in _descriptors().items()
        if bool(ours(properties_of(name))) != bool(theirs(descriptor))
        and not re.fullmatch(excepted, name)
    ]
    assert differing == []


@pytest.mark.parametrize("gpu", GPUS, ids=lambda gpu: gpu.target)
def test_the_lifter_ranks_the_instructions_that_the_compiler_s_notes_do(gpu):
    instructions = [
        SimpleNamespace(name=name, properties=properties_of(name)) for name in _forms(gpu)
    ]
    ranked = {each.name for each in instructions if _is_ranked(each)}
    assert ranked == {each.name for each in instructions if is_memory_instruction(each.name)}
