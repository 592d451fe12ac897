"""How the generations differ, as far as the tests must know. The rest is in the opcode tables."""

from typing import NamedTuple


class Dialect(NamedTuple):
    # Of the kernel descriptor, each after `.amdhsa_`.
    directives: tuple[str, ...] = ("enable_private_segment {scratch:d}",)
    absent_modes: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()  # for the assembler
    start: tuple[str, ...] = ()
    arguments: str = "s[0:1]"
    group_id: str = "s2"
    wait: str = "s_waitcnt 0"  # for all memory operations
    barrier: tuple[str, ...] = ("s_barrier",)

    scalar_sources: int = 2  # of one vector instruction
    clears_high_half: bool = False  # with a 16-bit result, where there is no op_sel
    dpp_controls: tuple[str, ...] = ("row_share", "row_xmask")  # beside those of every generation
    permute_lanes: int = 32  # how far ds_bpermute reaches

    largest_offset: int = 4095  # of a global access
    returning: str = "glc"  # makes an atomic return
    cache_policies: tuple[str, ...] = ("glc", "slc dlc")
    scratch_addresses: tuple[str, ...] = ("v", "vs", "s", "")  # vector and scalar parts
    compared_first: bool = False  # among the data of ds_cmpstore
    atomics_flush: bool = False  # denormals, when they add floats in memory
    buffer_layout: str = "gfx11"  # of a descriptor and its formats

    cycle_counter_bits: int = 20  # of hardware register 29, or 0
    shader_engine_field: str = "23, 18, 3"  # which `__smid` reads


_WAVE_SIZE = "wavefront_size32 {wave32:d}"
# Where the hardware does not set the base of scratch, the kernel gets its parts.
_OWN_SCRATCH = Dialect(
    directives=(
        "user_sgpr_private_segment_buffer 1",
        "user_sgpr_flat_scratch_init 1",
        "system_sgpr_private_segment_wavefront_offset 1",
    ),
    start=("s_add_u32 s0, s0, s9", "s_addc_u32 s1, s1, 0"),
    arguments="s[4:5]",
    group_id="s8",
)
_CDNA = {
    "scalar_sources": 1,
    "clears_high_half": True,
    "dpp_controls": ("wave_shift", "row_bcast", "row_newbcast"),
    "permute_lanes": 64,
    "compared_first": True,
    "buffer_layout": "gfx9",
    "cycle_counter_bits": 0,
    "shader_engine_field": "4, 13, 3",
}

DIALECTS = {
    "gfx11": Dialect(directives=(*Dialect().directives, _WAVE_SIZE)),
    "gfx10": _OWN_SCRATCH._replace(
        directives=(*_OWN_SCRATCH.directives, _WAVE_SIZE),
        start=(
            *_OWN_SCRATCH.start,
            *("s_add_u32 s6, s6, s9", "s_addc_u32 s7, s7, 0"),
            *("s_setreg_b32 hwreg(20), s6", "s_setreg_b32 hwreg(21), s7"),
        ),
        largest_offset=2047,
        scratch_addresses=("v", "s", ""),
        compared_first=True,
        buffer_layout="gfx10",
    ),
    "gfx12": Dialect(
        directives=(*Dialect().directives, _WAVE_SIZE),
        absent_modes=("dx10_clamp", "ieee_mode"),
        flags=("-Xclangas=-target-feature", "-Xclangas=+real-true16"),
        group_id="ttmp9",
        wait="s_wait_idle",
        barrier=("s_barrier_signal -1", "s_barrier_wait -1"),
        permute_lanes=64,
        largest_offset=2**23 - 1,
        returning="th:TH_ATOMIC_RETURN",
        cache_policies=("scope:SCOPE_DEV", "scope:SCOPE_SYS"),
        cycle_counter_bits=32,
    ),
    "gfx90a": _OWN_SCRATCH._replace(
        **_CDNA,
        directives=(*_OWN_SCRATCH.directives, "accum_offset {vgprs}"),
        start=(
            *_OWN_SCRATCH.start,
            *("s_add_u32 flat_scratch_lo, s6, s9", "s_addc_u32 flat_scratch_hi, s7, 0"),
        ),
        cache_policies=("glc", "slc"),
        scratch_addresses=("v", "s"),
        atomics_flush=True,
    ),
    "gfx942": Dialect(
        **_CDNA,
        directives=(*Dialect().directives, "accum_offset {vgprs}"),
        returning="sc0",
        cache_policies=("sc0 sc1", "nt"),
    ),
}
