"""The properties of scalar and vector memory, LDS, image and export instructions."""

from __future__ import annotations

import re
from functools import partial

from softwave.isa.opcodes.names import Name, each, table
from softwave.isa.properties import (
    CrossLane,
    Destination,
    Implicit,
    Operation,
    Ordering,
    Properties,
    Segment,
    Unit,
    Width,
)
from softwave.isa.waits import Counter

_EXEC, _M0 = Implicit.EXEC, Implicit.M0
_LOAD, _STORE, _ATOMIC = Operation.LOAD, Operation.STORE, Operation.ATOMIC
_ACQUIRE, _RELEASE = Ordering.ACQUIRE, Ordering.RELEASE
_UPDATES = "add sub min max and or xor inc dec cond_sub pk_add"
_FORMATS = "format_x format_xy format_xyz format_xyzw"

_smem = partial(Properties, Unit.SMEM, counters=(Counter.KM,))


def _scalar_accesses(prefix: str, segment: Segment) -> dict[str, Properties]:
    return table(
        prefix,
        (_smem(_LOAD, segment=segment), "load"),
        (_smem(_STORE, segment=segment), "store"),
        (_smem(_ATOMIC, segment=segment), each("atomic_{}", f"swap {_UPDATES}")),
        (_smem(_ATOMIC, segment=segment, compares=True), "atomic_cmpswap"),
    )


def _vector_accesses(prefix: str, segment: Segment) -> dict[str, Properties]:
    """A flat address may lie in LDS, so it is counted there too."""
    also = (Counter.DS,) if segment is Segment.FLAT else ()
    access = partial(Properties, Unit.VMEM, reads=_EXEC, segment=segment)
    load = partial(access, _LOAD, counters=(Counter.LOAD, *also))
    store = partial(access, _STORE, counters=(Counter.STORE, *also))
    atomic = partial(access, _ATOMIC, counters=(Counter.STORE, *also))
    variants = f"d16 d16_hi addtid d16_hi_format_x {_FORMATS} {each('d16_{}', _FORMATS)}"
    return table(
        prefix,
        (load(), "load load_tr " + each("load_{}", variants)),
        (store(), "store " + each("store_{}", variants)),
        (load(reads=_EXEC | _M0, through_lds=True), "load_lds load_lds_format_x"),
        (store(reads=_EXEC | _M0, through_lds=True), "store_lds"),
        (load(reads=_EXEC | _M0, destination=Destination.TIED), "load_block"),
        (store(reads=_EXEC | _M0), "store_block"),
        (atomic(), each("atomic_{}", f"swap csub ordered_add {_UPDATES}")),
        (atomic(compares=True), "atomic_cmpswap"),
    )


def _cache_control(segment: Segment, ordering: Ordering) -> Properties:
    counter = Counter.STORE if _RELEASE in ordering else Counter.LOAD
    return Properties(
        Unit.VMEM, Operation.CACHE_CONTROL, segment=segment, ordering=ordering, counters=(counter,)
    )


_ds = partial(Properties, Unit.LDS, reads=_EXEC, counters=(Counter.DS,))
_lds = partial(_ds, segment=Segment.LDS)
_gds = partial(_ds, reads=_EXEC | _M0, segment=Segment.GDS)
_permute = partial(_ds, Operation.PERMUTE)
_LDS_VARIANTS = "d16 d16_hi 2addr 2addr_stride64"
_LDS_UPDATES = f"{_UPDATES} rsub sub_clamp mskor"

_image = partial(Properties, Unit.VMEM, reads=_EXEC, segment=Segment.IMAGE)
_IMAGE_UPDATES = (
    "swap add sub smin smax umin umax and or xor inc dec fmin fmax add_flt min_flt max_flt pk_add"
)
# Its options: compare, derivatives, level or bias, clamp, offset, 16-bit derivatives.
_SAMPLES = re.compile(r"image_(sample|gather4h?)(_c)?(_c?d|_lz?|_b)?(_cl)?(_o)?(_g16)?")

