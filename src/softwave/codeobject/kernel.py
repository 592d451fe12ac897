"""What a code object says about one kernel: its descriptor and its metadata."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from softwave.codeobject.elf import CodeObject


@dataclass(frozen=True, slots=True)
class Argument:
    name: str  # empty where the compiler kept none
    kind: str  # the metadata's value_kind: by_value, global_buffer, hidden_block_count_x...
    offset: int
    size: int
    type_name: str = ""  # kept by OpenCL compilers, not by HIP's
    address_space: str = ""  # of what a pointer points to: global, constant, local, generic...


@dataclass(frozen=True, slots=True)
class Descriptor:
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


@dataclass(frozen=True, eq=False)
class Kernel:
    code_object: CodeObject
    name: str  # as mangled
    entry: int  # offset of the first instruction in the loaded image
    descriptor: Descriptor
    arguments: tuple[Argument, ...]  # hidden ones included
    max_workgroup_size: int
    required_workgroup_size: tuple[int, int, int] | None
    sgprs_used: int
    vgprs_used: int
    sgprs_spilled: int = 0
    vgprs_spilled: int = 0
    agprs_used: int = 0  # `vgprs_used` includes them

    @property
    def parameters(self) -> tuple[Argument, ...]:
        """The arguments that the caller supplies."""
        return tuple(each for each in self.arguments if not each.kind.startswith("hidden_"))

    @property
    def argument_bytes(self) -> int:
        """Hidden arguments included."""
        ends = (argument.offset + argument.size for argument in self.arguments)
        return max(self.descriptor.kernarg_bytes, max(ends, default=0))

    @property
    def display_name(self) -> str:
        """The name as the source spells it."""
        from softwave.codeobject.demangle import demangle

        return demangle(self.name)
