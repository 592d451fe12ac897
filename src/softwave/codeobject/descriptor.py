"""The kernel descriptor, as "Kernel Descriptor" in LLVM's AMDGPUUsage lays it out."""

import struct
from typing import NamedTuple

from softwave.targets.processors import descriptor_format

_DESCRIPTOR = struct.Struct("<III4xq24xIIHH4x")
DESCRIPTOR_BYTES = _DESCRIPTOR.size
_PRELOAD_FALLBACK_BYTES = 256  # code for firmware that cannot preload arguments
_USER_SGPRS = (
    ("private_segment_buffer", 4),
    ("dispatch_ptr", 2),
    ("queue_ptr", 2),
    ("kernarg_segment_ptr", 2),
    ("dispatch_id", 2),
    ("flat_scratch_init", 2),
    ("private_segment_size", 1),
)


class Descriptor(NamedTuple):
    """The 64 bytes that tell the hardware how to start a wave."""

    lds_bytes: int
    scratch_bytes: int  # per lane
    kernarg_bytes: int
    wave_size: int
    vgprs: int  # as allocated: a multiple of the descriptor's granule
    float_mode: int  # bits 7:0 of the MODE register: rounding, then denormals
    dx10_clamp: bool
    ieee_mode: bool
    fp16_overflow: bool
    wgp_mode: bool
    dynamic_stack: bool
    # Enabled user SGPRs in register order, each with its size in dwords: private_segment_buffer,
    # dispatch_ptr, queue_ptr, kernarg_segment_ptr, dispatch_id, flat_scratch_init,
    # private_segment_size.
    user_sgprs: tuple[tuple[str, int], ...]
    user_sgpr_count: int  # where the system SGPRs start; may exceed the sum above
    workgroup_ids: tuple[bool, bool, bool]
    workgroup_info: bool
    private_segment: bool
    workitem_dimensions: int  # 1 to 3
    # The dwords of the arguments that follow the user SGPRs above, without being loaded.
    preloaded_kernargs: range = range(0)


def decode_descriptor(raw: bytes, target: str) -> tuple[int, Descriptor]:
    """Returns the distance from the descriptor to the first instruction, and the descriptor."""
    lds, scratch, kernarg, entry_offset, rsrc1, rsrc2, properties, preload = _DESCRIPTOR.unpack(raw)
    # Without the modes, a NaN is always clamped to zero, and min and max take it as a quiet one.
    unified_register_file, has_modes = descriptor_format(target)
    wave32 = _bit(properties, 10)
    granule = 8 if wave32 or unified_register_file else 4
    first_preloaded, preloaded = preload >> 7, preload & 0x7F
    if preloaded:
        entry_offset += _PRELOAD_FALLBACK_BYTES
    return entry_offset, Descriptor(
        lds_bytes=lds,
        scratch_bytes=scratch,
        kernarg_bytes=kernarg,
        wave_size=32 if wave32 else 64,
        vgprs=((rsrc1 & 0x3F) + 1) * granule,
        float_mode=rsrc1 >> 12 & 0xFF,
        dx10_clamp=_bit(rsrc1, 21) or not has_modes,
        ieee_mode=_bit(rsrc1, 23) and has_modes,
        fp16_overflow=_bit(rsrc1, 26),
        wgp_mode=_bit(rsrc1, 29),
        dynamic_stack=_bit(properties, 11),
        user_sgprs=tuple(sgprs for bit, sgprs in enumerate(_USER_SGPRS) if _bit(properties, bit)),
        user_sgpr_count=rsrc2 >> 1 & 0x1F,
        workgroup_ids=(_bit(rsrc2, 7), _bit(rsrc2, 8), _bit(rsrc2, 9)),
        workgroup_info=_bit(rsrc2, 10),
        private_segment=_bit(rsrc2, 0),
        workitem_dimensions=min((rsrc2 >> 11 & 3) + 1, 3),
        preloaded_kernargs=range(first_preloaded, first_preloaded + preloaded),
    )


def _bit(word: int, position: int) -> bool:
    return bool(word >> position & 1)
