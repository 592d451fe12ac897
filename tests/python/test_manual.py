import re


def test_the_manual_s_examples_run(pytestconfig, device):
    manual = (pytestconfig.rootpath / "docs/python.md").read_text()
    names = {}
    blocks = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    exec("".join(block for block in blocks if "torch" not in block), names)  # see tests/platform
    assert names["y"].numpy().tolist() == list(range(1000))
    names["test_wave_size"](device)
