"""Copy and fill nodes. ROCm is stricter with a change to one than with a new one."""

from collections.abc import Callable
from functools import partial

from softwave.abi import registrations
from softwave.abi.parameters import Address, Int, Pointer, Size
from softwave.abi.structures import Structure, fields
from softwave.api.hip.copies import from_symbol, to_symbol
from softwave.api.hip.fills import fill_of
from softwave.api.hip.graph_executables import can_refill
from softwave.api.hip.graph_nodes import GIVEN, Made, Maker, command_of, node_calls
from softwave.api.hip.graphs import NodeHandle
from softwave.api.hip.pitched_copies import HIP_MEMCPY3D, box_copy, driver_box_copy
from softwave.api.hip.status import Status, require
from softwave.api.hip.structures import hipMemcpy3DParms, hipPitchedPtr
from softwave.api.hip.thread import Thread, hip
from softwave.api.hip.transfers import (
    DEVICE_TO_DEVICE,
    DEVICE_TO_HOST,
    HOST_TO_DEVICE,
    INFERRED,
    WITHOUT_COMPUTE_UNITS,
    Directed,
    check_copy,
    check_fill,
    check_kind,
    check_node_kind,
)
from softwave.runtime.commands import Box, Copy, Fill
from softwave.runtime.graph import GraphNode


class hipMemsetParams(Structure):
    _fields_ = fields(
        "pointer dst; unsigned elementSize; size_t height, pitch; unsigned value; size_t width"
    )


class _Rocm6MemsetParams(Structure):
    """HIP_MEMSET_NODE_PARAMS, which the driver's calls took before ROCm 7."""

    _fields_ = fields(
        "pointer dst; size_t pitch; unsigned value, elementSize; size_t width, height"
    )


def _copy_calls(form: str = "", prefix: str = "hip") -> Callable[[Maker], Maker]:
    names = ("GraphAddMemcpyNode", "GraphMemcpyNodeSetParams", "GraphExecMemcpyNodeSetParams")
    return node_calls(*(prefix + name + form for name in names), is_vague=not form)


def _check_same_kind(kind: int, node: GraphNode, is_instantiated: bool) -> None:
    if is_instantiated:
        require(command_of(node, Copy).kind == kind, "the kind of copy cannot change")


def _check_same_device(thread: Thread, old: int, new: int) -> None:
    sides = [thread.process.address_space.find(address) for address in (old, new)]
    require(len({side.device_index for side in sides if side}) <= 1, "the device cannot change")


def _box_node(thread: Thread, directed: Directed, given: Structure) -> Made:
    copy, kind, _ = directed
    check_kind(kind)
    if 0 not in copy.extent:
        check_copy(thread, copy, kind)
    return Made(copy._replace(kind=kind), given.copy(), partial(_check_same_kind, kind))


@_copy_calls()
def box_copy_node(thread: Thread, given: hipMemcpy3DParms) -> Made:
    return _box_node(thread, box_copy(thread, given), given)


@_copy_calls(prefix="hipDrv")
def _driver_box_copy(thread: Thread, given: HIP_MEMCPY3D) -> Made:
    return _box_node(thread, driver_box_copy(thread, given), given)


@_copy_calls("1D")
def _linear(thread: Thread, to: Address, source: Address, size: Size, kind: Int) -> Made:
    copy = Copy.linear(to, source, size)
    require(size, "the copy is empty")
    check_node_kind(*check_copy(thread, copy, kind), kind)

    def check_change(node: GraphNode, is_instantiated: bool) -> None:
        require(to != source, "the source is the destination")
        _check_same_kind(kind, node, is_instantiated)

    return Made(copy._replace(kind=kind), None, check_change)


def _symbol_node(thread: Thread, copy: Copy, kind: int, *, writes_symbol: bool) -> Made:
    require(0 not in copy.extent, "the copy is empty")
    found = check_copy(thread, copy, INFERRED)[writes_symbol]

    def other_side(command: Copy) -> int:
        return (command.source if writes_symbol else command.to).address

    def check_change(node: GraphNode, is_instantiated: bool) -> None:
        _check_same_kind(kind, node, is_instantiated)
        if is_instantiated:
            _check_same_device(thread, other_side(command_of(node, Copy)), other_side(copy))
        require(not registrations.find_symbol(other_side(copy)), "both sides are symbols")
        kinds = {INFERRED, DEVICE_TO_DEVICE, WITHOUT_COMPUTE_UNITS} if found else {INFERRED}
        if not found or found.on_host:
            kinds.add(HOST_TO_DEVICE if writes_symbol else DEVICE_TO_HOST)
        status = Status.InvalidValue if writes_symbol else Status.InvalidMemcpyDirection
        require(kind in kinds, "the kind does not fit the pointer", status)

    return Made(copy._replace(kind=kind), None, check_change)


@_copy_calls("ToSymbol")
def _to_symbol(
    thread: Thread, symbol: Address, source: Pointer, size: Size, offset: Size, kind: Int
) -> Made:
    copy = to_symbol(thread, symbol, source, size, offset, INFERRED).copy
    return _symbol_node(thread, copy, kind, writes_symbol=True)


@_copy_calls("FromSymbol")
def _from_symbol(
    thread: Thread, to: Pointer, symbol: Address, size: Size, offset: Size, kind: Int
) -> Made:
    copy = from_symbol(thread, to, symbol, size, offset, INFERRED).copy
    return _symbol_node(thread, copy, kind, writes_symbol=False)


@hip.entry
def hipGraphMemcpyNodeGetParams(thread: Thread, node: NodeHandle, out: hipMemcpy3DParms) -> None:
    to, source, extent, kind = command_of(node, Copy)

    def pitched(box: Box) -> hipPitchedPtr:
        rows = box.slice_pitch // (box.pitch or 1) or extent[1]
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
def fill_node(thread: Thread, given: hipMemsetParams) -> Made:
    require(given.elementSize in (1, 2, 4), "an element has 1, 2 or 4 bytes")
    require(given.width and given.height, "the fill is empty")
    extent = (given.width, given.height, 1)
    fill = fill_of(Box(given.dst, given.pitch), given.value, given.elementSize, extent)
    check_fill(thread, fill)

    def check_change(node: GraphNode, is_instantiated: bool) -> None:
        if not is_instantiated:
            return require(can_refill(thread, fill), "the rows exceed a pitched allocation's")
        old = command_of(node, Fill)
        _check_same_device(thread, old.to.address, fill.to.address)
        return require(given.height == 1 or fill.extent == old.extent, "its shape cannot change")

    return Made(fill, None, check_change)


@node_calls("hipDrvGraphAddMemsetNode", "", "hipDrvGraphExecMemsetNodeSetParams")
def _driver_fill(thread: Thread, given: hipMemsetParams) -> Made:
    if thread.version < 7:
        old = _Rocm6MemsetParams.from_buffer(given)
        given = hipMemsetParams(**{field[0]: getattr(old, field[0]) for field in old._fields_})
    return fill_node(thread, given)


@hip.entry
def hipGraphMemsetNodeGetParams(thread: Thread, node: NodeHandle, out: hipMemsetParams) -> None:
    box, pattern, (row_bytes, rows, _) = command_of(node, Fill)
    value, unit = int.from_bytes(pattern, "little"), len(pattern)
    out.assign(hipMemsetParams(box.address, unit, rows, box.pitch, value, row_bytes // unit))
