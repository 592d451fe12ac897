"""OpenMP offload, by Debian's LLVM 19: zig has no OpenMP runtime, and the two halves must match.

clang leaves each unit's device bitcode in its object. The final link joins that with LLVM's device
runtime and AMD's libraries, as clang-linker-wrapper would.
"""

import mmap
import re
import shutil
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from softwave.errors import CompileError, SetupError, UnsupportedError
from softwave.native import built_path
from softwave.toolchain.device_libraries import isa_version
from softwave.toolchain.options import STANDARD_INPUT, Options, Source
from softwave.toolchain.passes import Passes
from softwave.toolchain.tools import DEVICE_TRIPLE

_LLVM = Path("/usr/lib/llvm-19")
_PACKAGES = {
    "clang-19": "bin/clang",
    "clang-tools-19": "bin/clang-offload-packager",
    "lld-19": "bin/ld.lld",
    "libomp-19-dev": "lib/libomptarget.so",
}
_SUPPORT = Path(__file__).with_name("offload_support")
# AMD's libraries define these so that they would be kept even where nothing calls them.
_UNEXPORTED = b"{ local: __get_scratch_lds; __llvm_amdgcn_*; };"
_LANGUAGES = {"c": "c", "c++": "c++", "hip": "c++"}

_PRAGMA = rb'(?:^[ \t]*#[ \t]*pragma[ \t]+|_Pragma\s*\(\s*")omp[\s\\]+'
_REGION = re.compile(_PRAGMA + rb"target\b", re.MULTILINE)
_DECLARATION = re.compile(_PRAGMA + rb"(?:begin\s+)?declare\s+target\b", re.MULTILINE)
_DEVICE_CALL = re.compile(rb"\bomp_(?:target_\w+|get_num_devices)\s*\(")
_COMMENT = re.compile(rb"//[^\n]*|/\*.*?\*/", re.DOTALL)
_HIP_KERNEL = re.compile(rb"\b__global__\b|<<<")

# LLVM's OffloadBinary: a header that leads to an entry, which leads to strings and to the image.
_MAGIC = b"\x10\xff\x10\xad\x01\0\0\0"
_HEADER, _ENTRY, _STRING = struct.Struct("<8xQQ8x"), struct.Struct("<8x4Q"), struct.Struct("<QQ")


def require_llvm() -> None:
    missing = [package for package, file in _PACKAGES.items() if not (_LLVM / file).exists()]
    if missing := missing + ["g++"] * (shutil.which("g++") is None):
        raise SetupError(
            "OpenMP offload needs LLVM 19. On Debian 12 or Ubuntu 24.04, run "
            f"`sudo apt install {' '.join(missing)}`"
        )


def mentions_offload(path: str) -> bool:
    """Whether the file's own text does, whatever the preprocessor would make of it."""
    text = _text(Source(path, ""))
    return any(pattern.search(text) for pattern in (_REGION, _DECLARATION, _DEVICE_CALL))


def _text(source: Source) -> bytes:
    try:
        text = source.text if source.path == STANDARD_INPUT else Path(source.path).read_bytes()
    except OSError:
        return b""  # the compiler says why
    return _COMMENT.sub(b"", text.removeprefix(b"\xef\xbb\xbf"))


def is_offloaded(passes: Passes, source: Source) -> bool:
    options = passes.options
    if not options.openmp or source.language not in _LANGUAGES:
        return False
    text = _text(source)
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


def _device_runtime(target: str) -> Path:
    processor = target.partition(":")[0]
    path = _LLVM / f"lib/libomptarget-amdgpu-{processor}.bc"
    if not path.exists():
        raise UnsupportedError(
            f"LLVM 19 has no OpenMP device runtime for {processor}: choose another GPU, "
            "such as gfx1151 or gfx90a"
        )
    return path


