"""HIP, the Python API, PyTorch and Triton in one process. A platform lasts as long as that does."""

import json
import os
import re
from pathlib import Path
from textwrap import dedent

import pytest

PROGRAMS = Path(__file__).with_name("programs")
CASES = re.findall(r"^def case_(\w+)", (PROGRAMS / "cases.py").read_text(), re.MULTILINE)
VARIABLES = {
    "PYTHONPATH": str(PROGRAMS),
    "TRITON_CACHE_DIR": os.path.join(os.environ["SOFTWAVE_CACHE_DIR"], "triton"),
}

pytest.importorskip("torch")


@pytest.fixture
def script(softwave_cli, tmp_path):
    """Runs Python text, after `from users import *`, under a command with its options."""

    def run(text, *command, **keywords):
        path = tmp_path / "script.py"
        path.write_text(f"from users import *\n{dedent(text)}")
        variables = VARIABLES | keywords.pop("env", {})
        return softwave_cli(*command or ["run"], path, cwd=tmp_path, env=variables, **keywords)

    return run


@pytest.fixture(scope="module")
def outcomes(softwave_cli, backend):
    result = softwave_cli("run", f"--backend={backend}", PROGRAMS / "cases.py", env=VARIABLES)
    assert "inside softwave" not in result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", CASES)
def test_case(outcomes, name):
    if name.startswith("hip_python"):
        pytest.importorskip("hip")
    outcome = outcomes[f"case_{name}"]
    assert outcome == "passed", outcome


@pytest.mark.parametrize("order", ["torch, hip, python", "python, torch, hip"])
def test_any_user_may_come_first(script, backend, order):
    script(f"exchange([{order}])", "run", f"--backend={backend}", "--gpu=gfx90a")


def test_the_manual_s_example_runs(script, pytestconfig):
    manual = (pytestconfig.rootpath / "docs/python.md").read_text()
    first, *others = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (shared,) = (block for block in others if "torch" in block)
    script(first + shared)


def test_hip_follows_the_device_that_pytorch_was_given(script, backend):
    script(f"""
        python = Python(gpu="gfx90a", backend={backend!r})
        softwave.use_torch(python.device)
        exchange([hip, python, Torch(python)])
    """)


def test_python_sees_the_devices_that_hip_does(script, backend):
    text = """
        import pytest
        assert softwave.device_count() == 2
        with pytest.raises(softwave.SetupError, match="there is no device 2"):
            softwave.Device(index=2)
        second = Python(index=1)
        array = second.make()
        assert hip.attributes(array.address) == (MEMORY_TYPE_DEVICE, 1)
        with pytest.raises(softwave.LaunchError, match="another Device"):
            python.add(array, 1.0)
        hip.call("hipSetDevice", 1)
        hip.add(array, 1.0)
        second.add(array, 1.0)
        expect(array.numpy(), 2)
    """
    script(text, "run", f"--backend={backend}", "--devices=3", env={"HIP_VISIBLE_DEVICES": "2,0"})


def test_a_reset_leaves_the_context_inactive_though_its_null_stream_stays(script):
    script("""
        def is_active():
            hip.call("hipDevicePrimaryCtxGetState", 0, 0, byref(active := c_int()))
            return active.value

        hip.call("hipEventRecord", hip.new("hipEventCreate"), 0)
        assert is_active()
        hip.call("hipDeviceReset")
        assert not is_active()
    """)


def test_python_and_its_observers_see_the_calls_that_c_replays(script, backend):
    text = """
        class Counter(softwave.Observer):
            launches = 0

            def completed(self, launch, nanoseconds):
                self.launches += 1

        array = python.make()
        stream = hip.new("hipStreamCreate")
        for count in (5, 10):
            for _ in range(5):
                hip.add(array, 1.0, stream)
            expect(array.numpy(), count)
        hip.add(array, 1.0, stream)
        with python.device.observe(Counter()) as counter:
            hip.add(array, 1.0, stream)
        assert counter.launches == 1
    """
    script(text, "run", f"--backend={backend}")


def test_a_fault_reaches_whoever_waits(script):
    result = script("""
        import pytest
        array = python.make()
        hip.add(0, 1.0)
        with pytest.raises(softwave.MemoryFault):
            python.synchronize()
        hip.add(array, 1.0)
        expect(hip.read(array), 1)
        python.add(None, 1.0)
        assert hip.status("hipDeviceSynchronize") == ILLEGAL_ADDRESS
        with pytest.raises(softwave.MemoryFault):
            python.synchronize()
        python.add(array, 1.0)
        python.synchronize()
        assert hip.status("hipDeviceReset") == ILLEGAL_ADDRESS
    """)
    assert result.stderr.count("memory access fault") == 1  # the one that HIP returned


def test_a_blocking_launch_from_python_raises_its_own_fault(script):
    text = """
        import pytest
        with pytest.raises(softwave.MemoryFault):
            python.add(None, 1.0)
    """
    script(text, "run", env={"HIP_LAUNCH_BLOCKING": "1"})


def test_the_exit_waits_for_every_user_and_for_late_handlers(script, backend):
    text = """
        import atexit
        atexit.register(lambda: hip.launch("greet", 1, c_void_p(array.address)))
        array = python.make()
        hip.add(array, 2.0)
        python.module["greet"][1, 1](array)
    """
    assert script(text, "run", f"--backend={backend}").stdout == "first is 2\n" * 2


def test_a_fault_that_nobody_saw_is_reported_once(script):
    result = script("python.make(); hip.add(0, 1.0)", check=False)
    assert (result.returncode, result.stderr.count("memory access fault")) == (70, 1)


def test_a_forked_child_opens_a_platform_of_its_own(script):
    result = script("""
        import os
        python.make()
        if os.fork():
            print(os.wait()[1])
        else:
            hip.add(array := Python().make(), 1.0)
            expect(array.numpy(), 1)
    """)
    assert result.stdout == "0\n"


def test_the_sanitizer_sees_one_device(script, tmp_path):
    text = """
        exchange([hip, python, torch])
        hip.launch("add", N + 1, c_void_p((tensor := torch.make()).data_ptr()), c_float(1))
        hip.synchronize()
        stream = hip.new("hipStreamCreateWithFlags", STREAM_NON_BLOCKING)
        array = python.make()
        hip.add(array, 1.0, stream)
        python.add(array, 1.0)
        python.synchronize()
    """
    script(text, "check", "--json", "findings.json", check=False)
    findings = json.loads((tmp_path / "findings.json").read_text())["findings"]
    assert {finding["kind"] for finding in findings} == {"out-of-bounds", "global-race"}


def test_the_profiler_sees_one_device(script, tmp_path):
    script("exchange([hip, python, torch])", "profile", "-o", "report")
    dispatches = json.loads((tmp_path / "report/run.json").read_text())["dispatches"]
    assert len(dispatches) == 3 * 3
    assert len({(each["device"], each["stream"]) for each in dispatches}) == 1
