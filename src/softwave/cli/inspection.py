"""`inspect` and `occupancy`."""

import json
import os
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from softwave.analysis.occupancy import Demand, describe_occupancy
from softwave.codeobject.reading import read_code_file
from softwave.errors import CodeObjectError, LaunchError, SetupError
from softwave.record.inspection import Inspection
from softwave.report.inspection import kernel_text, occupancy_rows
from softwave.report.text import printable, table
from softwave.settings import Settings
from softwave.targets import Gpu, find_gpu, selected_gpu
from softwave.toolchain import SOURCE_SUFFIXES, compile_code_object

if TYPE_CHECKING:
    from softwave.codeobject.code_object import Kernel


def _settings(arguments: Namespace) -> Settings:
    return Settings.from_environment(gpu=arguments.gpu, cflags=getattr(arguments, "cflags", None))


def occupancy(arguments: Namespace) -> int:
    gpu = selected_gpu(_settings(arguments))
    demand = Demand(
        *(arguments.vgprs, arguments.sgprs, arguments.lds, arguments.block),
        arguments.wave_size or gpu.wave_size,
        not arguments.cu_mode,
    )
    try:
        result = describe_occupancy(gpu, demand)
    except LaunchError as error:
        raise SetupError(str(error)) from error
    if arguments.json:
        print(json.dumps({"gpu": gpu.target, **msgspec.to_builtins(result)}))
    else:
        rows = [["GPU", f"{gpu.product} ({gpu.target})"], *occupancy_rows(result)]
        print(*table(rows, "<<"), sep="\n")
    return 0


def inspect(arguments: Namespace) -> int:
    from softwave.analysis.inspection import inspect_kernel

    settings, path = _settings(arguments), Path(arguments.file)
    if arguments.block == 0 or arguments.lds < 0:
        raise SetupError("--block must be 1 or more, and --lds 0 or more")
    is_source = path.suffix.lower() in SOURCE_SUFFIXES
    gpu, kernels = _load(path, is_source, settings, arguments.gpu)
    if arguments.kernel:
        kernels = [k for k in kernels if arguments.kernel in f"{k.display_name}\n{k.name}"]
    if not kernels:
        named = f" whose name contains {arguments.kernel!r}" if arguments.kernel else ""
        raise CodeObjectError(f"{path} has no kernel{named}")
    described = [
        inspect_kernel(kernel, gpu, arguments.block, arguments.lds, with_listing=arguments.isa)
        for kernel in kernels
    ]
    result = Inspection(1, gpu.target, described)
    if arguments.ir:
        result.ir = (
            _compiler_ir(path, gpu, settings) if is_source else _our_ir(kernels, gpu, settings)
        )
    if arguments.json:
        print(json.dumps(msgspec.to_builtins(result)))
        return 0
    title = printable(f"{path} on {gpu.product} ({gpu.target})")
    print(title, *map(kernel_text, described), *filter(None, [result.ir]), sep="\n\n")
    return 0


def _load(
    path: Path, is_source: bool, settings: Settings, named: str | None
) -> "tuple[Gpu, list[Kernel]]":
    from softwave.codeobject.bundle import find_code_objects
    from softwave.codeobject.target_id import NoCodeForGpu

    gpu = selected_gpu(settings)
    data = compile_code_object(path, gpu, settings.cflags) if is_source else read_code_file(path)
    try:
        code_objects = list(find_code_objects(data, gpu, str(path)))
    except NoCodeForGpu as error:
        if not error.targets:
            raise CodeObjectError(
                f"{path} has no GPU code: give a source file, a code object, or a program or "
                "library that hipcc built"
            ) from error
        if named or not (other := _first_known(error.targets)):
            raise
        gpu = other
        code_objects = list(find_code_objects(data, gpu, str(path)))
    kernels = (kernel for each in code_objects for kernel in each.kernels.values())
    return gpu, list(kernels)


def _first_known(targets: "list[str]") -> Gpu | None:
    for target in sorted(targets):
        try:
            return find_gpu(target)
        except SetupError:
            continue
    return None


def _compiler_ir(path: Path, gpu: Gpu, settings: Settings) -> str:
    from softwave.toolchain.clang.options import parse_options
    from softwave.toolchain.driver.commands import run_driver
    from softwave.toolchain.sdk import default_sdk

    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "device.ll")
        flags = ["-O3", "-w", "-include", "hip/hip_runtime.h", *settings.cflags, "-x", "hip"]
        flags += ["--offload-device-only", "-S", "-emit-llvm", "-o", str(output)]
        run_driver(parse_options([*flags, os.path.join(".", path)], gpu.target), default_sdk())
        return output.read_text(errors="replace")


def _our_ir(kernels: "list[Kernel]", gpu: Gpu, settings: Settings) -> str:
    """Returns our own translation, since machine code keeps nothing of the compiler's IR."""
    from softwave.backends.cpu.host import find_host
    from softwave.backends.cpu.kernel import write_kernel
    from softwave.lift.lifter import lift
    from softwave.lift.variant import variant_for

    parts = []
    for kernel in kernels:
        function = lift(kernel, gpu, variant_for(kernel, None, kernel.descriptor.kernarg_bytes))
        parts.append(printable(f"; {kernel.display_name}, as softwave translates it for the CPU"))
        parts.append(write_kernel(function, gpu, find_host(settings.host_isa)).text)
    return "\n".join(parts)