def compile_offloaded(passes: Passes, source: Source, action: Sequence[str]) -> bytes:
    options = passes.options
    flags, targets = _flags_and_targets(options)
    require_llvm()
    command: list[str | Path] = [_LLVM / "bin/clang", "-Qunused-arguments", "-fopenmp", "-nogpulib"]
    for target in targets:
        _device_runtime(target)
        command.append(f"--offload-arch={target}")
    command.append("-Wno-pass-failed")  # every `simd` loop would draw it, as lanes are not vectors
    command += ["--offload-device-only"] * (not options.host)
    command += ["--offload-host-only"] * (not options.device)
    command += [*action, *flags, "-D__HIP_PLATFORM_AMD__=1", "-isystem", passes.sdk / "include"]
    if passes.tracks_includes:
        command += ["-MMD", "-MF", passes.new_path(".d")]
    # clang reads a source once for each side.
    path = passes.new_file(".in", source.text) if source.path == STANDARD_INPUT else source.path
    return passes.produce(".o", [*command, "-x", _LANGUAGES[source.language], path]).read_bytes()


def _flags_and_targets(options: Options) -> tuple[list[str], list[str]]:
    """Older builds say `-fopenmp-targets=TRIPLE -Xopenmp-target=TRIPLE -march=TARGET`."""
    flags, marches = [], []
    words = iter(options.compile_flags)
    for word in words:
        name, _, value = word.partition("=")
        if name == "-Xopenmp-target":
            if (following := next(words, "")).startswith("-march="):
                marches.append(following.removeprefix("-march="))
            else:
                flags += [word, following]
        elif name != "-fopenmp-targets":
            flags.append(word)
        elif not all(triple.startswith("amdgcn") for triple in value.split(",")):
            raise UnsupportedError(f"{word} is not supported: the target is {DEVICE_TRIPLE}")
    return flags, marches or options.targets


def link_offloaded(passes: Passes, inputs: Sequence[Path]) -> list[str]:
    """What a link line needs for the offloaded code in its objects and archives, if any."""
    units: dict[str, list[bytes]] = {}
    for path in inputs:
        for target, bitcode in _units_in(path):
            if bitcode not in units.setdefault(target, []):  # a library may be named twice
                units[target].append(bitcode)
    if not units:
        return []
    require_llvm()
    images = [passes.new_file(".hsaco", _link_device(passes, *unit)) for unit in units.items()]
    rows = (f'IMAGE({number}, "{image.name}")\n' for number, image in enumerate(images))
    (passes.scratch / "images.h").write_text("".join(rows))
    compiler: list[str | Path] = [_LLVM / "bin/clang", "-c", "-fPIC", f"-I{passes.scratch}"]
    registration = passes.produce(".o", [*compiler, _SUPPORT / "registration.c"])
    libraries = [str(_LLVM / "lib" / name) for name in ("libomp.so", "libomptarget.so")]
    return [str(registration), *libraries, "-ldl", f"-Wl,-rpath,{_LLVM / 'lib'}"]


def _units_in(path: Path) -> Iterator[tuple[str, bytes]]:
    if not path.stat().st_size:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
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
    processor, *features = target.split(":")
    # What was compiled at -O0 stays unoptimised. LLVM crashes if unused runtime code is left in.
    # Without the attributor, every kernel would ask for printf's buffer and for its queue.
    flags = ["--lto-newpm-passes=lto<O2>,amdgpu-attributor", f"-plugin-opt=mcpu={processor}"]
    flags += [f"-plugin-opt=-mattr={feature[-1]}{feature[:-1]}" for feature in features]
    # Only the machine instructions: the bounds of LDS arrays cannot be read from LLVM 19's IR.
    flags += [flag for flag in passes.printing_flags("-plugin-opt=") if "-print-before" in flag]
    flags += ["--no-warnings", f"--version-script={passes.new_file('.map', _UNEXPORTED)}"]
    files = [passes.new_file(".bc", module) for module in modules]
    files += [_device_runtime(target), _device_support(passes, target)]
    files += [built_path("bitcode/ocml.bc"), built_path("bitcode/ockl.bc")]
    return passes.link_device([*flags, *files], [_LLVM / "bin/ld.lld"])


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
