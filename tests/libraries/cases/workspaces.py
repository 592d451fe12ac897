"""What a library call allocates is given back, and not before its last use."""

import threading
from contextlib import contextmanager

import numpy as np

from tests.cases import run
from tests.libraries.cases.harness import Library, OnDevice, close, hip, random

fft = Library("libhipfft.so.0")
C2C, PER_THREAD, SIZE = 0x29, 2, 4096
signal = random(np.complex64, SIZE)
source, spectrum = OnDevice(signal), OnDevice(0 * signal)


def plan_on(stream):
    plan = fft.create("hipfftPlan1d", SIZE, C2C, 1)
    fft.hipfftSetStream(plan, stream)
    return plan


def transform(plan):
    fft.hipfftExecC2C(plan, source, spectrum, -1)


def free_bytes():
    return hip.create("hipMemGetInfo", 0)


@contextmanager
def nothing_lost():
    transform(plan := plan_on(0))  # loads the kernels, which stay
    fft.hipfftDestroy(plan)
    before = free_bytes()
    yield before
    assert free_bytes() == before


def captured(plan, stream, calls=1):
    hip.hipStreamBeginCapture(stream, 0)
    for _ in range(calls):
        transform(plan)
    graph = np.zeros(1, np.int64)
    hip.hipStreamEndCapture(stream, graph)
    return int(graph[0])


def case_a_plan_takes_its_workspace_with_it():
    for stream in (0, PER_THREAD, hip.create("hipStreamCreate")):
        with nothing_lost() as before:
            transform(plan := plan_on(stream))
            assert free_bytes() < before
            fft.hipfftDestroy(plan)


def case_threads_and_streams_come_and_go():
    with nothing_lost() as before:
        plan = plan_on(0)
        for _ in range(3):
            fft.hipfftSetStream(plan, stream := hip.create("hipStreamCreate"))
            transform(plan)
            hip.hipStreamDestroy(stream)
        hip.hipDeviceSynchronize()
        assert free_bytes() == before
        for stream in (0, PER_THREAD) * 2:
            fft.hipfftSetStream(plan, stream)
            (thread := threading.Thread(target=transform, args=(plan,))).start()
            thread.join()
        hip.hipDeviceSynchronize()
        fft.hipfftDestroy(plan)


def case_an_executable_graph_outlives_all_else():
    with nothing_lost() as before:
        plan = plan_on(stream := hip.create("hipStreamCreate"))
        graph = captured(plan, stream)
        executable = hip.create("hipGraphInstantiateWithFlags", graph, 0)
        hip.hipGraphDestroy(graph), fft.hipfftDestroy(plan), hip.hipStreamDestroy(stream)
        hip.hipMemset(spectrum, 0, signal.nbytes), hip.hipDeviceSynchronize()
        assert free_bytes() < before
        hip.hipGraphLaunch(executable, 0)
        hip.hipGraphExecDestroy(executable)
        close(spectrum, np.fft.fft(signal))


def case_calls_in_one_capture_share_a_workspace():
    with nothing_lost():
        plan, left = plan_on(stream := hip.create("hipStreamCreate")), set()
        for calls in (1, 5):
            graph = captured(plan, stream, calls)
            left.add(free_bytes())
            hip.hipGraphDestroy(graph)
        assert len(left) == 1


run(globals())
