"""Launching kernels."""

from typing import Annotated

from softwave.abi.parameters import (
    Address,
    CType,
    Pointer,
    Size,
    ThreeUnsigned,
    Unsigned,
    read_array,
)
from softwave.abi.structures import Structure, fields
from softwave.api.hip.fat_binaries import known_functions
from softwave.api.hip.handles import (
    Dim3,
    EventHandle,
    StreamHandle,
    events,
    find_stream,
    stream_or,
)
from softwave.api.hip.modules import FunctionHandle, find_function, find_stub
from softwave.api.hip.preloading import note_launch
from softwave.api.hip.replays import remember_event, remember_launch, remember_stream
from softwave.api.hip.status import HipError, Status, invalid, require
from softwave.api.hip.thread import Thread, hip
from softwave.runtime import host_memory
from softwave.runtime.function import Function, Launch
from softwave.runtime.stream import Event, RecordEvent, Stream

_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 3
COOPERATIVE_ATTRIBUTE = 2


def _module_stream(thread: Thread, handle: int) -> Stream:
    if_stale = Status.ContextIsDestroyed if thread.version >= 7 else Status.InvalidValue
    return find_stream(thread, handle, if_stale)


def _launch_event(_: Thread, handle: int) -> Event:
    require(events.find(handle), f"{handle:#x} is not a live event")
    return events[handle]


_LaunchStream = Annotated[Stream, stream_or(Status.InvalidValue)]
_ModuleStream = Annotated[Stream, CType(convert=_module_stream)]
_LaunchEvent = Annotated[Event, CType(convert=_launch_event)]


class hipLaunchConfig_t(Structure):
    _fields_ = fields("""unsigned gridDim[3], blockDim[3]; size_t dynamicSmemBytes;
        pointer stream, attrs; unsigned numAttrs""")


class HIP_LAUNCH_CONFIG(Structure):
    _fields_ = fields("""unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ,
        sharedMemBytes; pointer hStream, attrs; unsigned numAttrs""")


class hipLaunchAttribute(Structure):
    _fields_ = fields("int id; size_t value[8]")


def pack_arguments(function: Function, pointers: int, extra: int = 0, release: int = 7) -> bytes:
    """Returns the kernarg segment, from pointers to the values or from one packed buffer."""
    if not extra:
        if not pointers and function.parameters:
            raise invalid("the kernel takes arguments")
        return function.gather(pointers)
    require(not pointers, "the arguments are given twice")
    buffer, size = _packed_arguments(function, extra, release)
    return (host_memory.read(buffer, size) if size else b"").ljust(function.argument_bytes, b"\0")


def _packed_arguments(function: Function, extra: int, release: int) -> tuple[int, int]:
    """Returns the buffer that `extra` names, and how many of its bytes count."""
    for index, key in enumerate((_BUFFER_POINTER, _BUFFER_SIZE, _END)):
        is_there = read_array(extra + 16 * index, 1)[0] == key
        require(is_there, "`extra` must list the buffer, its size and the end, in that order")
    _, buffer, _, size_pointer = read_array(extra, 4)
    ends = [each.offset + each.size for each in function.parameters]
    if release >= 7:  # an argument that is not wholly within the size is zero
        size = read_array(size_pointer, 1)[0]
        require(size or not ends, "the kernel takes arguments, but their size is zero")
        require(ends or not size, "the kernel takes no arguments", Status.LaunchOutOfResources)
        ends = [end for end in ends if end <= size]
    require(buffer or not ends, "the buffer is null")
    return buffer, max(ends, default=0)


def _kernel(thread: Thread, stream: Stream, kernel: int) -> Function:
    """Finds what hipLaunchKernel is to run. ROCm 7 also takes a handle there."""
    return (find_function if thread.version >= 7 else find_stub)(thread, stream.device, kernel)


