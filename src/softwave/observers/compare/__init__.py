"""Records what each dispatch does to memory, for `softwave compare`.

Recording needs no probes, so it serves both back ends.

observer    runs commands one at a time
snapshots   records memory before and after each dispatch, and what copies read
buffers     the program's memory, and the part of it that a dispatch can reach
store       the files that a run leaves, which `report.compare` reads
replay      runs one recorded dispatch again on the CPU, with a `watchpoint` on an element
"""
