"""What users' observers get wrong, and the processes in which they are easily lost."""

import pytest

import softwave

PROGRAM = """
#include <hip/hip_runtime.h>
int main() {
  void* memory;
  (void)hipMalloc(&memory, 100);
}
"""
OBSERVERS = """
import softwave

class Raises(softwave.Observer):
    def __init__(self):
        raise ValueError("no licence")

class Exits(softwave.Observer):
    def __init__(self):
        raise SystemExit("no licence")

class OpensDevice(softwave.Observer):
    def __init__(self):
        softwave.Device()

class Logs(softwave.Observer):
    def __init__(self):
        from neighbour import PATH
        self.log = open(PATH, "w")

    def allocated(self, device, allocation):
        self.log.write(f"{allocation.size}\\n")

class Signs(softwave.Observer):
    def finish(self):
        print("finished", flush=True)
"""


@pytest.fixture
def observers(tmp_path):
    (tmp_path / "neighbour.py").write_text(f"PATH = {str(tmp_path / 'log')!r}")
    (path := tmp_path / "observers.py").write_text(OBSERVERS)
    return path


@pytest.mark.parametrize(
    ("name", "reason"),
    [("Raises", "no licence"), ("Exits", "no licence"), ("OpensDevice", "cannot open a device")],
)
def test_one_that_cannot_be_made_fails_a_program_that_ignores_statuses(
    run_hip, observers, name, reason
):
    result = run_hip(PROGRAM, options=[f"--observer={observers}:{name}"], check=False)
    assert result.returncode == 70
    assert reason in result.stderr and "Traceback" not in result.stderr


def test_a_file_left_open_in_a_c_program_is_written(run_hip, observers):
    run_hip(PROGRAM, options=[f"--observer={observers}:Logs"])
    assert "100" in observers.with_name("log").read_text().split()


def test_forked_workers_finish_their_observers(softwave_cli, observers):
    (script := observers.with_name("workers.py")).write_text("""if True:
        import multiprocessing, softwave
        for _ in range(2):
            worker = multiprocessing.get_context("fork").Process(
                target=lambda: softwave.Device().zeros(1)
            )
            worker.start()
            worker.join()
    """)
    result = softwave_cli("run", f"--observer={observers}:Signs", script)
    assert result.stdout.split() == ["finished"] * 2


def test_a_hook_that_could_never_run_is_refused_and_a_misspelt_one_is_named(capfd):
    class Yields(softwave.Observer):
        def allocated(self, device, allocation):
            yield

    class Misspells(softwave.Observer):
        def instrumnet(self, site): ...

        def probes(self):
            raise AssertionError("this is the user's own method")

    device = softwave.Device(backend="cpu")
    with pytest.raises(softwave.SetupError, match="cannot yield in the hook `allocated`"):
        device.observe(Yields()).__enter__()
    with device.observe(Misspells()):
        device.compile("__global__ void nothing() {}")["nothing"][1, 1]()
    assert "`instrumnet` of the observer Misspells is no hook: is it `instrument`?" in (
        capfd.readouterr().err
    )


def test_an_array_dropped_within_the_block_is_seen_to_be_freed():
    class Leaks(softwave.Observer):
        def __init__(self):
            self.sizes = []

        def allocated(self, device, allocation):
            self.sizes.append(allocation.size)

        def freed(self, device, allocation):
            self.sizes.remove(allocation.size)

    device = softwave.Device(backend="cpu", shared=False)
    with device.observe(Leaks()) as leaks:
        kept = device.empty(10)
        device.empty(20)
    assert leaks.sizes == [kept.nbytes]
