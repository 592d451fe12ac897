"""The way from a C library into Python: declared entry points, their trampolines, and handles."""
