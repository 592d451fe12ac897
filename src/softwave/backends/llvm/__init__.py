"""Writes our IR as LLVM IR, and compiles that: what the back ends have in common."""
