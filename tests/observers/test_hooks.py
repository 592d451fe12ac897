"""The hooks for memory, work and calls; their exceptions; and which observers go together."""

import sys

import numpy as np
import pytest

import softwave
from softwave.runtime.device import Device, observing
from softwave.settings import Settings

SOURCE = "__global__ void fill(int* p) { p[threadIdx.x] = 7; }"
HIP_PROGRAM = """\
#include <hip/hip_runtime.h>
__global__ void fill(int* p) { p[threadIdx.x] = 7; }
int main() {
  int* p;
  (void)hipMalloc(&p, 128);
  fill<<<1, 32>>>(p);
  (void)hipSetDevice(9);
  (void)hipDeviceSynchronize();
  (void)hipFree(p);
}
"""
HIP_OBSERVERS = """\
import softwave

class Calls(softwave.Observer):
    def api_call(self, call):
        yield
        if call.name in ("hipMalloc", "hipSetDevice"):
            print(call.name, call.arguments[-1], call.result)

    def finish(self):
        print("finished")

class Broken(softwave.Observer):
    def completed(self, launch, nanoseconds):
        1 / 0
"""
SAME_PROCESS = """\
import ctypes, softwave

class Printer(softwave.Observer):
    def api_call(self, call):
        print(call.name)

    def allocated(self, device, allocation):
        print(device.index, allocation.size)

    def submit(self, packet):
        if isinstance(packet, softwave.FillPacket):
            print(packet.width)

hip, pointer = ctypes.CDLL("libamdhip64.so"), ctypes.c_void_p()
hip.hipMalloc(ctypes.byref(pointer), ctypes.c_size_t(100))
with softwave.observe(Printer()):
    hip.hipSetDevice(1)
    hip.hipMalloc(ctypes.byref(pointer), ctypes.c_size_t(200))
    hip.hipMemset(pointer, 0, ctypes.c_size_t(150))
hip.hipMemset(pointer, 0, ctypes.c_size_t(50))
"""


class Diary(softwave.Observer):
    def __init__(self):
        self.entries = []

    def allocated(self, device, allocation):
        self.entries.append(("allocated", allocation.size))

    def freed(self, device, allocation):
        self.entries.append(("freed", allocation.size))

    def registered(self, address, size):
        self.entries.append(("registered", size))

    def unregistered(self, address, size):
        self.entries.append(("unregistered", size))

    def submit(self, packet):
        if isinstance(packet, softwave.LaunchPacket):
            self.entries.append(("launching", packet.dispatch.block))
            yield
            self.entries.append(("launched", packet.stream.number))

    def completed(self, launch, nanoseconds):
        self.entries.append(("completed", nanoseconds >= 0))

    def finish(self):
        self.entries.append(("finished",))


@pytest.fixture
def device():
    return softwave.Device("gfx1151", backend="cpu")


def test_a_launch_is_seen_from_submission_to_completion(backend):
    device = softwave.Device("gfx1151", backend=backend)
    kernel, out = device.compile(SOURCE)["fill"], device.zeros(32, "int32")
    earlier = device.stream()
    with device.observe(Diary()) as diary:
        kernel[1, 32, 0, earlier](out)
    kernel[1, 32](out)
    assert out.numpy().tolist() == [7] * 32
    work = [entry for entry in diary.entries if entry[0] not in ("freed", "unregistered")]
    assert [entry[0] for entry in work] == ["launching", "launched", "completed", "finished"]
    assert (work[0][1], work[2][1]) == ((32, 1, 1), True)


def test_memory_is_seen_to_come_and_go(gpu, backend):
    device, host = Device(gpu, Settings(backend=backend, threads=1)), np.zeros(5000, "B")
    with observing([device], Diary()) as diary:
        device.memory.free(device.memory.allocate(100))
        device.memory.free(device.memory.register(host.ctypes.data, host.size))
    assert diary.entries == [
        *(("allocated", 100), ("freed", 100), ("registered", 5000), ("unregistered", 5000)),
        ("finished",),
    ]


