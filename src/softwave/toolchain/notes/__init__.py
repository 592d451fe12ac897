"""Collects what the sanitizer needs to know of a kernel and machine code does not show.

The facts come from two points inside LLVM's back end, at which it is asked to print its state:

- the IR, once each kernel's `__shared__` arrays are fields of one structure (`ir_module`);
- the machine instructions, just before fences and orderings become waits, when the memory
  instructions already have their final order (`machine_function`).

Printing changes nothing in the code. Stopping there to write a file would take a second run of the
back end. The module that went in says which kernels must appear, so a change in what LLVM prints
is an error, and never a kernel that is silently checked for less.
"""

from collections.abc import Collection

from softwave.codeobject.notes import FunctionNote
from softwave.errors import SetupError
from softwave.toolchain.ir_text import kernels_in
from softwave.toolchain.notes.dumps import MACHINE_DUMP, MODULE_DUMP, Dumps
from softwave.toolchain.notes.ir_module import IrModule
from softwave.toolchain.notes.machine_function import MachineFunction


def collect_notes(source: str, dumps: Dumps, asked: Collection[str]) -> dict[str, FunctionNote]:
    """Returns the notes by function. `source` is the IR for which the back end printed `dumps`."""
    module = IrModule(dumps.module)
    printed: dict[str, Collection[str]] = {
        MODULE_DUMP: module.kernels,
        MACHINE_DUMP: dumps.functions,
    }
    for option in asked:
        missing = sorted(kernels_in(source).difference(printed[option]))
        if missing:
            raise SetupError(
                f"clang printed nothing known about {missing[0]} for {option}, from which "
                "`softwave check` takes its notes. Remove any -mllvm flag that changes LLVM's "
                "passes, or reinstall softwave."
            )
    return {
        name: MachineFunction(module, name, body).note() for name, body in dumps.functions.items()
    }
