"""The compiler driver and the ROCm-shaped SDK. Nothing here needs a compiler until a cache miss."""

from softwave.toolchain.cached import assemble, compile_code_object, compile_program

__all__ = ["assemble", "compile_code_object", "compile_program"]
