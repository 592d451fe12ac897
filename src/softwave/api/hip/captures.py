"""Stream capture."""

import struct
import threading
from contextlib import suppress

from softwave.abi.parameters import Address, Int, OutInt, OutPointer, OutSize, Size, Unsigned
from softwave.api.hip.graphs import GraphHandle, dispose, graphs, nodes, read_nodes
from softwave.api.hip.handles import StreamHandle
from softwave.api.hip.status import HipError, Status, require
from softwave.api.hip.thread import CAPTURE_RELAXED, Thread, hip
from softwave.runtime.capture import Capture
from softwave.runtime.errors import CaptureError
from softwave.runtime.graph import Graph
from softwave.runtime.host_memory import HostBuffer
from softwave.runtime.stream import Stream, blocking_capture

_NOT_CAPTURING, _ACTIVE, _INVALIDATED = range(3)
_ADD_DEPENDENCIES, _SET_DEPENDENCIES = range(2)


def _check_mode(mode: int) -> None:
    require(0 <= mode <= CAPTURE_RELAXED, "no such capture mode")


def _status(stream: Stream) -> int:
    if (capture := Capture.of(stream)) is None:
        return _NOT_CAPTURING
    return _INVALIDATED if stream in capture.invalidated else _ACTIVE


def _begin(thread: Thread, stream: Stream, graph: Graph, mode: int) -> Capture:
    require(not stream.null, "the null stream cannot capture", Status.StreamCaptureUnsupported)
    _check_mode(mode)
    require(_status(stream) != _ACTIVE, "the stream is capturing already", Status.IllegalState)
    capture, captures = Capture(stream, graph, mode), thread.process.captures
    for ended in [each for each in captures if not each.active]:  # its stream was destroyed
        with suppress(ValueError):
            captures.remove(ended)
    captures.append(capture)
    return capture


def _capture_of(stream: Stream) -> Capture:
    if (capture := Capture.of(stream)) is None:
        raise HipError(Status.IllegalState, "the stream is not capturing")
    return capture


@hip.entry
def hipStreamBeginCapture(thread: Thread, stream: StreamHandle, mode: Int) -> None:
    _begin(thread, stream, Graph(stream.device), mode)
    stream.attributes["owns graph"] = True


@hip.entry
def hipStreamBeginCaptureToGraph(
    thread: Thread,
    stream: StreamHandle,
    graph: GraphHandle,
    dependencies: Address,
    edges: Address,
    count: Size,
    mode: Int,
) -> None:
    require(not edges, "ROCm has no data for edges either", Status.NotSupported)
    require(count or not dependencies, "there are dependencies, but their count is zero")
    first = read_nodes(dependencies, count, graph)
    _begin(thread, stream, graph, mode).frontiers[stream] = first
    stream.attributes["owns graph"] = False


@hip.entry
def hipStreamEndCapture(thread: Thread, stream: StreamHandle, graph: OutPointer | None) -> None:
    require(graph or thread.version >= 7, "graph is null")
    capture = _capture_of(stream)
    require(capture.origin is stream, "another stream began it", Status.StreamCaptureUnmatched)
    is_ours = capture.mode == CAPTURE_RELAXED or capture.thread == threading.get_ident()
    require(is_ours and capture.active, "this thread has none", Status.StreamCaptureWrongThread)
    thread.process.captures.remove(capture)
    try:
        captured = capture.end()
    except CaptureError:
        if graph:
            graph.set(0)
        if stream.attributes["owns graph"]:
            dispose(capture.graph)
        raise
    if graph:
        graph.set(graphs.of(captured))


@hip.entry
def hipStreamIsCapturing(thread: Thread, stream: StreamHandle, status: OutInt) -> None:
    if stream.null and blocking_capture(stream.device):
        raise HipError(Status.StreamCaptureImplicit, "a blocking stream is capturing")
    status.set(_status(stream))


@hip.entry
def hipStreamGetCaptureInfo(
    thread: Thread, stream: StreamHandle, status: OutInt, number: OutSize | None
) -> None:
    hipStreamIsCapturing(thread, stream, status)
    if number and (capture := Capture.of(stream)) and stream.is_capturing:
        number.set(capture.number)


@hip.entry
def hipStreamGetCaptureInfo_v2(
    thread: Thread,
    stream: StreamHandle,
    status: OutInt,
    number: OutSize | None,
    graph: OutPointer | None,
    dependencies: OutPointer | None,
    count: OutSize | None,
) -> None:
    hipStreamGetCaptureInfo(thread, stream, status, number)
    if (capture := Capture.of(stream)) is None or not stream.is_capturing:
        return
    handles = [nodes.of(node) for node in capture.frontiers[stream]]
    shown = stream.attributes["frontier"] = HostBuffer(struct.pack(f"{len(handles)}P", *handles))
    answers = (graphs.of(capture.graph), shown.address, len(handles))
    for out, answer in zip((graph, dependencies, count), answers, strict=True):
        if out:
            out.set(answer)


@hip.entry
def hipStreamUpdateCaptureDependencies(
    thread: Thread, stream: StreamHandle, dependencies: Address, count: Size, flags: Unsigned
) -> None:
    capture = _capture_of(stream)
    require(flags in (_ADD_DEPENDENCIES, _SET_DEPENDENCIES), "unknown flags")
    require(count <= len(capture.graph.nodes), "the graph has not so many nodes")
    kept = capture.frontiers[stream] if flags == _ADD_DEPENDENCIES else []
    given = read_nodes(dependencies, count, capture.graph)
    capture.frontiers[stream] = list(dict.fromkeys(kept + given))


@hip.entry
def hipThreadExchangeStreamCaptureMode(thread: Thread, mode: OutInt) -> None:
    wanted = mode.get()
    _check_mode(wanted)
    mode.set(thread.capture_mode)
    thread.capture_mode = wanted
