"""Opening the library, and the status that each exception becomes."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

from softwave import errors
from softwave.abi.entries import Api, NotOffered, say_defect
from softwave.abi.handles import Handles
from softwave.abi.parameters import NullArgument
from softwave.abi.process import the_platform
from softwave.api.hsa.status import HsaError, Status, require
from softwave.codeobject.target_id import NoCodeForGpu
from softwave.progress import say_once
from softwave.runtime.failures import note_failure
from softwave.runtime.platform import Platform

_STATUSES: dict[type, Status] = {
    NullArgument: Status.INVALID_ARGUMENT,
    MemoryError: Status.OUT_OF_RESOURCES,
    errors.OutOfMemoryError: Status.OUT_OF_RESOURCES,
    errors.SetupError: Status.OUT_OF_RESOURCES,
    errors.UnsupportedError: Status.ILLEGAL_INSTRUCTION,
    errors.CodeObjectError: Status.INVALID_CODE_OBJECT,
    NoCodeForGpu: Status.INCOMPATIBLE_ARGUMENTS,
    errors.ObserverError: Status.ERROR,
    errors.LaunchError: Status.INCOMPATIBLE_ARGUMENTS,
    errors.KernelFault: Status.EXCEPTION,
    errors.MemoryFault: Status.MEMORY_FAULT,
}


def status_of(name: str, error: BaseException) -> Status:
    if isinstance(error, HsaError):
        return error.status
    for kind in type(error).__mro__:
        if kind in _STATUSES:
            return _STATUSES[kind]
    say_defect(name, error)
    return Status.ERROR


class Library:
    """The library's state. HSA keeps nothing for a thread, so this is every call's caller."""

    def __init__(self) -> None:
        self.version = 0
        self.per_thread = False
        self.openings = 0
        self.lock = threading.Lock()

    def require_open(self) -> None:
        require(self.openings, "hsa_init has not been called", Status.NOT_INITIALIZED)

    @property
    def platform(self) -> Platform:
        self.require_open()
        return self._platform

    @cached_property
    def _platform(self) -> Platform:
        return the_platform()

    def succeeded(self) -> int:
        return 0

    def failed(self, name: str, error: BaseException) -> int:
        if isinstance(error, KeyboardInterrupt):
            the_platform().stop_kernels()
            raise error
        note_failure(name, error, is_missing=isinstance(error, NotOffered))
        if isinstance(error, NotOffered):
            say_once(f"{name} is not supported")
            return Status.ERROR
        if isinstance(error, errors.SoftwaveError):
            say_once(str(error))
        return status_of(name, error)

    def describe(self, status: int) -> str:
        return Status(status).c_name


_library = Library()
hsa = Api(lambda: _library, failure=Status.NOT_INITIALIZED.value)
# OpenMP asks hundreds of questions and touches a signal at every step, which would bury a trace.
untraced = hsa._replace(traced=False)
# Destructors make these calls, even in a forked child or after the program's Python has ended.
teardown = untraced._replace(failure=Status.SUCCESS.value)


def handles(what: str, status: Status) -> Handles[Any]:
    def refusal(handle: int) -> Exception:
        _library.require_open()
        return HsaError(status, f"{handle:#x} is no {what}")

    return Handles(refusal)


def in_orders(stem: str, orders: str, function: Callable[..., int | None]) -> None:
    """Declares an atomic operation under the name of each memory order. All are the strongest."""
    for order in orders.split():
        untraced.query(function, f"{stem}_{order}")


LOADS = "relaxed scacquire acquire"
STORES = "relaxed screlease release"
UPDATES = f"{LOADS} screlease release scacq_screl acq_rel"


@hsa.entry
def hsa_init(library: Library) -> None:
    the_platform()
    with library.lock:
        library.openings += 1


@hsa.entry
def unsupported_in_hsa(library: Library) -> None:
    raise NotOffered
