"""Every generation decodes to gfx11's names, roles and fields where the meaning is the same."""

import random

import pytest

from scripts.llvm_reference import assemble_all
from softwave.isa.buffer_formats import BUFFER_FORMATS
from softwave.isa.decoder import Decoder, UnknownInstruction
from softwave.isa.disassembler import Disassembler
from softwave.isa.forms import opcode_table
from softwave.isa.instruction import Kind, Operand
from softwave.isa.registers import M0, NULL, VCC_LO, File
from softwave.targets import find_gpu
from tests.isa.comparison import valid_samples

pytestmark = pytest.mark.compiler

GFX11 = find_gpu("gfx1151")


def decoded(target, text):
    (code,) = assemble_all(target, 64, [text])
    assert code, f"LLVM refuses {text}"
    return Decoder(find_gpu(target), 64).decode(code, 0, 0)


def operands(instruction):
    roles = ("dst", "sdst", "src", "addr", "base", "soffset")
    return {role: getattr(instruction, role) for role in roles}


def agpr(number, dwords=1):
    return vgpr(number, dwords, vector_file=File.AGPR)


def vgpr(number, dwords=1, **flags):
    return Operand(Kind.VECTOR, number, dwords=dwords, **flags)


@pytest.mark.parametrize(
    ("writer", "reader"),
    [("gfx1030", "gfx1151"), ("gfx90a", "gfx1151"), ("gfx1151", "gfx1201"), ("gfx90a", "gfx942")],
)
def test_names_follow_llvms_aliases(writer, reader):
    """A newer chip's assembler takes most older mnemonics, and encodes their successors."""
    older, newer = find_gpu(writer), find_gpu(reader)
    instructions = list(valid_samples(older, 64, 2, random.Random(0)))
    texts = list(map(Disassembler(older, 64).text, instructions))
    decoder = Decoder(newer, 64)
    pairs = {
        (old.name, decoder.decode(code, 0, 0).name)
        for old, code in zip(instructions, assemble_all(reader, 64, texts), strict=True)
        if code
    }
    assert len(pairs) > 400
    # LLVM lets these stand for gfx11's, whose sources are unsigned unless marked.
    signed_dots = {("v_dot4_i32_i8", "v_dot4_i32_iu8"), ("v_dot8_i32_i4", "v_dot8_i32_iu4")}
    assert {(old, new) for old, new in pairs if old != new} <= signed_dots


@pytest.mark.parametrize(
    ("target", "native", "gfx11"),
    [
        ("gfx90a", "s_load_dwordx2 s[4:5], s[0:1], 0x10", "s_load_b64 s[4:5], s[0:1], 0x10"),
        ("gfx90a", "s_load_dword s4, s[0:1], m0", "s_load_b32 s4, s[0:1], m0"),
        ("gfx90a", "v_add_u32 v0, s1, v2", "v_add_nc_u32 v0, s1, v2"),
        ("gfx90a", "v_add_co_u32 v0, vcc, v1, v2", "v_add_co_u32 v0, vcc, v1, v2"),
        (
            "gfx90a",
            "v_subbrev_co_u32 v0, vcc, 0, v2, vcc",
            "v_subrev_co_ci_u32 v0, vcc, 0, v2, vcc",
        ),
        ("gfx90a", "ds_cmpst_rtn_b32 v0, v1, v2, v3", "ds_cmpstore_rtn_b32 v0, v1, v3, v2"),
        (
            "gfx90a",
            "scratch_load_dword v0, off, s2 offset:-4",
            "scratch_load_b32 v0, off, s2 offset:-4",
        ),
        ("gfx90a", "scratch_store_short v1, v0, off", "scratch_store_b16 v1, v0, off"),
        ("gfx90a", "v_fma_f16 v0, v1, v2, v3 op_sel:[1,0,0,1]", "v_fma_f16 v0.h, v1.h, v2.l, v3.l"),
        ("gfx942", "global_load_dword v0, v1, s[2:3] sc1", "global_load_b32 v0, v1, s[2:3] glc"),
        ("gfx942", "flat_atomic_smax v[0:1], v2 sc1", "flat_atomic_max_i32 v[0:1], v2"),
        (
            "gfx942",
            "buffer_atomic_cmpswap v[0:1], v2, s[4:7], 0 offen sc0",
            "buffer_atomic_cmpswap_b32 v[0:1], v2, s[4:7], 0 offen glc",
        ),
        ("gfx1030", "s_mov_b32 m0, null", "s_mov_b32 m0, null"),
        (
            "gfx1030",
            "scratch_load_dword v0, off, off offset:8",
            "scratch_load_b32 v0, off, off offset:8",
        ),
        ("gfx1030", "global_load_dword v0, v[2:3], off slc", "global_load_b32 v0, v[2:3], off slc"),
        ("gfx1201", "s_add_co_ci_u32 s0, s1, s2", "s_addc_u32 s0, s1, s2"),
        ("gfx1201", "v_min_num_f32 v0, v1, v2", "v_min_f32 v0, v1, v2"),
        (
            "gfx1201",
            "global_atomic_add_u32 v0, v1, v2, s[2:3] offset:-8 th:TH_ATOMIC_RETURN",
            "global_atomic_add_u32 v0, v1, v2, s[2:3] offset:-8 glc",
        ),
        ("gfx1201", "flat_load_b32 v0, v[2:3] scope:SCOPE_DEV", "flat_load_b32 v0, v[2:3] glc"),
    ],
)
def test_twins_decode_alike(target, native, gfx11):
    ours, twin = decoded(target, native), decoded("gfx1151", gfx11)
    assert (ours.name, operands(ours)) == (twin.name, operands(twin))
    for name in ("offset", "glc", "slc", "dlc", "offen"):
        assert ours.fields.get(name, 0) == twin.fields.get(name, 0)


