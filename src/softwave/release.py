"""The ROCm release that softwave stands in for. Every version that it reports comes from here."""

ROCM_VERSION = "7.2.4"
HIP_VERSION = "7.2.53211"
