"""LLVM 22's disassembler and assembler, as references for the scripts and the tests."""

from __future__ import annotations

import ctypes
import faulthandler
import importlib.metadata
import os
import re
import subprocess
from collections.abc import Sequence
from functools import cache, cached_property

from softwave.toolchain.tools import zig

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


def _features(target: str, wave_size: int) -> list[str]:
    has_true16 = target.startswith(("gfx11", "gfx12"))
    return [f"+wavefrontsize{wave_size}", *(["+real-true16"] if has_true16 else [])]


def assemble_all(target: str, wave_size: int, texts: Sequence[str]) -> list[bytes]:
    """Each instruction's bytes, by the LLVM in clang. They are empty where it refuses the text."""
    command = [zig(), "clang", "-cc1as", "-triple", "amdgcn-amd-amdhsa", "-target-cpu", target]
    for feature in _features(target, wave_size):
        command += ["-target-feature", feature]
    command += ["-filetype", "asm", "-show-encoding", "-o", "-"]
    source = "".join(f"line_{number}:\n{text}\n" for number, text in enumerate(texts))
    listing = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    parts = re.split(r"line_\d+:", listing.stdout)[1:]
    if len(parts) != len(texts):
        raise RuntimeError(f"the assembler stopped early: {listing.stderr[-2000:]}")
    encodings = (re.search(r"encoding: \[((?:0x..,?)+)\]", part) for part in parts)
    return [bytes.fromhex(re.sub("0x|,", "", found[1])) if found else b"" for found in encodings]


class LlvmDisassembler:
    def __init__(self, target: str, wave_size: int) -> None:
        features = ",".join(_features(target, wave_size))
        self.context = _library().LLVMCreateDisasmCPUFeatures(
            b"amdgcn-amd-amdhsa", target.encode(), features.encode(), None, 0, None, None
        )
        self._buffer = ctypes.create_string_buffer(1024)

    def disassemble(self, code: bytes) -> tuple[str, int]:
        """The text and size of the first instruction, or ("", 0) if there is none."""
        size = _library().LLVMDisasmInstruction(
            self.context, code, len(code), 0, self._buffer, len(self._buffer)
        )
        return (self._buffer.value.decode().strip(), size) if size else ("", 0)

    def disassemble_all(self, codes: Sequence[bytes]) -> list[tuple[str, int]]:
        """For bytes of any kind. LLVM crashes on some that are no instruction, so it runs apart."""
        results: list[tuple[str, int]] = []
        while len(results) < len(codes):
            reader, writer = os.pipe()
            if not (child := os.fork()):
                try:
                    faulthandler.disable()
                    for code in codes[len(results) :]:
                        text, size = self.disassemble(code)
                        os.write(writer, f"{size} {text!r}\n".encode())
                finally:
                    os._exit(0)
            os.close(writer)
            with open(reader, encoding="utf-8") as lines:
                parts = (line.rstrip().split(" ", 1) for line in lines)
                results += [(text[1:-1], int(size)) for size, text in parts]
            if os.waitpid(child, 0)[1]:
                results.append(("", 0))
        return results

    @cached_property
    def is_release(self) -> bool:
        return not llvm_version().startswith("22.0.")

    def same_text(self, ours: str, theirs: str) -> bool:
        """The preview writes the inline constant where the release writes `lit()`."""
        theirs = theirs.replace("  ", " ")  # some image mnemonics are followed by two spaces
        if self.is_release or "lit(" not in ours:
            return ours == theirs
        parts = map(re.escape, re.split(r"-?lit\(\w+\)", ours))
        return re.fullmatch(r"(-?[\w.]+|neg\(-?[\w.]+\))".join(parts), theirs) is not None
