"""The thread's last error, and the calls that softwave does not offer."""

from softwave.abi.entries import NotOffered
from softwave.api.hip.status import Status
from softwave.api.hip.thread import Thread, hip


@hip.replayed("peek_at_last_error").entry
def hipPeekAtLastError(thread: Thread) -> int:
    thread.process.context(0)  # without a device, every call fails
    error: int = thread.state.last_error
    thread.state.last_status = error
    return error


@hip.replayed("get_last_error").entry
def hipGetLastError(thread: Thread) -> int:
    thread.process.context(0)
    error: int = thread.state.last_error
    thread.state.last_error = Status.Success
    return error


@hip.entry
def hipExtGetLastError(thread: Thread) -> int:
    """Returns the status of the latest call, and leaves the last error alone."""
    thread.process.context(0)
    status: int = thread.state.last_status
    thread.state.last_status = Status.Success
    return status


@hip.entry
def unsupported(thread: Thread) -> None:
    """Stands behind every export that has no entry point of its own."""
    raise NotOffered("softwave lacks this call")
