"""Peephole rules, one function for each op. A rule returns an equal, simpler node, or None."""

from softwave.ir.rules import arithmetic, floats, halves, lanes, results
from softwave.ir.rules.registry import RULES

__all__ = ["RULES", "arithmetic", "floats", "halves", "lanes", "results"]
