"""Reads a hipcc or clang command line, and sorts each flag to the step that needs it."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from softwave.errors import CompileError, UnsupportedError
from softwave.text_files import read_text
from softwave.toolchain.target_names import is_target_id

STANDARD_INPUT = "-"
_MAX_RESPONSE_DEPTH, _MAX_RESPONSE_BYTES = 16, 64 << 20

_LANGUAGES = {
    ".hip": "hip",
    ".cu": "hip",
    ".c": "c",
    ".s": "assembler",
    ".S": "assembler-with-cpp",
    ".ll": "ir",
    ".bc": "ir",
    **dict.fromkeys((".cpp", ".cc", ".cxx", ".c++", ".C"), "c++"),
}
_LONG_SPELLINGS = {"--output": "-o", "--language": "-x", "-target": "--target", "--compile": "-c"}
_JOINABLE = ("-isystem", "-iquote", "-idirafter", "-MF", "-MT", "-MQ", "-I", "-L", "-l", "-x")
_TAKES_VALUE = {
    *_JOINABLE,
    *("-o", "-D", "-U", "-B", "-T", "-u", "-z", "-e", "-MJ", "-mllvm", "-rpath", "--param"),
    *("-include", "-include-pch", "-imacros", "-isysroot", "-iprefix", "-iwithprefix"),
    *("-Xclang", "-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xoffload-linker"),
    *("-Xarch_host", "-Xarch_device", "--sysroot", "--target", "--std", "--offload-arch"),
}
_TARGET_FLAGS = ("--offload-arch", "-offload-arch", "--amdgpu-target", "--cuda-gpu-arch")
_DEPENDENCY_FLAGS = ("-M", "-MM", "-MD", "-MMD", "-MP", "-MG", "-MF", "-MT", "-MQ")
_LINK_FLAGS = {
    *("-l", "-L", "-T", "-u", "-z", "-e", "-s", "-r", "-Xlinker", "-shared", "-rdynamic"),
    *("-pie", "-no-pie", "-static", "-static-libgcc", "-static-libstdc++"),
    *("-nostdlib", "-nostartfiles", "-nodefaultlibs"),
}
_SHARED_FLAGS = ("-pthread", "-pg", "--sysroot")
_UNSUPPORTED_FLAGS = {
    "-###": "-v shows each command as it runs",
    **dict.fromkeys(
        ("--coverage", "-fprofile-arcs", "-fprofile-generate", "-fprofile-instr-generate"),
        "it needs clang's profiling library, which softwave lacks",
    ),
}
# These choose among parts of a ROCm install, or ways to the same result, and here there is one.
_NEEDLESS_FLAGS = {
    *("--rocm-path", "--hip-path", "--rocm-device-lib-path", "--hip-device-lib-path"),
    *("--hip-version", "--rtlib", "-rtlib", "--unwindlib", "-unwindlib", "-fuse-ld", "--ld-path"),
    *("--gcc-toolchain", "--gcc-install-dir", "--driver-mode", "-use-sharedlib", "-use_fast_math"),
    *("-flto", "-foffload-lto", "-parallel-jobs", "--offload-jobs", "-frtlib-add-rpath"),
    *("--offload-compress", "--offload-compression-level", "--offload-new-driver"),
    *("--no-offload-new-driver", "-fno-rtlib-add-rpath", "-fuse-cuid", "-cuid"),
    *("--hipcc-func-supp", "--hipcc-no-func-supp"),
}
_SWITCHES: dict[str, tuple[str, bool]] = {
    "-emit-llvm": ("emit_llvm", True),
    "-fgpu-rdc": ("relocatable", True),
    "-fno-gpu-rdc": ("relocatable", False),
    "-fcuda-rdc": ("relocatable", True),
    "--cuda-device-only": ("host", False),
    "--offload-device-only": ("host", False),
    "--cuda-host-only": ("device", False),
    "--offload-host-only": ("device", False),
    "--gpu-bundle-output": ("bundle_output", True),
    "--no-gpu-bundle-output": ("bundle_output", False),
    "--emit-static-lib": ("static_library", True),
    "--hip-link": ("links_runtime", True),
    "-no-hip-rt": ("links_runtime", False),
    "-nogpulib": ("device_libraries", False),
    "--no-offloadlib": ("device_libraries", False),
    "-v": ("verbose", True),
}


class Stage(IntEnum):
    """The step at which a command line stops. If it names two, the earlier wins."""

    DEPENDENCIES = 0
    PREPROCESS = 1
    SYNTAX = 2
    ASSEMBLY = 3
    OBJECT = 4
    LINK = 5


_STAGES = {
    "-M": Stage.DEPENDENCIES,
    "-MM": Stage.DEPENDENCIES,
    "-E": Stage.PREPROCESS,
    "-fsyntax-only": Stage.SYNTAX,
    "-S": Stage.ASSEMBLY,
    "-c": Stage.OBJECT,
}


@dataclass(frozen=True)
class Source:
    path: str
    language: str
    text: bytes = b""
    """The content, if the path is STANDARD_INPUT."""


@dataclass
class Options:
    stage: Stage = Stage.LINK
    output: str | None = None
    link_line: list[str | Source] = field(default_factory=list)
    """Sources, objects, libraries and linker flags, in the user's order."""
    compile_flags: list[str] = field(default_factory=list)
    dependency_flags: list[str] = field(default_factory=list)
    device_link_flags: list[str] = field(default_factory=list)
    response_files: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    names_targets: bool = False
    bare_device: bool = False
    """--target=amdgcn: the inputs are for the GPU alone, and there is no host side."""
    host: bool = True
    device: bool = True
    emit_llvm: bool = False
    bundle_output: bool | None = None
    relocatable: bool = False
    static_library: bool = False
    links_runtime: bool | None = None
    names_platform: bool = False
    """C and C++ get the macro that HIP's headers need, which hipcc leaves to the user."""
    device_libraries: bool = True
    openmp: str | None = None
    """The OpenMP library that -fopenmp asked for."""
    libcxx: bool = False
    save_temps: str | None = None
    verbose: bool = False

    @property
    def sources(self) -> list[Source]:
        return [item for item in self.link_line if isinstance(item, Source)]

    def enabled(self, flag: str, default: bool = False) -> bool:
        """Whether -fNAME or -mNAME comes after its last -fno-NAME or -mno-NAME."""
        opposite = f"{flag[:2]}no-{flag[2:]}"
        given = [each for each in self.compile_flags if each in (flag, opposite)]
        return given[-1] == flag if given else default

    def value_of(self, flag: str) -> str | None:
        given = [each for each in self.compile_flags if each.startswith(f"{flag}=")]
        return given[-1].partition("=")[2] if given else None