@pytest.mark.parametrize(
    "hook", ["attached", "allocated", "submit", "wait", "completed", "instrument", "consume"]
)
@pytest.mark.parametrize("error", [ValueError, SystemExit])
def test_an_exception_switches_its_observer_off_and_is_raised_once(device, hook, error, capfd):
    calls = []

    def fail(self, *arguments):
        calls.append(hook)
        raise error("on purpose")

    broken = type("Broken", (softwave.Observer,), {"instrument": lambda _, site: site.count()})
    setattr(broken, hook, fail)
    kernel, diary, errors = device.compile(SOURCE)["fill"], Diary(), []
    with device.observe(diary), device.observe(broken()):
        for _ in range(2):
            try:
                kernel[1, 32](device.empty(32, "int32"))
                device.synchronize()
            except softwave.ObserverError as raised:
                errors.append(raised)
    (raised,) = errors
    assert f"the observer Broken failed in `{hook}`" in str(raised)
    assert isinstance(raised.__cause__, error)
    assert calls == [hook]
    assert capfd.readouterr().err.count("on purpose") == 1
    assert diary.entries.count(("completed", True)) == 2


def test_an_exception_that_no_wait_has_raised_ends_the_block(device):
    class Late(softwave.Observer):
        def submit(self, packet):
            yield
            raise KeyError(7)

    kernel, out = device.compile(SOURCE)["fill"], device.zeros(32, "int32")
    expected = pytest.raises(softwave.ObserverError, match=r"`submit`, at test_hooks.py:\d+.*: 7")
    with expected, device.observe(Late()):
        kernel[1, 32](out)
    assert out.numpy().tolist() == [7] * 32


def test_a_hook_that_would_wait_for_itself_fails_instead(device):
    class Impatient(softwave.Observer):
        def completed(self, launch, nanoseconds):
            device.synchronize()

    kernel, out = device.compile(SOURCE)["fill"], device.zeros(32, "int32")
    with pytest.raises(softwave.ObserverError, match="cannot wait"), device.observe(Impatient()):
        kernel[1, 32](out)


def test_what_cannot_be_attached_is_refused_by_name(gpu):
    class Instrumenting(softwave.Observer):
        name = "mine"

        def instrument(self, site):
            site.count()

    class Jealous(softwave.Observer):
        excludes = ("mine",)

    with pytest.raises(softwave.SetupError, match="Instrumenting needs --backend cpu, not cuda"):
        Device(gpu, Settings(backend="cuda")).attach(Instrumenting())
    device = Device(gpu, Settings())
    with pytest.raises(softwave.SetupError, match="no instance"):
        device.attach(Instrumenting)
    for first, second in ((Instrumenting, Jealous), (Jealous, Instrumenting)):
        with observing([device], first()) as attached:
            with pytest.raises(softwave.SetupError, match=r"Jealous .* not with `mine`"):
                device.attach(second())
            with pytest.raises(softwave.SetupError, match="already"):
                device.attach(attached)
    assert not device.observers


@pytest.fixture
def run_observed(run_hip, tmp_path):
    (tmp_path / "mine.py").write_text(HIP_OBSERVERS)
    return lambda name, *options: run_hip(
        HIP_PROGRAM, options=[f"--observer={tmp_path}/mine.py:{name}", *options], check=False
    )


def test_each_call_is_seen_once_whatever_the_number_of_devices(run_observed):
    result = run_observed("Calls", "--devices=2")
    # hipErrorInvalidDevice is 101.
    assert result.stdout.splitlines() == ["hipMalloc 128 0", "hipSetDevice 9 101", "finished"]
    assert result.returncode == 0


def test_an_exception_fails_a_program_that_ignores_its_errors(run_observed):
    result = run_observed("Broken")
    assert "Broken failed in `completed`, at mine.py:14" in result.stderr
    assert "ZeroDivisionError" in result.stderr
    assert result.returncode != 0


def test_a_missing_class_is_named(run_observed):
    result = run_observed("Absent")
    assert "there is no class Absent" in result.stderr
    assert result.returncode != 0


def test_a_launch_without_observers_runs_none_of_their_code(device):
    kernel, out = device.compile(SOURCE)["fill"], device.zeros(32, "int32")
    with device.observe(Diary()):
        kernel[1, 32](out)
    files = set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename.partition("softwave/")[2]))
    try:
        kernel[1, 32](out)
    finally:
        sys.setprofile(None)
    assert any("runtime/stream.py" in file for file in files)
    assert not [file for file in files if "runtime/observe" in file or "attachment" in file]


def test_a_hip_library_in_the_same_process_is_observed(softwave_cli, tmp_path):
    (tmp_path / "program.py").write_text(SAME_PROCESS)
    result = softwave_cli("run", "--devices=2", "program.py", cwd=tmp_path)
    assert result.stdout.splitlines() == ["hipSetDevice", "hipMalloc", "1 200", "hipMemset", "150"]
