"""The properties of vector arithmetic and matrix products."""

from __future__ import annotations

import re
from functools import partial

from softwave.isa.opcodes.names import (
    INTEGER_PREDICATES,
    PREDICATES,
    WMMA_128B_SUFFIX,
    Name,
    each,
    table,
)
from softwave.isa.properties import (
    CrossLane,
    Destination,
    DualIssue,
    Element,
    Flow,
    Implicit,
    Matrix,
    Operation,
    Properties,
    Unit,
)

_EXEC, _M0, _MODE = Implicit.EXEC, Implicit.M0, Implicit.MODE
_TIED = Destination.TIED
_valu = partial(Properties, Unit.VALU, reads=_EXEC)
_float = partial(Properties, Unit.VALU, reads=_EXEC | _MODE)
_fma = partial(_float, Operation.FMA, flops=2)
_FUNCTIONS = "rcp rsq sqrt exp log"

_INTEGER = table(
    "v_",
    (_valu(), "dual mov not and or xor xnor and_or or3 xor3 xad perm alignbit alignbyte"),
    (_valu(), "add_nc sub_nc subrev_nc add_co sub_co subrev_co"),
    (_valu(takes_lane_mask=True), "cndmask add_co_ci sub_co_ci subrev_co_ci"),
    (_valu(), "add3 add_lshl lshl_add lshl_or lshlrev lshrrev ashrrev mul mul_lo mul_hi mad"),
    (_valu(), "bfe bfi bfm bfrev bcnt clz cls ctz min max min3 max3 med3 minmax maxmin"),
    (_valu(), "lerp sad sad_hi msad qsad_pk mqsad mqsad_pk sat_pk screen_partition_4se"),
    (_valu(), each("cmp_{}", INTEGER_PREDICATES)),
    (_valu(writes=_EXEC), each("cmpx_{}", INTEGER_PREDICATES)),
    (_valu(Operation.CONVERT), "cvt cvt_pk"),
    (_valu(Operation.WIDE_MULTIPLY), "mul_lo_u32 mul_hi_u32 mul_hi_i32 mad_u64_u32 mad_i64_i32"),
    (_valu(Operation.DOT), "dot2 dot4 dot8"),
    (_valu(Operation.DOT, destination=_TIED), "dot2c dot4c dot8c"),
    (_valu(Operation.LANE_RANK), "mbcnt_lo mbcnt_hi"),
    (_valu(packed=True), each("pk_{}", "mov add sub mul_lo mad min max lshlrev lshrrev ashrrev")),
    (_valu(destination=Destination.SWAPPED), "swap"),
    (_valu(reads=_EXEC | _M0, destination=Destination.SWAPPED), "swaprel"),
    (_valu(reads=_EXEC | _M0), "movrels movreld movrelsd movrelsd_2"),
    (_valu(cross_lane=CrossLane.ONE_LANE), "readfirstlane"),
    (Properties(Unit.VALU, cross_lane=CrossLane.ONE_LANE), "readlane"),
    (Properties(Unit.VALU, cross_lane=CrossLane.ONE_LANE, destination=_TIED), "writelane"),
    (_valu(cross_lane=CrossLane.PATTERN), "permlane64"),
    (
        _valu(cross_lane=CrossLane.PATTERN, destination=_TIED),
        "permlane16 permlanex16 permlane16_var permlanex16_var",
    ),
    (Properties(Unit.VALU, Operation.NOP), "nop"),
    (Properties(Unit.VALU), "pipeflush clrexcp"),
    (Properties(Unit.VALU, flow=Flow.NO_CODE), "illegal"),
)

