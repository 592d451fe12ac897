"""The half of the profiler that runs beside the program.

`recorder` counts through probes, and `observer` writes a journal of commands, waits and calls.
Afterwards `analysis` turns the journals of all processes into one run record.
"""
