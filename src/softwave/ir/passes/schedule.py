"""Moved."""

from softwave.ir.analyses.schedule import earliest_blocks, schedule

__all__ = ["earliest_blocks", "schedule"]
