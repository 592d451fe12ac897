"""Acquires, releases and scopes as LLVM's AMDGPUUsage has them, and what the findings say."""

import json

import pytest

from tests.check.test_python import python
from tests.check.twins import HERE, lines_of, marked, twin_tests

TRITON = """\
import torch, triton, triton.language as tl
import softwave

@triton.jit
def add(X, Lock, SCOPE: tl.constexpr):
    i = tl.arange(0, 256)
    if SCOPE != "":
        while tl.atomic_cas(Lock, 0, 1, scope=SCOPE) == 1:
            pass
    tl.store(X + i, tl.load(X + i) + 1)
    tl.debug_barrier()
    if SCOPE != "":
        tl.atomic_xchg(Lock, 0, scope=SCOPE)

device = softwave.Device("gfx942", check=True)
softwave.use_triton(device)
for scope in ("gpu", "cta", ""):
    add[4,](torch.zeros(256), torch.zeros(1, dtype=torch.int32), scope)
    print({each.fix for each in device.findings()})
"""
# On these GPUs the sums are compare-and-swap loops, which leave nothing to wait for.
SPLIT_K = """\
import torch, triton, triton.language as tl
import softwave

@triton.jit
def add(Sums, Arrived, Out, BUG: tl.constexpr):
    i = tl.arange(0, 256)
    tl.atomic_add(Sums + i, 1.0, sem="relaxed")
    tl.debug_barrier()
    turn = tl.program_id(0) if BUG else tl.atomic_add(Arrived, 1)
    if turn == tl.num_programs(0) - 1:
        tl.store(Out + i, tl.load(Sums + i))

device = softwave.Device("TARGET", check=True)
softwave.use_triton(device)
for bug in (False, True):
    add[4,](torch.zeros(256), torch.zeros(1, dtype=torch.int32), torch.zeros(256), bug)
    print({each.kind for each in device.findings()})
"""
# Each wave waits for earlier ones, so nearly all are waiting at any moment.
CHAIN = """\
#include <hip/hip_runtime.h>
#define AGENT __HIP_MEMORY_SCOPE_AGENT
__global__ void chain(int *done) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (threadIdx.x % 32) return;
  for (int distance : {1, 5})
    while (row >= distance && !__hip_atomic_load(done + row - distance, __ATOMIC_ACQUIRE, AGENT)) {}
  __hip_atomic_store(done + row, 1, __ATOMIC_RELEASE, AGENT);
}
int main() {
  int *done;
  hipMalloc(&done, 2400), hipMemset(done, 0, 2400);
  chain<<<150, 128>>>(done);
  return hipDeviceSynchronize();
}
"""
# On CDNA2 the store of the flags looks like one of data.
BROADCAST = """\
#include <hip/hip_runtime.h>
__global__ void broadcast(int *data, volatile int *flags) {
  if (blockIdx.x == 0) {
    data[threadIdx.x] = threadIdx.x;
    __threadfence();
    flags[threadIdx.x] = 1;
  } else {
    while (!flags[blockIdx.x]) {}
    __threadfence();
    data[64 * blockIdx.x + threadIdx.x] = data[threadIdx.x];
  }
}
int main() {
  int *data, *flags;
  hipMalloc(&data, 1024), hipMalloc(&flags, 256), hipMemset(flags, 0, 256);
  broadcast<<<4, 64>>>(data, flags);
  return hipDeviceSynchronize();
}
"""
SOURCE = "memory_model.hip"
TestTwins = twin_tests([(SOURCE, "gfx1151"), (SOURCE, "gfx942")])


