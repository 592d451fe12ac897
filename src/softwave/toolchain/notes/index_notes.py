"""Finds the machine instructions whose operand is the index of an array in registers.

LLVM indexes a vector by comparing the index with each element's number, or by a move that M0
offsets. Either has the source position of its operation, unless it has been hoisted.
"""

import re
from collections import defaultdict

from softwave.codeobject.notes import IndexNote
from softwave.toolchain.notes.dumps import MachineInstruction
from softwave.toolchain.notes.ir_module import IrModule, Position
from softwave.toolchain.notes.register_arrays import checked_indices

_CONSTANT = re.compile(r" (-?\d+),")
_REGISTER = re.compile(r"\$[sv]gpr(\d+)")
_TUPLE = re.compile(r"implicit(?:-def)? (?:\w+ )*\$[sv]gpr(\d+)_")

Ranked = dict[int, IndexNote]


def index_notes(
    module: IrModule,
    function: str,
    comparisons: list[MachineInstruction],
    moves: list[MachineInstruction],
) -> tuple[Ranked, Ranked]:
    """Returns the notes of these comparisons and of these indexed moves, by their ranks."""
    arrays = checked_indices(module.bodies.get(function, ""), module.position)
    known = {x: note for x, note in arrays.items() if note and x and x[0][0]}
    if not known:
        return {}, {}
    return _of_comparisons(comparisons, known), _of_moves(moves, known)


def _of_comparisons(
    comparisons: list[MachineInstruction], arrays: dict[Position, IndexNote]
) -> Ranked:
    """Takes the comparison with the last element's number.

    If that is not the highest, LLVM has folded a sum into the constants, and compares its term.
    It does so with a difference too, as in `a[2 - i]`, where a single comparison is left.
    """
    compared: dict[Position, dict[int, int]] = defaultdict(dict)
    for rank, each in enumerate(comparisons):
        if each.position in arrays:
            constants = _CONSTANT.findall(each.text.partition("implicit")[0])
            compared[each.position][rank] = max(map(int, constants), default=-1)
    return {
        rank: IndexNote(arrays[position].length)
        for position, constants in compared.items()
        for rank, constant in constants.items()
        if constant == max(constants.values()) == arrays[position].length - 1
        and 0 <= min(constants.values()) < constant
        and "sdwa" not in comparisons[rank].opcode
    }


def _of_moves(moves: list[MachineInstruction], arrays: dict[Position, IndexNote]) -> Ranked:
    """A constant part of the index is folded into the register that the move starts from."""
    notes = {}
    for rank, each in enumerate(moves):
        indexed, whole = _REGISTER.search(each.text), _TUPLE.search(each.text)
        if each.position in arrays and indexed and whole:
            notes[rank] = arrays[each.position]._replace(offset=int(indexed[1]) - int(whole[1]))
    return notes
