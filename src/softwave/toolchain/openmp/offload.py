"""OpenMP offload, by Debian's LLVM 19: zig has no OpenMP runtime, and the two halves must match.

clang leaves each unit's device bitcode in its object. The final link joins that with LLVM's device
runtime and AMD's libraries, as clang-linker-wrapper would.
"""

import mmap
import os
import re
import shutil
import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from softwave.errors import CompileError, SetupError, UnsupportedError
from softwave.toolchain.clang.code_generation import BackEnd
from softwave.toolchain.clang.options import STANDARD_INPUT, Options, Source, Stage
from softwave.toolchain.clang.passes import Passes
from softwave.toolchain.openmp.device_libraries import older_device_libraries
from softwave.toolchain.openmp.lastprivate import refuse_wrong_lastprivate
from softwave.toolchain.openmp.target_update import with_contiguous_updates
from softwave.toolchain.target_names import (
    OPENMP_EXAMPLES,
    isa_version,
    openmp_runtime_processor,
    processor_of,
)
from softwave.toolchain.tools import DEVICE_TRIPLE

_LLVM = Path("/usr/lib/llvm-19")
_PACKAGES = {
    "clang-19": "bin/clang",
    "clang-tools-19": "bin/clang-offload-packager",
    "lld-19": "bin/ld.lld",
    "libomp-19-dev": "lib/libomptarget.so",
}
_SUPPORT = Path(__file__).with_name("support")
# AMD's libraries define these so that they would be kept even where nothing calls them.
_UNEXPORTED = b"{ local: __get_scratch_lds; __llvm_amdgcn_*; };"
_WRAPPED = (  # by mappings.h
    "target_kernel",
    "push_mapper_component",
    *(
        f"target_data_{step}{wait}_mapper"
        for step in ("begin", "end", "update")
        for wait in ("", "_nowait")
    ),
)
_PROCESSOR_ATTRIBUTES = re.compile(rb'"target-cpu"="\w+" "target-features"="[^"]*"')
# Only AMD's own clang knows these, which choose among its ways to run a region.
_AMD_HINTS = tuple(
    f"-f{no}openmp-target-{hint}"
    for no in ("", "no-")
    for hint in ("fast", "ignore-env-vars", "big-jump-loop", "no-loop", "xteam-")
)
_LOCATED_DEVICE_IR = (
    *("--offload-device-only", "-S", "-emit-llvm", "-gline-tables-only"),
    *("-Xclang", "-disable-llvm-passes"),
)
_LANGUAGES = {"c": "c", "c++": "c++", "hip": "c++"}

_PRAGMA = rb'(?:^[ \t]*#[ \t]*pragma[ \t]+|_Pragma\s*\(\s*")omp[\s\\]+'
_REGION = re.compile(_PRAGMA + rb"target\b", re.MULTILINE)
_DECLARATION = re.compile(_PRAGMA + rb"(?:begin\s+)?declare\s+target\b", re.MULTILINE)
# As in OMP(target teams ...), where a macro supplies the _Pragma.
_MACRO_ARGUMENT = re.compile(
    rb"\(\s*(?:omp\s+target\b|target\s+(?:teams|parallel|simd|data|enter|update|map\s*\())"
)
_DEVICE_CALL = re.compile(rb"\bomp_(?:target_\w+|get_num_devices)\s*\(")
_COMMENT = re.compile(rb"//[^\n]*|/\*.*?\*/", re.DOTALL)
_HIP_KERNEL = re.compile(rb"\b__global__\b|<<<")

# LLVM's OffloadBinary: a header that leads to an entry, which leads to strings and to the image.
_MAGIC = b"\x10\xff\x10\xad\x01\0\0\0"
_HEADER, _ENTRY, _STRING = struct.Struct("<8xQQ8x"), struct.Struct("<8x4Q"), struct.Struct("<QQ")


def require_llvm() -> None:
    missing = [package for package, file in _PACKAGES.items() if not (_LLVM / file).exists()]
    if shutil.which("g++") is None:
        missing.append("g++")
    if missing:
        raise SetupError(
            "OpenMP offload needs LLVM 19. On Debian 12 or Ubuntu 24.04, run "
            f"`sudo apt install {' '.join(missing)}`"
        )


def mentions_offload(path: str) -> bool:
    """Whether the file's own text uses OpenMP offload, before any preprocessing."""
    text = uncommented(Source(path, ""))
    patterns = (_REGION, _DECLARATION, _MACRO_ARGUMENT, _DEVICE_CALL)
    return any(pattern.search(text) for pattern in patterns)


def uncommented(source: Source) -> bytes:
    try:
        text = source.text if source.path == STANDARD_INPUT else Path(source.path).read_bytes()
    except OSError:
        return b""  # the compiler says why
    return _COMMENT.sub(b"", text.removeprefix(b"\xef\xbb\xbf"))


