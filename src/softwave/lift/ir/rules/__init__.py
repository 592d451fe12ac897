"""Local simplifications, by op. A rule gives an equal, simpler node, or None."""

from softwave.lift.ir.rules import arithmetic, halves, lanes, results
from softwave.lift.ir.rules.registry import RULES

__all__ = ["RULES", "arithmetic", "halves", "lanes", "results"]
