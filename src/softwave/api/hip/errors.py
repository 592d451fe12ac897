"""The thread's last error, and the calls that softwave does not offer."""

from softwave.abi.entries import NotOffered
from softwave.api.hip.status import Status
from softwave.api.hip.thread import Thread, hip


@hip.entry
def hipPeekAtLastError(thread: Thread) -> Status:
    """Returns the last error. Before ROCm 7, each successful call cleared it."""
    return thread.last_error if thread.version >= 7 else thread.last_status


@hip.entry
def hipGetLastError(thread: Thread) -> Status:
    error = hipPeekAtLastError(thread)
    thread.last_error = thread.last_status = Status.Success
    return error


@hip.entry
def hipExtGetLastError(thread: Thread) -> Status:
    status = thread.last_status
    thread.last_error = thread.last_status = Status.Success
    return status


@hip.entry
def unsupported(thread: Thread) -> None:
    """Stands behind every export that has no entry point of its own."""
    raise NotOffered("softwave lacks this call")