def is_offloaded(passes: Passes, source: Source) -> bool:
    options = passes.options
    if not options.openmp or source.language not in _LANGUAGES:
        return False
    text = uncommented(source)
    has_kernels = source.language == "hip" and _HIP_KERNEL.search(text)
    is_asked_for = options.names_targets and source.language != "hip"
    if not has_kernels and (
        is_asked_for or options.value_of("-fopenmp-targets") or _DEVICE_CALL.search(text)
    ):
        return True
    try:
        expanded = passes.host(source, ["-E", "-w"]).read_bytes()
    except (CompileError, SetupError):
        expanded = text
    if has_kernels and _REGION.search(expanded):
        raise UnsupportedError(
            f"{source.path} has both HIP kernels and OpenMP target regions. Put them in "
            "separate files, which can be linked together."
        )
    return not has_kernels and bool(_REGION.search(expanded) or _DECLARATION.search(expanded))


def _packaged_runtime(target: str) -> Path:
    path = _LLVM / f"lib/libomptarget-amdgpu-{openmp_runtime_processor(target)}.bc"
    if not path.exists():
        raise UnsupportedError(
            f"LLVM 19 has no OpenMP device runtime for {processor_of(target)}: choose another "
            f"GPU, such as {' or '.join(OPENMP_EXAMPLES)}"
        )
    return path


def _device_runtime(passes: Passes, processor: str) -> Path:
    packaged = _packaged_runtime(processor)
    if openmp_runtime_processor(processor) == processor:
        return packaged
    clang: list[str | Path] = [_LLVM / "bin/clang", f"--target={DEVICE_TRIPLE}", "-nogpulib"]
    clang += ["-emit-llvm", "-Xclang", "-disable-llvm-passes", "-x", "ir"]
    text = passes.produce(".ll", [*clang, "-S", packaged]).read_bytes()
    text = _PROCESSOR_ATTRIBUTES.sub(f'"target-cpu"="{processor}"'.encode(), text)
    return passes.produce(".bc", [*clang, "-c", "-"], text)


def compile_offloaded(
    passes: Passes, source: Source, action: Sequence[str], dependency_flags: Sequence[str]
) -> bytes:
    options = passes.options
    flags, targets = _flags_and_targets(options)
    require_llvm()
    command: list[str | Path] = [_LLVM / "bin/clang", "-Qunused-arguments", "-fopenmp", "-nogpulib"]
    if "," in str(passes.scratch):  # clang hands its temporary files to a tool in a list
        command[:0] = ["env", "TMPDIR=/tmp"]
    for target in targets:
        _packaged_runtime(target)
        command.append(f"--offload-arch={target}")
    command.append("-Wno-pass-failed")  # every `simd` loop would draw it, as lanes are not vectors
    # clang reads a source once for each side.
    path = passes.new_file(".in", source.text) if source.path == STANDARD_INPUT else source.path
    rest: list[str | Path] = ["-D__HIP_PLATFORM_AMD__=1", "-isystem", passes.sdk / "include"]
    rest += ["-x", _LANGUAGES[source.language], path]
    listing: list[str | Path] = list(dependency_flags)
    if passes.tracks_includes:
        # Both sides add to this list, whereas the host's dependency file replaces the device's.
        headers = ("-header-include-file", passes.new_path(".headers"), "-sys-header-deps")
        command += [word for each in headers for word in ("-Xclang", each)]
        listing += ["-MD", "-MF", passes.new_path(".d")]
        if str(_LLVM) not in passes.system_folders:
            passes.system_folders.append(str(_LLVM))

    def text_of(*step: str | Path) -> str:
        output = passes.produce(".txt", [*command, *flags, "-w", *step, *rest])
        return output.read_bytes().decode("latin-1")

    if options.stage >= Stage.ASSEMBLY:
        text = text_of("--offload-host-only", "-E", *listing)
        refuse_wrong_lastprivate(text, partial(text_of, *_LOCATED_DEVICE_IR))
        if options.host and (rewritten := with_contiguous_updates(text)) != text:
            # The host's side reads this in place of the source, so nothing is included twice.
            overlay = passes.overlay({os.path.abspath(path): rewritten.encode("latin-1")})
            command += ["-Xarch_host", f"-ivfsoverlay{overlay}"]
            flags, listing = list(_including_on_device_only(flags)), []
    if not options.host:
        command.append("--offload-device-only")
    if not options.device:
        command.append("--offload-host-only")
    return passes.produce(".o", [*command, *action, *listing, *flags, *rest]).read_bytes()


def _including_on_device_only(flags: Sequence[str]) -> Iterator[str]:
    words = iter(flags)
    for word in words:
        if word.startswith(("-include", "-imacros")):
            is_joined = word not in ("-include", "-imacros")
            yield from ("-Xarch_device", word if is_joined else word + next(words))
        else:
            yield word


