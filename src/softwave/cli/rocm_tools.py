"""The ROCm programs that builds ask about the install and the GPU. Scripts parse their layout."""

import os
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from softwave.release import HIP_VERSION
from softwave.runtime.visibility import device_uuid, visible_devices
from softwave.settings import Settings, available_cores
from softwave.targets import Gpu, selected_gpu
from softwave.toolchain.tools import DEVICE_TRIPLE

_Rows = Iterable[tuple[str, object]]


def _gpus(settings: Settings) -> dict[int, Gpu]:
    """Returns the GPUs by index. These tools lie below HIP, so only HSA's variable hides any."""
    visible = visible_devices(settings.devices, settings.rocr_visible_devices)
    return dict.fromkeys(visible, selected_gpu(settings))


def _hipconfig(sdk: Path, arguments: list[str]) -> None:
    preprocessor = f" -D__HIP_PLATFORM_HCC__= -D__HIP_PLATFORM_AMD__= -I{sdk}/include"
    answers = {
        ("-v", "--version"): ("HIP version", f"{HIP_VERSION}-softwave"),
        ("-p", "--path"): ("HIP_PATH", str(sdk)),
        ("-R", "--rocmpath"): ("ROCM_PATH", str(sdk)),
        ("-c", "--compiler"): ("HIP_COMPILER", "clang"),
        ("-P", "--platform"): ("HIP_PLATFORM", "amd"),
        ("-r", "--runtime"): ("HIP_RUNTIME", "rocclr"),
        ("-C", "--cpp_config"): ("CPP_CONFIG", preprocessor),
        ("-l", "--hipclangpath"): ("HIP_CLANG_PATH", f"{sdk}/llvm/bin"),
    }
    parser = ArgumentParser(prog="hipconfig")
    for flags, (label, answer) in answers.items():
        parser.add_argument(*flags, action="append_const", const=answer, dest="asked", help=label)
    parser.add_argument("-f", "--full", "--check", action="store_true", help="all of the above")
    parser.add_argument("-n", "--newline", action="store_true", help="end with a newline")
    given = parser.parse_args(arguments)
    if given.asked:
        # CMake takes the output for a path as it is, so there is no newline unless asked.
        print(*given.asked, sep="\n", end="\n" if given.newline else "")
    if given.full or not given.asked:
        (label, version), *others = answers.values()
        print(f"{label}: {version}\n\n==hipconfig")
        for label, answer in others:
            print(f"{label:19}:{answer}")


def _list_targets(tool: str, arguments: list[str]) -> None:
    parser = ArgumentParser(prog=tool, description="Print each GPU's target.")
    parser.add_argument("-t", dest="kind", type=str.upper, choices=["ALL", "GPU", "CPU"])
    parser.add_argument("-name", action="store_true", help="add the target's features")
    parser.add_argument("--only", choices=["all", "amdgpu", "nvptx"], help="one maker's GPUs")
    given = parser.parse_args(arguments)
    if given.kind in ("ALL", "CPU"):
        print("gfx000")
    if given.kind != "CPU" and given.only != "nvptx":
        for gpu in _gpus(Settings.from_environment()).values():
            print(gpu.target_id if given.name else gpu.target)


def _rocminfo(_: Path, arguments: list[str]) -> None:
    ArgumentParser(prog="rocminfo", description="Describe each agent.").parse_args(arguments)
    settings = Settings.from_environment()
    gpus = _gpus(settings)
    xnack = any(gpu.xnack or settings.xnack for gpu in gpus.values())
    _print_section("=", "HSA System Attributes", _system_rows(xnack), "")
    print()
    _print_section("=", "HSA Agents", [], "")
    agents = [_cpu_rows(), *(_gpu_rows(gpu, index) for index, gpu in gpus.items())]
    for number, rows in enumerate(agents, 1):
        _print_section("*", f"Agent {number}", rows, "  ")
    print("*** Done ***")


def _print_section(rule: str, title: str, rows: _Rows, indent: str) -> None:
    print(rule * len(title), title, rule * len(title), sep="\n")
    for label, value in rows:
        name = label.lstrip()
        print(f"{indent}{label.removesuffix(name)}{name:25}{value}".rstrip())


def _number(value: int) -> str:
    return f"{value}({value:#x})"


