"""Wait counters, and the wait states that the hardware leaves to software."""
