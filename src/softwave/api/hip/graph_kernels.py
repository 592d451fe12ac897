"""Kernel nodes, and their attributes."""

import struct

from softwave.abi.parameters import Int, Pointer
from softwave.abi.structures import Structure, fields
from softwave.api.hip.fat_binaries import stub_of
from softwave.api.hip.graph_nodes import Made, command_of, node_calls
from softwave.api.hip.graphs import NodeHandle
from softwave.api.hip.launches import COOPERATIVE_ATTRIBUTE, pack_arguments
from softwave.api.hip.modules import find_function, functions
from softwave.api.hip.status import Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.runtime import host_memory
from softwave.runtime.function import Launch
from softwave.runtime.graph import GraphNode

_ACCESS_POLICY, _PRIORITY = 1, 8
_ATTRIBUTE_BYTES = {_ACCESS_POLICY: 32, COOPERATIVE_ATTRIBUTE: 4, _PRIORITY: 4}
_ATTRIBUTE = "attribute"  # its number and its bytes: in ROCm a node has one at a time
_WINDOW = struct.Struct("12xfiQ")  # hipAccessPolicyWindow: hitRatio, missProp, num_bytes
_PERSISTING = 2


class hipKernelNodeParams(Structure):
    _fields_ = fields("""unsigned blockDim[3]; pointer extra, func; unsigned gridDim[3];
        pointer kernelParams; unsigned sharedMemBytes""")


@node_calls(
    "hipGraphAddKernelNode", "hipGraphKernelNodeSetParams", "hipGraphExecKernelNodeSetParams"
)
def kernel_node(thread: Thread, given: hipKernelNodeParams) -> Made:
    require(given.func, "the function is null")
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


def _set_attribute(node: GraphNode, attribute: int, value: bytes) -> None:
    launch = command_of(node, Launch)
    node.attributes[_ATTRIBUTE] = attribute, value
    if attribute == COOPERATIVE_ATTRIBUTE:
        node.command = launch._replace(dispatch=launch.dispatch._replace(cooperative=any(value)))


@hip.entry
def hipGraphKernelNodeSetAttribute(
    thread: Thread, node: NodeHandle, attribute: Int, value: Pointer
) -> None:
    require(attribute in _ATTRIBUTE_BYTES, "no such attribute")
    require(attribute != _PRIORITY, "ROCm takes no priority for a node")
    data = host_memory.read(value, _ATTRIBUTE_BYTES[attribute])
    if attribute == _ACCESS_POLICY:
        hit_ratio, on_miss, size = _WINDOW.unpack(data)
        require(0 <= hit_ratio <= 1 and on_miss != _PERSISTING, "no such policy")
        require(not size, "the window is larger than accessPolicyMaxWindowSize")
    _set_attribute(node, attribute, data)


@hip.entry
def hipGraphKernelNodeGetAttribute(
    thread: Thread, node: NodeHandle, attribute: Int, value: Pointer
) -> None:
    command_of(node, Launch)
    require(attribute in _ATTRIBUTE_BYTES, "no such attribute")
    held, data = node.attributes.get(_ATTRIBUTE, (attribute, bytes(_ATTRIBUTE_BYTES[attribute])))
    require(held == attribute, "the node has another attribute")
    host_memory.write(value, data)


@hip.entry
def hipGraphKernelNodeCopyAttributes(thread: Thread, source: NodeHandle, to: NodeHandle) -> None:
    for node in (source, to):
        command_of(node, Launch)
    attribute, value = source.attributes.get(_ATTRIBUTE, (0, b""))
    held, _ = to.attributes.get(_ATTRIBUTE, (attribute, b""))
    require(held == attribute, "the node has another attribute", Status.InvalidContext)
    if attribute:
        _set_attribute(to, attribute, value)
