"""One run of clang over one source: for the host, or for one GPU target.

clang's own HIP driver wants ROCm's folders and separate tools, so each pass is run on its own.
"""

import hashlib
import itertools
import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from pathlib import Path

from softwave.cache import cache_directory, cache_key, in_writable_folder
from softwave.errors import CompileError
from softwave.native import built_path
from softwave.settings import available_cores
from softwave.toolchain.clang.device_libraries import device_library_flags
from softwave.toolchain.clang.host import host_toolchain, system_openmp
from softwave.toolchain.clang.includes import header_inputs, listed_dependencies, listing_flags
from softwave.toolchain.clang.options import Options, Source
from softwave.toolchain.clang.precompiled import REFUSAL, precompiled_flags
from softwave.toolchain.clang.sanitizers import host_runtime, refuse_device_sanitizer, with_advice
from softwave.toolchain.dependencies import Inputs
from softwave.toolchain.sdk.prefixes import compilers_sdk
from softwave.toolchain.tools import DEVICE_TRIPLE, HOST_TRIPLE, run_tool, zig, zig_library
from softwave.toolchain.workspace import workspace

_PASS_SUMMARY = re.compile(r"^\d+ warnings? generated when compiling for .*\n?", re.MULTILINE)
_LINKED_HEADERS = "headers"  # a folder of the cache
_NEED_PLAIN_HEADERS = frozenset(("-E", "-v", "-emit-pch", "-ivfsoverlay", "-fopenmp"))


