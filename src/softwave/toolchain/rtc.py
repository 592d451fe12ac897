"""hiprtc's work: compiling and linking device code while a program runs."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from softwave.cache import cached_bytes
from softwave.toolchain.dependencies import Built, cached_with_dependencies, compilation_key
from softwave.toolchain.rtc_records import CURRENT_RELEASE, RuntimeProgram, RuntimeRequest

if TYPE_CHECKING:
    from softwave.targets import Gpu

UNNAMED = "default_program"


def runtime_compile(
    source: bytes,
    gpu: Gpu,
    name: str = UNNAMED,
    headers: Mapping[str, bytes] | None = None,
    options: Sequence[str] = (),
    name_expressions: Sequence[str] = (),
    release: int = CURRENT_RELEASE,
) -> RuntimeProgram:
    """Compiles one hiprtc program. On failure, the CompileError's message is the log."""
    # Despite the variable's name, ROCm lets the program's own options override these.
    flags = [*os.environ.get("HIPRTC_COMPILE_OPTIONS_APPEND", "").split(), *options]
    request = RuntimeRequest(source, name, dict(headers or {}), flags, [*name_expressions], release)

    def build() -> Built:
        from softwave.toolchain.driver.rtc_builds import compile_request

        program, inputs = compile_request(request, gpu.target)
        description = json.dumps([program.log, program.lowered_names]).encode()
        return Built(description + b"\n" + program.code, *inputs)

    key = compilation_key("hiprtc", gpu.target, ascii(request))
    entry = cached_with_dependencies(key, build, partial(cached_bytes, "hiprtc"))
    description, _, code = entry.partition(b"\n")
    return RuntimeProgram(code, *json.loads(description))


def precompiled_header(gpu: Gpu) -> bytes:
    """Returns what hiprtc's sources see without including anything, as a precompiled header."""

    def build() -> bytes:
        from softwave.toolchain.driver.rtc_builds import precompile_prelude

        return precompile_prelude(gpu.target)

    return cached_bytes("hiprtc", compilation_key("precompiled header", gpu.target), build)


def runtime_link(inputs: Sequence[bytes], gpu: Gpu, options: Sequence[str] = ()) -> bytes:
    """Links bitcode, bundles of it and archives of those into a code object."""
    flags = [*options, *os.environ.get("HIPRTC_LINK_OPTIONS_APPEND", "").split()]

    def build() -> bytes:
        from softwave.toolchain.driver.rtc_builds import link_inputs

        return link_inputs(inputs, gpu, flags)

    key = compilation_key("hiprtc link", gpu.target_id, ascii(flags), *inputs)
    return cached_bytes("hiprtc", key, build)