def _system_rows(xnack: bool) -> _Rows:
    return [
        ("Runtime Version:", "1.1"),
        ("System Timestamp Freq.:", "1000.000000MHz"),
        ("Machine Model:", "LARGE"),
        ("System Endianness:", "LITTLE"),
        ("XNACK enabled:", "YES" if xnack else "NO"),
    ]


def _cpu_rows() -> _Rows:
    name = f"{os.uname().machine} host"
    return [
        ("Name:", name),
        ("Uuid:", "CPU-XX"),
        ("Marketing Name:", name),
        ("Vendor Name:", "CPU"),
        ("Profile:", "FULL_PROFILE"),
        ("Node:", 0),
        ("Device Type:", "CPU"),
        ("Compute Unit:", available_cores()),
    ]


def _gpu_rows(gpu: Gpu, index: int) -> Iterator[tuple[str, object]]:
    node = index + 1
    smallest_queue, largest_queue = gpu.queue_packets
    yield from [
        ("Name:", gpu.target),
        ("Uuid:", f"GPU-{device_uuid(index)}"),
        ("Marketing Name:", gpu.marketing_name),
        ("Vendor Name:", "AMD"),
        ("Feature:", "KERNEL_DISPATCH"),
        ("Profile:", "BASE_PROFILE"),
        ("Float Round Mode:", "NEAR"),
        ("Max Queue Number:", _number(gpu.max_queues)),
        ("Queue Min Size:", _number(smallest_queue)),
        ("Queue Max Size:", _number(largest_queue)),
        ("Queue Type:", "MULTI"),
        ("Node:", node),
        ("Device Type:", "GPU"),
        ("Cache Info:", ""),
    ]
    for level, cache in gpu.numbered_caches:
        yield f"  L{level}:", f"{_number(cache.size_bytes >> 10)} KB"
    yield from [
        ("Chip ID:", _number(gpu.chip_id)),
        ("Cacheline Size:", _number(gpu.caches[0].line_bytes)),
        ("Max Clock Freq. (MHz):", gpu.clock_mhz),
        ("Internal Node ID:", node),
        ("Compute Unit:", gpu.compute_units),
        ("SIMDs per CU:", gpu.generation.simds_per_cu),
        ("Shader Engines:", gpu.shader_engines),
        ("Shader Arrs. per Eng.:", gpu.arrays_per_engine),
        ("Memory Properties:", "APU" if gpu.integrated else ""),
        ("Fast F16 Operation:", "TRUE"),
        ("Wavefront Size:", _number(gpu.wave_size)),
        ("Workgroup Max Size:", _number(gpu.max_workgroup_size)),
        ("Workgroup Max Size per Dimension:", ""),
        *((f"  {axis}", _number(gpu.max_workgroup_size)) for axis in "xyz"),
        ("Max Waves Per CU:", _number(gpu.waves_per_cu)),
        ("Max Work-item Per CU:", _number(gpu.waves_per_cu * gpu.wave_size)),
        ("Grid Max Size:", _number(gpu.max_grid_workitems)),
        ("Grid Max Size per Dimension:", ""),
        *((f"  {axis}", _number(gpu.max_grid_workitems)) for axis in "xyz"),
        ("Pool Info:", ""),
    ]
    pools = {"GLOBAL; FLAGS: COARSE GRAINED": gpu.memory_bytes, "GROUP": gpu.max_lds_bytes}
    for number, (segment, size) in enumerate(pools.items(), 1):
        yield f"  Pool {number}", ""
        yield "    Segment:", segment
        yield "    Size:", f"{_number(size >> 10)} KB"
        yield "    Allocatable:", str(segment != "GROUP").upper()
    yield "ISA Info:", ""
    for number, isa in enumerate(filter(None, (gpu.target_id, gpu.generic_target)), 1):
        yield f"  ISA {number}", ""
        yield "    Name:", f"{DEVICE_TRIPLE}--{isa}"


TOOLS: dict[str, Callable[[Path, list[str]], None]] = {
    "hipconfig": _hipconfig,
    "rocminfo": _rocminfo,
    "rocm_agent_enumerator": lambda _, words: _list_targets("rocm_agent_enumerator", words),
    "amdgpu-arch": lambda _, words: _list_targets("amdgpu-arch", words),
    "offload-arch": lambda _, words: _list_targets("offload-arch", words),
}
