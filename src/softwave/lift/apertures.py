"""Where LDS and scratch appear among flat addresses. No host pointer has these upper halves."""

SHARED_BASE = 0x1000_0000_0000_0000
PRIVATE_BASE = 0x2000_0000_0000_0000
