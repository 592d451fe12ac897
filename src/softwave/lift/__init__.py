"""Turns a kernel's machine code into one wave's program, in an IR that every back end lowers."""
