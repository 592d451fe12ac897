"""Turns what the profiler's probes counted into a run record, after the program has ended.

events, results, journals      what a profiled process leaves behind, and its reader
measurement, outcomes          a dispatch's counters by instruction, and its predicted time
replay, profiles, run          the timeline, the detail of each kernel, and the whole record
advice, savings, metrics       what slows a kernel, what a fix would gain, and rocprof's counters
listing, resources, occupancy  what a kernel's code alone shows; `inspection` gathers that

The model clock uses `outcomes` while the program runs.
"""
