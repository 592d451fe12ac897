"""LLVM 22's disassembler, as the reference for softwave's: for the scripts and the tests."""

from __future__ import annotations

import ctypes
import importlib.metadata
import re
from functools import cache, cached_property

RELEASE_LIBRARY = "libLLVM.so.22.1"  # Debian's libllvm22


@cache
def _library() -> ctypes.CDLL:
    """The release if it is installed, or else the preview in AMD's `rocm-llvm-python`."""
    try:
        library = ctypes.CDLL(RELEASE_LIBRARY)
    except OSError:
        wheel = importlib.metadata.distribution("rocm-llvm-python")
        library = ctypes.CDLL(str(wheel.locate_file("rocm/llvm/librocmllvm.so")))
    for part in ("TargetInfo", "TargetMC", "Disassembler"):
        library[f"LLVMInitializeAMDGPU{part}"]()
    library.LLVMCreateDisasmCPUFeatures.restype = ctypes.c_void_p
    library.LLVMDisasmInstruction.restype = ctypes.c_size_t
    library.LLVMDisasmInstruction.argtypes = (
        *(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint64),
        *(ctypes.c_uint64, ctypes.c_char_p, ctypes.c_size_t),
    )
    return library


def llvm_version() -> str:
    parts = [ctypes.c_uint() for _ in range(3)]
    _library().LLVMGetVersion(*map(ctypes.byref, parts))
    return ".".join(str(part.value) for part in parts)


def is_flagged(text: str) -> bool:
    """Whether LLVM decoded the bytes, but remarks that they are not valid."""
    return "/*" in text or ";" in text


class LlvmDisassembler:
    def __init__(self, target: str, wave_size: int) -> None:
        features = f"+wavefrontsize{wave_size},+real-true16"
        self._context = _library().LLVMCreateDisasmCPUFeatures(
            b"amdgcn-amd-amdhsa", target.encode(), features.encode(), None, 0, None, None
        )
        self._buffer = ctypes.create_string_buffer(1024)

    def disassemble(self, code: bytes) -> tuple[str, int]:
        """The text and size of the first instruction, or ("", 0) if there is none."""
        size = _library().LLVMDisasmInstruction(
            self._context, code, len(code), 0, self._buffer, len(self._buffer)
        )
        return (self._buffer.value.decode().strip(), size) if size else ("", 0)

    @cached_property
    def is_release(self) -> bool:
        return not llvm_version().startswith("22.0.")

    def same_text(self, ours: str, theirs: str) -> bool:
        """The preview writes the inline constant where the release writes `lit()`."""
        if self.is_release or "lit(" not in ours:
            return ours == theirs
        parts = map(re.escape, re.split(r"-?lit\(\w+\)", ours))
        return re.fullmatch(r"(-?[\w.]+|neg\(-?[\w.]+\))".join(parts), theirs) is not None
