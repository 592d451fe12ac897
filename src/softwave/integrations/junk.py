"""Lets the sanitizer tell which parts of a CPU tensor were never written."""

import ctypes
from contextlib import suppress
from pathlib import Path

from softwave.settings import Settings


def mark_empty_tensors() -> None:
    """Under `check`, has PyTorch's CPU allocator fill new memory with its own junk pattern."""
    import torch

    if Settings.from_environment().tool == "check":
        # PyTorch has no Python name for this switch. Without it, CPU tensors count as written.
        with suppress(OSError, ValueError):
            library = ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libc10.so"))
            ctypes.c_bool.in_dll(library, "FLAGS_caffe2_cpu_allocator_do_junk_fill").value = True
