"""Decoding and disassembly of AMD GPU machine code."""