def _flags_and_targets(options: Options) -> tuple[list[str], list[str]]:
    """Returns the flags that LLVM 19's clang takes, and the targets.

    Older builds name those by `-fopenmp-targets=TRIPLE -Xopenmp-target=TRIPLE -march=TARGET`.
    """
    flags, marches = [], []
    words = iter(options.compile_flags)
    for word in words:
        name, _, value = word.partition("=")
        if name == "-Xopenmp-target":
            if (following := next(words, "")).startswith("-march="):
                marches.append(following.removeprefix("-march="))
            else:
                flags += [word, following]
        elif word.startswith(_AMD_HINTS):
            continue
        elif name != "-fopenmp-targets":
            flags.append(word)
        elif not all(triple.startswith("amdgcn") for triple in value.split(",")):
            raise UnsupportedError(f"{word} is not supported: the target is {DEVICE_TRIPLE}")
    return flags, marches or options.targets


def link_offloaded(passes: Passes, inputs: Iterable[mmap.mmap]) -> list[str]:
    """Returns what a link line needs for the offloaded code in its objects and archives, if any."""
    units: dict[str, list[bytes]] = {}
    for data in inputs:
        for target, bitcode in _units_in(data):
            if bitcode not in units.setdefault(target, []):  # a library may be named twice
                units[target].append(bitcode)
    if not units:
        return []
    require_llvm()
    images = [passes.new_file(".hsaco", _link_device(passes, *unit)) for unit in units.items()]
    rows = (f'IMAGE({number}, "{image.name}")\n' for number, image in enumerate(images))
    (passes.scratch / "images.h").write_text("".join(rows))
    compiler: list[str | Path] = [_LLVM / "bin/clang", "-c", "-fPIC", f"-I{passes.scratch}"]
    compiler.append(f'-DTARGETS="{", ".join(units)}"')
    registration = passes.produce(".o", [*compiler, _SUPPORT / "registration.c"])
    libraries = [str(_LLVM / "lib" / name) for name in ("libomp.so", "libomptarget.so")]
    wraps = [f"-Wl,--wrap=__tgt_{name}" for name in _WRAPPED]
    return [str(registration), *wraps, *libraries, "-ldl", f"-Wl,-rpath,{_LLVM / 'lib'}"]


def _units_in(data: mmap.mmap) -> Iterator[tuple[str, bytes]]:
    start = -1
    while (start := data.find(_MAGIC, start + 1)) >= 0:
        try:
            size, entry = _HEADER.unpack_from(data, start)
            strings, image = _read_entry(data[start : start + size], entry)
        except (struct.error, ValueError, OverflowError):
            continue  # other data that starts in the same way
        if strings.get("triple") == DEVICE_TRIPLE and image.startswith(b"BC\xc0\xde"):
            yield strings.get("arch", ""), image


def _read_entry(binary: bytes, entry: int) -> tuple[dict[str, str], bytes]:
    def text(offset: int) -> str:
        return binary[offset : binary.index(0, offset)].decode()

    table, count, image, size = _ENTRY.unpack_from(binary, entry)
    pairs = _STRING.iter_unpack(binary[table : table + count * _STRING.size])
    return {text(key): text(value) for key, value in pairs}, binary[image : image + size]


def _link_device(passes: Passes, target: str, modules: Sequence[bytes]) -> bytes:
    # What was compiled at -O0 stays unoptimised. LLVM crashes if unused runtime code is left in.
    # Without the attributor, every kernel would ask for printf's buffer and for its queue.
    flags = ["--lto-newpm-passes=lto<O2>,amdgpu-attributor"]
    flags += ["--no-warnings", f"--version-script={passes.new_file('.map', _UNEXPORTED)}"]
    files = [passes.new_file(".bc", module) for module in modules]
    files += [_device_runtime(passes, processor_of(target)), _device_support(passes, target)]
    files += older_device_libraries(_LLVM / "bin/clang")
    back_end = BackEnd(
        passes, target, ["-O2", "-w", *passes.options.device_link_flags], _LLVM / "bin"
    )
    return back_end.link(files, flags)


def _device_support(passes: Passes, target: str) -> Path:
    options = passes.options
    fast = options.enabled("-ffast-math")
    flags = [f"--target={DEVICE_TRIPLE}", f"-mcpu={target}", "-nogpulib", "-ffreestanding"]
    flags += [
        *("-O2", "-c", "-emit-llvm", "-fvisibility=hidden", f"-DISA_VERSION={isa_version(target)}"),
        f"-DFINITE_ONLY={options.enabled('-ffinite-math-only', fast):d}",
        f"-DUNSAFE_MATH={options.enabled('-funsafe-math-optimizations', fast):d}",
    ]
    return passes.produce(".bc", [_LLVM / "bin/clang", *flags, _SUPPORT / "device.c"])
