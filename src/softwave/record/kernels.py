"""What is known of a kernel without running it: its resources, listing and occupancy."""

from typing import Annotated, Literal

from msgspec import Struct

from softwave.record.fields import (
    BuiltIn,
    Count,
    File,
    GpuId,
    Integer,
    Line,
    Real,
    doc,
)

Curve = Annotated[list[tuple[Count, Count]], doc("Pairs of an amount and the waves per SIMD")]


class AllocatedRegisters(Struct):
    """Registers as the kernel's descriptor asks for them, which is what rocprof shows."""

    vgprs: Annotated[Count, doc("Without the AGPRs")]
    agprs: Annotated[Count, doc("Accumulation registers")]
    sgprs: Annotated[Count, doc("Scalar registers")]


class Resources(Struct, kw_only=True):
    """What a kernel needs of the GPU."""

    name: Annotated[str, doc("As the source spells it")]
    symbol: Annotated[str, doc("As it is mangled")]
    wave_size: Annotated[Count, doc("Lanes in a wave")]
    mode: Annotated[Literal["wgp", "cu"], doc("What a workgroup runs on")]
    vgprs: Annotated[Count, doc("That the code uses, AGPRs included")]
    agprs: Annotated[Count, doc("That the code uses")]
    sgprs: Annotated[Count, doc("That the code uses")]
    vgprs_spilled: Annotated[Count, doc("To scratch memory")]
    sgprs_spilled: Annotated[Count, doc("To VGPRs or scratch memory")]
    lds_bytes: Annotated[Count, doc("LDS of a workgroup, without dynamic LDS")]
    scratch_bytes: Annotated[Count, doc("Scratch memory of a lane")]
    dynamic_stack: Annotated[bool, doc("Whether its stack may outgrow `scratch_bytes`")]
    max_workgroup_size: Annotated[Count, doc("Its launch bound, in threads")]
    allocated: AllocatedRegisters


class ListingRow(Struct, omit_defaults=True):
    """One instruction of a kernel. A field that is unknown or does not apply is left out."""

    offset: Annotated[Integer, doc("In bytes from the kernel's entry")]
    text: Annotated[str, doc("Its disassembly")]
    unit: Annotated[
        str, doc("valu, matrix, salu, smem, vmem, lds, branch, barrier, wait or other")
    ] = ""
    operation: Annotated[str, doc("Its class within the unit, such as load, fma or dual")] = ""
    type: Annotated[str, doc("The type of float and matrix operands, such as f32")] = ""
    operations: Annotated[Count, doc("FLOPs of a lane, or a matrix instruction's of the wave")] = 0
    file: File = None
    line: Line = None
    awaited: Annotated[bool, doc("Whether it is the last load before a wait for loads")] = False


class KernelRecord(Resources, kw_only=True):
    """A kernel that ran, as compiled for one GPU."""

    gpu_id: GpuId
    instructions: Annotated[list[ListingRow], doc("All that its entry can reach, by address")]
    built_in: BuiltIn = False


class OccupancyGain(Struct):
    """The least change that gains a wave."""

    change: Annotated[dict[str, Integer], doc("The new vgprs, sgprs, lds_bytes or workgroup_size")]
    waves_per_simd: Annotated[Count, doc("Resident on the fullest SIMD")]


class OccupancyCurves(Struct):
    """Occupancy by each resource, the others held. An amount is the largest for its waves."""

    vgprs: Curve
    lds_bytes: Curve
    workgroup_size: Curve


class OccupancyRecord(Struct, omit_defaults=True):
    """How many of a kernel's waves are resident, and what keeps more out."""

    waves_per_simd: Annotated[Count, doc("Resident on the fullest SIMD")]
    max_waves_per_simd: Annotated[Count, doc("The GPU's wave slots")]
    percent: Annotated[Real, doc("The share of the wave slots that is used")]
    limiter: Annotated[str, doc("The key of `limits` that decides")]
    limits: Annotated[dict[str, Count], doc("The waves per SIMD that each resource alone allows")]
    workgroups_per_multiprocessor: Annotated[Count, doc("On a WGP, or on a CU where none exists")]
    workgroups_per_device: Annotated[Count, doc("Resident on the whole GPU")]
    next_steps: Annotated[list[OccupancyGain], doc("Alternatives that would each gain a wave")]
    curves: Annotated[OccupancyCurves | None, doc("Only in a profile")] = None
