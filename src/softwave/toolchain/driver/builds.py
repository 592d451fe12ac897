"""What a miss in the cache builds, with all that each build depends on."""

from collections.abc import Sequence
from dataclasses import replace

from softwave.errors import CompileError
from softwave.toolchain.clang.options import Options, Stage, parse_options
from softwave.toolchain.clang.passes import open_passes
from softwave.toolchain.dependencies import Built
from softwave.toolchain.driver.commands import compile_link_line
from softwave.toolchain.driver.link_inputs import LinkInputs
from softwave.toolchain.driver.linking import link
from softwave.toolchain.driver.units import compile_unit, device_output
from softwave.toolchain.openmp.offload import mentions_offload
from softwave.toolchain.sdk.libraries import library_flags
from softwave.toolchain.workspace import cleaning_up_before_death


def code_object(arguments: Sequence[str], target: str, stdin: bytes) -> Built:
    options = _parse(arguments, target)
    source = replace(options.sources[-1], text=stdin)
    if len(options.targets) > 1 or options.relocatable:
        raise CompileError("a code object is for one target, and is built without -fgpu-rdc")
    with open_passes(options) as passes:
        passes.tracks_includes = True
        if options.bare_device:
            content = passes.link_device([passes.new_file(".o", compile_unit(passes, source))])
        else:
            content = device_output(passes, source, options.targets[0])
        return Built(content, *passes.header_inputs(stdin))


def program(arguments: Sequence[str], target: str) -> tuple[Built, str]:
    """Returns the executable and the compiler's warnings.

    Target regions imply -fopenmp, and the header of a library implies that library.
    """
    options = _parse(arguments, target)
    options.names_platform = True
    may_imply = not options.openmp and "-fno-openmp" not in arguments
    if may_imply and any(mentions_offload(source.path) for source in options.sources):
        return program([*arguments, "-fopenmp"], target)
    with cleaning_up_before_death(), open_passes(options) as passes:
        passes.tracks_includes = True
        objects = compile_link_line(passes)
        implied = library_flags(passes.files_read(), passes.sdk / "lib")
        content = link(passes, [*objects, *implied], run_path=False)
        project, system = passes.header_inputs()
        if may_imply and any(map(mentions_offload, project.files)):
            return program([*arguments, "-fopenmp"], target)
        line = [word for word in options.link_line if isinstance(word, str)]
        folders = passes.host_tools.library_folders() if line else []
        linked, of_system = LinkInputs(line, folders).dependencies()
        return Built(content, project | linked, system | of_system), passes.log


def _parse(arguments: Sequence[str], target: str) -> Options:
    options = parse_options(arguments, target)
    partial = options.stage != Stage.LINK or options.emit_llvm or not options.device
    if partial or options.output or options.static_library or "-shared" in options.link_line:
        raise CompileError("flags that choose the output, such as -c, -S or -o, need `softwave cc`")
    return options
