"""Moved."""

from softwave.ir.analyses.polling import polling_loops

__all__ = ["polling_loops"]