class Passes:
    """The passes of one command line, which share a scratch folder and a log."""

    def __init__(self, options: Options, scratch: Path, sdk: Path | None) -> None:
        self.options = options
        self.host_tools = host_toolchain(options.libcxx)
        self.scratch = scratch
        self.sdk = sdk or compilers_sdk()
        self.tracks_includes = False
        tools = self.host_tools
        self.system_folders = [] if tools.is_zig else [*tools.cxx_includes, *tools.c_includes]
        self._messages: list[tuple[str | Path, str]] = []  # with the output of each
        self._forgotten: set[Path] = set()
        self._numbers = itertools.count()

    @property
    def log(self) -> str:
        """What the tools printed. A warning that every pass repeats is there once."""
        distinct: dict[str, str] = {}
        for output, message in self._messages:
            if output not in self._forgotten:
                distinct.setdefault(_PASS_SUMMARY.sub("", message), message)
        return with_advice("".join(distinct.values()))

    def new_path(self, suffix: str) -> Path:
        return self.scratch / f"{next(self._numbers)}{suffix}"

    def new_file(self, suffix: str, content: bytes) -> Path:
        path = self.new_path(suffix)
        path.write_bytes(content)
        return path

    def overlay(self, files: Mapping[str, bytes]) -> Path:
        """Returns a file for -ivfsoverlay that shows clang these contents under these paths."""
        roots = [
            {"type": "file", "name": name, "external-contents": str(self.new_file(".h", content))}
            for name, content in files.items()
        ]
        description = {"version": 0, "use-external-names": False, "roots": roots}
        return self.new_file(".yaml", os.fsencode(json.dumps(description, ensure_ascii=False)))

    def note(self, message: str, output: str | Path = "") -> None:
        self._messages.append((output, message))

    def forget(self, output: Path) -> None:
        """Drops what was said in making `output`, as another pass will say it again."""
        self._forgotten.add(output)

    def show(self, command: Sequence[str | Path]) -> None:
        if self.options.verbose:
            self.note(shlex.join(map(str, command)) + "\n")

    def run(self, command: Sequence[str | Path], stdin: bytes = b"") -> None:
        self.show(command)
        self.note(run_tool(command, stdin), command[-1])

    def produce(self, suffix: str, command: Sequence[str | Path], stdin: bytes = b"") -> Path:
        output = self.new_file(suffix, b"")
        self.run([*command, "-o", output], stdin)
        return output

    def host(self, source: Source, action: Sequence[str]) -> Path:
        side = []
        if source.language == "hip":
            side += ["--offload-host-only", *self._hip_flags(source, self.options.targets[0])]
        if self.options.openmp:
            side += ["-fopenmp", *_openmp_header(self.options.openmp)]
        return self._clang(source, action, side)

    def device(self, source: Source, target: str, action: Sequence[str]) -> Path:
        refuse_device_sanitizer(self.options, target)
        side = ["--offload-device-only", "--no-gpu-bundle-output", *self._hip_flags(source, target)]
        if self.options.openmp:
            side += _openmp_header(self.options.openmp)
        return self._clang(source, [*action, *device_library_flags(self.options, target)], side)

    def bare_device(self, source: Source, action: Sequence[str]) -> Path:
        """Runs a pass over assembly, LLVM IR or OpenCL C, which have no host side."""
        clang = [zig(), "clang", f"--target={DEVICE_TRIPLE}", "-nogpulib", "-Qunused-arguments"]
        flags = [f"-mcpu={self.options.targets[0]}", *self.options.compile_flags, *action]
        if self.tracks_includes and source.language not in ("assembler", "ir"):
            flags += listing_flags(self.new_path(".d"))
        return self.produce(".o", [*clang, *flags, "-x", source.language, source.path], source.text)

    def device_link_command(
        self, inputs: Sequence[str | Path], lld: Sequence[str | Path] = ()
    ) -> list[str | Path]:
        linker = [*(lld or (zig(), "ld.lld")), "-m", "elf64_amdgpu", "-shared", "--no-undefined"]
        return [*linker, *inputs, *self.options.device_link_flags]

    def link_device(self, inputs: Sequence[str | Path], lld: Sequence[str | Path] = ()) -> bytes:
        return self.produce(".hsaco", self.device_link_command(inputs, lld)).read_bytes()

    def unit_suffix(self, source: Source) -> str:
        """Returns the suffix of the symbols through which a host object finds its device code."""
        digest = hashlib.md5(self._unit_id(source).encode(), usedforsecurity=False).digest()
        return f"{int.from_bytes(digest[:8], 'little'):x}"

    def files_read(self) -> set[str]:
        """Returns the files that the tracked passes have read."""
        read = set().union(*map(listed_dependencies, self.scratch.glob("*.d")))
        for listing in self.scratch.glob("*.headers"):
            read.update(filter(os.path.isfile, os.fsdecode(listing.read_bytes()).splitlines()))
        return read

    def header_inputs(self, text: bytes = b"") -> tuple[Inputs, Inputs]:
        """Returns what the tracked passes depend on, in the project and in the system."""
        options, read = self.options, self.files_read()
        read.update(filter(os.path.isfile, (source.path for source in options.sources)))
        read.update(options.response_files)
        system = self.system_folders
        own = [folder for folder in self._system_folders("hip") if folder not in system]
        flags = [*options.compile_flags, *options.device_link_flags]
        linked = str(cache_directory() / _LINKED_HEADERS)
        return header_inputs(read, flags, [*own, str(self.scratch), linked], system, text)

    def _clang(self, source: Source, action: Sequence[str], side: Sequence[str]) -> Path:
        """Runs one pass. `side` chooses the host or a GPU, and `action` what to make."""
        options, folders = self.options, self._system_folders(source.language)
        clang = [zig(), "clang", f"--target={HOST_TRIPLE}", "-Qunused-arguments", "-nostdinc"]
        clang += self.host_tools.definitions
        flags = [*side, *options.compile_flags]
        if sanitizer := host_runtime(options):
            flags += _alone(sanitizer.headers)
            if sanitizer.is_gnu:  # its UBSan lacks clang's handler for this check
                flags.append("-fno-sanitize=function")
        command = [*clang, *action, *flags]
        if source.language != "hip" and options.names_platform:
            command.append("-D__HIP_PLATFORM_AMD__=1")
        for folder in folders:
            command += ["-isystem", folder]
        if self.tracks_includes:
            command += listing_flags(self.new_path(".d"))
        if options.verbose:
            command.append("-v")
        command += ["-x", source.language, source.path]
        may_precompile = source.language == "hip" and _NEED_PLAIN_HEADERS.isdisjoint(command)
        if may_precompile and (precompiled := precompiled_flags(clang, flags, folders, source)):
            try:
                return self.produce(".o", [*command, *precompiled], source.text)
            except CompileError as error:
                if not REFUSAL.search(str(error)):
                    raise
        return self.produce(".o", command, source.text)

    def _hip_flags(self, source: Source, target: str) -> list[str]:
        options = self.options
        # A host object made alone is joined to its device code by hand, under the plain name.
        named = options.device or options.relocatable
        return [
            f"--offload-arch={target}",
            f"-cuid={self._unit_id(source)}" if named else "-fuse-cuid=none",
            "-fgpu-rdc" if options.relocatable else "-fno-gpu-rdc",
            *("-nogpuinc", "-nogpulib", "-fhip-new-launch-api"),
            *("-include", "__clang_hip_runtime_wrapper.h"),
        ]

    def _unit_id(self, source: Source) -> str:
        options = self.options
        identity = (os.path.abspath(source.path), source.text, options.compile_flags)
        return hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]

    def _system_folders(self, language: str) -> list[str]:
        hip, cxx = language == "hip", language == "hip" or "++" in language
        return [
            *([str(built_path("clang/cuda_wrappers"))] if hip else []),
            *(self.host_tools.cxx_includes if cxx else []),
            *([str(built_path("clang"))] if hip else []),
            str(zig_library() / "include"),
            str(self.sdk / "include"),
            *self.host_tools.c_includes,
        ]


def _openmp_header(library: str) -> list[str]:
    return _alone(system_openmp(library).header)


def _alone(header: Path) -> list[str]:
    """Returns flags that expose one header, or folder of them, but not its compiler's others.

    The link is in the cache, because dependency files name it.
    """

    def link(folders: Path) -> Path:
        (folder := folders / cache_key(str(header))[:12]).mkdir(exist_ok=True)
        with suppress(FileExistsError):
            (folder / header.name).symlink_to(header)
        return folder

    return ["-isystem", str(in_writable_folder(_LINKED_HEADERS, link))]


@contextmanager
def open_passes(options: Options, sdk: Path | None = None) -> Iterator[Passes]:
    with workspace() as place:
        yield Passes(options, place.new_folder(), sdk)


def concurrently(jobs: Sequence[Callable[[], bytes]]) -> list[bytes]:
    """Runs the jobs and returns their results in order. Of several errors, raises the first."""
    with workspace() as place, ThreadPoolExecutor(available_cores()) as pool:
        try:
            results = [pool.submit(copy_context().run, job) for job in jobs]
            wait(results)
        except BaseException:  # such as KeyboardInterrupt, which only this thread sees
            place.stop()
            raise
    return [result.result() for result in results]
