"""The host's own loads and stores, and the order of streams."""

import json
import textwrap

import pytest

from tests.check.twins import twin_tests

TestTwins = twin_tests(
    [(source, target) for source in ("host.hip", "streams.hip") for target in ("gfx1151", "gfx942")]
)


@pytest.fixture
def check_script(softwave_cli, tmp_path):
    """Checks a script, and returns its result, and each finding's kind and first line."""

    def run(text, *options, name="script.py"):
        (tmp_path / name).write_text(textwrap.dedent(text))
        report = tmp_path / "findings.json"
        result = softwave_cli("check", "--json", report, *options, name, cwd=tmp_path, check=False)
        findings = json.loads(report.read_text())["findings"]
        return result, sorted((each["kind"], each["sites"][0]["source"]) for each in findings)

    return run


def test_python_reads_an_array_too_early_and_still_has_its_own_faults(check_script):
    result, findings = check_script("""
        import ctypes, faulthandler, os, subprocess
        import numpy as np
        import softwave

        gpu = softwave.Device()
        fill = gpu.compile("__global__ void fill(int* p) { p[threadIdx.x] = 7; }")["fill"]
        pinned = gpu.zeros(1024, "int32", pinned=True)
        view = np.from_dlpack(pinned)
        fill[1, 64](pinned)
        faulthandler.enable()
        subprocess.run("true")
        view[64:] = 1
        assert os.write(os.open(os.devnull, os.O_WRONLY), view[64:]) == 3840
        fill[1, 64](pinned)
        early = view[63]
        fill[1, 64](pinned)
        gpu.synchronize()
        print(view.sum(), flush=True)
        fill[1, 64](pinned)
        ctypes.string_at(8)
    """)
    assert findings == [("host-race", "early = view[63]")], result.stderr
    assert result.stdout == f"{7 * 64 + 960}\n"
    assert "Fatal Python error: Segmentation fault" in result.stderr


def test_pytorch_needs_its_waits_and_record_stream(check_script):
    pytest.importorskip("torch")
    result, findings = check_script(
        """
        import torch

        def download(waits):
            host = torch.ones(1 << 16, device="cuda").to("cpu", non_blocking=True)
            if waits:
                torch.cuda.current_stream().synchronize()
                return host.sum()
            return (host * 2).sum()

        def upload(waits):
            host = torch.ones(4096).pin_memory()
            host.to("cuda", non_blocking=True)
            assert host.sum() == 4096
            if waits:
                torch.cuda.synchronize()
                return host.zero_()
            return host.fill_(2)

        def drop(records):
            side, x = torch.cuda.Stream(), torch.ones(1000 + records, device="cuda")
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                y = x + 1
            side.record_event()
            if records:
                x.record_stream(side)
            del x
            if records:
                return y, torch.ones(1001, device="cuda")
            return y, torch.ones(1000, device="cuda")

        for case in (download, upload, drop):
            for is_right in (True, False):
                kept = case(is_right)
                torch.cuda.synchronize()
        """,
        "--torch-cuda",
    )
    assert [kind for kind, _ in findings] == ["global-race", "host-race", "host-race"], (
        result.stderr
    )
    assert [source for _, source in findings[1:]] == [
        "return (host * 2).sum()",
        "return host.fill_(2)",
    ]
    assert "record_stream" in result.stderr


@pytest.mark.parametrize(("gpu", "warns"), [("gfx1100", True), ("gfx942", False)])
def test_a_store_of_zero_defines_device_memory(check_script, gpu, warns):
    _, findings = check_script(
        """
        #include <hip/hip_runtime.h>
        __global__ void count(int *sum) { atomicAdd(sum, 1); }
        int main() {
          int *sum;
          hipMalloc(&sum, 4);
          *sum = 0;
          count<<<1, 64>>>(sum);
        }
        """,
        *("--gpu", gpu),
        name="store.hip",
    )
    assert findings == ([("host-access", "*sum = 0;")] if warns else [])


def test_streams_and_events_leak(check_script):
    _, findings = check_script(
        """
        #include <hip/hip_runtime.h>
        int main() {
          hipStream_t kept, closed;
          hipEvent_t lost, gone;
          hipStreamCreate(&kept);
          hipEventCreate(&lost);
          hipStreamCreate(&closed), hipEventCreate(&gone);
          hipStreamDestroy(closed), hipEventDestroy(gone);
        }
        """,
        "--leaks",
        name="leaks.hip",
    )
    assert findings == [("leak", "hipEventCreate(&lost);"), ("leak", "hipStreamCreate(&kept);")]


def test_a_launch_returns_in_time_for_the_host_to_cancel_it(check_script):
    result, findings = check_script(
        """
        #include <hip/hip_runtime.h>
        __global__ void search(volatile int *is_cancelled, int *hits) {
          if (*is_cancelled) return;
          unsigned value = threadIdx.x;
          for (int i = 0; i < 1 << 22; i++) value = value * value + i;
          if (value == 12345) atomicAdd(hits, 1);
        }
        __global__ void follow() {}
        int main() {
          int *words;
          hipHostMalloc(&words, 8);
          words[0] = words[1] = 0;
          search<<<1 << 18, 64>>>(words, words + 1);
          follow<<<1, 1>>>();
          *(volatile int *)words = 1;
          return hipDeviceSynchronize();
        }
        """,
        name="cancel.hip",
    )
    assert (result.returncode, findings) == (0, []), result.stderr


def test_a_child_has_its_own_copy_of_registered_memory(check_script):
    result, findings = check_script(
        """
        #include <hip/hip_runtime.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main() {
          int *host = (int *)aligned_alloc(4096, 4096), *device, status;
          *host = 1;
          hipHostRegister(host, 4096, hipHostRegisterDefault);
          hipHostGetDevicePointer((void **)&device, host, 0);
          if (!fork()) _exit(++*(volatile int *)host);
          wait(&status);
          return WEXITSTATUS(status) != 2 || *host != 1;
        }
        """,
        name="child.hip",
    )
    assert (result.returncode, findings) == (0, []), result.stderr


def test_a_copy_between_devices_waits_unless_it_is_a_peer_copy(check_script):
    _, findings = check_script(
        """
        #include <hip/hip_runtime.h>
        int main() {
          int *far, *near;
          hipStream_t lone;
          hipSetDevice(1), hipMalloc(&far, 4), hipMemset(far, 0, 4), hipDeviceSynchronize();
          hipSetDevice(0), hipMalloc(&near, 4);
          hipStreamCreateWithFlags(&lone, hipStreamNonBlocking);
          hipMemcpy(near, far, 4, hipMemcpyDeviceToDevice);
          hipMemsetAsync(near, 1, 4, lone);
          hipDeviceSynchronize();
          hipMemcpyPeer(near, 0, far, 1, 4), hipMemsetAsync(near, 2, 4, lone);
          hipDeviceSynchronize();
        }
        """,
        *("--devices", "2"),
        name="peers.hip",
    )
    assert [(kind, line.split("(")[0]) for kind, line in findings] == [
        ("global-race", "hipMemcpyPeer")
    ]
