"""Readers for what the compiler produces: bundles, code objects and their line tables."""
