"""hipLink*. ROCm's takes only SPIR-V, which softwave cannot read. Bitcode is for hiprtcLink*."""

from typing import Annotated, NoReturn

from softwave.abi.handles import Handles
from softwave.abi.parameters import Address, Int, OutPointer, Pointer, Size, Unsigned, read_array
from softwave.api.hip.handles import refusal
from softwave.api.hip.status import Status, require
from softwave.api.hip.thread import Thread, hip
from softwave.errors import UnsupportedError

_SPIRV = 103  # a hipJitInputType
_FIRST_AMD_OPTION = 10000

_links = Handles[object](refusal("link", Status.InvalidValue))
_LinkHandle = Annotated[object, _links.parameter]


@hip.entry
def hipLinkCreate(
    thread: Thread, count: Unsigned, options: Address, values: Address, link: OutPointer
) -> None:
    require(values or not count, "the options have no values")
    given = read_array(options, count, "i")
    require(all(each >= _FIRST_AMD_OPTION for each in given), "an option is only for NVIDIA's GPUs")
    link.set(_links.of(object()))


def _refuse_input(link: int, kind: int) -> NoReturn:
    require(_links.find(link), f"{link:#x} is not a live link", Status.InvalidHandle)
    require(kind == _SPIRV, "only SPIR-V can be linked here; hiprtcLink* takes LLVM bitcode")
    raise UnsupportedError("SPIR-V is not supported: link LLVM bitcode with hiprtcLink*")


@hip.entry
def hipLinkAddData(thread: Thread, link: Address, kind: Int, data: Address, size: Size) -> None:
    require(data and size, "the input is empty", Status.InvalidImage)
    _refuse_input(link, kind)


@hip.entry
def hipLinkAddFile(thread: Thread, link: Address, kind: Int) -> None:
    _refuse_input(link, kind)


@hip.entry
def hipLinkComplete(thread: Thread, link: _LinkHandle, image: Pointer, size: Pointer) -> None:
    require(False, "the link has no input", Status.InvalidConfiguration)


@hip.entry
def hipLinkDestroy(thread: Thread, link: _LinkHandle) -> None:
    _links.discard(link)
