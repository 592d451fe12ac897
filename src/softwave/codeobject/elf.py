"""Moved to `code_object`."""

from softwave.codeobject.code_object import CodeObject

__all__ = ["CodeObject"]