@pytest.mark.parametrize(
    ("target", "format"),
    [
        ("gfx90a", "BUF_DATA_FORMAT_32_32,BUF_NUM_FORMAT_FLOAT"),
        ("gfx1030", "BUF_FMT_32_32_FLOAT"),
        ("gfx1201", "BUF_FMT_32_32_FLOAT"),
    ],
)
def test_buffer_formats_share_one_numbering(target, format):
    load = decoded(target, f"tbuffer_load_format_xy v[0:1], off, s[0:3], s4 format:[{format}]")
    assert BUFFER_FORMATS[load.fields["format"]] == "32_32_FLOAT"


def test_sdwa():
    text = "v_add_u32_sdwa v0, sext(s1), v2 dst_sel:WORD_1 dst_unused:UNUSED_SEXT src0_sel:BYTE_2"
    add = decoded("gfx90a", text + " src1_sel:WORD_0")
    assert add.name == "v_add_nc_u32"
    assert add.src == (Operand(Kind.SCALAR, 1, signed=True), vgpr(2))
    assert add.fields == {"clamp": 0, "dst_sel": 5, "dst_unused": 1, "src0_sel": 2, "src1_sel": 4}
    compare = decoded("gfx1030", "v_cmp_lt_f32_sdwa vcc, -v0, v1 src0_sel:DWORD src1_sel:DWORD")
    assert (compare.dst.value, compare.src[0]) == (VCC_LO.number, vgpr(0, neg=True))


@pytest.mark.parametrize(
    ("target", "text", "clears"),
    [
        ("gfx90a", "v_add_f16 v0, v1, v2", True),
        ("gfx90a", "v_cvt_f16_f32_e64 v0, v1", True),
        ("gfx90a", "v_mad_legacy_f16 v0, v1, v2, v3", True),
        ("gfx90a", "v_mad_f16 v0, v1, v2, v3", False),
        ("gfx90a", "v_mac_f16 v0, v1, v2", False),
        ("gfx90a", "v_cvt_f32_f16 v0, v1", False),
        ("gfx90a", "v_sad_u16 v0, v1, v2, v3", False),
        ("gfx1030", "v_add_f16 v0, v1, v2", False),
    ],
)
def test_which_narrow_results_clear_the_high_half(target, text, clears):
    """The cases are those of LLVM's `zeroesHigh16BitsOfDest`."""
    assert ("dst_sel" in decoded(target, text).fields) == clears


