"""Collects what the sanitizer needs to know of a kernel and machine code does not show."""
