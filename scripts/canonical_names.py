"""The gfx11 name of each instruction that another generation spells differently.

An instruction with no gfx11 twin keeps its own name, respelled in gfx11's manner.
"""

from __future__ import annotations

import re

from softwave.isa.forms import plain_name
from softwave.isa.opcodes.names import WMMA_128B_SUFFIX

_ACCESS = r"^((?:s|s_buffer|s_scratch|t?buffer|flat|global|scratch)_(?:load|store)(?:_lds)?)"
_ATOMIC = r"^((?:s|s_buffer|buffer|flat|global)_atomic)"
_SIZES = {"byte": "b8", "ubyte": "u8", "sbyte": "i8", "short": "b16", "ushort": "u16"}
_SIZES |= {"sshort": "i16", "dword": "b32"} | {f"dwordx{n}": f"b{32 * n}" for n in (2, 3, 4, 8, 16)}
_ATOMICS = {
    **{name: f"{name}_b" for name in ("swap", "cmpswap", "and", "or", "xor")},
    **{name: f"{name}_u" for name in ("add", "sub", "csub", "inc", "dec")},
    **{
        kind + name: f"{name}_{kind.replace('s', 'i')}" for kind in "suf" for name in ("min", "max")
    },
    "fcmpswap": "cmpswap_f",
}

# Patterns and their replacements, applied in order.
_BEFORE_GFX11 = (
    (_ACCESS + r"_([a-z]+|format_[xyzw]+)_(d16(?:_hi)?)$", r"\1_\3_\2"),
    (_ACCESS + r"_format_(d16(?:_hi)?)", r"\1_\2_format"),
    (_ACCESS + r"_dword_addtid", r"\1_addtid_dword"),
    (rf"_({'|'.join(_SIZES)})$", lambda match: f"_{_SIZES[match[1]]}"),
    (
        rf"{_ATOMIC}_({'|'.join(_ATOMICS)})(_x2)?$",
        lambda match: f"{match[1]}_{_ATOMICS[match[2]]}{64 if match[3] else 32}",
    ),
    (r"^ds_read", "ds_load"),
    (r"^ds_write", "ds_store"),
    (r"^ds_wrxchg", "ds_storexchg"),
    (r"^ds_cmpst", "ds_cmpstore"),
    (r"^(ds_load|ds_store|ds_storexchg)2", r"\1_2addr"),
    (r"2addrst64", "2addr_stride64"),
    (r"^s_(and|or)n([12])", lambda match: f"s_{match[1]}_not{int(match[2]) - 1}"),
    (r"^s_ff1", "s_ctz"),
    (r"^s_flbit_i32_b", "s_clz_i32_u"),
    (r"^s_flbit", "s_cls"),
    (r"^s_inst_prefetch", "s_set_inst_prefetch_distance"),
    (r"^v_ffbh_u32", "v_clz_i32_u32"),
    (r"^v_ffbh_i32", "v_cls_i32"),
    (r"^v_ffbl_b32", "v_ctz_i32_b32"),
    (r"^v_cvt_flr", "v_cvt_floor"),
    (r"^v_cvt_rpi", "v_cvt_nearest"),
    (r"^v_cvt_pk(rtz|norm)", r"v_cvt_pk_\1"),
    (r"^v_(mul|fma|fmac)_legacy_f32", r"v_\1_dx9_zero_f32"),
    (r"^v_dot2c_f32_f16", "v_dot2acc_f32_f16"),
    (r"^(v_cmpx?)_tru_", r"\1_t_"),
)
_GFX9 = (
    *_BEFORE_GFX11,
    (r"^v_(add|sub)_([iu](16|32))$", r"v_\1_nc_\2"),
    (r"^v_subrev_(u16|u32)$", r"v_subrev_nc_\1"),
    (r"^v_(add|sub)[bc](rev)?_co", r"v_\1\2_co_ci"),
    (r"_legacy_(\w16)$", r"_\1"),  # the decoder notes that these clear the result's high half
    (r"^v_accvgpr_(read|write|mov)", "v_mov"),
    (r"^buffer_(wbinvl1|wbinvl1_vol|invl2)$", "buffer_gl1_inv"),  # each acquires for the device
    # CDNA 2's matrix instructions take CDNA 3's names, which count the blocks.
    (r"^v_mfma_(\w\d\d)_(\d+)x\2x(\d+)(b?f\d\d|i8)(_1k)?$", lambda match: _mfma(*match.groups())),
)
_GFX12 = (
    (r"_num_", "_"),
    (r"^s_(add|sub|addk)_co_([iu]32)", r"s_\1_\2"),
    (r"^s_add_co_ci", "s_addc"),
    (r"^s_sub_co_ci", "s_subb"),
    (r"^v_mad_co_", "v_mad_"),
    (r"_atomic_sub_clamp_", "_atomic_csub_"),
    (r"^s_wait_alu", "s_waitcnt_depctr"),
    (r"^ds_bvh_stack_push4_pop1", "ds_bvh_stack"),
    (r"^export", "exp"),
    (r"^ds_(param|direct)_load", r"lds_\1_load"),
    (r"^image_atomic_(min|max)_int", r"image_atomic_s\1"),
    (r"^image_atomic_(min|max)_uint", r"image_atomic_u\1"),
    (r"^(image_atomic_\w+)_uint", r"\1"),
    (r"^(v_wmma_\w+)", rf"\1{WMMA_128B_SUFFIX}"),
)
_RULES = {"gfx90a": _GFX9, "gfx942": _GFX9, "gfx10": _BEFORE_GFX11, "gfx11": (), "gfx12": _GFX12}


def _mfma(result: str, side: str, depth: str, source: str, is_1k: str | None) -> str:
    items_per_lane = {"f32": 1, "f64": 1, "f16": 4, "i8": 4, "bf16": 4 if is_1k else 2}[source]
    blocks = 64 * items_per_lane // (int(side) * int(depth))
    return f"v_mfma_{result}_{side}x{side}x{depth}{f'_{blocks}b' if blocks > 1 else ''}_{source}"


def canonical_name(mnemonic: str, generation: str) -> str:
    name = plain_name(mnemonic)
    for pattern, replacement in _RULES[generation]:
        name = re.sub(pattern, replacement, name)
    return name
