"""The host's own accesses and calls."""
