"""The compiler runs behind hiprtc."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from softwave.codeobject.bundle import find_containers, read_container
from softwave.codeobject.target_id import NoCodeForGpu, best_target
from softwave.errors import CompileError
from softwave.native import built_path
from softwave.release import HIP_VERSIONS
from softwave.targets import Gpu
from softwave.toolchain.clang.device_libraries import wave_size_for
from softwave.toolchain.clang.options import STANDARD_INPUT, Options, Source, parse_options
from softwave.toolchain.clang.passes import Passes, concurrently, open_passes
from softwave.toolchain.dependencies import Inputs
from softwave.toolchain.driver.embedding import link_bitcode, relocatable_records
from softwave.toolchain.driver.units import device_output
from softwave.toolchain.rtc_records import (
    BITCODE_MAGIC,
    CURRENT_RELEASE,
    RuntimeProgram,
    RuntimeRequest,
)

_NAME_HOLDER = "__softwave_name_expression_"
_NO_PRELUDE = "--hiprtc-no-builtin-header"
_IGNORED_FLAGS = ("", "-hip-pch", _NO_PRELUDE)


def compile_request(
    request: RuntimeRequest, target: str
) -> tuple[RuntimeProgram, tuple[Inputs, Inputs]]:
    """Returns the program, and what it depends on in the project and in the system."""
    return _compile(request, _compile_options(request.options, target, request.release))


def precompile_prelude(target: str) -> bytes:
    with open_passes(_compile_options((), target, CURRENT_RELEASE)) as passes:
        empty = Source(STANDARD_INPUT, "hip")
        return passes.device(empty, target, ["-S", "-Xclang", "-emit-pch"]).read_bytes()


def link_inputs(inputs: Sequence[bytes], gpu: Gpu, flags: Sequence[str]) -> bytes:
    modules = [module for data in inputs for module in _modules(data, gpu)]
    if not modules:
        raise CompileError("error: nothing to link")
    with open_passes(_parse(flags, gpu.target)) as passes:
        return link_bitcode(passes, modules, passes.options.targets[0])


def _compile_options(flags: Sequence[str], target: str, release: int) -> Options:
    """Puts the defaults and the prelude of one release's hiprtc before the program's flags."""
    defaults = [] if release >= 7 else ["-std=c++14"]
    if _NO_PRELUDE not in flags:
        version = zip(("MAJOR", "MINOR", "PATCH"), HIP_VERSIONS[release].split("."), strict=True)
        defaults += [f"-DHIP_VERSION_{part}={number}" for part, number in version]
        prelude = "hiprtc_prelude.h" if release >= 7 else "hiprtc6_prelude.h"
        defaults += ["-D__HIPCC_RTC__", "-include", f"softwave/{prelude}"]
    options = _parse([*defaults, *flags], target)
    if release < 7:
        lanes = wave_size_for(options, options.targets[0])
        options.compile_flags += [f"-D__AMDGCN_WAVEFRONT_SIZE{end}={lanes}" for end in ("", "__")]
        # That prelude needs our patched headers, even where AMD's are installed.
        options.compile_flags += ["-isystem", str(built_path("include"))]
    return options


def _parse(flags: Sequence[str], target: str) -> Options:
    kept = (flag for flag in flags if flag not in _IGNORED_FLAGS)
    words = [re.sub("^--gpu-architecture=", "--offload-arch=", flag) for flag in kept]
    options = parse_options(["-gline-tables-only", "-fdebug-compilation-dir=.", *words], target)
    if len(options.targets) > 1:
        raise CompileError("error: hiprtc compiles for one target at a time")
    return options


def _compile(
    request: RuntimeRequest, options: Options
) -> tuple[RuntimeProgram, tuple[Inputs, Inputs]]:
    source = Source(STANDARD_INPUT, "hip", _full_text(request))
    target = options.targets[0]
    with open_passes(options) as passes:
        passes.tracks_includes = True
        flags = _header_flags(passes, request)

        def lowered_names() -> bytes:
            only_names = ["-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-w"]
            return passes.device(source, target, [*only_names, *flags]).read_bytes()

        compiled: Callable[[], bytes] = partial(device_output, passes, source, target, flags)
        jobs = [compiled, lowered_names]
        code, *module = concurrently(jobs if request.name_expressions else jobs[:1])
        names = {
            expression: _symbol_in(module[0].decode(errors="replace"), number, expression)
            for number, expression in enumerate(request.name_expressions)
        }
        text = b"\n".join([source.text, *request.headers.values()])
        return RuntimeProgram(code, passes.log, names), passes.header_inputs(text)


def _full_text(request: RuntimeRequest) -> bytes:
    name = json.dumps(request.name, ensure_ascii=False)
    holders = "".join(
        f'extern "C" __attribute__((used)) __device__ const void* const {_NAME_HOLDER}{number}'
        f" = (const void*)&{expression};\n"
        for number, expression in enumerate(request.name_expressions)
    )
    before, after = f"#line 1 {name}\n", f'\n\n#line 1 "name expressions"\n{holders}'
    source = request.source.removeprefix(b"\xef\xbb\xbf")
    return before.encode(errors="replace") + source + after.encode(errors="replace")


def _header_flags(passes: Passes, request: RuntimeRequest) -> list[str]:
    """Shows clang the headers under their own names, in a folder that exists only for it."""
    if not request.headers:
        return []
    folder = "/hiprtc" + "/include" * (1 + max(name.count("..") for name in request.headers))
    headers = {".keep": b"", **request.headers}
    overlay = passes.overlay({os.path.join(folder, name): text for name, text in headers.items()})
    return ["-ivfsoverlay", str(overlay), "-I", folder]


def _symbol_in(module: str, number: int, expression: str) -> str:
    if found := re.search(rf'^@{_NAME_HOLDER}{number} = [^@\n]*@"?([\w.$]+)', module, re.MULTILINE):
        return found[1]
    raise CompileError(f"error: {expression!r} names neither a kernel nor a variable")


def _modules(data: bytes, gpu: Gpu) -> Iterator[bytes]:
    if data.startswith(BITCODE_MAGIC):
        yield data
        return
    choices: list[dict[str, bytes]] = [
        {target: bytes(code) for target, code in read_container(container).items()}
        for container in find_containers(data)
    ]
    units: dict[str, dict[str, bytes]] = {}
    for unit, target, bitcode in relocatable_records(data):
        units.setdefault(unit, {})[target] = bitcode
    choices += units.values()
    if not choices:
        raise CompileError("error: the input is not bitcode from -fgpu-rdc, nor a bundle of it")
    for by_target in choices:
        if (best := best_target(by_target, gpu)) is None:
            raise NoCodeForGpu(gpu, by_target)
        yield by_target[best]
