"""Turns one source into what the command line asks for, by joining its host and device passes."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from softwave.errors import CompileError
from softwave.toolchain import bundles
from softwave.toolchain.clang.code_generation import OPTIMISED_IR, BackEnd
from softwave.toolchain.clang.options import Options, Source, Stage
from softwave.toolchain.clang.passes import Passes, concurrently
from softwave.toolchain.driver.embedding import fat_binary_object, merge_objects, relocatable_object
from softwave.toolchain.openmp.offload import compile_offloaded, is_offloaded
from softwave.toolchain.tools import DEVICE_TRIPLE, HOST_TRIPLE

_ACTIONS = {
    Stage.DEPENDENCIES: "-E",
    Stage.PREPROCESS: "-E",
    Stage.SYNTAX: "-fsyntax-only",
    Stage.ASSEMBLY: "-S",
    Stage.OBJECT: "-c",
    Stage.LINK: "-c",
}
# Asked for an object with -c, clang would go on to look for lld.
_DEVICE_OBJECT = ("-S", "-Xclang", "-emit-obj")
_REMARK_FLAGS = ("-Rpass", "-fsave-optimization-record", "-foptimization-record", "-fstack-usage")

_Pass = Callable[[Sequence[str]], Path]


def compile_unit(passes: Passes, source: Source, dependency_flags: Sequence[str] = ()) -> bytes:
    options = passes.options
    if options.bare_device:
        return _bare_output(passes, source).read_bytes()
    if is_offloaded(passes, source):
        return compile_offloaded(passes, source, _action(options), dependency_flags)
    host = partial(_host_output, passes, source, dependency_flags)
    if source.language != "hip" or not options.device or options.stage == Stage.DEPENDENCIES:
        return host()
    jobs: list[Callable[[], bytes]] = [
        partial(device_output, passes, source, target) for target in options.targets
    ]
    outputs = concurrently([*jobs, host] if options.host else jobs)
    device = dict(zip(options.targets, outputs, strict=False))
    if not options.host:
        if dependency_flags:  # clang lists dependencies in the host's pass alone
            passes.host(source, ["-E", *dependency_flags])
        return _join_devices(options, device)
    if options.stage < Stage.OBJECT or options.emit_llvm:
        return _bundle(options, device, outputs[-1])
    suffix = passes.unit_suffix(source)
    if options.relocatable:
        carrier = relocatable_object(passes, suffix, device)
    else:
        fat_binary = bundles.fat_binary(device)
        _save(options, f"{Path(source.path).name}-hip-{DEVICE_TRIPLE}.hipfb", fat_binary)
        carrier = fat_binary_object(passes, [suffix], fat_binary)
    return merge_objects(passes, [passes.new_file(".o", outputs[-1]), carrier])


def device_output(passes: Passes, source: Source, target: str, flags: Sequence[str] = ()) -> bytes:
    """Compiles a source for one target: to a code object, unless the options stop earlier."""
    options = passes.options
    if options.stage >= Stage.OBJECT and options.relocatable:
        return passes.device(source, target, ["-c", "-emit-llvm", *flags]).read_bytes()
    run_pass = partial(passes.device, source, target)
    if options.stage < Stage.ASSEMBLY or options.emit_llvm:
        return run_pass([*_action(options), *flags]).read_bytes()
    if options.stage == Stage.ASSEMBLY:
        return _generate(passes, target, run_pass, flags, assembly=True).read_bytes()
    stem = f"{Path(source.path).stem}-hip-{DEVICE_TRIPLE}-{target}"
    if options.save_temps:
        _save_intermediates(options, stem, run_pass, {".hipi": "-E", ".bc": "-c -emit-llvm"})
        text = _generate(passes, target, run_pass, flags, assembly=True)
        _save(options, f"{stem}.s", text.read_bytes())
    unlinked = _generate(passes, target, run_pass, flags, assembly=False)
    code_object = passes.link_device([unlinked])
    _save(options, f"{stem}.o", unlinked.read_bytes())
    _save(options, f"{stem}.out", code_object)
    return code_object


def _bare_output(passes: Passes, source: Source) -> Path:
    options, run_pass = passes.options, partial(passes.bare_device, source)
    is_code = options.stage >= Stage.ASSEMBLY and not options.emit_llvm
    if not is_code or source.language.startswith("assembler"):
        return run_pass(_action(options))
    return _generate(passes, options.targets[0], run_pass, (), options.stage == Stage.ASSEMBLY)


def _generate(
    passes: Passes, target: str, run_pass: _Pass, flags: Sequence[str], assembly: bool
) -> Path:
    """Runs the optimiser and then the back end, to assembly or an object.

    Only a pass that has the source can quote it. So if the back end has a message, a pass that does
    both steps is run to print it.
    """
    given = passes.options.compile_flags
    module, back_end = run_pass([*OPTIMISED_IR, *flags]), BackEnd(passes, target, given)
    explain = partial(run_pass, [*_DEVICE_OBJECT, *flags])
    try:
        output, said = back_end.assembly(module) if assembly else back_end.object(module)
    except CompileError:
        explain()
        raise
    if said or any(flag.startswith(_REMARK_FLAGS) for flag in given):
        passes.forget(module)
        explain()
    return output


def _host_output(passes: Passes, source: Source, flags: Sequence[str]) -> bytes:
    options = passes.options
    output = passes.host(source, [*_action(options), *flags]).read_bytes()
    if source.language == "hip" and options.stage >= Stage.OBJECT and not options.emit_llvm:
        stem = f"{Path(source.path).stem}-host-{HOST_TRIPLE}"
        actions = {".hipi": "-E", ".bc": "-c -emit-llvm", ".s": "-S"}
        _save_intermediates(options, stem, partial(passes.host, source), actions)
        _save(options, f"{stem}.o", output)
    return output


def _action(options: Options) -> list[str]:
    return [_ACTIONS[options.stage], *(["-emit-llvm"] if options.emit_llvm else [])]


def _join_devices(options: Options, outputs: dict[str, bytes]) -> bytes:
    is_code = options.stage >= Stage.OBJECT and not options.emit_llvm and not options.relocatable
    if len(outputs) == 1 and not (
        is_code if options.bundle_output is None else options.bundle_output
    ):
        return outputs[options.targets[0]]
    return bundles.fat_binary(outputs) if is_code else _bundle(options, outputs, None)


def _bundle(options: Options, device: dict[str, bytes], host: bytes | None) -> bytes:
    entries = {bundles.device_entry(name, linked=False): data for name, data in device.items()}
    if host is not None:
        entries[bundles.HOST_ENTRY] = host
    if options.stage >= Stage.OBJECT:
        return bundles.binary_bundle(entries)
    comment = "//" if options.stage < Stage.ASSEMBLY else ";" if options.emit_llvm else "#"
    return bundles.text_bundle(entries, comment)


def _save_intermediates(
    options: Options, stem: str, run_pass: _Pass, actions: dict[str, str]
) -> None:
    if options.save_temps:
        for suffix, action in actions.items():
            _save(options, stem + suffix, run_pass(["-w", *action.split()]).read_bytes())


def _save(options: Options, name: str, content: bytes) -> None:
    if options.save_temps:
        folder = Path(options.output or "").parent if options.save_temps == "obj" else Path()
        (folder / name).write_bytes(content)
