"""Moved."""

from softwave.ir.attributes import Fence, Space
from softwave.ir.graph import Access, Atomic

__all__ = ["Access", "Atomic", "Fence", "Space"]
