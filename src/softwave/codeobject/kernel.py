"""Moved to `code_object`, `descriptor` and `metadata`."""

from softwave.codeobject.code_object import Kernel
from softwave.codeobject.descriptor import Descriptor
from softwave.codeobject.metadata import Argument

__all__ = ["Argument", "Descriptor", "Kernel"]
