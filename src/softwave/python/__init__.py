"""The Python API, which `softwave` re-exports."""
