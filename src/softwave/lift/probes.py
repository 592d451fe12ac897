"""Where observers attach while a kernel is lifted. Without one, its code holds no trace of this.

An instrumenter adds `probe` nodes to the IR. On the CPU back end each becomes a call into the
observer's native library, as backends/cpu/native/probes.h describes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from ctypes import CDLL

    from softwave.codeobject.code_object import Kernel
    from softwave.ir.graph import Function
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave


class Instrumenter(Protocol):
    """Adds probes during one attempt to lift one kernel. Others may be adding theirs too."""

    def before(self, wave: Wave, inst: Instruction) -> None: ...

    def after(self, wave: Wave, inst: Instruction) -> None: ...

    def finish(self, function: Function) -> object:
        """May edit the optimised IR. Returns JSON that describes the probes, for the cache."""


class Instrumentation(Protocol):
    """The probes that a device's observers want in kernels. Equal ones give equal code."""

    @property
    def libraries(self) -> tuple[CDLL, ...]:
        """The native libraries that have the functions which probes name."""

    def key(self, kernel: Kernel) -> str:
        """Returns all that the probes depend on beside the kernel, for the cache."""

    def instrumenter(self, kernel: Kernel) -> Instrumenter: ...
