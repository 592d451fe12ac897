"""Moved."""

from softwave.lift.semantics.scalar_memory import scalar_address

__all__ = ["scalar_address"]
