"""OpenMP offload to the GPU."""
