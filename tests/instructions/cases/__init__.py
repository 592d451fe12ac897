"""The families of cases. Each makes its cases for whichever of its instructions a GPU has."""

from tests.instructions.cases import (
    buffers,
    control,
    division,
    flat,
    lanes,
    lds,
    matrix,
    modes,
    scalar,
    vector,
)

FAMILIES = {
    f"{make.__module__.rpartition('.')[2]}.{make.__name__}": make
    for make in (
        *(scalar.alu, scalar.exec_masks),
        *(vector.integer, vector.floating, vector.compares, vector.saturation),
        *(vector.constants, vector.dpp, vector.dual_issue),
        *(division.quotients, matrix.products, lanes.exchanges, lanes.relative_moves),
        *(modes.rounding, modes.denormals, modes.other_bits),
        *(modes.switching, modes.chosen_at_run_time),
        *(lds.transfers, lds.atomics, buffers.untyped, buffers.typed),
        *(flat.global_memory, flat.scratch, flat.flat, flat.scalar_loads),
        *(control.without_effect, control.branches, control.endings, control.registers),
    )
}
