"""Each type of graph node: the command that its parameters make, and the way back."""

import struct
from collections.abc import Callable
from typing import Any

from softwave.abi.entries import taking_parameters_of
from softwave.abi.parameters import Address, Int, OutPointer, Pointer, read_array
from softwave.abi.structures import Structure, fields
from softwave.api.hip.allocations import allocation_to_free
from softwave.api.hip.copies import from_symbol, linear, to_symbol
from softwave.api.hip.fat_binaries import stub_of
from softwave.api.hip.fills import fill_of
from softwave.api.hip.graph_nodes import GIVEN, Made, command_of, node_calls
from softwave.api.hip.graphs import GraphHandle, NodeHandle, graphs, has_memory_nodes
from softwave.api.hip.handles import events
from softwave.api.hip.launches import COOPERATIVE_ATTRIBUTE, pack_arguments
from softwave.api.hip.modules import find_function, functions
from softwave.api.hip.pitched_copies import HIP_MEMCPY3D, box_copy, driver_box_copy
from softwave.api.hip.pools import accessing_devices, context_for
from softwave.api.hip.status import Status, invalid, require
from softwave.api.hip.streams import HostFunction
from softwave.api.hip.structures import hipMemcpy3DParms, hipMemPoolProps, hipPitchedPtr
from softwave.api.hip.thread import Thread, hip
from softwave.api.hip.transfers import Directed, check_copy, check_fill
from softwave.runtime import host_memory
from softwave.runtime.commands import Box, Copy, Fill, Nothing
from softwave.runtime.function import Launch
from softwave.runtime.graph import RunGraph
from softwave.runtime.graph_memory import AllocateNode, FreeNode, GraphMemory
from softwave.runtime.memory import MemoryKind
from softwave.runtime.stream import Event, RecordEvent, WaitEvent

_ATTRIBUTE_BYTES = {1: 32, COOPERATIVE_ATTRIBUTE: 4, 8: 4}  # access policy, cooperative, priority


class hipKernelNodeParams(Structure):
    _fields_ = fields("""unsigned blockDim[3]; pointer extra, func; unsigned gridDim[3];
        pointer kernelParams; unsigned sharedMemBytes""")


class hipMemsetParams(Structure):
    _fields_ = fields(
        "pointer dst; unsigned elementSize; size_t height, pitch; unsigned value; size_t width"
    )


class HIP_MEMSET_NODE_PARAMS(Structure):
    _fields_ = fields(
        "pointer dst; size_t pitch; unsigned value, elementSize; size_t width, height"
    )


class hipHostNodeParams(Structure):
    _fields_ = fields("pointer fn, userData")


class hipMemAllocNodeParams(Structure):
    _fields_ = fields(
        "Properties poolProps; pointer accessDescs; size_t accessDescCount, bytesize; pointer dptr",
        Properties=hipMemPoolProps,
    )


@node_calls(
    "hipGraphAddKernelNode", "hipGraphKernelNodeSetParams", "hipGraphExecKernelNodeSetParams"
)
def _kernel(thread: Thread, given: hipKernelNodeParams) -> Made:
    function = find_function(thread, thread.device, given.func)
    values = pack_arguments(function, given.kernelParams, given.extra)
    grid, block = tuple(given.gridDim), tuple(given.blockDim)
    return Made(function.launch(grid, block, values, given.sharedMemBytes))


@hip.entry
def hipGraphKernelNodeGetParams(thread: Thread, node: NodeHandle, out: hipKernelNodeParams) -> None:
    """Describes the node. The arguments that it points to last until its next such call."""
    function, dispatch = command_of(node, Launch)
    values = host_memory.HostBuffer(dispatch.arguments)
    addresses = [values.address + parameter.offset for parameter in function.parameters]
    pointers = host_memory.HostBuffer(struct.pack(f"{len(addresses) + 1}P", *addresses, 0))
    if node.attributes.get("shown", (None,))[0] is not dispatch:
        node.attributes["shown"] = (dispatch, values, pointers)
    out.func, out.extra = stub_of(function) or functions.of(function), 0
    out.kernelParams = node.attributes["shown"][2].address
    out.blockDim[:] = dispatch.block
    out.gridDim[:] = dispatch.workgroups
    out.sharedMemBytes = dispatch.lds_bytes - function.kernel.descriptor.lds_bytes


@hip.entry
def hipGraphKernelNodeSetAttribute(
    thread: Thread, node: NodeHandle, attribute: Int, value: Pointer
) -> None:
    command_of(node, Launch)
    require(attribute in _ATTRIBUTE_BYTES, "no such attribute")
    node.attributes[attribute] = host_memory.read(value, _ATTRIBUTE_BYTES[attribute])
    _apply_attributes(node)


