"""Launches of one grid on each of several devices."""

from collections.abc import Sequence
from typing import NamedTuple

from softwave.abi.parameters import Int, Pointer, Unsigned
from softwave.abi.structures import Structure, fields
from softwave.api.hip.handles import STREAM_LEGACY, Dim3, find_stream
from softwave.api.hip.launches import pack_arguments
from softwave.api.hip.modules import find_stub, functions
from softwave.api.hip.status import Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.errors import UnsupportedError
from softwave.runtime.errors import NotCapturable
from softwave.runtime.function import Function
from softwave.runtime.multi_grid import joined
from softwave.runtime.stream import Command, Stream

_NO_WAIT_BEFORE, _NO_WAIT_AFTER = 1, 2


class hipLaunchParams(Structure):
    _fields_ = fields("""pointer func; unsigned gridDim[3], blockDim[3]; pointer args;
        size_t sharedMem; pointer stream""")


class hipFunctionLaunchParams(Structure):
    _fields_ = fields("""pointer function; unsigned gridDimX, gridDimY, gridDimZ, blockDimX,
        blockDimY, blockDimZ, sharedMemBytes; pointer hStream, kernelParams""")


class _Part(NamedTuple):
    stream: Stream
    function: Function
    arguments: int
    shape: tuple[Dim3, Dim3, int]  # the grid, the block and the bytes of dynamic LDS


def _stream(thread: Thread, handle: int) -> Stream:
    require(handle > STREAM_LEGACY, "each launch needs a stream of its own", Status.InvalidHandle)
    stream = find_stream(thread, handle, Status.InvalidValue)
    if stream.capture and thread.version >= 7:
        raise stream.capture.spoil(NotCapturable("a launch on several devices cannot be captured"))
    return stream


def _parts_of_stubs(thread: Thread, launches: int, count: int) -> list[_Part]:
    too_many = Status.InvalidDevice if thread.version >= 7 else Status.InvalidValue
    require(0 <= count <= len(thread.process.contexts), "there are not so many devices", too_many)
    given, parts = (hipLaunchParams * count).from_address(launches), []
    for each in given:
        stream = _stream(thread, each.stream)
        require(each.func, "the kernel is null", Status.InvalidSymbol)
        function = find_stub(thread, stream.device, each.func, Status.InvalidSymbol)
        require(thread.version < 7 or each.func == given[0].func, "the kernels differ")
        shape = tuple(each.gridDim), tuple(each.blockDim), each.sharedMem
        parts.append(_Part(stream, function, each.args, shape))
    return parts


def _check(thread: Thread, parts: list[_Part], flags: int) -> None:
    require(parts and flags <= _NO_WAIT_BEFORE | _NO_WAIT_AFTER, "no launch, or unknown flags")
    indices = [part.stream.device.index for part in parts]
    has_threads = all(0 not in part.shape[1] for part in parts)
    require(has_threads, "a block has no threads", Status.InvalidConfiguration)
    require(len(set(indices)) == len(parts), "a device is named twice", Status.InvalidDevice)
    is_at_home = all(part.function.device is part.stream.device for part in parts)
    require(is_at_home, "a kernel was loaded on another device", Status.InvalidDevice)
    if thread.version >= 7:
        require(len({part.shape for part in parts}) == 1, "the launches differ in shape")
        in_order = indices == list(range(len(parts)))
        require(in_order, "launch n must be for device n", Status.InvalidHandle)


def _launch(thread: Thread, parts: list[_Part], flags: int, *, cooperative: bool) -> None:
    _check(thread, parts, flags)
    launches = []
    for _, function, arguments, (grid, block, lds) in parts:
        values = pack_arguments(function, arguments)
        launches.append(function.launch(grid, block, values, lds, cooperative=cooperative))
    if cooperative and len(parts) > 1:
        _require_concurrency(thread)
    commands: Sequence[Command] = joined(launches) if cooperative else launches
    for part in parts if not flags & _NO_WAIT_BEFORE else ():
        part.stream.synchronize()
    for part, command in zip(parts, commands, strict=True):
        part.stream.submit(command)
    for part in parts if not flags & _NO_WAIT_AFTER else ():
        part.stream.synchronize()


def _require_concurrency(thread: Thread) -> None:
    settings = thread.process.platform.settings
    if settings.backend != "cpu" or settings.serialises_kernels or settings.tool:
        raise UnsupportedError(
            "a cooperative launch on several devices must run them all at once: "
            "use `softwave run --backend cpu`, without HIP_LAUNCH_BLOCKING or AMD_SERIALIZE_KERNEL"
        )


@hip.entry
def hipExtLaunchMultiKernelMultiDevice(
    thread: Thread, launches: Pointer, count: Int, flags: Unsigned
) -> None:
    _launch(thread, _parts_of_stubs(thread, launches, count), flags, cooperative=False)


@hip.entry
def hipLaunchCooperativeKernelMultiDevice(
    thread: Thread, launches: Pointer, count: Int, flags: Unsigned
) -> None:
    _launch(thread, _parts_of_stubs(thread, launches, count), flags, cooperative=True)


@hip.entry
def hipModuleLaunchCooperativeKernelMultiDevice(
    thread: Thread, launches: Pointer, count: Unsigned, flags: Unsigned
) -> None:
    require(count <= len(thread.process.contexts), "there are not so many devices")
    parts = []
    for each in (hipFunctionLaunchParams * count).from_address(launches):
        grid = (each.gridDimX, each.gridDimY, each.gridDimZ)
        block = (each.blockDimX, each.blockDimY, each.blockDimZ)
        stream, function = _stream(thread, each.hStream), functions[each.function]
        parts.append(_Part(stream, function, each.kernelParams, (grid, block, each.sharedMemBytes)))
    _launch(thread, parts, flags, cooperative=True)
