"""The hazards that a GPU leaves to software, from LLVM's GCNHazardRecognizer.

A wait state is the issue of one instruction. Where LLVM asks for more than AMD's tables of
manually inserted wait states, the lesser figure is here. Errata that only LLVM works around, and
AMD's handwritten kernels do not, are left out.
"""

from typing import NamedTuple


class WaitStates(NamedTuple):
    """How many wait states must lie between two instructions. 0 where the hardware waits itself."""

    setreg_to_same_register: int = 0
    salu_m0_to_use: int = 0  # by a message, an indexed scalar move, or as an LDS address
    wide_store_to_overwrite: int = 0  # of more than 8 bytes of data, by the VALU

    valu_sgpr_to_vmem: int = 0
    valu_sgpr_to_lane_select: int = 0
    valu_sgpr_to_valu: int = 0  # as a number, and not as a lane mask
    valu_vcc_to_div_fmas: int = 0
    valu_mask_to_zero_flag: int = 0  # VCCZ or EXECZ as an operand
    valu_exec_to_dpp: int = 0
    valu_exec_to_lane_access: int = 0
    valu_exec_to_mfma: int = 0
    valu_vgpr_to_dpp: int = 0
    valu_vgpr_to_lane_read: int = 0
    valu_vgpr_to_mfma: int = 0
    trans_to_valu: int = 0
    part_of_vgpr_to_valu: int = 0  # placed by SDWA's dst_sel, or by op_sel
    dot_to_other_use: int = 0

    # An MFMA's wait states follow from its passes, of which it takes one for each two rows.
    # With XDL, factors narrower than f32 have a pipeline of their own, where one block takes half.
    mfma_has_xdl: bool = False

    # Only vector instructions count for these.
    valu_exec_to_permlane: int = 0
    wmma_to_factor: int = 0
