"""The null stream's order under threads, and that idle streams cost a call nothing."""

import sys
import threading
import time

import pytest

from softwave.runtime.commands import HostCall, Nothing
from softwave.runtime.device import Device
from softwave.runtime.stream import Stream, null_stream
from softwave.settings import Settings


def lines_run(work):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(None)
    return count


def test_idle_streams_cost_nothing(gpu):
    device = Device(gpu, Settings(threads=1))

    def use_a_stream():
        stream = Stream(device)
        stream.submit(Nothing())
        null_stream(device).submit(Nothing())
        device.memory.free(device.memory.allocate(4))
        stream.close()

    use_a_stream()
    alone = lines_run(use_a_stream)
    for _ in range(1000):
        Stream(device).submit(Nothing())
    use_a_stream()
    assert lines_run(use_a_stream) < 2 * alone


@pytest.mark.parametrize(
    "poll",
    [lambda device: device.streams.unreached_ends(), lambda device: null_stream(device).idle()],
)
def test_polls_pass_over_a_finished_stream_once(gpu, poll):
    device = Device(gpu, Settings(threads=1))
    poll(device)
    alone = lines_run(lambda: poll(device))
    for _ in range(1000):
        Stream(device).submit(Nothing())
    poll(device)
    assert lines_run(lambda: poll(device)) < 2 * alone


def test_the_null_stream_waits_while_another_thread_makes_it_follow(gpu):
    device = Device(gpu, Settings(threads=1))
    null, blocking, order = null_stream(device), Stream(device), []
    released = threading.Event()
    blocking.submit(HostCall(lambda: released.wait() and order.append("blocking")))
    second = threading.Thread(target=null.submit, args=[HostCall(lambda: order.append("null"))])

    def let_the_second_in():
        del blocking.finished
        second.start()
        second.join(0.1)
        return False

    blocking.finished = let_the_second_in
    null.submit(Nothing())
    second.join()
    time.sleep(0.05)
    released.set()
    device.synchronize()
    assert order == ["blocking", "null"]
