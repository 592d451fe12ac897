"""Where observers attach. Without an observer, translated code holds no trace of any of this.

An observer adds `probe` nodes to a kernel's IR. On the CPU back end each becomes a call into the
observer's native library, as backends/cpu/native/probes.h describes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from ctypes import CDLL

    from softwave.backends.interface import Dispatch, Queue
    from softwave.codeobject.kernel import Kernel
    from softwave.ir.graph import Function
    from softwave.isa.instruction import Instruction
    from softwave.lift.wave import Wave


class Instrumenter(Protocol):
    """Serves one attempt to lift one kernel."""

    def before(self, wave: Wave, inst: Instruction) -> None: ...

    def after(self, wave: Wave, inst: Instruction) -> None: ...

    def finish(self, function: Function) -> Any:
        """May edit the optimised IR. What it returns is JSON, cached with the translation."""


class Instrumentation(Protocol):
    """The probes that a device's observers want in kernels. Equal ones give equal code."""

    @property
    def libraries(self) -> tuple[CDLL, ...]:
        """The native libraries that have the functions which probes name."""

    def key(self, kernel: Kernel) -> str:
        """Returns all that the probes depend on beside the kernel, for the cache."""

    def instrumenter(self, kernel: Kernel) -> Instrumenter: ...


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
