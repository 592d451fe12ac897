"""The entry points of the C libraries. Only the modules that a program calls are imported."""
