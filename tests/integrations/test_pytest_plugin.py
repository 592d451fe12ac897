"""The plugin, in a project of its own."""

import os
import re
import subprocess
import sys
from textwrap import dedent

import pytest

REPORT_GPU = """
    def test_gpu(softwave_device, softwave_gpu):
        print(f"<{softwave_gpu}: {softwave_device.product}>")
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run(tests, *options, **variables):
        (tmp_path / "test_it.py").write_text(dedent(tests))
        plugin = "softwave.integrations.pytest_plugin"
        result = subprocess.run(
            [sys.executable, "-m", "pytest", "-sq", "-p", plugin, *options],
            cwd=tmp_path,
            env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables},
            capture_output=True,
            text=True,
            check=False,
        )
        return result.stdout + result.stderr

    return run


def reported(output):
    return dict(re.findall("<(.*?): (.*?)>", output))


def test_default_comes_from_the_environment(run_pytest):
    output = run_pytest(REPORT_GPU, SOFTWAVE_GPU="gfx942")
    assert reported(output) == {"gfx942": "Instinct MI300X"}


def test_each_gpu_runs_once(run_pytest, tmp_path):
    variant = tmp_path / "my card.toml"
    variant.write_text('base = "gfx1151"\nname = "Radeon 8050S"\ncompute_units = 32\n')
    options = ["--softwave-gpu=mi210, MI250X,all", "--softwave-gpu", "my card.toml"]
    products = reported(run_pytest(REPORT_GPU, *options))
    others = ["gfx1151", "gfx1100", "gfx1030", "gfx1201", "gfx942"]
    assert list(products) == ["mi210", "MI250X", *others, str(variant)]
    assert (products["MI250X"], products[str(variant)]) == ("Instinct MI250X", "Radeon 8050S")


def test_a_test_may_choose_its_gpus(run_pytest):
    mark = """
    import pytest
    @pytest.mark.parametrize("softwave_gpu", ["gfx1030", "mi210"])"""
    assert list(reported(run_pytest(mark + REPORT_GPU))) == ["gfx1030", "mi210"]


def test_wrong_name_ends_the_run(run_pytest):
    output = run_pytest(REPORT_GPU, "--softwave-gpu=gfx999")
    assert re.match("ERROR: --softwave-gpu: .*gfx999", output)


def test_fault_fails_its_own_test_and_not_the_next(run_pytest):
    output = run_pytest("""
        import pytest

        @pytest.fixture(scope="module")
        def store(softwave_device):
            return softwave_device.compile("__global__ void store(int* p) { *p = 1; }")["store"]

        def test_wild(store):
            store[1, 1](None)

        def test_sound(store, softwave_device):
            out = softwave_device.zeros(1, "int32")
            store[1, 1](out)
            assert out.numpy()[0] == 1
    """)
    assert "FAILED test_it.py::test_wild[gfx1151] - softwave.errors.MemoryFault" in output
    assert "1 failed, 1 passed" in output
