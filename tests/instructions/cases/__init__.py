"""The families of cases. Each makes its cases for whichever of its instructions a GPU has."""

from tests.instructions.cases import (
    buffers,
    bulk,
    captures,
    control,
    division,
    flat,
    float_atomics,
    fp8,
    lanes,
    lds,
    matrix,
    modes,
    register_files,
    scalar,
    scalar_memory,
    vector,
)

FAMILIES = {
    f"{make.__module__.rpartition('.')[2]}.{make.__name__}": make
    for make in (
        *(scalar.alu, scalar.exec_masks),
        *(vector.integer, vector.floating, vector.compares, vector.saturation),
        *(vector.constants, vector.dpp, vector.sdwa, vector.dual_issue),
        *(fp8.conversions, register_files.moves),
        *(
            division.quotients,
            matrix.products,
            captures.products,
            lanes.exchanges,
            lanes.relative_moves,
        ),
        *(modes.rounding, modes.denormals, modes.other_bits, modes.output_modifiers),
        *(modes.switching, modes.chosen_at_run_time),
        *(lds.transfers, lds.atomics, buffers.untyped, buffers.typed, buffers.unbound),
        *(flat.global_memory, flat.scratch, flat.flat, scalar_memory.accesses_of_one_wave),
        float_atomics.denormals,
        *(bulk.loads_into_lds, bulk.blocks),
        *(control.without_effect, control.branches, control.computed_jumps),
        *(control.endings, control.registers),
    )
}
