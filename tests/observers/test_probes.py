"""Observers in Python that instrument kernels, alone and beside others."""

import re
import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import softwave

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/count_barriers.py"
BarrierCounter = runpy.run_path(str(EXAMPLE))["BarrierCounter"]

SOURCE = """\
__global__ void rotate(int* out, int rounds) {
  __shared__ int ring[128];
  int value = threadIdx.x;
  #pragma nounroll
  for (int round = 0; round < rounds; round++) {
    ring[threadIdx.x] = value;
    __syncthreads();
    value = ring[(threadIdx.x + 1) % 128];
    __syncthreads();
  }
  if (threadIdx.x < 40) out[blockIdx.x * 40 + threadIdx.x] = value;
}
"""
GROUPS, THREADS, ROUNDS, KEPT = 3, 128, 5, 40


class Stores(softwave.Observer):
    """Counts and records the stores to one kind of memory."""

    def __init__(self, segment="global"):
        self.segment, self.batches = segment, []

    def instrument(self, site):
        if (site.opcode.operation, site.opcode.segment) == ("store", self.segment):
            site.count()
            site.record()

    def consume(self, batch):
        self.batches.append(batch)


def rotate(device, groups=GROUPS):
    out = device.zeros(groups * KEPT, "int32")
    device.compile(SOURCE, "-gline-tables-only")["rotate"][groups, THREADS](out, ROUNDS)
    assert out.numpy().tolist() == list(range(ROUNDS, ROUNDS + KEPT)) * groups
    return out


def barriers_by_line(counter):
    return {line: waves for (_, (_, line)), waves in counter.barriers.items()}


def test_the_manual_shows_the_example_and_it_is_short():
    manual = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/observers.md").read_text())
    assert manual[0] in EXAMPLE.read_text()
    assert len(EXAMPLE.read_text().splitlines()) < 30


