from pathlib import Path

PROGRAM = Path(__file__).with_name("programs") / "virtual_memory.c"


def test_mappings_and_ipc(run_hip, backend):
    result = run_hip(PROGRAM, cflags="-lhsa-runtime64", backend=backend)
    assert (result.stdout, result.stderr) == ("", "")
