"""LLVM's back end, run apart from its optimiser so that the IR can be corrected in between."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from softwave.errors import CompileError
from softwave.toolchain.clang.passes import Passes
from softwave.toolchain.errata import structurizer
from softwave.toolchain.errata.division import guard_divisions
from softwave.toolchain.errata.element_types import guard_element_types
from softwave.toolchain.errata.narrow_indices import guard_narrow_indices
from softwave.toolchain.notes import annotated
from softwave.toolchain.notes.dumps import MACHINE_DUMP, MODULE_DUMP, split_dumps
from softwave.toolchain.notes.labels import Labels, labelled
from softwave.toolchain.notes.selection import dump_filter, plain_functions
from softwave.toolchain.target_names import llvm_features, processor_of
from softwave.toolchain.tools import DEVICE_TRIPLE, run_tool, zig

# The order of a value's uses sways the back end, and would be lost in text. The names of local
# variables are for the notes.
OPTIMISED_IR = ("-S", "-emit-llvm", "-Xclang", "-emit-llvm-uselists", "-fno-discard-value-names")
# Only that of local values matters, and LLVM cannot read back that of inline assembly.
_GLOBAL_USE_ORDER = re.compile(r"^ *uselistorder(?!.* %[-\w$.]+, {).*\n", re.MULTILINE)

_AS_IT_IS = ("-nogpulib", "-Qunused-arguments", "-Xclang", "-disable-llvm-passes")
# All other flags have had their effect on the IR.
_BACK_END_FLAG = re.compile(
    r"-(O|g(?!cc)|mllvm=|mcpu=|mcode-object-version=|w$|W(no-)?(error|backend-plugin|frame-larger)"
    r"|m(no-)?(cumode|wavefrontsize64|xnack|sram-?ecc|tgsplit|amdgpu-)"
    r"|f(no-)?(fast-math|fp-contract|function-sections|data-sections|verbose-asm|debug-)"
    r"|Xclang=)"
)
# Otherwise, at -O0, a register that holds spilled scalars can be declared undefined at the head of
# a loop, which loses what the last iteration left there.
_KEEP_SPILLS = "-mllvm=-amdgpu-prealloc-sgpr-spill-vgprs"
# That crashes LLVM where a function needs every register. This is as safe, but makes longer code.
_SPILL_TO_MEMORY = "-mllvm=-amdgpu-spill-sgpr-to-vgpr=false"
# LLVM scans the whole module for each function that it prints, which takes minutes where there are
# thousands. So the back end runs such a module in two parts without first looking for a risk.
_LARGE_MODULE_BYTES = 1 << 20
_LINKER_SPELLING = re.compile(r"^--?(plugin-opt=(?=-)|mllvm=)")
_PRINTS = re.compile(r"-mllvm=--?(print|debug|filter-print|stats|time-passes)")


class BackEnd:
    """Generates code for one target, with the flags that a command line has for that step."""

    def __init__(
        self, passes: Passes, target: str, flags: Sequence[str], llvm: Path | None = None
    ) -> None:
        """Uses zig's LLVM, unless `llvm` names the folder of another's programs."""
        self._passes, self._target, self._llvm = passes, target, llvm
        self._flags = [flag for flag in _joined(flags) if _BACK_END_FLAG.match(flag)]
        if [flag for flag in self._flags if flag.startswith("-O")][-1:] in ([], ["-O0"]):
            self._flags.insert(0, _KEEP_SPILLS)
        clang: list[str | Path] = [llvm / "clang"] if llvm else [zig(), "clang"]
        self._clang = [*clang, f"--target={DEVICE_TRIPLE}", f"-mcpu={target}", *_AS_IT_IS]

    def assembly(self, module: Path) -> tuple[Path, str]:
        """Returns the module's assembly, and the back end's messages."""
        return self._generate(module, "-S", [])

    def object(self, module: Path) -> tuple[Path, str]:
        """Returns the module's object file, with the sanitizer's notes in it, and the messages."""
        return self._generate(module, "-c", [MODULE_DUMP, MACHINE_DUMP])

    def link(self, bitcode: Sequence[Path], flags: Sequence[str]) -> bytes:
        """Makes a code object by link-time optimisation. `flags` are for the linker."""
        passes = self._passes
        lld: list[str | Path] = [self._llvm / "ld.lld"] if self._llvm else [zig(), "ld.lld"]
        options = [f"mcpu={processor_of(self._target)}"]
        options += [f"-mattr={feature}" for feature in llvm_features(self._target)]
        # LDS is laid out by the back end, as for a single source, since the notes describe that.
        options += ["emit-llvm", "-amdgpu-enable-lower-module-lds=false"]
        optimiser = [*flags, *(f"-plugin-opt={each}" for each in options), *map(str, bitcode)]
        module = passes.produce(".bc", passes.device_link_command(optimiser, lld))
        text = passes.produce(".ll", [*self._clang, "-w", "-S", "-emit-llvm", "-x", "ir", module])
        unlinked, said = self.object(text)
        passes.note(said)
        others = [flag for flag in flags if flag.startswith("--version-script")]
        return passes.link_device([*others, "--undefined-version", unlinked], lld)

    def _generate(self, optimised: Path, action: str, dumps: list[str]) -> tuple[Path, str]:
        text = guard_narrow_indices(guard_divisions(_GLOBAL_USE_ORDER.sub("", _read(optimised))))
        is_large = len(text) > _LARGE_MODULE_BYTES
        labels = labelled(text) if dumps else Labels(text, [], [], {}, {}, False)
        text = guard_element_types(labels.module)
        module = self._passes.new_file(".ll", text.encode("latin-1"))
        quiet = [flag for flag in self._flags if not _PRINTS.match(flag)]
        flags = [action, *quiet, *map(_for_llvm, dumps)]
        plain: set[str] = set()
        try:
            if self._llvm:  # version 19 does not hoist
                output, said = self._run(module, flags)
            elif not is_large:
                output, said = self._run_watched(module, flags)
            else:
                plain = plain_functions(text)
                chosen = self._passes.new_file(".rsp", dump_filter(text, plain))
                output, said = self._run_in_parts(module, flags, f"@{chosen}")
        except CompileError as error:
            raise CompileError(
                split_dumps(structurizer.take_dumps(str(error))[0]).messages
            ) from None
        printed = split_dumps(said)
        said = printed.messages
        if dumps:
            output.write_bytes(annotated(output.read_bytes(), labels, printed, dumps, plain))
        if quiet != self._flags:  # the user's own dumps could not be told from ours
            said = self._run(module, [action, *self._flags])[1]
        return output, said

    def _run_watched(self, module: Path, flags: list[str]) -> tuple[Path, str]:
        """Runs the back end, in two parts if the structurizer may go wrong."""
        output, said = self._run(module, [*flags, _for_llvm(structurizer.DUMP)])
        said, functions = structurizer.take_dumps(said)
        if structurizer.is_at_risk(_read(module), functions):
            return self._run_in_parts(module, flags)
        return output, said

    def _run_in_parts(self, module: Path, flags: list[str], *later: str) -> tuple[Path, str]:
        """Stops before the structurizer to pin values. The second part also gets `later`."""
        stopped, said_before = self._run(module, [*flags, "-S", _for_llvm(structurizer.STOP)])
        module = self._passes.new_file(".ll", structurizer.pinned(_read(stopped)).encode("latin-1"))
        output, said = self._run(module, [*flags, *later, _for_llvm(structurizer.RESUME)])
        return output, said_before + said

    def _run(self, module: Path, flags: Sequence[str]) -> tuple[Path, str]:
        output = self._passes.new_path(".o")
        command = [*self._clang, *flags, "-x", "ir", module, "-o", output]
        self._passes.show(command)
        try:
            return output, run_tool(command)
        except CompileError:
            if _KEEP_SPILLS not in flags:
                raise
        return self._run(module, [_SPILL_TO_MEMORY if f == _KEEP_SPILLS else f for f in flags])


def _read(module: Path) -> str:
    return module.read_bytes().decode("latin-1")


def _for_llvm(option: str) -> str:
    return f"-mllvm={option}"


def _joined(flags: Sequence[str]) -> Iterator[str]:
    """Yields the flags that reach the device, each as one word."""
    words = iter(flags)
    for word in words:
        if word == "-Xarch_host":
            next(words, "")
        elif word in ("-mllvm", "--mllvm"):
            yield f"-mllvm={next(words, '')}"
        elif word == "-Xclang":
            if (inner := next(words, "")) in ("-mllvm", "-target-feature"):
                value = [next(words, ""), next(words, "")][1]
                yield from (f"-Xclang={inner}", f"-Xclang={value}")
        else:
            yield _LINKER_SPELLING.sub("-mllvm=", word)
