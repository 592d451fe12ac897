"""Kernels as PTX for an NVIDIA GPU: a wave is a warp, and a thread holds one lane or two."""