def _apply_attributes(node: NodeHandle) -> None:
    launch = command_of(node, Launch)
    if COOPERATIVE_ATTRIBUTE in node.attributes:
        cooperative = any(node.attributes[COOPERATIVE_ATTRIBUTE])
        node.command = launch._replace(dispatch=launch.dispatch._replace(cooperative=cooperative))


@hip.entry
def hipGraphKernelNodeGetAttribute(
    thread: Thread, node: NodeHandle, attribute: Int, value: Pointer
) -> None:
    cooperative = command_of(node, Launch).dispatch.cooperative
    require(attribute in _ATTRIBUTE_BYTES, "no such attribute")
    default = int(cooperative and attribute == COOPERATIVE_ATTRIBUTE)
    unset = default.to_bytes(_ATTRIBUTE_BYTES[attribute], "little")
    host_memory.write(value, node.attributes.get(attribute, unset))


@hip.entry
def hipGraphKernelNodeCopyAttributes(thread: Thread, source: NodeHandle, to: NodeHandle) -> None:
    for node in (source, to):
        command_of(node, Launch)
    to.attributes |= {key: v for key, v in source.attributes.items() if key in _ATTRIBUTE_BYTES}
    _apply_attributes(to)


def _declare_copy_node(
    describe: Callable[..., Directed], form: str = "", prefix: str = "hip"
) -> Callable[..., Made]:
    def make(thread: Thread, *rest: Any) -> Made:
        copy, kind = describe(thread, *rest)
        require(0 not in copy.extent, "the copy is empty")
        check_copy(thread, copy, kind)
        return Made(
            copy._replace(kind=kind), rest[0].copy() if isinstance(rest[0], Structure) else None
        )

    taking_parameters_of(describe, make).__module__ = __name__
    names = ("GraphAddMemcpyNode", "GraphMemcpyNodeSetParams", "GraphExecMemcpyNodeSetParams")
    return node_calls(*(prefix + name + form for name in names))(make)


_box_copy = _declare_copy_node(box_copy)
_declare_copy_node(driver_box_copy, prefix="hipDrv")
_declare_copy_node(linear, "1D")
_declare_copy_node(to_symbol, "ToSymbol")
_declare_copy_node(from_symbol, "FromSymbol")


@hip.entry
def hipGraphMemcpyNodeGetParams(thread: Thread, node: NodeHandle, out: hipMemcpy3DParms) -> None:
    to, source, extent, kind = command_of(node, Copy)

    def pitched(box: Box) -> hipPitchedPtr:
        rows = box.slice_pitch // box.pitch or extent[1]
        return hipPitchedPtr(box.address, box.pitch, extent[0], rows)

    given = node.attributes.get(GIVEN)
    if not isinstance(given, hipMemcpy3DParms):
        given = hipMemcpy3DParms(
            srcPtr=pitched(source), dstPtr=pitched(to), extent=extent, kind=kind
        )
    out.assign(given)


@hip.entry
def hipDrvGraphMemcpyNodeGetParams(thread: Thread, node: NodeHandle, out: HIP_MEMCPY3D) -> None:
    require(isinstance(node.attributes.get(GIVEN), HIP_MEMCPY3D), "it was not given in that form")
    out.assign(node.attributes[GIVEN])


@node_calls(
    "hipGraphAddMemsetNode", "hipGraphMemsetNodeSetParams", "hipGraphExecMemsetNodeSetParams"
)
def _fill(thread: Thread, given: hipMemsetParams) -> Made:
    require(given.elementSize in (1, 2, 4), "an element has 1, 2 or 4 bytes")
    require(given.width and given.height, "the fill is empty")
    extent = (given.width, given.height, 1)
    fill = fill_of(Box(given.dst, given.pitch), given.value, given.elementSize, extent)
    check_fill(thread, fill)
    return Made(fill)


@node_calls("hipDrvGraphAddMemsetNode", "", "hipDrvGraphExecMemsetNodeSetParams")
def _driver_fill(thread: Thread, given: HIP_MEMSET_NODE_PARAMS) -> Made:
    names = (field[0] for field in given._fields_)
    return _fill(thread, hipMemsetParams(**{name: getattr(given, name) for name in names}))


