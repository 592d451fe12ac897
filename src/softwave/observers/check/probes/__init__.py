"""Adds probes to a kernel as it is translated. The packages beside it give each kind's own."""
