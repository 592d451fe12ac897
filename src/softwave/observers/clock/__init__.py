"""`--clock model`: the profiler's predictions, made while the program runs, become its times.

observer                tells the schedule of each command and wait
model_clock             answers the runtime's questions in modelled time
schedule                places commands on timelines once they have run
dispatches              predicts each dispatch from what its probes counted
instrumenter, counters  give the clocks within a kernel their modelled readings
"""