def _submit(thread: Thread, stream: Stream, launch: Launch, extra: int = 0) -> bool:
    """Returns whether the launch has got a new replay."""
    device, state = stream.device, thread.state
    if device is not thread.context.device and thread.version >= 7 and stream.capture is None:
        raise HipError(
            Status.InvalidHandle,
            f"the stream is of device {device.index}, and the current one is {thread.device.index}",
        )
    if launch.function.device is not device:
        raise HipError(Status.InvalidDevice, "the kernel was loaded on another device")
    stream.submit(launch)
    if state.lacks_stream:
        remember_stream(thread, state.stream_key, stream)
    if not state.has_missed or device is not thread.device:
        return False
    size = _packed_arguments(launch.function, extra, thread.version)[1] if extra else None
    return remember_launch(state.key, stream, launch, size)


def _submit_between(
    thread: Thread,
    stream: Stream,
    launch: Launch,
    start: Event | None,
    stop: Event | None,
    extra: int = 0,
) -> None:
    for event in filter(None, (start, stop)):
        remember_event(thread, event)
    if not thread.state.has_submitted:
        launch.function.device.prepare(launch.dispatch)  # the events time the kernel alone
        if start and stream.capture is None:
            stream.record(start)
        elif start:
            stream.submit(RecordEvent(start))
        _submit(thread, stream, launch, extra)
    if stop and stream.capture is None:  # a graph gets no node for it
        stream.record(stop)


@hip.replayed("launch").entry
def hipLaunchKernel(
    thread: Thread,
    kernel: Address,
    grid: Dim3,
    block: Dim3,
    arguments: Address,
    shared_bytes: Size,
    stream: _LaunchStream,
) -> None:
    function = known_functions.get((stream.device, kernel)) or _kernel(thread, stream, kernel)
    values = pack_arguments(function, arguments)
    launch = function.launch(grid, block, values, shared_bytes)
    note_launch(kernel, launch, has_new_replay=_submit(thread, stream, launch))


@hip.replayed("launch").entry
def hipExtLaunchKernel(
    thread: Thread,
    kernel: Address,
    grid: Dim3,
    block: Dim3,
    arguments: Address,
    shared_bytes: Size,
    stream: _LaunchStream,
    start: _LaunchEvent | None,
    stop: _LaunchEvent | None,
) -> None:
    function = _kernel(thread, stream, kernel)
    launch = function.launch(grid, block, pack_arguments(function, arguments), shared_bytes)
    _submit_between(thread, stream, launch, start, stop)


@hip.entry
def hipLaunchCooperativeKernel(
    thread: Thread,
    kernel: Address,
    grid: Dim3,
    block: Dim3,
    arguments: Address,
    shared_bytes: Unsigned,
    stream_handle: Address,
) -> None:
    if_stale = Status.InvalidHandle if thread.version >= 7 else Status.ContextIsDestroyed
    stream = find_stream(thread, stream_handle, if_stale)
    function = find_stub(thread, stream.device, kernel, Status.InvalidSymbol)
    values = pack_arguments(function, arguments)
    _submit(thread, stream, function.launch(grid, block, values, shared_bytes, cooperative=True))


@hip.replayed("module_launch").entry
def hipModuleLaunchKernel(
    thread: Thread,
    function: FunctionHandle,
    grid: ThreeUnsigned,
    block: ThreeUnsigned,
    shared_bytes: Unsigned,
    stream: _ModuleStream,
    arguments: Address,
    extra: Address,
) -> None:
    x, y, z = function.device.gpu.max_grid_workgroups
    require(grid[0] <= x and grid[1] <= y and grid[2] <= z, "the grid is too large")
    values = pack_arguments(function, arguments, extra, thread.version)
    _submit(thread, stream, function.launch(grid, block, values, shared_bytes), extra)


@hip.entry
def hipModuleLaunchCooperativeKernel(
    thread: Thread,
    function: FunctionHandle,
    grid: ThreeUnsigned,
    block: ThreeUnsigned,
    shared_bytes: Unsigned,
    stream: _ModuleStream,
    arguments: Address,
) -> None:
    values = pack_arguments(function, arguments)
    _submit(thread, stream, function.launch(grid, block, values, shared_bytes, cooperative=True))


