"""Rewrites of LLVM IR that avoid wrong code. docs/errata.md has the evidence for each."""
