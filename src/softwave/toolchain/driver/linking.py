"""The last step: an executable, a shared library or an archive."""

import shlex
from pathlib import Path

from softwave.native import built_path
from softwave.toolchain.clang.host import system_openmp
from softwave.toolchain.clang.passes import Passes
from softwave.toolchain.clang.sanitizers import host_runtime
from softwave.toolchain.driver.embedding import link_relocatable_code, mapped_files
from softwave.toolchain.driver.link_inputs import LinkInputs
from softwave.toolchain.openmp.offload import link_offloaded
from softwave.toolchain.sdk.environment import LSAN_OPTIONS
from softwave.toolchain.sdk.overlay import overlay
from softwave.toolchain.tools import HOST_TRIPLE, zig

# Fat binaries made by hand for ROCm 6.2 and 6.3 have the name that those compilers looked for.
_OLDER_FAT_BINARY_NAME = b"PROVIDE_HIDDEN(__hip_fatbin = __hip_fatbin_);\n"
_LSAN_DEFAULTS = (
    f'__attribute__((weak)) const char* __lsan_default_options(void) {{ return "{LSAN_OPTIONS}"; }}'
).encode()


def link(passes: Passes, line: list[str], *, run_path: bool) -> bytes:
    """Links. With `run_path`, the result finds the SDK's libraries without LD_LIBRARY_PATH."""
    options = passes.options
    if options.bare_device:
        return passes.link_device([word for word in line if not word.startswith("-")])
    inputs = LinkInputs(line).objects
    if device_code := link_relocatable_code(passes, inputs):
        line = [*line, str(device_code)]
    output = passes.new_path(".out")
    if options.static_library:
        objects = [word for word in line if word.endswith((".o", ".obj"))]
        passes.run([zig(), "ar", "qcsD", output, *objects])
        return output.read_bytes()
    if "-r" not in line:
        line = [*line, *link_offloaded(passes, mapped_files(inputs))]
    # ROCm links with lld, where an assembled object does not make the stack executable.
    arguments = ["-Wl,-z,noexecstack", *_sanitizer_flags(passes, line), *line]
    arguments += [*_runtime_flags(passes, line, run_path), "-o", str(output)]
    if options.verbose:
        passes.note(shlex.join([*passes.host_tools.linker, *arguments]) + "\n")
        arguments.append("-v")
    passes.note(passes.host_tools.link(arguments))
    return output.read_bytes()


def _sanitizer_flags(passes: Passes, line: list[str]) -> list[str]:
    """Returns the sanitizers' libraries, which must be the first that a program loads."""
    options = passes.options
    is_wanted = "-r" not in line and options.enabled("-fsanitize-link-runtime", default=True)
    if not (is_wanted and (runtime := host_runtime(options))):
        return []
    flags = ["-Wl,--no-as-needed", *map(str, runtime.libraries)]
    if "-shared" not in line:  # for a program that is started outside the SDK's environment
        clang = [zig(), "clang", f"--target={HOST_TRIPLE}", "-fPIC", "-c", "-x", "c", "-"]
        flags.append(str(passes.produce(".o", clang, _LSAN_DEFAULTS)))
    return flags if runtime.is_gnu else [*flags, *_run_path(runtime.libraries[0].parent)]


def _runtime_flags(passes: Passes, line: list[str], run_path: bool) -> list[str]:
    options = passes.options
    if "-r" in line:
        return []
    has_hip = any(source.language == "hip" for source in options.sources)
    libraries = passes.sdk / "lib"
    flags = [f"-L{libraries}", "-pthread"]
    if run_path:
        flags += _run_path(libraries)
    elif not passes.host_tools.is_zig:
        flags += ["-Xlinker", "-rpath-link", "-Xlinker", str(libraries)]
    if has_hip if options.links_runtime is None else options.links_runtime:
        flags.append("-lamdhip64")
    # libomp must come before our archive, which has the same entry points, and libgomp after it.
    openmp = system_openmp(options.openmp) if options.openmp else None
    if openmp and not openmp.is_gnu:
        flags += [str(openmp.library), *_run_path(openmp.library.parent)]
    flags.append(str(built_path("libsoftwave_host.a")))
    if openmp and openmp.is_gnu:
        flags.append(str(openmp.library))
    if not passes.host_tools.is_zig:
        flags.append(str(passes.new_file(".ld", _OLDER_FAT_BINARY_NAME)))
    return flags


def _run_path(folder: Path) -> list[str]:
    # -Wl would split a path at its commas.
    flags = ["-Xlinker", "-rpath", "-Xlinker", str(folder)]
    # LD_LIBRARY_PATH can override DT_RUNPATH, but only DT_RPATH also serves the libraries' own
    # needs, and Debian's builds of AMD's have no path of their own.
    return [*flags, f"-Wl,--{'disable' if overlay().has_amds_libraries else 'enable'}-new-dtags"]
