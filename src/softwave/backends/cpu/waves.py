"""What the code of a wave can reach: its workgroup, its frame, and the C helpers."""

from __future__ import annotations

from abc import abstractmethod
from ctypes import sizeof
from typing import NamedTuple

from softwave.backends.cpu.host import Host
from softwave.backends.cpu.native_library import CACHED_BOUNDS, MAX_LANES, Bounds, Group
from softwave.backends.cpu.vectors import VectorEmitter
from softwave.backends.llvm.instructions import InstructionWriter
from softwave.backends.llvm.module import LlvmModule
from softwave.backends.llvm.values import (
    I1,
    I32,
    I64,
    PTR,
    LlvmType,
    LlvmValue,
    integer,
    scalar_type,
)
from softwave.ir.graph import Node
from softwave.ir.inputs import GROUP_ID, IMAGE, LAUNCH, PACKED, WAVE
from softwave.ir.ops import Op

GROUP = PTR.local("group")  # a `struct group`
WAVE_NUMBER = I32.local("wave")
FRAME, WAVE_SCRATCH = PTR.local("frame"), PTR.local("wave_scratch")
ROW_ALIGNMENT = 64  # of the group's `addresses`, of each row of its `data`, and of scratch

# The members of the group that a function loads as it begins.
_FIELDS = {
    **dict.fromkeys(("launch", "lds", "scratch", "frames", "pages", "stop"), PTR),
    **dict.fromkeys(("waves", "lds_bytes", "scratch_bytes", "resumed"), I32),
    "image": I64,
}


def group_member(out: InstructionWriter, name: str, offset: int = 0) -> LlvmValue:
    """Returns an address within a member of `struct group`."""
    return out.offset(GROUP, getattr(Group, name).offset + offset)


def data_row(out: InstructionWriter, dword: int) -> LlvmValue:
    """Returns the address at which helpers and probes find this dword of every lane."""
    return group_member(out, "data", 4 * MAX_LANES * dword)


def load_bounds(out: InstructionWriter, index: int) -> tuple[LlvmValue, LlvmValue]:
    """Returns the start and the room of one of the group's cached bounds."""
    bounds = group_member(out, "bounds", index * sizeof(Bounds))
    room = out.load(I32, out.offset(bounds, Bounds.room.offset), 8)
    return out.load(I64, bounds, 8), out.cast("zext", room, I64)


def keeps_running(out: InstructionWriter, stop: LlvmValue) -> LlvmValue:
    """Tests the flag by which a fault or a reset stops every kernel of the device."""
    return out.test("eq", out.load(I32, stop, 4, volatile=True), 0)


class KernelTraits(NamedTuple):
    """What the code of each effect depends on, beside its own node."""

    host: Host
    wave_size: int
    lds_capacity: int
    has_release: bool  # a release fence, anywhere in the kernel
    gathers: bool  # whether addresses that are not affine get vector code, and not just a helper
    tests_order: bool = True  # whether that looks for lanes that agree, or are in order


class WaveEmitter(VectorEmitter):
    """Writes a function that has `GROUP`, `WAVE_NUMBER`, `FRAME` and `WAVE_SCRATCH`."""

    def __init__(self, module: LlvmModule, traits: KernelTraits, width: int = 0) -> None:
        """`width` is that of the vectors, if they hold only a part of the wave."""
        super().__init__(module, width or traits.wave_size, traits.wave_size, traits.host)
        self.traits = traits._replace(gathers=traits.gathers and self.width > 1)
        self.claimed_bounds: dict[object, int] = {}  # shared by a kernel's functions
        self.frame_bytes = 0

    @abstractmethod
    def slot(self, owner: Node | int) -> LlvmValue:
        """Returns the address in the frame of a value, or of a register that is kept in memory."""

    def frame_start(self) -> LlvmValue:
        distance = self.binary("mul", self.cast("zext", WAVE_NUMBER, I64), self.frame_bytes)
        return self.offset(self.field("frames"), distance)

    def first_lane(self) -> LlvmValue:
        """Returns the lane of the wave that is the first of the function's vectors."""
        return I32.constant(0)

    def load_fields(self) -> None:
        for name, type in _FIELDS.items():
            self.assign(self.field(name), f"load {type}, {group_member(self, name)}")

    def field(self, name: str) -> LlvmValue:
        return _FIELDS[name].local(name)

    def claim_bounds(self, key: object = None) -> int:
        """Returns the number of an access's cached bounds. Those with one key share an entry."""
        claimed = self.claimed_bounds
        return claimed.setdefault(key or object(), len(claimed) % CACHED_BOUNDS)

    def site_of(self, node: Node) -> LlvmValue:
        """Returns the number by which a helper or a probe's function knows its caller."""
        return I32.constant(node.probe.site if node.op is Op.PROBE else node.access.pc)

    def call_helper(self, result: LlvmType, name: str, node: Node, *more: LlvmValue) -> LlvmValue:
        """Calls a C function for an access or a probe, with the arguments that all such take."""
        lanes = self.mask_of(node.active)
        call = self.call_cold if self.width == 1 and result is PTR else self.call
        return call(result, name, GROUP, lanes, self.site_of(node), WAVE_NUMBER, *more)

    def pass_addresses(self, addresses: LlvmValue) -> None:
        self.store(addresses, group_member(self, "addresses"), ROW_ALIGNMENT)

    def leaf(self, node: Node) -> LlvmValue:
        if node.op is Op.LAUNCH_WORD:
            word = self.offset(self.field("launch"), node.position)
            return self.load(scalar_type(node.type), word)
        if node.op is not Op.INPUT:
            return super().leaf(node)
        if node.input is LAUNCH:
            return self.cast("ptrtoint", self.field("launch"), I64)
        if node.input is IMAGE:
            return self.field("image")
        if node.input is WAVE:
            return WAVE_NUMBER
        if node.input is PACKED:
            return self.load(I32, group_member(self, "packable"))
        return self.load(I32, group_member(self, "id", 4 * GROUP_ID.index(node.input)))

    def _stored_type(self, type: LlvmType) -> LlvmType:
        return integer(type.lanes) if type.lanes and type.element is I1 else type

    def save(self, owner: Node | int, value: LlvmValue) -> None:
        self.store(self.bitcast(value, self._stored_type(value.type)), self.slot(owner), 8)

    def restore(self, owner: Node | int, like: Node) -> LlvmValue:
        return self._load_saved(self.slot(owner), like)

    def restore_from_baseline(self, node: Node) -> LlvmValue:
        frames = self.load(PTR, group_member(self, "baseline_frames"))
        stride = self.load(I64, group_member(self, "baseline_frame_bytes"))
        frame = self.offset(frames, self.binary("mul", stride, self.cast("zext", WAVE_NUMBER, I64)))
        return self._load_saved(self.offset(frame, node.position), node)

    def _load_saved(self, address: LlvmValue, like: Node) -> LlvmValue:
        type = self.type_of(like)
        return self.bitcast(self.load(self._stored_type(type), address, 8), type)