@hip.entry
def hipGraphMemsetNodeGetParams(thread: Thread, node: NodeHandle, out: hipMemsetParams) -> None:
    box, pattern, (row_bytes, rows, _) = command_of(node, Fill)
    value, unit = int.from_bytes(pattern, "little"), len(pattern)
    out.assign(hipMemsetParams(box.address, unit, rows, box.pitch, value, row_bytes // unit))


@node_calls("hipGraphAddHostNode", "hipGraphHostNodeSetParams", "hipGraphExecHostNodeSetParams")
def _host_function(thread: Thread, given: hipHostNodeParams) -> Made:
    require(given.fn, "the function is null")
    return Made(HostFunction(given.fn, given.userData))


@hip.entry
def hipGraphHostNodeGetParams(thread: Thread, node: NodeHandle, out: hipHostNodeParams) -> None:
    out.fn, out.userData = command_of(node, HostFunction)


@node_calls("hipGraphAddChildGraphNode", "", "hipGraphExecChildGraphNodeSetParams")
def _child(thread: Thread, child: GraphHandle) -> Made:
    require(not has_memory_nodes(child), "it allocates or frees memory", Status.NotSupported)
    return Made(RunGraph(child.clone()))


@hip.entry
def hipGraphChildGraphNodeGetGraph(thread: Thread, node: NodeHandle, graph: OutPointer) -> None:
    graph.set(graphs.of(command_of(node, RunGraph).graph))


def _event(handle: int) -> Event:
    if (event := events.find(handle)) is None:
        raise invalid(f"{handle:#x} is not a live event")
    return event


@node_calls(
    "hipGraphAddEventRecordNode",
    "hipGraphEventRecordNodeSetEvent",
    "hipGraphExecEventRecordNodeSetEvent",
)
def _record(thread: Thread, event: Address) -> Made:
    return Made(RecordEvent(_event(event)))


@node_calls(
    "hipGraphAddEventWaitNode", "hipGraphEventWaitNodeSetEvent", "hipGraphExecEventWaitNodeSetEvent"
)
def _wait(thread: Thread, event: Address) -> Made:
    return Made(WaitEvent(_event(event)))


@hip.entry
def hipGraphEventRecordNodeGetEvent(thread: Thread, node: NodeHandle, event: OutPointer) -> None:
    event.set(events.of(command_of(node, RecordEvent).event))


@hip.entry
def hipGraphEventWaitNodeGetEvent(thread: Thread, node: NodeHandle, event: OutPointer) -> None:
    event.set(events.of(command_of(node, WaitEvent).event))


@node_calls("hipGraphAddMemAllocNode")
def _allocate(thread: Thread, given: hipMemAllocNodeParams) -> Made:
    require(given.bytesize, "the allocation is empty")
    peers = accessing_devices(thread, given.accessDescs or 0, given.accessDescCount)
    memory = GraphMemory(context_for(thread, given.poolProps).device, given.bytesize, peers)
    given.dptr = memory.address
    return Made(AllocateNode(memory))


@hip.entry
def hipGraphMemAllocNodeGetParams(
    thread: Thread, node: NodeHandle, out: hipMemAllocNodeParams
) -> None:
    memory = command_of(node, AllocateNode).memory
    properties = hipMemPoolProps(allocType=1, location=(1, memory.device.index))
    out.assign(hipMemAllocNodeParams(properties, bytesize=memory.size, dptr=memory.address))


@node_calls("hipGraphAddMemFreeNode")
@node_calls("hipDrvGraphAddMemFreeNode")
def _free(thread: Thread, pointer: Address) -> Made:
    memory = GraphMemory.of(allocation_to_free(thread, pointer, MemoryKind.DEVICE))
    if memory is None:
        raise invalid("a graph can free only memory from a graph")
    return Made(FreeNode(memory))


@hip.entry
def hipGraphMemFreeNodeGetParams(thread: Thread, node: NodeHandle, pointer: OutPointer) -> None:
    pointer.set(command_of(node, FreeNode).memory.address)


@node_calls("hipGraphAddNode", "hipGraphNodeSetParams", "hipGraphExecNodeSetParams")
def _any_type(thread: Thread, given: Pointer) -> Made:
    """Reads a hipGraphNodeParams: a type, and sixteen bytes on, a union."""
    (kind,), union = read_array(given, 1, "i"), given + 16
    (handle,) = read_array(union, 1)
    makers = {
        0: lambda: _kernel(thread, hipKernelNodeParams.from_address(union)),
        1: lambda: _box_copy(thread, hipMemcpy3DParms.from_address(union + 16)),
        2: lambda: _fill(thread, hipMemsetParams.from_address(union)),
        3: lambda: _host_function(thread, hipHostNodeParams.from_address(union)),
        4: lambda: _child(thread, graphs[handle]),
        5: lambda: Made(Nothing()),
        6: lambda: _wait(thread, handle),
        7: lambda: _record(thread, handle),
        10: lambda: _allocate(thread, hipMemAllocNodeParams.from_address(union)),
        11: lambda: _free(thread, handle),
    }
    require(kind in makers, f"nodes of type {kind} are not supported")
    return makers[kind]()
