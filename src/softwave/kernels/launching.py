"""Compiles an instance of a kernel template, loads it once for each device, and launches it."""

from __future__ import annotations

import functools
import re
import struct
import threading
from pathlib import Path
from typing import TYPE_CHECKING, SupportsBytes

from softwave.arithmetic import ceil_div
from softwave.codeobject.bundle import load_code_object
from softwave.runtime.module import Module
from softwave.toolchain import compile_code_object

if TYPE_CHECKING:
    from softwave.backends.interface import Dim3
    from softwave.runtime.device import Device
    from softwave.runtime.function import Function
    from softwave.runtime.stream import Stream

THREADS = 256  # in every workgroup
_SOURCES = Path(__file__).with_name("hip")
# The two guards keep HIP's headers out. Reading them takes ten times as long as a small kernel.
_FLAGS = ("-std=c++20", "-D__CLANG_HIP_RUNTIME_WRAPPER_H__", "-DHIP_INCLUDE_HIP_HIP_RUNTIME_H")

_functions: dict[tuple[Device, str, str], Function] = {}
_loading = threading.Lock()


def instance(template: str, *parameters: object) -> str:
    words = (str(int(each) if isinstance(each, int) else each) for each in parameters)
    return f"{template}<{', '.join(words)}>"


def groups_for(count: int, size: int = THREADS) -> int:
    return ceil_div(count, size)


def launch(
    stream: Stream, file: str, kernel: str, groups: Dim3, *arguments: float | SupportsBytes
) -> None:
    """Queues an instance of a template from a file in hip/. An empty grid does nothing."""
    if 0 in groups:
        return
    function = _function(stream.device, file, kernel)
    pairs = zip(arguments, function.parameters, strict=True)
    values = function.pack([_encoded(value, parameter.size) for value, parameter in pairs])
    stream.submit(function.launch(groups, (THREADS, 1, 1), values))


def launch_generated(
    stream: Stream, kernel: str, definition: str, groups: Dim3, arguments: bytes
) -> None:
    """Queues a kernel whose definition follows formulas.hip, with arguments already packed."""
    if 0 not in groups:
        function = _function(stream.device, "formulas", kernel, definition)
        stream.submit(function.launch(groups, (THREADS, 1, 1), arguments))


def _encoded(value: float | SupportsBytes, size: int) -> bytes:
    if isinstance(value, int):
        return value.to_bytes(size, "little", signed=value < 0)
    if isinstance(value, float):
        return struct.pack("d" if size == 8 else "f", value)
    return bytes(value)


def _function(device: Device, file: str, kernel: str, definition: str = "") -> Function:
    with _loading:
        function = _functions.get((device, kernel, definition))
        # A reset of the device frees the image.
        if function and device.address_space.find(function.image.address) is function.image:
            return function
        use = f"void *use() {{ using namespace softwave; return (void *){kernel}; }}"
        text = "\n".join([_source(f"{file}.hip"), '#line 1 "<generated>"', definition, use])
        flags = (*_FLAGS, "-fwrapv") if definition else _FLAGS  # a tensor's integers wrap
        content = compile_code_object(text, device.gpu, flags)
        code_object = load_code_object(content, device.gpu)
        (name,) = code_object.kernels
        function = Module(device, code_object).function(name)
        _functions[device, kernel, definition] = function
        return function


@functools.cache
def _source(file: str) -> str:
    """Returns a file with its headers inlined, so that no path enters the cache's key."""
    lines = []
    for number, line in enumerate((_SOURCES / file).read_text().splitlines(), 2):
        header = re.fullmatch('#include "(.+)"', line)
        lines += [_source(header[1]), _position(file, number)] if header else [line]
    return "\n".join([_position(file, 1), *lines])


def _position(file: str, line: int) -> str:
    return f'#line {line} "softwave/kernels/hip/{file}"'
