"""Triton finds the simulated GPU under `softwave run`, with no change to the script."""

import sys
from importlib.util import find_spec

import pytest

import softwave

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")

THROUGH_A_TABLE = """
import torch, triton, triton.language as tl

@triton.jit
def double(table):
    pointer = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(pointer, 2 * tl.load(pointer))

tensors = [torch.tensor(1.0), torch.tensor(3.0)]
double[2,](torch.tensor([each.data_ptr() for each in tensors]))
print([each.item() for each in tensors])
"""


@needs_triton
def test_unmodified_script(softwave_cli, pytestconfig, backend):
    pytest.importorskip("torch")
    script = pytestconfig.rootpath / "examples/triton_softmax.py"
    result = softwave_cli("run", "--gpu=mi300x", f"--backend={backend}", script)
    assert result.stdout == "softmax on gfx942 matches PyTorch\n"


@needs_triton
def test_python_started_by_another_command(softwave_cli):
    script = "import triton; print(triton.runtime.driver.active.get_current_target())"
    result = softwave_cli("run", "--gpu=gfx90a", "env", sys.executable, "-c", script)
    assert result.stdout == "GPUTarget(backend='hip', arch='gfx90a', warp_size=64)\n"


@needs_triton
def test_xnack_reaches_tensors_through_their_addresses(softwave_cli, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "table.py").write_text(THROUGH_A_TABLE)
    result = softwave_cli("run", "table.py", cwd=tmp_path, env={"HSA_XNACK": "1"})
    assert result.stdout == "[2.0, 6.0]\n"


def test_a_project_s_own_sitecustomize_and_triton_are_left_alone(softwave_cli, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('customised')")
    (tmp_path / "triton.py").write_text("print('a moon')")
    (tmp_path / "script.py").write_text("import sys, triton; print('softwave' in sys.modules)")
    (tmp_path / "run.sh").write_text('PYTHONPATH="$PYTHONPATH:$PWD" exec "$1" script.py')
    result = softwave_cli("run", "sh", "run.sh", sys.executable, cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("customised\na moon\nFalse\n", "")


def test_missing_triton_names_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(softwave.SetupError, match=r"pip install 'softwave\[triton\]'"):
        softwave.use_triton()


@needs_triton
@pytest.mark.parametrize(
    ("version", "message"),
    [("3.4.0", "too old"), ("3.10.0+git1", "no longer compiles for gfx1030")],
)
def test_unsuitable_release_of_triton(monkeypatch, version, message):
    import triton

    monkeypatch.setattr(triton, "__version__", version)
    with pytest.raises(softwave.SetupError, match=message):
        softwave.use_triton("gfx1030")
        triton.runtime.driver.active.get_current_target()
