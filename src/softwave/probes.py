"""Where observers attach. Without an observer, translated code holds no trace of any of this.

An observer adds `probe` nodes to a kernel's IR. On the CPU back end each becomes a call into the
observer's native library, as backends/cpu/native/probes.h describes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from ctypes import CDLL

    from softwave.backends.interface import Dispatch, Queue
    from softwave.codeobject.kernel import Kernel
    from softwave.ir.graph import Function
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave


class Probe(NamedTuple):
    """The attribute of a `probe` node, whose arguments are an address, lanes, and operands.

    Only the given lanes of the address and the operands are meaningful. The node's own value,
    unless void, is the function's result. Its `part` at 4 * n is row n of the group's data.
    """

    function: str
    site: int  # any 32 bits that the observer wants back
    has_address: bool = False
    # Each operand fills one row: 64 bits, which must be uniform, or else a dword for each lane.
    whole_rows: bool = False
    guarded: bool = False  # the call is left out where the first operand is 0, as it mostly is


class Instrumenter(Protocol):
    """Serves one attempt to lift one kernel."""

    def before(self, wave: Wave, inst: Instruction) -> None: ...

    def after(self, wave: Wave, inst: Instruction) -> None: ...

    def finish(self, function: Function) -> Any:
        """May edit the optimised IR. What it returns is JSON, cached with the translation."""


class Observer(Protocol):
    library: CDLL  # has the functions that probes name

    def samples(self, dispatch: Dispatch, sites: Any) -> bool:
        """Whether it may ask for some workgroups of this shape of launch to run without probes."""

    def key(self, kernel: Kernel) -> str:
        """All that its probes depend on beside the kernel, for the cache."""

    def instrumenter(self, kernel: Kernel) -> Instrumenter: ...

    def watch(self, queue: Queue, dispatch: Dispatch, sites: Any) -> int:
        """Called at each launch, with what `finish` gave. The address of a `struct watcher`."""


class LoanWatcher(Protocol):
    """Hears of the host's own memory that kernels may reach."""

    def lent(self, address: int, size: int) -> None: ...

    def returned(self, address: int, size: int) -> None: ...
