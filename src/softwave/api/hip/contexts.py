"""The driver API's contexts. As in ROCm, each device has just one."""

from typing import Annotated

from softwave.abi.handles import Handles
from softwave.abi.parameters import Int, OutInt, OutPointer, OutUnsigned, Unsigned
from softwave.api.hip import devices
from softwave.api.hip.handles import DeviceId, refusal
from softwave.api.hip.process import PrimaryContext
from softwave.api.hip.status import HipError, Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.progress import say_once

contexts = Handles[PrimaryContext](refusal("context", Status.InvalidContext, Status.InvalidValue))
ContextHandle = Annotated[PrimaryContext, contexts.parameter]


@hip.entry
def hipCtxCreate(thread: Thread, context: OutPointer, flags: Unsigned, device: Int) -> None:
    require(0 <= device < len(thread.process.contexts), f"there is no device {device}")
    created = thread.process.context(device)
    created.flags = flags
    thread.context_stack.append(created)  # unlike CUDA's, it leaves the current device alone
    context.set(contexts.of(created))


@hip.entry
def hipCtxDestroy(thread: Thread, context: ContextHandle) -> None:
    if thread.context_stack[-1:] == [context]:
        hipCtxPopCurrent(thread, None)


@hip.entry
def hipCtxPushCurrent(thread: Thread, context: ContextHandle | None) -> None:
    if context is None:
        raise HipError(Status.InvalidContext, "the context is null")
    thread.context_stack.append(context)
    thread.context = context


@hip.entry
def hipCtxPopCurrent(thread: Thread, context: OutPointer | None) -> None:
    require(thread.context_stack, "no context was pushed", Status.InvalidContext)
    popped = thread.context_stack.pop()
    if context:
        context.set(contexts.of(popped))


@hip.entry
def hipCtxSetCurrent(thread: Thread, context: ContextHandle | None) -> None:
    del thread.context_stack[-1:]
    if context:
        hipCtxPushCurrent(thread, context)


@hip.entry
def hipCtxGetCurrent(thread: Thread, context: OutPointer) -> None:
    context.set(contexts.of(thread.context))


@hip.entry
def hipCtxGetDevice(thread: Thread, device: OutInt) -> None:
    devices.hipGetDevice(thread, device)


@hip.entry
def hipCtxGetSharedMemConfig(thread: Thread, config: OutInt) -> None:
    devices.hipDeviceGetSharedMemConfig(thread, config)


@hip.entry
def hipCtxSynchronize(thread: Thread) -> None:
    say_once("hipCtxSynchronize fails and waits for nothing, as in ROCm: call hipDeviceSynchronize")
    raise HipError(Status.NotSupported, "ROCm only declares this call")


@hip.entry
def hipCtxEnablePeerAccess(thread: Thread, peer: ContextHandle, flags: Unsigned) -> None:
    """Succeeds and changes nothing, as in ROCm. So does hipCtxDisablePeerAccess."""


@hip.entry
def hipCtxDisablePeerAccess(thread: Thread, peer: ContextHandle) -> None:
    pass


@hip.entry
def hipDevicePrimaryCtxRetain(thread: Thread, context: OutPointer, device: DeviceId) -> None:
    context.set(contexts.of(device))


@hip.entry
def hipDevicePrimaryCtxRelease(thread: Thread, device: DeviceId) -> None:
    """Does nothing, as the runtime API keeps its own reference to the context."""


@hip.entry
def hipDevicePrimaryCtxReset(thread: Thread, device: Int) -> None:
    """Does nothing, as in ROCm."""


@hip.entry
def hipDevicePrimaryCtxSetFlags(thread: Thread, device: DeviceId, flags: Unsigned) -> None:
    require(False, "the context always exists", Status.ContextAlreadyInUse)


@hip.entry
def hipDevicePrimaryCtxGetState(
    thread: Thread, device: DeviceId, flags: OutUnsigned | None, active: OutInt | None
) -> None:
    if flags:
        flags.set(0)
    if active:
        active.set(device.is_active)
