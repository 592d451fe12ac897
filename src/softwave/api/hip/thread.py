"""What HIP keeps for each host thread, and how each call begins and ends."""

from __future__ import annotations

import threading
import weakref
from functools import cached_property, partial
from time import monotonic_ns
from typing import TYPE_CHECKING

from softwave import errors
from softwave.abi.entries import Api, NotOffered, say_defect
from softwave.abi.replays import CallerState, fresh_caller_state
from softwave.api.hip.failures import status_for
from softwave.api.hip.process import HipProcess, PrimaryContext, the_process
from softwave.api.hip.status import BadPointer, HipError, Status
from softwave.backends.interface import Dim3
from softwave.backends.leases import EVERYTHING
from softwave.codeobject.reading import UnreadableFile
from softwave.progress import say, say_once
from softwave.runtime import errors as refusals
from softwave.runtime.device import Device
from softwave.runtime.failures import note_failure
from softwave.runtime.platform import known_library_platform
from softwave.runtime.stream import Stream, null_stream

if TYPE_CHECKING:
    from softwave.runtime.capture import Capture

CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, CAPTURE_RELAXED = range(3)

# A card takes a while to report a fault, so the calls straight after a launch still succeed. Only
# one that waits, or that follows a pause of so many nanoseconds, looks for a new fault.
_PAUSE = 250_000_000
# Programs seldom check a launch, and a status cannot say which GPU or instruction is at fault.
_TOLD = (
    errors.SetupError,
    errors.UnsupportedError,
    errors.CompileError,
    errors.CodeObjectError,
    errors.LaunchError,
)


class Thread:
    def __init__(self) -> None:
        self.version = 7  # the major release of the library that is being called
        self.per_thread = False
        self.has_set_device = False
        self.capture_mode = CAPTURE_GLOBAL
        self.context_stack: list[PrimaryContext] = []
        # Each is a grid, a block, bytes of LDS, a stream, and the arguments so far.
        self.configured_calls: list[tuple[Dim3, Dim3, int, Stream, bytearray]] = []
        self._own_streams: dict[Device, Stream] = {}
        self._context: PrimaryContext | None = None
        self.sightings: set[int] = set()  # of transfers that may be worth a replay

    @cached_property
    def state(self) -> CallerState:
        """Has the last error, until that is read, and the status of the latest call."""
        return fresh_caller_state()

    @cached_property
    def process(self) -> HipProcess:
        return the_process()

    @property
    def context(self) -> PrimaryContext:
        """The current device."""
        self._context = context = self._context or self.process.context(0)
        return context

    @context.setter
    def context(self, context: PrimaryContext) -> None:
        self._context, self.state.device = context, context.device.index

    @property
    def device(self) -> Device:
        return self.context.device

    def default_stream(self) -> Stream:
        return self.own_stream() if self.per_thread else null_stream(self.context.device)

    def own_stream(self) -> Stream:
        """Returns the stream that hipStreamPerThread names on the current device."""
        stream = self._own_streams.get(self.device)
        if stream is None or stream.closed:
            stream = self._own_streams[self.device] = Stream(self.device)
            weakref.finalize(self, stream.close).atexit = False
        return stream

    def refuse_during_capture(self, mode: int | None = None) -> None:
        """Fails a call that is unsafe beside a capture, unless the capture modes allow it."""
        mode = self.capture_mode if mode is None else mode
        if self.process.captures and mode != CAPTURE_RELAXED:
            strict = [c for c in self.process.captures if c.active and c.mode != CAPTURE_RELAXED]
            own = [c for c in strict if c.thread == threading.get_ident()]
            others = [c for c in strict if c.mode == mode == CAPTURE_GLOBAL]
            self._refuse(own or others, refusals.NotCapturable)

    def refuse_during_any_capture(self, error: type[refusals.CaptureError]) -> None:
        """Fails a synchronous call, whatever the thread, the device and the capture modes."""
        if self.process.captures:
            active = [c for c in self.process.captures if c.active]
            self._refuse(
                [c for c in active if self.version >= 6 or c.mode == CAPTURE_GLOBAL], error
            )

    def _refuse(self, captures: list[Capture], error: type[refusals.CaptureError]) -> None:
        if captures:
            refusal = error("a stream capture is under way")
            for capture in captures if self.version >= 6 else ():
                capture.spoil(refusal)
            raise refusal

    def refuse_after_fault(self) -> None:
        process = HipProcess.current
        if process is not None:
            fault = process.fault
            if fault is None and monotonic_ns() - self.state.returned_at > _PAUSE:
                fault = process.find_fault()
            if fault is not None:
                raise fault.with_traceback(None)

    def succeeded(self) -> int:
        process = HipProcess.current
        if process is not None and process.serialises and (fault := process.find_fault()):
            return self.failed("a launch", fault)
        state = self.state
        state.returned_at, state.last_status = monotonic_ns(), 0
        if self.version < 7:
            state.last_error = 0
        if process is not None and not state.is_enrolled:
            self.enrol()
        return 0

    def enrol(self) -> None:
        """Lets C replay the thread's calls, if nothing forbids that. It starts with no replays."""
        guard = EVERYTHING.guard()
        if self.process.allows_replays():
            backends = (device.existing_backend for device in self.process.platform.devices)
            self.state.enrol(guard, [each.fault_flag for each in backends if each])

    def not_ready(self) -> Status:
        """Ends a query of unfinished work. Since ROCm 7 that is no error."""
        self.state.last_status = Status.NotReady
        if self.version < 7:
            self.state.last_error = Status.NotReady
        return Status.NotReady

    def failed(self, name: str, error: BaseException) -> int:
        if isinstance(error, KeyboardInterrupt):
            self.process.platform.stop_kernels()
            raise error
        status = self.state.last_error = self.state.last_status = self.status_of(name, error)
        platform = known_library_platform()
        if platform and platform.settings.logs_failures and not platform.settings.trace:
            say(f"{name} returned {status.c_name}: {error}")
        return status

    def describe(self, status: int) -> str:
        return Status(status).c_name

    def status_of(self, name: str, error: BaseException) -> Status:
        is_launch = "Launch" in name
        if isinstance(error, BadPointer):
            self.device.observers.refused(name, str(error), error.addresses)
        note_failure(name, error, is_launch=is_launch, is_missing=isinstance(error, NotOffered))
        if isinstance(error, NotOffered):
            say_once(f"{name} is not supported")
            return Status.NotSupported
        if isinstance(error, errors.KernelFault):
            self.process.fail(error, self.version)
        elif isinstance(error, _TOLD) and not isinstance(error, UnreadableFile):
            say_once(str(error))
        elif is_launch and isinstance(error, HipError) and error.status != Status.NoDevice:
            say_once(f"{name} failed: {error}")
        if isinstance(error, HipError):
            return error.status
        if (status := status_for(error, name, self.version)) is None:
            say_defect(name, error)
            return Status.Unknown
        return status


class _Current(threading.local):
    def __init__(self) -> None:
        self.thread = Thread()


_current = _Current()
hip = Api(
    partial(getattr, _current, "thread"),
    Status.NotInitialized.value,
    guard=Thread.refuse_after_fault,
)
