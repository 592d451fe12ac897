"""Moved to `reading`."""

from softwave.codeobject.reading import UnreadableFile, check_size, naming, read_code_file

__all__ = ["UnreadableFile", "check_size", "naming", "read_code_file"]
