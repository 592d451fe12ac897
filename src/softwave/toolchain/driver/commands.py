"""Carries out a whole compiler command line."""

import os
import sys
from dataclasses import replace
from pathlib import Path

from softwave.errors import CompileError
from softwave.toolchain.clang.options import STANDARD_INPUT, Options, Source, Stage
from softwave.toolchain.clang.passes import Passes, open_passes
from softwave.toolchain.driver.linking import link
from softwave.toolchain.driver.units import compile_unit
from softwave.toolchain.workspace import cleaning_up_before_death


def run_driver(options: Options, sdk: Path) -> None:
    """Writes the output files, and the tools' warnings to stderr."""
    options.link_line = [_with_standard_input(item) for item in options.link_line]
    _check(options)
    with cleaning_up_before_death(), open_passes(options, sdk) as passes:
        try:
            if options.stage == Stage.LINK:
                program = link(passes, compile_link_line(passes), run_path=True)
                _write(options.output or "a.out", program, options)
            else:
                for source in options.sources:
                    _compile_only(passes, source)
        finally:
            sys.stderr.write(passes.log)


def compile_link_line(passes: Passes) -> list[str]:
    """Returns the link line with an object in place of each source."""
    options = passes.options
    line = []
    for item in options.link_line:
        if isinstance(item, Source):
            flags = _dependency_flags(options, options.output or _default_name(item, ".o"))
            item = str(passes.new_file(".o", compile_unit(passes, item, flags)))
        line.append(item)
    return line


def _compile_only(passes: Passes, source: Source) -> None:
    options = passes.options
    output = options.output or _default_output(options, source)
    content = compile_unit(passes, source, _dependency_flags(options, output))
    listed_elsewhere = options.stage == Stage.DEPENDENCIES and "-MF" in options.dependency_flags
    if options.stage != Stage.SYNTAX and not listed_elsewhere:
        _write(output, content, options)


def _with_standard_input(item: str | Source) -> str | Source:
    if isinstance(item, Source) and item.path == STANDARD_INPUT:
        return replace(item, text=sys.stdin.buffer.read())
    return item


def _check(options: Options) -> None:
    sources = options.sources
    linked = [word for word in options.link_line if isinstance(word, str)]
    has_objects = any(not word.startswith("-") or word.startswith("-l") for word in linked)
    if not sources and not (options.stage == Stage.LINK and has_objects):
        raise CompileError("no input files")
    if options.output and len(sources) > 1 and options.stage not in (Stage.LINK, Stage.SYNTAX):
        raise CompileError("-o names one file, but each of the sources needs its own")
    if options.emit_llvm and options.stage == Stage.LINK:
        raise CompileError("-emit-llvm needs -c or -S")
    if options.output and os.path.isfile(options.output):
        for source in sources:
            if os.path.isfile(source.path) and os.path.samefile(source.path, options.output):
                raise CompileError(f"-o {options.output} would overwrite the source file")


def _default_name(source: Source, suffix: str) -> str:
    return Path(source.path).stem + suffix


def _default_output(options: Options, source: Source) -> str:
    if options.stage <= Stage.PREPROCESS:
        return "-"
    is_text = options.stage == Stage.ASSEMBLY
    suffix = (".ll" if is_text else ".bc") if options.emit_llvm else (".s" if is_text else ".o")
    if options.host or source.language != "hip":
        return _default_name(source, suffix)
    if suffix == ".o" and options.bundle_output is not False:
        return f"{Path(source.path).name}-hip-amdgcn-amd-amdhsa.hipfb"
    return _default_name(source, f"-hip-amdgcn-amd-amdhsa-{'-'.join(options.targets)}{suffix}")


def _dependency_flags(options: Options, output: str) -> list[str]:
    """Names the dependency file and its target, which clang would derive from a scratch file."""
    flags = list(options.dependency_flags)
    if options.stage != Stage.DEPENDENCIES and {"-MD", "-MMD"} & set(flags):
        if not {"-MT", "-MQ"} & set(flags):
            flags += ["-MQ", output]
        if "-MF" not in flags:
            flags += ["-MF", os.path.splitext(output)[0] + ".d"]
    return flags


def _write(name: str, content: bytes, options: Options) -> None:
    if name == "-":
        sys.stdout.buffer.write(content)
        return
    path = Path(name)
    executable = options.stage == Stage.LINK and not options.static_library
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)  # such as /dev/null
            return
        # Renaming leaves no half-written output for make to trust, and spares a running program.
        partial = path.with_name(f".{os.getpid()}.softwave")
        try:
            partial.touch(0o777 if executable else 0o666)
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise CompileError(f"cannot write {name}: {error.strerror}") from error