def test_agprs_follow_the_vgprs():
    product = decoded("gfx90a", "v_mfma_f32_4x4x1f32 a[4:7], v0, a1, a[4:7] cbsz:2 abid:1 blgp:3")
    accumulator = agpr(4, 4)
    assert product.name == "v_mfma_f32_4x4x1_16b_f32"
    assert (product.dst, product.src) == (accumulator, (vgpr(0), agpr(1), accumulator))
    assert product.fields == {"cbsz": 2, "abid": 1, "blgp": 3}
    move = decoded("gfx942", "v_accvgpr_write_b32 a3, m0")
    assert (move.name, move.dst, move.src[0].value) == ("v_mov_b32", agpr(3), M0.number)
    assert decoded("gfx942", "ds_read_b64 a[2:3], v2").dst == agpr(2, 2)


def test_double_matrices_are_negated():
    product = decoded("gfx942", "v_mfma_f64_4x4x4_4b_f64 v[0:1], v[2:3], v[4:5], 0 neg:[0,1,0]")
    assert [source.neg for source in product.src] == [False, True, False]
    assert product.fields["blgp"] == 0


@pytest.mark.parametrize("byte", range(4))
def test_fp8_bytes(byte):
    for target, text in (
        ("gfx942", f"v_cvt_f32_fp8_sdwa v0, v1 src0_sel:BYTE_{byte}"),
        ("gfx942", f"v_cvt_sr_bf8_f32 v0, v1, v2 op_sel:[0,0,{byte & 1},{byte >> 1}]"),
        ("gfx1201", f"v_cvt_f32_bf8_e64 v0, v1 byte_sel:{byte}"),
        ("gfx1201", f"v_cvt_sr_fp8_f32 v0, v1, v2 byte_sel:{byte}"),
    ):
        assert decoded(target, text).fields["byte_sel"] == byte, text


def test_a_load_into_lds_is_not_taken_for_a_plain_one():
    older = decoded("gfx90a", "global_load_dword v[2:3], off lds")
    newer = decoded("gfx942", "global_load_lds_dword v[2:3], off")
    assert older.name == newer.name == "global_load_lds_b32"
    assert operands(older) == operands(newer)


def test_rdna4_matrices_are_not_taken_for_rdna3s():
    names = (opcode_table(gpu).by_name() for gpu in (GFX11, find_gpu("gfx1201")))
    assert not [name for name in set.intersection(*map(set, names)) if "wmma" in name]


def test_v_cmpx_as_older_compilers_encode_it():
    """These bytes are from Debian's rocRAND. The unused destination is 0, which LLVM 22 refuses."""
    compare = Decoder(find_gpu("gfx1030"), 32).decode(bytes.fromhex("0000f1d40f230200"), 0, 0)
    assert (compare.name, compare.dst) == ("v_cmpx_lt_u64", None)
    assert compare.src == (vgpr(15, 2), vgpr(17, 2))


def test_dual_issue_and_literals():
    (code,) = assemble_all(
        "gfx1151", 32, ["v_dual_mov_b32 v0, 0x1234 :: v_dual_add_f32 v1, s2, v3"]
    )
    pair = Decoder(GFX11, 32).decode(b"...." + code, 4, 0x100)
    move, add = pair.halves
    assert (pair.next_address, move.name, add.name) == (0x10C, "v_mov_b32", "v_add_f32")
    assert move.src == (Operand(Kind.LITERAL, 0x1234),)
    assert add.dst == vgpr(1)
    assert decoded("gfx1151", "s_load_b32 s0, s[0:1], 4").soffset == Operand(
        Kind.SCALAR, NULL.number
    )


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        (b"\xff\xff\xff\xff", "ff ff ff ff"),
        (b"\xff\x00\x80\xbe\x01", "ff 00 80 be"),
        (b"", "the code ends"),
    ],
)
def test_unknown_and_truncated_instructions_are_named(code, shown):
    with pytest.raises(UnknownInstruction, match=f"gfx1151 instruction at offset 0x40: {shown}"):
        Decoder(GFX11, 32).decode(code, 0, 0x40)


def test_what_is_no_instruction_is_shown_as_data():
    lines = Disassembler(GFX11, 32).lines(b"\xff\xff\xff\xff\x00\x00\xb0\xbf\x07", 8)
    assert [(line.address, line.text) for line in lines] == [
        (8, ".long 0xffffffff"),
        (12, "s_endpgm"),
        (16, ".byte 0x07"),
    ]
