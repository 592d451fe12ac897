"""Other ways to run the same kernels."""
