"""Where LDS and scratch appear among flat addresses. No host pointer has these upper halves."""

SHARED_BASE = 0x1000_0000_0000_0000
PRIVATE_BASE = 0x2000_0000_0000_0000

# The buffer descriptor through which RDNA 2 and CDNA 2 reach scratch: swizzled, adding the lane's
# number, and with a base that no allocation has. Kernels add to the base's lower half.
SCRATCH_DESCRIPTOR = (0, 0x8000_FFFE, 0xFFFF_FFFF, 0x00E2_7FAC)