@hip.replayed("workitem_launch").entry
def hipExtModuleLaunchKernel(
    thread: Thread,
    function: FunctionHandle,
    workitems: ThreeUnsigned,
    block: ThreeUnsigned,
    shared_bytes: Size,
    stream: _ModuleStream,
    arguments: Address,
    extra: Address,
    start: EventHandle | None,
    stop: EventHandle | None,
) -> None:
    x, y, z = map(min, workitems, block)
    if (x, y, z) != block:  # the block is cut to the grid only once it has passed
        function.check(workitems, block, shared_bytes)
    values = pack_arguments(function, arguments, extra, thread.version)
    launch = function.launch_workitems(workitems, (x, y, z), values, shared_bytes)
    if workitems[0] % x or workitems[1] % y or workitems[2] % z:
        reason = "the last block is partial, for which a kernel needs -fno-offload-uniform-block"
        require(not function.kernel.has_uniform_workgroups, reason)
    _submit_between(thread, stream, launch, start, stop, extra)


hip.replayed("workitem_launch").entry(hipExtModuleLaunchKernel, "hipHccModuleLaunchKernel")


def _is_cooperative(config: Structure) -> bool:
    """ROCm takes a list of attributes only if one of them asks for a cooperative launch."""
    if not config.numAttrs:
        return False
    require(config.attrs, "the attributes are null")
    attributes = (hipLaunchAttribute * config.numAttrs).from_address(config.attrs)
    found = any(a.id == COOPERATIVE_ATTRIBUTE and a.value[0] & 0xFFFFFFFF for a in attributes)
    require(found, "ROCm has no launch attribute but `cooperative`", Status.InvalidConfiguration)
    return True


@hip.entry
def hipLaunchKernelExC(
    thread: Thread, config: hipLaunchConfig_t | None, kernel: Address, arguments: Address
) -> None:
    require(kernel, "the kernel is null", Status.InvalidDeviceFunction)
    if config is None:
        raise HipError(Status.InvalidConfiguration, "the configuration is null")
    grid, block, lds = tuple(config.gridDim), tuple(config.blockDim), config.dynamicSmemBytes
    if _is_cooperative(config):
        hipLaunchCooperativeKernel(thread, kernel, grid, block, arguments, lds, config.stream)
    else:
        stream = find_stream(thread, config.stream, Status.InvalidValue)
        hipLaunchKernel(thread, kernel, grid, block, arguments, lds, stream)


@hip.entry
def hipDrvLaunchKernelEx(
    thread: Thread, config: HIP_LAUNCH_CONFIG, function: FunctionHandle, arguments: Address
) -> None:
    """Launches by handle. Like ROCm's, it never reads its last parameter, `extra`."""
    stream = find_stream(thread, config.hStream, Status.InvalidHandle)
    grid = (config.gridDimX, config.gridDimY, config.gridDimZ)
    block = (config.blockDimX, config.blockDimY, config.blockDimZ)
    cooperative, values = _is_cooperative(config), pack_arguments(function, arguments)
    launch = function.launch(grid, block, values, config.sharedMemBytes, cooperative=cooperative)
    _submit(thread, stream, launch)


# The launch sequence of compilers older than -fhip-new-launch-api.


@hip.entry
def hipConfigureCall(
    thread: Thread, grid: Dim3, block: Dim3, shared_bytes: Size, stream: StreamHandle
) -> None:
    thread.configured_calls.append((grid, block, shared_bytes, stream, bytearray()))


@hip.entry
def hipSetupArgument(thread: Thread, value: Pointer, size: Size, offset: Size) -> None:
    require(thread.configured_calls, "no call is configured", Status.MissingConfiguration)
    require(offset + size <= 1 << 20, "the arguments are too large")
    values = thread.configured_calls[-1][-1]
    values.extend(bytes(max(offset + size - len(values), 0)))
    values[offset : offset + size] = host_memory.read(value, size)


@hip.entry
def hipLaunchByPtr(thread: Thread, kernel: Address) -> None:
    require(thread.configured_calls, "no call is configured", Status.MissingConfiguration)
    grid, block, shared_bytes, stream, values = thread.configured_calls.pop()
    function = find_stub(thread, stream.device, kernel)
    packed = bytes(values).ljust(function.argument_bytes, b"\0")[: function.argument_bytes]
    _submit(thread, stream, function.launch(grid, block, packed, shared_bytes))
