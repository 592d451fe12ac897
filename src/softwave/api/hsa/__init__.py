"""libhsa-runtime64, over the same devices as HIP."""