@pytest.mark.parametrize("target", ["gfx1151", "gfx942"])
@pytest.mark.parametrize(
    ("name", "message", "fix"),
    [
        ("no_acquire", "no acquire fence", "after reading the flag"),
        ("stale_line", "no acquire fence", "after reading the flag"),
        ("no_release", "no release fence of device scope", "before setting the flag"),
        ("group_scope", "workgroup scope is too narrow", "__HIP_MEMORY_SCOPE_AGENT"),
        ("wave_scope", "race on count in LDS", "__HIP_MEMORY_SCOPE_WORKGROUP"),
        ("lock_without_acquire", "no acquire fence", "after reading the flag"),
        ("flag_by_one_wave", "no barrier between the earlier write", "__syncthreads() before"),
        ("mirrored_lanes", "through tile[", "__syncwarp()"),
        ("one_wave_histogram", "only one update is kept", "make the update atomic"),
        ("early_bins", "which nothing orders", "a second kernel"),
        ("volatile_sum", "two workgroups", "make the update atomic"),
    ],
)
def test_a_race_says_what_is_missing(check, target, name, message, fix):
    cases = marked(SOURCE, target)
    _, findings = check(SOURCE, target, "faulty", *cases)
    kind, lines = cases[name]
    own = [each for each in findings if each["kind"] == kind and lines_of(each) & lines]
    assert own and all(message in each["message"] and fix in each["fix"] for each in own), own


@pytest.mark.parametrize("name", ["no_release", "early_total"])
def test_an_atomic_that_is_not_inlined_is_placed_at_its_call(check, name):
    _, findings = check(SOURCE, "gfx942", "faulty", name, cflags="-O0")
    assert any(marked(SOURCE, "gfx942")[name][1] <= lines_of(each) for each in findings), findings


@pytest.mark.parametrize("target", ["gfx1151", "gfx90a"])
def test_a_release_needs_no_wait_where_no_store_is_outstanding(tmp_path, target):
    pytest.importorskip("triton")
    pytest.importorskip("torch")
    (tmp_path / "kernels.py").write_text(SPLIT_K.replace("TARGET", target))
    result = python(tmp_path, "kernels.py")
    assert result.stdout.splitlines() == ["set()", "{'global-race'}"], result.stderr


def test_a_long_chain_of_waits_is_no_deadlock(check, tmp_path):
    (tmp_path / "chain.hip").write_text(CHAIN)
    result, findings = check(str(tmp_path / "chain.hip"), "gfx1201", cflags="-O0")
    assert (result.returncode, findings) == (0, [])


def test_many_lanes_may_set_flags_in_code_with_no_notes(check, softwave_cli, tmp_path):
    source, program = tmp_path / "broadcast.hip", tmp_path / "broadcast"
    source.write_text(BROADCAST)
    softwave_cli("cc", "-O3", "--offload-arch=gfx90a", source, "-o", program)
    built = program.read_bytes()
    assert b".softwave.1" in built
    program.write_bytes(built.replace(b".softwave.1", b".unknown.10"))
    result, findings = check(str(program), "gfx90a")
    assert (result.returncode, findings) == (0, [])


@pytest.mark.parametrize(("target", "kinds"), [("gfx90a", ["lost-atomic"]), ("gfx942", [])])
def test_float_atomics_are_lost_where_amd_says(check, target, kinds):
    _, findings = check(SOURCE, target, "faulty", "float_atomic")
    assert [each["kind"] for each in findings] == kinds


@pytest.mark.parametrize("target", ["gfx1151", "gfx942"])
def test_two_gpus_need_system_scope(softwave_cli, tmp_path, target):
    def messages(mode):
        report = tmp_path / f"{mode}.json"
        options = ["--gpu", target, "--cflags=", "--devices", "2", "--json", report]
        softwave_cli("check", *options, SOURCE, mode, "two_gpus", cwd=HERE, check=False)
        return sorted(each["message"] for each in json.loads(report.read_text())["findings"])

    release, atomic = messages("faulty")
    assert "no release fence of system scope" in release
    assert "agent scope is too narrow" in atomic
    assert messages("clean") == []


def test_triton_is_advised_in_its_own_terms(tmp_path):
    pytest.importorskip("triton")
    pytest.importorskip("torch")
    (tmp_path / "kernels.py").write_text(TRITON)
    result = python(tmp_path, "kernels.py")
    assert result.returncode == 0, result.stderr
    locked, narrow, unlocked = result.stdout.splitlines()
    assert locked == "set()"
    assert 'scope="gpu"' in narrow
    assert "tl.atomic_add" in unlocked
