"""Collects what the sanitizer needs to know of a kernel and machine code does not show.

The facts come from two points inside LLVM's back end, at which it is asked to print its state:

- the IR, once LDS is laid out and addresses are rewritten (`ir_module`), with the `labels` that
  were put on it beforehand;
- the machine instructions, just before fences and orderings become waits, when the memory
  instructions already have their final order (`machine_function`).

Printing changes nothing in the code. Stopping there to write a file would take a second run of the
back end. Every kernel of the object file must appear in both dumps, unless `selection` leaves it
out. So a change in LLVM's passes or banners is an error, and not a kernel that is checked for less.
"""

from collections.abc import Collection

from softwave.codeobject.elf import SHT_SYMTAB, ElfFile
from softwave.codeobject.notes import FunctionNote, with_notes
from softwave.codeobject.reading import reader_of
from softwave.errors import SetupError
from softwave.toolchain.ir_text import kernels_in
from softwave.toolchain.notes.dumps import MACHINE_DUMP, MODULE_DUMP, Dumps
from softwave.toolchain.notes.ir_module import IrModule
from softwave.toolchain.notes.labels import Labels
from softwave.toolchain.notes.machine_function import MachineFunction
from softwave.toolchain.notes.variables import Variables


def annotated(
    object_file: bytes, labels: Labels, dumps: Dumps, asked: Collection[str], plain: set[str]
) -> bytes:
    """Returns the object file with its notes.

    The back end made it from the labelled module, and printed `dumps` for the options `asked`, but
    not for the `plain` functions.
    """
    module = IrModule(dumps.module, labels)
    printed = {MODULE_DUMP: module.kernels, MACHINE_DUMP: plain.union(dumps.functions)}
    # The back end drops a function that needs a feature which the target lacks.
    expected = kernels_in(labels.module) & _symbols_of(object_file)
    for option in asked:
        if missing := expected - printed[option]:
            raise SetupError(
                f"clang printed nothing known about {min(missing)} for {option}, from which "
                "`softwave check` takes its notes. Remove any -mllvm flag that changes LLVM's "
                "passes, or reinstall softwave."
            )
    variables = Variables(module, dumps.functions)
    notes = dict.fromkeys(sorted(plain), FunctionNote(None, {}, {}, (), {}, ())) | {
        name: MachineFunction(module, variables, name, body).note()
        for name, body in dumps.functions.items()
    }
    return with_notes(object_file, notes) if notes else object_file


def _symbols_of(object_file: bytes) -> set[str]:
    elf = ElfFile(reader_of(object_file))
    return {symbol.name for table in elf.of_type(SHT_SYMTAB) for symbol in elf.symbols(table)}
