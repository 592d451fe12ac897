"""A large kernel starts in the baseline tier, and is optimised once that is worth its price."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import softwave
from softwave.backends import apart
from softwave.backends.cpu import rent, tiers
from softwave.backends.cpu.translation import Recipe
from softwave.backends.llvm import compiler
from softwave.backends.tiers import Tier
from softwave.codeobject.bundle import load_code_object
from softwave.toolchain import compile_code_object

SOURCE = """
    __global__ void scramble(unsigned *out, int rounds, volatile int *busy) {
      unsigned x = threadIdx.x;
      for (int round = 0; round < rounds; ++round) {
    #pragma unroll
        for (unsigned n = 0; n < 256; ++n) x = (x ^ x >> 7) * 2654435761u + n;
        while (round == 1 && *busy) {}
      }
      out[blockIdx.x * 64 + threadIdx.x] = x;
    }"""
HUGE = 2048  # workgroups
BASELINE, OPTIMISED, OSR = "baseline", "optimised", "osr"


def scrambled(rounds):
    x = np.arange(64, dtype=np.uint32)
    for n in [*range(256)] * rounds:
        x = (x ^ x >> 7) * 2654435761 + n
    return x


def finish_optimisers():
    while threads := [x for x in threading.enumerate() if x.name == "softwave optimiser"]:
        threads[0].join()


class Runs:
    """Runs the kernel as one program after another would, and notes the translations they use."""

    def __init__(self, gpu, monkeypatch):
        self._gpu, self._code = gpu, compile_code_object(SOURCE, gpu)
        self.before_optimising = lambda: None
        in_process, in_another = tiers.program_for, tiers.optimised_apart

        def noting(translate, recipe, tier):
            if tier is Tier.OPTIMISED:
                self.before_optimising()
            code = translate()
            self.used.append(tier.value if recipe.osr_depth is None else OSR)
            return code

        def program_for(recipe, tier):
            return noting(lambda: in_process(recipe, tier), recipe, tier)

        def optimised_apart(recipe):
            return noting(lambda: in_another(recipe), recipe, Tier.OPTIMISED)

        monkeypatch.setattr(tiers, "program_for", program_for)
        monkeypatch.setattr(tiers, "optimised_apart", optimised_apart)

    def run(self, groups, busy_until=None):
        """The kernel keeps running until that translation is made. The host does not wait."""
        self.used = []
        device = softwave.Device(self._gpu.target, backend="cpu", threads=1, shared=False)
        out = device.zeros(64 * groups, np.uint32)
        busy = device.array([bool(busy_until)], np.int32, pinned=True)
        flag = np.from_dlpack(busy)
        device.load(self._code)["scramble"][groups, 64](out, 3, busy)
        while busy_until and busy_until not in self.used:
            time.sleep(0.01)
        flag[0] = 0
        assert_array_equal(out.numpy().reshape(groups, 64), [scrambled(3)] * groups)
        finish_optimisers()
        rent.remember_rents()
        return self.used


@pytest.fixture
def runs(gpu, tmp_path, monkeypatch):
    made = Runs(gpu, monkeypatch)
    monkeypatch.setenv("SOFTWAVE_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("SOFTWAVE_HOST_TIER", raising=False)
    monkeypatch.setattr(tiers, "_LONGEST_WAIT_SECONDS", 300)
    monkeypatch.setattr(rent, "_LEAST_BUDGET_SECONDS", 300)
    return made


@pytest.fixture
def small_budget(runs, monkeypatch):
    monkeypatch.setattr(rent, "_LEAST_BUDGET_SECONDS", 0.02)


def test_brief_launch_is_not_optimised(runs):
    assert runs.run(1) == [BASELINE]


def test_huge_launch_is_optimised_at_once_and_serves_later_runs(runs):
    assert runs.run(HUGE) == [OPTIMISED]
    assert runs.run(1) == [OPTIMISED]


@pytest.mark.parametrize(("waited", "used"), [(-300, [OPTIMISED]), (1e9, [BASELINE])])
def test_large_launch_waits_while_the_process_can_afford_it(runs, monkeypatch, waited, used):
    monkeypatch.setattr(tiers, "_waiting", tiers._Waiting())
    tiers._waiting.add(waited)
    assert runs.run(200) == used


def test_launch_does_not_wait_for_a_slow_optimiser(runs, monkeypatch):
    def after_the_baseline():
        while not runs.used:
            time.sleep(0.01)

    runs.before_optimising = after_the_baseline
    monkeypatch.setattr(tiers, "_SECONDS_PER_CODE_BYTE", 0)
    monkeypatch.setattr(tiers, "_LONGEST_WAIT_SECONDS", 0)
    assert runs.run(HUGE) == [BASELINE, OPTIMISED]


def test_long_workgroup_is_replaced_though_the_host_does_not_wait(runs, small_budget):
    assert runs.run(1, busy_until=OSR) == [BASELINE, OSR, OPTIMISED]
    assert runs.run(1) == [OPTIMISED]


def test_shuffled_workgroup_keeps_its_tier(runs, small_budget, monkeypatch):
    monkeypatch.setenv("SOFTWAVE_SHUFFLE", "1")
    assert runs.run(1, busy_until=OPTIMISED) == [BASELINE, OPTIMISED]


def test_functions_that_a_kernel_never_calls_do_not_make_it_dear(gpu):
    idle = SOURCE.replace("__global__", "__device__ __attribute__((used))")
    code = compile_code_object(idle + "__global__ void none() {}", gpu)
    [kernel] = load_code_object(code, gpu).kernels.values()
    recipe = Recipe(kernel, gpu, None, None)
    assert tiers._price_of(recipe, waves=HUGE) < tiers._TINY_SECONDS


def test_code_with_entries_serves_the_next_run_at_once(runs, small_budget):
    def fail_after_the_entries():
        if OSR in runs.used:
            raise softwave.SoftwaveError("the program has ended")

    runs.before_optimising = fail_after_the_entries
    assert runs.run(1, busy_until=OSR) == [BASELINE, OSR]
    runs.before_optimising = lambda: None
    assert runs.run(1) == [BASELINE, OSR, OPTIMISED]


def test_rent_is_remembered_from_run_to_run(runs, monkeypatch):
    monkeypatch.setattr(rent, "_LEAST_REMEMBERED_SECONDS", 0)
    assert runs.run(1) == [BASELINE]
    monkeypatch.setattr(tiers, "_SECONDS_PER_CODE_BYTE", 1e-12)
    monkeypatch.setattr(tiers, "_TINY_SECONDS", 0)
    monkeypatch.setattr(tiers, "_SMALL_SECONDS", 0)
    assert runs.run(1) == [OPTIMISED]


def test_kernel_is_optimised_here_if_no_process_can_start(runs, small_budget, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/nowhere")
    assert OPTIMISED in runs.run(1, busy_until=OPTIMISED)


def test_baseline_serves_on_if_the_optimiser_lacks_memory(runs):
    def fail():
        raise MemoryError

    runs.before_optimising = fail
    assert runs.run(HUGE) == [BASELINE]


def test_module_compiles_alike_in_a_process_of_its_own(runs, monkeypatch):
    monkeypatch.setattr(compiler, "_MOST_LINES_IN_PROCESS", 0)
    assert runs.run(HUGE) == [OPTIMISED]


def test_error_in_another_process_is_raised_here():
    with pytest.raises(ValueError, match="invalid literal"):
        apart.run_apart(int, "nonsense")


def run_with_apart(program):
    imports = "import os, signal, time, threading; from softwave.backends.apart import *"
    subprocess.run([sys.executable, "-c", f"{imports}\n{dedent(program)}"], check=True, timeout=300)


def test_program_survives_a_process_that_dies_before_it_has_read_its_request():
    run_with_apart("""
        class Fatal:
            def __reduce__(self):
                return os._exit, (1,)

        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # as in a C program
        try:
            run_apart(print, Fatal(), bytes(1 << 22))
        except NoProcess:
            pass""")


def test_output_to_closed_descriptors_does_not_reach_the_other_process():
    run_with_apart("""
        def write_always():
            while not time.sleep(0.01):
                try:
                    os.write(1, b"output")
                except OSError:
                    pass

        os.closerange(0, 2)
        threading.Thread(target=write_always, daemon=True).start()
        run_apart(time.sleep, 0.1)""")


def test_other_process_ends_with_the_program(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    holding = f"import time; file = open({str(fifo)!r}, 'w'); time.sleep(600)"
    program = f"from softwave.backends.apart import run_apart; run_apart(exec, {holding!r})"
    with subprocess.Popen([sys.executable, "-c", program]) as child, Path(fifo).open() as reader:
        child.kill()
        assert reader.read() == ""  # which returns when the last writer has gone


def test_unknown_tier_is_refused(monkeypatch):
    monkeypatch.setenv("SOFTWAVE_HOST_TIER", "fast")
    with pytest.raises(softwave.SoftwaveError, match="choose from auto, quick, optimised"):
        softwave.Device(backend="cpu")
