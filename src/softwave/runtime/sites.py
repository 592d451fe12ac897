"""What an observer in Python sees of a kernel: its instructions, and what waves did at them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from softwave.backends.interface import Dispatch
    from softwave.codeobject.code_object import Kernel
    from softwave.isa.instruction import Instruction
    from softwave.isa.properties import Properties
    from softwave.targets import Gpu


class Site:
    """One instruction of a kernel, or of a function that the kernel calls."""

    def __init__(self, kernel: Kernel, gpu: Gpu, instruction: Instruction) -> None:
        self._kernel, self._gpu = kernel, gpu
        self.instruction = instruction
        self.is_counted = self.is_recorded = False

    @property
    def opcode(self) -> Properties:
        """The instruction's unit, operation, segment and so on.

        A dual-issue pair gives those of its first half, but the FLOPs of both.
        """
        return self.parts[0]._replace(flops=sum(part.flops for part in self.parts))

    @property
    def parts(self) -> list[Properties]:
        """The opcodes of the two halves of a dual-issue pair, or else the one opcode."""
        return [part.properties for part in self.instruction.parts]

    @property
    def kernel(self) -> str:
        """The kernel's demangled name."""
        return self._kernel.display_name

    @property
    def offset(self) -> int:
        """The instruction's distance in bytes from the kernel's first."""
        return self.instruction.address - self._kernel.entry

    @property
    def line(self) -> tuple[str, int] | None:
        """The file and line in the user's own source, if the build has line tables."""
        code_object, address = self._kernel.code_object, self.instruction.address
        return next(iter(code_object.users_lines(address)), None) or code_object.source_line(
            address
        )

    @property
    def text(self) -> str:
        """The instruction's disassembly."""
        from softwave.isa.disassembler import Disassembler

        disassembler = Disassembler(self._gpu, self._kernel.descriptor.wave_size)
        return next(iter(disassembler.lines(self.instruction.raw, self.instruction.address))).text

    def count(self) -> None:
        """Asks for the number of its executions and of their active lanes, in `Batch.counts`."""
        self.is_counted = True

    def record(self) -> None:
        """Asks for a record of each execution, with EXEC and any addresses, in `Batch.records`."""
        self.is_recorded = True

    def __repr__(self) -> str:
        return f"<Site {self.kernel}+{self.offset:#x}: {self.text}>"


class Count(NamedTuple):
    waves: int  # executions by a wave
    lanes: int  # the sum of the lanes that EXEC enabled in each


class Batch(NamedTuple):
    """What one observer's probes saw of one dispatch."""

    dispatch: Dispatch
    counts: dict[Site, Count]
    records: dict[Site, NDArray[np.void]]
    """A row for each execution, with the fields `workgroup`, `wave`, `exec` and `addresses`."""
    dropped: int
    """How many records found no room."""

    @property
    def kernel(self) -> str:
        """The kernel's demangled name."""
        return self.dispatch.kernel.display_name