def source_language(path: str) -> str | None:
    suffix = os.path.splitext(path)[1]
    return _LANGUAGES.get(suffix) or _LANGUAGES.get(suffix.lower())


def parse_options(arguments: Sequence[str], default_target: str, *, hipcc: bool = True) -> Options:
    """Reads a command line.

    With `hipcc`, C++ files are HIP, -O3 is the default and the runtime is always linked.
    """
    options = Options(links_runtime=hipcc or None)
    language = None
    for name, value, words in _flags(_expand_response_files(arguments, options.response_files)):
        if name == "-x":
            language = {"none": None, "cu": "hip", "cuda": "hip"}.get(value, value)
        elif name:
            _take_flag(options, name, value, words, default_target)
        else:
            options.link_line.append(_input(value, language, hipcc))
    options.names_targets = bool(options.targets)
    options.targets = sorted(set(options.targets)) or [default_target]
    if hipcc and not any(flag.startswith("-O") for flag in options.compile_flags):
        options.compile_flags.insert(0, "-O3")
    if not options.host:
        options.stage = min(options.stage, Stage.OBJECT)
    return options


def _input(path: str, language: str | None, hipcc: bool) -> str | Source:
    # Makefiles put -x hip in flags that the link line shares, and hipcc lets its objects through.
    if re.search(r"\.(o|obj|lo|a|so(\.\d+)*)$", path):
        return path
    if language is None:
        language = source_language(path)
        if language == "c++" and hipcc and os.environ.get("HIP_COMPILE_CXX_AS_HIP") != "0":
            language = "hip"
    if language is None and path == STANDARD_INPUT:
        language = "c"
    return Source(path, language) if language else path


