"""Single runs of clang and lld: their flags, and the files that they read."""
