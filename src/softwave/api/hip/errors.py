"""The thread's last error, and the calls that softwave does not offer."""

from softwave.abi.entries import NotOffered
from softwave.api.hip.status import Status
from softwave.api.hip.thread import Thread, hip


@hip.entry
def hipPeekAtLastError(thread: Thread) -> Status:
    thread.process.context(0)  # without a device, every call fails
    thread.last_status = thread.last_error
    return thread.last_error


@hip.entry
def hipGetLastError(thread: Thread) -> Status:
    thread.process.context(0)
    error = thread.last_error
    if error:
        thread.last_error = Status.Success
    return error


@hip.entry
def hipExtGetLastError(thread: Thread) -> Status:
    """Returns the status of the latest call, and leaves the last error alone."""
    thread.process.context(0)
    status, thread.last_status = thread.last_status, Status.Success
    return status


@hip.entry
def unsupported(thread: Thread) -> None:
    """Stands behind every export that has no entry point of its own."""
    raise NotOffered("softwave lacks this call")
