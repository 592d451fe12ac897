"""The ROCm release that softwave stands in for. Every version that it reports comes from here."""

ROCM_VERSION = "7.2.4"
HIP_VERSION = "7.2.53211"
HIP_VERSIONS = {5: "5.7.31921", 6: "6.4.43484", 7: HIP_VERSION}
"""What each soname of the runtime and of hiprtc stands in for, by its major version."""
