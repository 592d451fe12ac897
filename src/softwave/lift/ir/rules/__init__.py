"""Local simplifications, by op. A rule gives an equal, simpler node, or None."""

from softwave.lift.ir.rules import arithmetic, floats, halves, lanes, results
from softwave.lift.ir.rules.registry import RULES

__all__ = ["RULES", "arithmetic", "floats", "halves", "lanes", "results"]
