"""Kernels as vector code for the host: a wave is a vector, and a workgroup runs on one thread."""
