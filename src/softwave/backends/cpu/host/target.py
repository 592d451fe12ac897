"""What the code generator asks of the host's processor."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from softwave.backends.llvm.instructions import InstructionWriter
    from softwave.backends.llvm.values import LlvmValue


class Host(ABC):
    """One instruction set of one architecture. The defaults suit any processor that LLVM knows."""

    isa: str
    """Its name in SOFTWAVE_HOST_ISA and in the translation cache's keys."""
    triple: str
    cpu: str
    """LLVM's name for the processor, which implies its features."""
    vector_bits: int
    vector_registers = 16
    function_attributes = ""
    library_suffix = ""
    """Names the best build for this host of a C library that is built for several."""
    has_predication = False
    """Whether masked stores and scatters of any element cost no more than plain ones."""
    masked_store_bytes: tuple[int, ...] = ()
    """The sizes of element for which there is a masked store, however slow."""
    has_fast_gathers = False
    """Whether gathers and scatters beat a scalar move for each lane."""
    has_windows = False
    """Whether one instruction picks any dwords out of two registers."""
    table_dwords = 0
    """The length of the longest table for which `permute` beats a gather."""
    shuffle_budget = 4
    """A constant shuffle beats a move for each lane while it spans this many elements for each."""
    has_ldexp = False
    """Whether `llvm.ldexp` is an instruction, and not a call."""
    atomic_instructions: tuple[str, ...] = ()
    """The operations of `atomicrmw` that are one instruction. Others get a loop of `cmpxchg`."""

    @classmethod
    @abstractmethod
    def detect(cls, isa_limit: str) -> Host:
        """Returns the best instruction set that this machine has, up to `isa_limit` if given."""

    def permute(self, out: InstructionWriter, values: LlvmValue, sources: LlvmValue) -> LlvmValue:
        """Writes a shuffle of dwords by indices that are known only at run time."""
        lanes = range(sources.type.lanes)
        return out.assemble([out.extract(values, out.extract(sources, lane)) for lane in lanes])

    def __repr__(self) -> str:
        return self.isa
