"""Adapters for other Python tools: Triton and pytest."""