_OPCODES = {
    **_scalar_accesses("s_", Segment.GLOBAL),
    **_scalar_accesses("s_buffer_", Segment.BUFFER),
    **_scalar_accesses("s_scratch_", Segment.SCRATCH),
    **table(
        "s_",
        (_smem(Operation.CLOCK), "memtime memrealtime"),
        (_smem(Operation.CACHE_CONTROL), each("dcache_{}", "inv inv_vol discard discard_x2")),
        (_smem(Operation.CACHE_CONTROL, ordering=_ACQUIRE), "gl1_inv"),
        (_smem(Operation.CACHE_CONTROL, ordering=_RELEASE), "dcache_wb dcache_wb_vol"),
        (
            Properties(Unit.SMEM, Operation.PREFETCH),
            "atc_probe atc_probe_buffer buffer_prefetch_data",
        ),
        (
            Properties(Unit.SMEM, Operation.PREFETCH),
            each("prefetch_{0} prefetch_{0}_pc_rel", "data inst"),
        ),
    ),
    **_vector_accesses("global_", Segment.GLOBAL),
    **_vector_accesses("flat_", Segment.FLAT),
    **_vector_accesses("scratch_", Segment.SCRATCH),
    **_vector_accesses("buffer_", Segment.BUFFER),
    **_vector_accesses("tbuffer_", Segment.BUFFER),
    **table(
        "",
        (_cache_control(Segment.BUFFER, _ACQUIRE), "buffer_inv buffer_gl0_inv buffer_gl1_inv"),
        (_cache_control(Segment.BUFFER, _RELEASE), "buffer_wbl2"),
        (_cache_control(Segment.GLOBAL, _ACQUIRE), "global_inv"),
        (_cache_control(Segment.GLOBAL, _RELEASE), "global_wb"),
        (_cache_control(Segment.GLOBAL, _ACQUIRE | _RELEASE), "global_wbinv"),
        (Properties(Unit.EXPORT, reads=_EXEC, counters=(Counter.EXPORT,)), "exp"),
        (
            _lds(_LOAD, reads=_EXEC | _M0, counters=(Counter.EXPORT,)),
            "lds_direct_load lds_param_load",
        ),
    ),
    **table(
        "ds_",
        (_lds(_LOAD), "load " + each("load_{}", _LDS_VARIANTS)),
        (_lds(_STORE), "store " + each("store_{}", _LDS_VARIANTS)),
        (_lds(_LOAD, reads=_EXEC | _M0), "load_addtid"),
        (_lds(_STORE, reads=_EXEC | _M0), "store_addtid"),
        (_lds(_ATOMIC), each("{0} {0}_rtn", _LDS_UPDATES) + "wrap_rtn condxchg32_rtn"),
        (_lds(_ATOMIC), "storexchg_rtn storexchg_2addr_rtn storexchg_2addr_stride64_rtn"),
        (_lds(_ATOMIC), each("bvh_stack{}rtn", "_ _push8_pop1_ _push8_pop2_")),
        (_lds(_ATOMIC, compares=True), "cmpstore cmpstore_rtn"),
        (_lds(_ATOMIC, reads=_EXEC | _M0, width=Width(4)), "append consume"),
        (_gds(_ATOMIC), each("gws_{}", "init barrier sema_v sema_p sema_br sema_release_all")),
        (_gds(_ATOMIC), "ordered_count"),
        (_gds(_ATOMIC, reads=_EXEC), "add_gs_reg_rtn sub_gs_reg_rtn"),
        (_permute(cross_lane=CrossLane.PATTERN), "swizzle"),
        (_permute(cross_lane=CrossLane.SCATTER), "permute"),
        (_permute(cross_lane=CrossLane.GATHER_ACTIVE), "bpermute"),
        (_permute(cross_lane=CrossLane.GATHER), "bpermute_fi"),
        (_ds(Operation.NOP, reads=Implicit.NONE), "nop"),
    ),
    **table(
        "image_",
        (
            _image(_LOAD, counters=(Counter.LOAD,)),
            each("{0} {0}_pck {0}_pck_sgn", "load load_mip"),
        ),
        (_image(_LOAD, counters=(Counter.SAMPLE,)), "sample msaa_load"),
        (
            _image(_LOAD, counters=(Counter.BVH,)),
            each("{}_intersect_ray", "bvh bvh64 bvh8 bvh_dual"),
        ),
        (_image(counters=(Counter.LOAD,)), "get_resinfo"),
        (_image(counters=(Counter.SAMPLE,)), "get_lod"),
        (_image(_STORE, counters=(Counter.STORE,)), each("{0} {0}_pck", "store store_mip")),
        (_image(_ATOMIC, counters=(Counter.STORE,)), each("atomic_{}", _IMAGE_UPDATES)),
        (
            _image(_ATOMIC, counters=(Counter.STORE,), compares=True),
            "atomic_cmpswap atomic_fcmpswap",
        ),
    ),
}


def _width(name: Name) -> Width:
    words = name.stem.split("_")
    size = name.bits // 8 * (2 if "pk" in words else 1) if name.types else None
    return Width(size, 2 if "2addr" in words else 1, "d16" in words, "hi" in words)


def _follows_the_denormal_mode(atomic: Name) -> bool:
    """Sums of doubles, and of packed halves, always keep denormals."""
    return "f32" in atomic.types or ("f64" in atomic.types and "add" not in atomic.stem)


def describe(name: Name) -> Properties | None:
    found = _OPCODES.get("image_sample" if _SAMPLES.fullmatch(name.stem) else name.stem)
    if found is None or found.operation not in (_LOAD, _STORE, _ATOMIC):
        return found
    width, packed = found.width or _width(name), "_pk_" in name.stem
    if found.operation is _ATOMIC and _follows_the_denormal_mode(name):
        found = found._replace(reads=found.reads | Implicit.MODE)
    return found._replace(width=width, precision=name.precision, packed=packed)
