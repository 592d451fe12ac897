"""Moved."""

from softwave.ir.passes.pipeline import optimise

__all__ = ["optimise"]
