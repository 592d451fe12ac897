"""The API within a process's life: import, signals, forks and exit."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent

PRELUDE = f"""
import os, signal, sys, pathlib, numpy, softwave
device = softwave.Device("gfx1151", backend="cpu")
module = device.compile(pathlib.Path({str(Path(__file__).with_name("kernels.hip"))!r}))
"""


def run(script, prelude=PRELUDE):
    command = [sys.executable, "-W", "ignore", "-c", prelude + dedent(script)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


def test_import_loads_nothing_heavy():
    script = "import sys, softwave; print({'numpy', 'llvmlite', 'triton'} & set(sys.modules))"
    assert run(script, prelude="").stdout == "set()\n"


def test_ctrl_c_stops_an_endless_kernel():
    result = run("""
        flag = device.zeros(1, "i4")
        module["wait_for"][1, 1](flag)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            device.synchronize()
        except KeyboardInterrupt:
            print(flag.numpy())
    """)
    assert (result.stdout, result.returncode) == ("[0]\n", 0)


def test_exit_waits_for_output_and_reports_a_fault():
    result = run("""
        module["greet"][1, 1](5)
        module["scale"][1, 1](None, 2, 1)
    """)
    assert (result.stdout, result.returncode) == ("hello 5\n", 70)
    assert result.stderr.startswith("softwave: memory access fault: kernel scale")


def test_a_first_launch_works_on_a_thread_with_a_small_stack(tmp_path):
    result = run(f"""
        import os, threading
        os.environ["SOFTWAVE_CACHE_DIR"] = {str(tmp_path)!r}
        threading.stack_size(32 << 10)
        threading.Thread(target=lambda: module["greet"][1, 1](5)).start()
    """)
    assert (result.stdout, result.returncode) == ("hello 5\n", 0)


def test_uncaught_exception_does_not_wait_for_an_endless_kernel():
    result = run("""
        module["wait_for"][1, 1](device.zeros(1, "i4"))
        raise ValueError("the script's own")
    """)
    assert result.returncode == 1
    assert result.stderr.endswith("ValueError: the script's own\n")


def test_forked_child_needs_a_device_of_its_own():
    result = run("""
        array = device.array([1])
        if os.fork():
            print(os.wait()[1], array.numpy())
        else:
            try:
                array.numpy()
            except softwave.SetupError as error:
                print("spawn" in str(error), softwave.Device().array([2]).numpy())
    """)
    assert (result.stdout, result.stderr) == ("True [2]\n0 [1]\n", "")