def _take_flag(options: Options, name: str, value: str, words: list[str], native: str) -> None:
    options.stage = min(options.stage, _STAGES.get(name, Stage.LINK))
    if name in _SWITCHES:
        setattr(options, *_SWITCHES[name])
    elif name in _UNSUPPORTED_FLAGS:
        raise UnsupportedError(f"{name} is not supported: {_UNSUPPORTED_FLAGS[name]}")
    elif name == "-o":
        options.output = value
    elif name in _TARGET_FLAGS:
        options.targets += [_target(each, native) for each in re.split("[,;]", value) if each]
    elif name == "--no-offload-arch":
        options.targets = [each for each in options.targets if value not in (each, "all")]
    elif name == "--target":
        options.bare_device = value.startswith("amdgcn")
    elif name in ("--genco", "-genco"):
        options.host = False
    elif name in ("-save-temps", "--save-temps"):
        options.save_temps = value or "cwd"
    elif name in ("-fopenmp", "-fno-openmp"):
        options.openmp = (value or "libomp") if name == "-fopenmp" else None
    elif name == "-stdlib":
        options.libcxx = value == "libc++"
    elif name == "-Xoffload-linker":
        options.device_link_flags.append(value)
    elif name == "--amdhsa-code-object-version":
        options.compile_flags.append(f"-mcode-object-version={value}")
    elif name == "-rpath":
        options.link_line.append(f"-Wl,-rpath,{value}")
    elif name in _DEPENDENCY_FLAGS:
        options.dependency_flags += words
    elif name in _LINK_FLAGS or name.startswith("-Wl,"):
        options.link_line += [name + value] if name in ("-l", "-L") else words
    elif name not in _NEEDLESS_FLAGS and name not in _STAGES:
        options.compile_flags += words
        if name in _SHARED_FLAGS:
            options.link_line += words


def _target(name: str, native: str) -> str:
    if name == "native":
        return native
    if not is_target_id(name):
        raise CompileError(f"{name!r} is not an AMD GPU target such as {native}, nor 'native'")
    return name


def _flags(arguments: list[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Yields each flag's name, its value and the words that spell it. An input has no name."""
    remaining = iter(arguments)
    for word in remaining:
        name, _, value = word.partition("=")
        name = _LONG_SPELLINGS.get(name, name)
        joined = next((flag for flag in _JOINABLE if word.startswith(flag)), None)
        if word == STANDARD_INPUT or not word.startswith("-"):
            if word:
                yield "", word, [word]
        elif name in _TAKES_VALUE and "=" not in word:
            if (following := next(remaining, None)) is None:
                raise CompileError(f"{word} needs a value")
            yield name, following, [word, following]
        elif joined:
            yield joined, word[len(joined) :], [joined, word[len(joined) :]]
        elif word.startswith("-o") and not word.startswith(("-offload", "-obj")):
            yield "-o", word[2:], [word]
        else:
            yield name, value, [word]


def _expand_response_files(arguments: Sequence[str], read: list[str], depth: int = 0) -> list[str]:
    words = []
    for word in arguments:
        if not word.startswith("@") or not os.path.isfile(word[1:]):
            words.append(word)
            continue
        if depth == _MAX_RESPONSE_DEPTH:
            raise CompileError(f"the response file {word[1:]} includes itself")
        try:
            inner = shlex.split(read_text(word[1:], _MAX_RESPONSE_BYTES))
        except ValueError as error:
            raise CompileError(f"cannot read the response file {word[1:]}: {error}") from error
        read.append(word[1:])
        words += _expand_response_files(inner, read, depth + 1)
    return words
