"""What an instruction set has and how it behaves. Code elsewhere asks these, never a chip's name.

No feature has a default, so a new generation either states each or says whose it takes over.
"""

from typing import Literal, NamedTuple

Fp8Format = Literal["fnuz", "ocp"]
# How a dot or matrix product rounds an f16 or bf16 sum: see lift/semantics/dot_rounding.py.
DotRounding = Literal["truncate", "floor_pairs"]


class Features(NamedTuple):
    # LLVM's subtarget features and predicates (AMDGPU.td, GCNSubtarget.h), in snake case.
    agent_scope_fine_grained_remote_memory_atomics: bool  # otherwise float atomics work only in L2
    architected_flat_scratch: bool  # the hardware sets the scratch base, not the kernel
    architected_sgprs: bool  # workgroup ID x is in ttmp9, y and z in ttmp7, the wave's in ttmp8
    dpp_wavefront_shifts: bool  # and row broadcasts
    extended_wait_counts: bool  # loadcnt, dscnt and kmcnt replace vmcnt and lgkmcnt
    ieee_mode: bool  # MODE has the IEEE and DX10_CLAMP bits
    mai_insts: bool  # MFMA, on a matrix unit beside the vector unit
    memory_atomic_fadd_f32_denormal_support: bool  # without it, that atomic flushes outside LDS
    packed_tid: bool  # v0 holds the work-item's x, y and z, ten bits each
    supports_wgp: bool  # two CUs share their SIMDs and LDS, unless a kernel asks for CU mode
    vopd: bool  # two vector instructions issue as one, in wave32
    vscnt: bool  # stores have a wait counter of their own
    wave_wide_bpermute: bool  # otherwise ds_permute stays within each 32 lanes
    wmma_128b_insts: bool  # WMMA whose factors each lane holds once
    wmma_256b_insts: bool  # WMMA whose factors both halves of a wave repeat
    xf32_insts: bool  # matrix products of f32 factors with ten bits of fraction

    # What LLVM decides by generation, or does not model.
    unified_register_file: bool  # AGPRs follow the VGPRs, from the descriptor's ACCUM_OFFSET
    shared_scalar_unit: bool  # one for each CU, not for each SIMD
    split_l2: bool  # each die has an L2 of its own, which a release must write back
    fp8_format: Fp8Format | None
    dot_rounding: DotRounding | None  # None where no dot product has a narrow sum
    flushes_f16_factors: bool  # dot and matrix products read their denormals as zero
    flushes_bf16_factors: bool
    omod_in_any_mode: bool  # otherwise only with denormal results flushed, and IEEE mode off
    repeats_constants: bool  # an inline one fills both halves, where op_sel_hi is lacking
    lds_interleaves_wide_reads: bool  # reads of 12 or 16 bytes pair quads 16 to 20 lanes apart
    lds_conflicts_of_total_time: bool  # rocprof's LDSBankConflict divides by it, not by LDS time

    # Buffer descriptors and typed buffer accesses.
    buffer_swizzle_bits: int  # with one, swizzled elements always have four bytes
    buffer_format_field: tuple[int, int]  # in a descriptor's last dword: low bit, width
    buffer_oob_select: bool  # a descriptor chooses its range check
    buffer_checks_type: bool  # a descriptor whose TYPE is not 0 reaches no memory
    buffer_format_quirks: bool  # as measured on cards: see lift/semantics/typed_buffers.py
    buffer_store_repeats_x: bool  # in the components that a typed store is not given
