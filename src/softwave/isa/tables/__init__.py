"""Instruction formats, written by hand for each generation, and opcodes, generated for each GPU."""
