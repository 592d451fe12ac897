"""Launching kernels."""

from typing import Annotated

from softwave.abi.parameters import Address, Int, Pointer, Size, ThreeUnsigned, Unsigned, read_array
from softwave.abi.structures import Structure, fields
from softwave.api.hip.handles import Dim3, EventHandle, StreamHandle, find_stream, stream_or
from softwave.api.hip.modules import FunctionHandle, find_function
from softwave.api.hip.status import HipError, Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.runtime import host_memory
from softwave.runtime.errors import TooMuchLds
from softwave.runtime.function import Function, Launch
from softwave.runtime.stream import Event, Stream

_BUFFER_POINTER, _BUFFER_SIZE = 1, 2
COOPERATIVE_ATTRIBUTE = 2
_NO_WAIT_BEFORE, _NO_WAIT_AFTER = 1, 2

_LaunchStream = Annotated[Stream, stream_or(Status.InvalidValue)]


class hipLaunchConfig_t(Structure):
    _fields_ = fields("""unsigned gridDim[3], blockDim[3]; size_t dynamicSmemBytes;
        pointer stream, attrs; unsigned numAttrs""")


class HIP_LAUNCH_CONFIG(Structure):
    _fields_ = fields("""unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ,
        sharedMemBytes; pointer hStream, attrs; unsigned numAttrs""")


class hipLaunchAttribute(Structure):
    _fields_ = fields("int id; size_t value[8]")


def pack_arguments(function: Function, pointers: int, extra: int = 0) -> bytes:
    """Returns the kernarg segment, from pointers to the values or from one packed buffer."""
    if not extra:
        require(pointers or not function.parameters, "the kernel takes arguments")
        return function.gather(pointers)
    require(not pointers, "the arguments are given twice")
    entries = {}
    while (key := read_array(extra, 1)[0]) in (_BUFFER_POINTER, _BUFFER_SIZE):
        entries[key], extra = read_array(extra + 8, 1)[0], extra + 16
    needed = max((each.offset + each.size for each in function.parameters), default=0)
    if not (entries.get(_BUFFER_POINTER) and entries.get(_BUFFER_SIZE)):
        require(not needed, "`extra` lacks the buffer or its size")
        return bytes(function.argument_bytes)
    # ROCm reads what the kernel takes, whatever size it is told.
    size = max(needed, min(read_array(entries[_BUFFER_SIZE], 1)[0], function.argument_bytes))
    return host_memory.read(entries[_BUFFER_POINTER], size).ljust(function.argument_bytes, b"\0")


def _cooperative(function: Function, grid: Dim3, block: Dim3, values: bytes, lds: int) -> Launch:
    try:
        return function.launch(grid, block, values, lds, cooperative=True)
    except TooMuchLds as error:
        raise HipError(Status.CooperativeLaunchTooLarge, str(error)) from error


def _between(start: Event | None, launch: Launch, stop: Event | None, stream: Stream) -> None:
    stream.device.prepare(launch.dispatch)  # the events time the kernel alone
    if start:
        stream.record(start)
    stream.submit(launch)
    if stop:
        stream.record(stop)


@hip.entry
def hipLaunchKernel(
    thread: Thread,
    kernel: Address,
    grid: Dim3,
    block: Dim3,
    arguments: Address,
    shared_bytes: Size,
    stream: _LaunchStream,
) -> None:
    function = find_function(thread, stream.device, kernel)
    stream.submit(function.launch(grid, block, pack_arguments(function, arguments), shared_bytes))


@hip.entry
def hipExtLaunchKernel(
    thread: Thread,
    kernel: Address,
    grid: Dim3,
    block: Dim3,
    arguments: Address,
    shared_bytes: Size,
    stream: _LaunchStream,
    start: EventHandle | None,
    stop: EventHandle | None,
) -> None:
    function = find_function(thread, stream.device, kernel)
    launch = function.launch(grid, block, pack_arguments(function, arguments), shared_bytes)
    _between(start, launch, stop, stream)


@hip.entry
def hipLaunchCooperativeKernel(
    thread: Thread,
    kernel: Address,
    grid: Dim3,
    block: Dim3,
    arguments: Address,
    shared_bytes: Unsigned,
    stream: StreamHandle,
) -> None:
    function = find_function(thread, stream.device, kernel)
    values = pack_arguments(function, arguments)
    stream.submit(_cooperative(function, grid, block, values, shared_bytes))


