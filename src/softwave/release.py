"""The ROCm release that softwave stands in for. Every version that it reports comes from here."""

ROCM_VERSION = "7.2.4"
HIP_VERSION = "7.2.53211"
HIP_VERSIONS = {5: "5.7.31921", 6: "6.4.43484", 7: HIP_VERSION}
"""What each soname of the runtime and of hiprtc stands in for, by its major version."""
# By each library's name after `-l`.
LIBRARY_VERSIONS = {
    "rocblas": "5.2.0",
    "hipblas": "3.2.0",
    "rocsolver": "3.32.0",
    "hipsolver": "3.2.0",
    "hipblaslt": "1.2.2",
    "rocsparse": "4.2.0",
    "hipsparse": "4.2.0",
    "hipsparselt": "0.2.6",
    "rocfft": "1.0.36",
    "hipfft": "1.0.22",
    "rocrand": "4.2.0",
    "hiprand": "3.1.0",
    "MIOpen": "3.5.1",
    "rccl": "2.27.7",
}
