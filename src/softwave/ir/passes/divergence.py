"""Moved."""

from softwave.ir.passes.divergent_loops import DivergentLoop
from softwave.ir.passes.divergent_loops import canonicalise_divergent_loops as tighten_loops
from softwave.ir.passes.divergent_loops import find_divergent_loops as divergent_loops

__all__ = ["DivergentLoop", "divergent_loops", "tighten_loops"]
