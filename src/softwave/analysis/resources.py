"""What a kernel needs of the GPU, from its descriptor and metadata."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING

from softwave.record.kernels import AllocatedRegisters, Resources

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel
    from softwave.targets import Gpu

_RESOURCE_WORDS = struct.Struct("<44xII")  # of a descriptor: COMPUTE_PGM_RSRC3 and RSRC1
_FULL_SET_OF_SGPRS = 128


def resources_of(kernel: Kernel, gpu: Gpu) -> Resources:
    descriptor = kernel.descriptor
    return Resources(
        name=kernel.display_name,
        symbol=kernel.name,
        wave_size=descriptor.wave_size,
        mode="wgp" if descriptor.wgp_mode and gpu.features.supports_wgp else "cu",
        vgprs=kernel.vgprs_used,
        agprs=kernel.agprs_used,
        sgprs=kernel.sgprs_used,
        vgprs_spilled=kernel.vgprs_spilled,
        sgprs_spilled=kernel.sgprs_spilled,
        lds_bytes=descriptor.lds_bytes,
        scratch_bytes=descriptor.scratch_bytes,
        dynamic_stack=descriptor.dynamic_stack,
        max_workgroup_size=kernel.max_workgroup_size,
        allocated=_allocated(kernel, gpu),
    )


def _allocated(kernel: Kernel, gpu: Gpu) -> AllocatedRegisters:
    code_object, total = kernel.code_object, kernel.descriptor.vgprs
    address = code_object.symbols[f"{kernel.name}.kd"].address
    rsrc3, rsrc1 = _RESOURCE_WORDS.unpack(code_object.read(address, _RESOURCE_WORDS.size))
    accum_offset, sgpr_blocks = rsrc3 & 63, rsrc1 >> 6 & 15
    vgprs = (accum_offset + 1) * 4 if gpu.features.unified_register_file else total
    sgprs = (sgpr_blocks // 2 + 1) * 16 if gpu.generation.sgprs_per_simd else _FULL_SET_OF_SGPRS
    return AllocatedRegisters(vgprs, total - vgprs, sgprs)