_FLOAT = table(
    "v_",
    (_float(), "min max min3 max3 med3 minmax maxmin"),
    (_float(), "minimum maximum minimum3 maximum3 minimummaximum maximumminimum"),
    (_float(), "ceil floor trunc rndne fract ldexp frexp_mant frexp_exp pack"),
    (_float(), "div_scale div_fixup trig_preop cubeid cubesc cubetc cubema"),
    (_float(), each("cmp_{}", PREDICATES)),
    (_float(writes=_EXEC), each("cmpx_{}", PREDICATES)),
    (_valu(), "cmp_class"),
    (_valu(writes=_EXEC), "cmpx_class"),
    (_float(Operation.CONVERT), "cvt cvt_pk cvt_pk_rtz cvt_norm cvt_pk_norm cvt_floor cvt_nearest"),
    (_float(Operation.CONVERT), "cvt_off cvt_ubyte0 cvt_ubyte1 cvt_ubyte2 cvt_ubyte3"),
    (_float(Operation.CONVERT, destination=_TIED), "cvt_pkaccum cvt_sr"),
    (_float(Operation.ADD, flops=1), "add sub subrev"),
    (_float(Operation.MULTIPLY, flops=1), "mul mul_dx9_zero mullit"),
    (_fma(), "fma fmaak fmamk fma_dx9_zero mad madak madmk mad_legacy fma_mix fma_mixlo fma_mixhi"),
    (_fma(destination=_TIED), "fmac fmac_dx9_zero mac"),
    (_fma(reads=_EXEC | _MODE | Implicit.VCC), "div_fmas"),
    (_float(Operation.TRANSCENDENTAL, flops=1), f"{_FUNCTIONS} sin cos"),
    (_float(Operation.TRANSCENDENTAL, flops=1), "rcp_iflag exp_legacy log_legacy"),
    (_float(Operation.TRANSCENDENTAL, flops=1, reads=_MODE), each("s_{}", _FUNCTIONS)),
    (_float(Operation.DOT, flops=4), "dot2"),
    (_float(Operation.DOT, flops=4, destination=_TIED), "dot2acc"),
    (_float(Operation.DOT, flops=8), "dot4"),
    (_float(packed=True), "pk_min pk_max pk_minimum pk_maximum"),
    (_float(Operation.ADD, flops=2, packed=True), "pk_add"),
    (_float(Operation.MULTIPLY, flops=2, packed=True), "pk_mul"),
    (_fma(flops=4, packed=True), "pk_fma"),
    (_fma(flops=4, packed=True, destination=_TIED), "pk_fmac"),
    (
        _float(reads=_EXEC | _MODE | _M0),
        each("interp_{}", "mov p1 p1ll p1lv p2 p10 p10_rtz p2_rtz"),
    ),
)

_EITHER_HALF = (
    "fmac_f32 fmaak_f32 fmamk_f32 mul_f32 add_f32 sub_f32 subrev_f32 mul_dx9_zero_f32 mov_b32 "
    "cndmask_b32 max_f32 min_f32 dot2acc_f32_f16 dot2acc_f32_bf16"
)
_DUAL_ISSUE = {
    **dict.fromkeys(each("v_{}", _EITHER_HALF).split(), DualIssue.EITHER),
    **dict.fromkeys(("v_add_nc_u32", "v_lshlrev_b32", "v_and_b32"), DualIssue.SECOND),
}

_MATRIX_STEM = re.compile(r"v_([a-z]+)_(\d+)x(\d+)x(\d+)(?:_(\d+)b)?")
_SPARSE = ("smfmac", "swmmac")  # their third source is the index, so the sums are tied
_MATRIX_FAMILIES = {
    **dict.fromkeys(("mfma", "smfmac"), Operation.MFMA),
    **dict.fromkeys(("wmma", "swmmac"), Operation.WMMA),
}


def _matrix_product(name: Name) -> Properties | None:
    parts = _MATRIX_STEM.fullmatch(name.stem.removesuffix(WMMA_128B_SUFFIX))
    if not parts or parts[1] not in _MATRIX_FAMILIES:
        return None
    m, n, k, blocks = (int(size or 1) for size in parts.groups()[1:])
    result, *factors = (Element(type.replace("iu", "i")) for type in name.types)
    is_sparse = parts[1] in _SPARSE
    return Properties(
        Unit.MATRIX,
        _MATRIX_FAMILIES[parts[1]],
        reads=_EXEC if result is Element.I32 else _EXEC | _MODE,
        destination=_TIED if is_sparse else Destination.WRITTEN,
        flops=2 * m * n * k * blocks,
        matrix=Matrix(m, n, k, blocks, factors[0], factors[-1], result, is_sparse),
    )


def describe(name: Name) -> Properties | None:
    rows = _FLOAT if name.precision else _INTEGER
    found = rows.get(name.whole) or rows.get(name.stem)
    if found is None:
        return _matrix_product(name)
    precision = name.precision
    if precision and found.operation is Operation.DOT:
        precision = Element.F16
    elif name.stem.startswith("v_fma_mix"):
        precision = Element.F32
    dual_issue = _DUAL_ISSUE.get(name.whole)
    return found._replace(precision=precision, narrow=name.is_narrow, dual_issue=dual_issue)