@pytest.mark.parametrize(
    ("target", "tier"),
    [("gfx1151", "optimised"), ("gfx1201", "quick"), ("gfx942", "optimised")],
)
def test_two_observers_see_what_the_kernel_does(target, tier, monkeypatch):
    monkeypatch.setenv("SOFTWAVE_HOST_TIER", tier)
    device = softwave.Device(target, backend="cpu")
    size = device.wave_size
    with device.observe(BarrierCounter()) as counter, device.observe(Stores()) as stores:
        out = rotate(device)

    each_barrier = GROUPS * THREADS // size * ROUNDS
    assert barriers_by_line(counter) == {7: each_barrier, 9: each_barrier}

    (batch,) = stores.batches
    ((site, count),) = batch.counts.items()
    storing_waves = -(-KEPT // size)
    assert (site.line[1], site.kernel, batch.dropped) == (11, "rotate(int*, int)", 0)
    assert "store" in site.text
    assert count == (GROUPS * storing_waves, GROUPS * KEPT)
    rows = batch.records[site]
    assert [(row["workgroup"][0], row["wave"]) for row in rows] == [
        (group, wave) for group in range(GROUPS) for wave in range(storing_waves)
    ]
    is_active = (rows["exec"][:, None] >> np.arange(size, dtype=np.uint64) & 1).astype(bool)
    assert rows["addresses"][is_active].tolist() == [
        out.address + 4 * index for index in range(GROUPS * KEPT)
    ]
    assert not rows["addresses"][~is_active].any()


def test_lds_addresses_count_from_the_segment_and_a_full_buffer_drops_the_rest():
    device, stores = softwave.Device("gfx1151", backend="cpu"), Stores("lds")
    stores.max_records = 7
    with device.observe(stores):
        rotate(device)
    (batch,) = stores.batches
    ((site, rows),) = batch.records.items()
    executions = GROUPS * THREADS // 32 * ROUNDS
    assert (len(rows), batch.dropped, batch.counts[site].waves) == (7, executions - 7, executions)
    for row in rows:
        assert row["addresses"].tolist() == [4 * (32 * row["wave"] + lane) for lane in range(32)]


def test_the_example_runs_beside_the_sanitizer():
    device = softwave.Device("gfx1151", backend="cpu", check=True)
    device.findings()
    with device.observe(BarrierCounter()) as counter:
        short = device.zeros(GROUPS * KEPT - 1, "int32")
        device.compile(SOURCE, "-gline-tables-only")["rotate"][GROUPS, THREADS](short, ROUNDS)
        findings = device.findings()
    assert [(each.kind, each.sites[0].line) for each in findings] == [("out-of-bounds", 11)]
    assert sum(counter.barriers.values()) == 2 * GROUPS * THREADS // 32 * ROUNDS


def test_a_choice_of_sites_is_never_served_by_the_translation_for_another():
    class EveryUnit(softwave.Observer):
        def __init__(self, unit):
            self.unit, self.seen = unit, Counter()

        def instrument(self, site):
            if site.opcode.unit == self.unit:
                site.count()

        def consume(self, batch):
            self.seen.update({site.opcode.unit: n.waves for site, n in batch.counts.items()})

    device = softwave.Device("gfx1151", backend="cpu")
    kernel, out = device.compile(SOURCE)["rotate"], device.zeros(KEPT, "int32")
    for unit, waves in (("lds", 4 * ROUNDS), ("vmem", 2), ("matrix", 0)):
        with device.observe(EveryUnit(unit)) as observer:
            kernel[1, THREADS](out, ROUNDS)
        kernel[1, THREADS](out, ROUNDS)  # which it no longer sees
        device.synchronize()
        assert observer.seen[unit] == waves


def test_the_profilers_sampling_hides_no_workgroup_from_another_observer(softwave_cli, tmp_path):
    groups = 20_000  # of 4 waves, which is past what the profiler counts exactly
    (tmp_path / "rotate.hip").write_text(
        f"#include <hip/hip_runtime.h>\n{SOURCE}"
        f"int main() {{ int* out; (void)hipMalloc(&out, {groups * KEPT * 4});"
        f"rotate<<<{groups}, {THREADS}>>>(out, 1); }}"
    )
    words = "--gpu=gfx1151", f"--observer={EXAMPLE}:BarrierCounter", "-o", "report", "rotate.hip"
    result = softwave_cli("profile", *words, cwd=tmp_path)
    assert re.findall(r"(\d+) barriers in rotate", result.stdout) == [str(groups * 4)] * 2
    assert "rotate" in (tmp_path / "report/run.json").read_text()


@pytest.mark.parametrize("command", ["run", "check", "run --trace --clock=model"])
def test_the_example_watches_a_hip_program(softwave_cli, command):
    words = "--gpu=gfx1151", "--observer=count_barriers.py:BarrierCounter", "reduction.hip"
    result = softwave_cli(*command.split(), *words, cwd=ROOT / "examples")
    # Each of the 160 workgroups has 8 waves, which meet one barrier.
    assert re.findall(r"(\d+) barriers in sum", result.stdout) == [str(160 * 8)]


@pytest.mark.parametrize("target", ["gfx1151", "gfx90a"])
def test_flops_are_the_same_with_dual_issue_and_without(target):
    class Flops(softwave.Observer):
        total = pairs = 0

        def instrument(self, site):
            site.count()

        def consume(self, batch):
            self.total += sum(site.opcode.flops * n.lanes for site, n in batch.counts.items())
            self.pairs += sum(len(site.parts) == 2 for site in batch.counts)

    device = softwave.Device(target, backend="cpu")
    module = device.compile("""__global__ void scale(float4* p) {
        float4 a = p[threadIdx.x], b = p[64 + threadIdx.x];
        p[threadIdx.x] = {a.x * b.y, a.y * b.x, a.z * b.w, a.w * b.z};
    }""")
    values = device.zeros((128, 4))
    with device.observe(Flops()) as flops:
        module["scale"][1, 64](values.address)
    assert flops.total == 64 * 4
    assert bool(flops.pairs) == (target == "gfx1151")
