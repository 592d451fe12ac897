"""What stopped a kernel, and the exception that says so."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from softwave.errors import KernelFault, KernelTrap, MemoryFault, StackOverflow

if TYPE_CHECKING:
    from softwave.backends.interface import Dim3
    from softwave.codeobject.code_object import Kernel


PEER_MEMORY = (
    "; that is memory of device {}, which this device may not reach: call "
    "hipDeviceEnablePeerAccess first, or copy the data"
)
NO_ACCESS = "; that is mapped memory, to which hipMemSetAccess has not given this device access"


# The fault behind each exception. It is no attribute of theirs, as users pickle them.
records: WeakKeyDictionary[KernelFault, Fault] = WeakKeyDictionary()


class FaultKind(IntEnum):
    """Mirrors `enum fault_kind` of cpu/native/softwave.h."""

    NONE = 0
    BAD_READ = 1
    BAD_WRITE = 2
    PAST_SCRATCH = 3
    TRAP = 4
    BAD_JUMP = 5
    NO_MEMORY = 6
    DEADLOCKED = 7


class Fault(NamedTuple):
    kind: FaultKind
    kernel: Kernel
    pc: int
    group: Dim3
    workitem: int  # its flat number in the group; for a whole wave's fault, of the first lane
    address: int

    def exception(self, about_address: str = "") -> KernelFault:
        """Returns the error to raise. `about_address` ends the message of a memory fault."""
        error = self._described(about_address)
        records[error] = self
        return error

    def _described(self, about_address: str) -> KernelFault:
        kernel = self.kernel
        name = f"kernel {kernel.display_name}"
        if self.kind is FaultKind.NO_MEMORY:
            return KernelFault(f"the host has no memory left for a workgroup of {name}")
        line = kernel.code_object.source_line(self.pc)
        place = f"{line[0]}:{line[1]}" if line else f"offset {self.pc - kernel.entry:#x}"
        thread = f"in workgroup {self.group}, work-item {self.workitem}"
        where = f"at {place}, {thread}"
        if self.kind is FaultKind.DEADLOCKED:
            return KernelFault(f"{name} was stopped in a deadlock {where}")
        if self.kind is FaultKind.TRAP:
            if line and not kernel.code_object.users_lines(self.pc):  # an assertion has said where
                where = thread
            return KernelTrap(f"{name} executed a trap (abort, or a failed assertion) {where}")
        if self.kind is FaultKind.BAD_JUMP:
            target = (
                f"to {self.address:#x}, where no function starts"
                if self.address
                else "out of its code"
            )
            return MemoryFault(f"{name} jumped {target}, {where}")
        if self.kind is FaultKind.PAST_SCRATCH:
            overrun = f"{name} reached offset {self.address:#x} of its private memory {where}"
            if kernel.descriptor.dynamic_stack and self.address < 1 << 31:
                remedy = "recurse less deeply, or raise hipLimitStackSize with hipDeviceSetLimit"
                return StackOverflow(f"stack overflow: {overrun}; {remedy}")
            return MemoryFault(f"{overrun}; a local array's index is out of range")
        verb = "read" if self.kind is FaultKind.BAD_READ else "wrote"
        fault = MemoryFault(
            f"memory access fault: {name} {verb} address {self.address:#x} {where}{about_address}"
        )
        fault.address = self.address
        return fault
