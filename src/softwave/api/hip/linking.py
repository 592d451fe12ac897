"""The runtime's own face of hiprtc's linker."""

import os
from typing import Annotated

from softwave.abi.handles import Handles
from softwave.abi.parameters import Address, Int, OutPointer, OutSize, Pointer, Size, Text, Unsigned
from softwave.api.hip.handles import refusal
from softwave.api.hip.status import Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.api.hiprtc import BITCODE_INPUTS, Link
from softwave.codeobject.reading import read_code_file
from softwave.runtime import host_memory

_links = Handles[Link](refusal("link", Status.InvalidHandle, Status.InvalidValue))
_LinkHandle = Annotated[Link, _links.parameter]


@hip.entry
def hipLinkCreate(
    thread: Thread, count: Unsigned, options: Address, values: Address, link: OutPointer
) -> None:
    link.set(_links.of(Link(count, options, values)))


def _add(link: Link, kind: int, content: bytes) -> None:
    require(content, "the input is empty", Status.InvalidImage)
    require(kind in BITCODE_INPUTS, "only LLVM bitcode, bundled or not, can be linked")
    link.inputs.append(content)


@hip.entry
def hipLinkAddData(thread: Thread, link: _LinkHandle, kind: Int, data: Pointer, size: Size) -> None:
    _add(link, kind, host_memory.read_mapped(data, size))


@hip.entry
def hipLinkAddFile(thread: Thread, link: _LinkHandle, kind: Int, path: Text) -> None:
    _add(link, kind, read_code_file(file := os.fsdecode(path)))
    link.files.append(file)


@hip.entry
def hipLinkComplete(thread: Thread, link: _LinkHandle, image: OutPointer, size: OutSize) -> None:
    link.complete(image, size)


@hip.entry
def hipLinkDestroy(thread: Thread, link: _LinkHandle) -> None:
    _links.discard(link)
