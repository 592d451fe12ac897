"""Writes the IR of a kernel as LLVM IR: what the back ends have in common."""