@hip.entry
def hipModuleLaunchKernel(
    thread: Thread,
    function: FunctionHandle,
    grid: ThreeUnsigned,
    block: ThreeUnsigned,
    shared_bytes: Unsigned,
    stream: StreamHandle,
    arguments: Address,
    extra: Address,
) -> None:
    require(0 not in grid + block, "a dimension is zero")
    x, y, z = function.device.gpu.max_grid_workgroups
    require(grid[0] <= x and grid[1] <= y and grid[2] <= z, "the grid is too large")
    values = pack_arguments(function, arguments, extra)
    stream.submit(function.launch(grid, block, values, shared_bytes))


@hip.entry
def hipModuleLaunchCooperativeKernel(
    thread: Thread,
    function: FunctionHandle,
    grid: ThreeUnsigned,
    block: ThreeUnsigned,
    shared_bytes: Unsigned,
    stream: StreamHandle,
    arguments: Address,
) -> None:
    require(0 not in grid + block, "a dimension is zero")
    values = pack_arguments(function, arguments)
    stream.submit(_cooperative(function, grid, block, values, shared_bytes))


@hip.entry
def hipExtModuleLaunchKernel(
    thread: Thread,
    function: FunctionHandle,
    workitems: ThreeUnsigned,
    block: ThreeUnsigned,
    shared_bytes: Size,
    stream: StreamHandle,
    arguments: Address,
    extra: Address,
    start: EventHandle | None,
    stop: EventHandle | None,
) -> None:
    require(0 not in workitems + block, "a dimension is zero")
    x, y, z = map(min, workitems, block)
    values = pack_arguments(function, arguments, extra)
    _between(
        start, function.launch_workitems(workitems, (x, y, z), values, shared_bytes), stop, stream
    )


hip.entry(hipExtModuleLaunchKernel, "hipHccModuleLaunchKernel")


def _asks_for_cooperation(config: Structure) -> bool:
    require(config.attrs or not config.numAttrs, "the attributes are null")
    attributes = (hipLaunchAttribute * config.numAttrs).from_address(config.attrs)
    return any(a.id == COOPERATIVE_ATTRIBUTE and a.value[0] & 0xFFFFFFFF for a in attributes)


@hip.entry
def hipLaunchKernelExC(
    thread: Thread, config: hipLaunchConfig_t, kernel: Address, arguments: Address
) -> None:
    launch = hipLaunchCooperativeKernel if _asks_for_cooperation(config) else hipLaunchKernel
    grid, block, stream = (
        tuple(config.gridDim),
        tuple(config.blockDim),
        find_stream(thread, config.stream),
    )
    launch(thread, kernel, grid, block, arguments, config.dynamicSmemBytes, stream)


@hip.entry
def hipDrvLaunchKernelEx(
    thread: Thread,
    config: HIP_LAUNCH_CONFIG,
    function: FunctionHandle,
    arguments: Address,
    extra: Address,
) -> None:
    grid = (config.gridDimX, config.gridDimY, config.gridDimZ)
    block = (config.blockDimX, config.blockDimY, config.blockDimZ)
    values, cooperative = pack_arguments(function, arguments, extra), _asks_for_cooperation(config)
    launch = function.launch(grid, block, values, config.sharedMemBytes, cooperative=cooperative)
    find_stream(thread, config.hStream).submit(launch)


class hipLaunchParams(Structure):
    _fields_ = fields("""pointer func; unsigned gridDim[3], blockDim[3]; pointer args;
        size_t sharedMem; pointer stream""")


@hip.entry
def hipExtLaunchMultiKernelMultiDevice(
    thread: Thread, launches: Pointer, count: Int, flags: Unsigned
) -> None:
    require(0 < count <= len(thread.process.contexts) and flags <= 3, "bad count or flags")
    given = (hipLaunchParams * count).from_address(launches)
    streams = [find_stream(thread, each.stream) for each in given]
    require(
        len({stream.device for stream in streams}) == count,
        "a device is named twice",
        Status.InvalidDevice,
    )
    for stream in streams if not flags & _NO_WAIT_BEFORE else ():
        stream.synchronize()
    for each, stream in zip(given, streams, strict=True):
        grid, block = tuple(each.gridDim), tuple(each.blockDim)
        hipLaunchKernel(thread, each.func, grid, block, each.args, each.sharedMem, stream)
    for stream in streams if not flags & _NO_WAIT_AFTER else ():
        stream.synchronize()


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
    function = find_function(thread, stream.device, kernel)
    packed = bytes(values).ljust(function.argument_bytes, b"\0")[: function.argument_bytes]
    stream.submit(function.launch(grid, block, packed, shared_bytes))
