"""The typed data that observers make and that analysis and reports read.

run, profiles, kernels, counters  `run.json`
findings, places                  the sanitizer's findings
probes                            what the profiler's instrumenter knows of a kernel
files, schemas                    reading and writing them, and their JSON Schemas

The records are msgspec structures. Within a format, a field may only be added, and with a default.
"""
