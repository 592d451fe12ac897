"""What HIP keeps for each host thread, and the status that each exception becomes."""

from __future__ import annotations

import threading
import weakref
from functools import cached_property

from softwave import errors
from softwave.abi.entries import Api, NotOffered, say_defect
from softwave.abi.parameters import NullArgument
from softwave.api.hip.process import HipProcess, PrimaryContext, the_process
from softwave.api.hip.status import BadPointer, HipError, Status
from softwave.backends.interface import Dim3
from softwave.codeobject.reading import UnreadableFile
from softwave.codeobject.target_id import NoCodeForGpu
from softwave.progress import say_once
from softwave.runtime import errors as refusals
from softwave.runtime.device import Device
from softwave.runtime.exiting import report_fault
from softwave.runtime.failures import note_failure
from softwave.runtime.stream import Stream, null_stream

CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, CAPTURE_RELAXED = range(3)

_STATUSES: dict[type, Status] = {
    NullArgument: Status.InvalidValue,
    MemoryError: Status.OutOfMemory,
    errors.OutOfMemoryError: Status.OutOfMemory,
    errors.SetupError: Status.NotInitialized,
    errors.UnsupportedError: Status.NotSupported,
    errors.CompileError: Status.InvalidImage,
    errors.CodeObjectError: Status.InvalidImage,
    UnreadableFile: Status.FileNotFound,
    NoCodeForGpu: Status.NoBinaryForGpu,
    errors.KernelFault: Status.LaunchFailure,
    errors.MemoryFault: Status.IllegalAddress,
    errors.ObserverError: Status.Unknown,
    errors.LaunchError: Status.InvalidConfiguration,
    refusals.BadArguments: Status.InvalidValue,
    refusals.TooMuchLds: Status.InvalidValue,
    refusals.ExceedsLaunchBounds: Status.LaunchFailure,
    refusals.CooperativeGridTooLarge: Status.CooperativeLaunchTooLarge,
    refusals.GraphError: Status.InvalidValue,
    refusals.NotCapturable: Status.StreamCaptureUnsupported,
    refusals.CaptureInvalidated: Status.StreamCaptureInvalidated,
    refusals.CapturesMerged: Status.StreamCaptureMerge,
    refusals.CaptureUnjoined: Status.StreamCaptureUnjoined,
    refusals.ImplicitDependency: Status.StreamCaptureImplicit,
    refusals.CapturedEvent: Status.CapturedEvent,
}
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
        self.version = 0
        self.per_thread = False
        self.last_error = Status.Success  # until it is read
        self.last_status = Status.Success  # of the latest call
        self.capture_mode = CAPTURE_GLOBAL
        self.context_stack: list[PrimaryContext] = []
        # Each is a grid, a block, bytes of LDS, a stream, and the arguments so far.
        self.configured_calls: list[tuple[Dim3, Dim3, int, Stream, bytearray]] = []
        self._own_streams: dict[Device, Stream] = {}

    @cached_property
    def process(self) -> HipProcess:
        return the_process()

    @cached_property
    def context(self) -> PrimaryContext:
        """The current device. May be assigned."""
        return self.process.context(0)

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

    def refuse_during_capture(
        self, error: type[refusals.CaptureError] = refusals.NotCapturable
    ) -> None:
        """Fails a call that acts at once, and so would be missing from a graph being captured."""
        if not self.process.captures or self.capture_mode == CAPTURE_RELAXED:
            return
        for capture in self.process.captures:
            if capture.thread == threading.get_ident():
                forbidden = capture.mode != CAPTURE_RELAXED
            else:
                forbidden = capture.mode == self.capture_mode == CAPTURE_GLOBAL
            if forbidden and capture.active:
                raise capture.spoil(error("a stream capture is under way"))

    def succeeded(self) -> int:
        self.last_status = Status.Success
        return 0

    def failed(self, name: str, error: BaseException) -> int:
        if isinstance(error, KeyboardInterrupt):
            self.process.platform.stop_kernels()
            raise error
        self.last_error = self.last_status = self.status_of(name, error)
        return self.last_error

    def describe(self, status: int) -> str:
        return Status(status).c_name

    def status_of(self, name: str, error: BaseException) -> Status:
        if isinstance(error, BadPointer):
            self.device.observers.refused(name, str(error), error.addresses)
        note_failure(
            name, error, is_launch="Launch" in name, is_missing=isinstance(error, NotOffered)
        )
        if isinstance(error, HipError):
            return error.status
        if isinstance(error, NotOffered):
            say_once(f"{name} is not supported")
            return Status.NotSupported
        if isinstance(error, errors.KernelFault):
            error.was_returned = True
            report_fault(error)
            asserted = any(context.device.failed_assertion for context in self.process.contexts)
            if asserted and isinstance(error, errors.KernelTrap):
                return Status.Assert
        elif isinstance(error, _TOLD) and not isinstance(error, UnreadableFile):
            say_once(str(error))
        for kind in type(error).__mro__:
            if kind in _STATUSES:
                return _STATUSES[kind]
        say_defect(name, error)
        return Status.Unknown


class _Current(threading.local):
    def __init__(self) -> None:
        self.thread = Thread()


_current = _Current()
hip = Api(lambda: _current.thread, failure=Status.NotInitialized.value)
