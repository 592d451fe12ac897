"""What `softwave inspect` finds, in the shape of its JSON."""

from msgspec import Struct

from softwave.record.kernels import ListingRow, OccupancyRecord, Resources


class InspectedRow(ListingRow, omit_defaults=True):
    banks: list[int] | None = None  # of the VGPRs that it reads
    remark: str | None = None
    function: str | None = None  # that begins here


class VgprBanks(Struct):
    reads: list[int]  # of each bank
    dual_issued: int
    blocked_pairs: int  # neighbours that could issue together with other registers


class InspectedKernel(Resources, kw_only=True, omit_defaults=True):
    workgroup_size: int  # that the occupancy assumes
    occupancy: OccupancyRecord
    mix: dict[str, int]  # instructions by unit
    vgpr_banks: VgprBanks | None = None  # only where instructions can be dual-issued
    instructions: list[InspectedRow] | None = None


class Inspection(Struct, omit_defaults=True):
    format: int
    gpu: str
    kernels: list[InspectedKernel]
    ir: str | None = None
