"""Triton's barriers wait for no global store, and its warps meet at different ones on purpose."""

import json

from tests.check.test_python import python

SCRIPT = """\
import json, softwave, triton, triton.language as tl

@triton.jit
def reverse(x, out, rounds, SYNCHRONISES: tl.constexpr):
    at = tl.arange(0, 256)
    for round in range(rounds):
        tl.store(x + round * 256 + at, at)
        if SYNCHRONISES:
            tl.debug_barrier()
        total = tl.sum(tl.load(out + at))
        tl.store(out + 256 + at, total + tl.load(x + round * 256 + 255 - at))

@triton.jit
def product(a, b, out, depth):
    m, n, k = tl.arange(0, 256)[:, None], tl.arange(0, 128)[None, :], tl.arange(0, 64)
    sums = tl.zeros((256, 128), tl.float32)
    for at in range(0, depth, 64):
        sums += tl.dot(tl.load(a + m * depth + k + at), tl.load(b + (k[:, None] + at) * 128 + n))
    tl.store(out + m * 128 + n, sums)

def report():
    print(json.dumps([(each.kind, each.sites[0].line) for each in device.findings()]))

softwave.use_triton(device := softwave.Device("gfx1151", check=True))
for synchronises in (True, False):
    reverse[(1,)](device.zeros(768, "int32"), device.zeros(512, "int32"), 3, synchronises)
    report()
softwave.use_triton(device := softwave.Device("gfx942", check=True))
factors = [device.zeros(1 << 16, "float16") for _ in range(2)]
product[(1,)](*factors, device.zeros(1 << 15, "float32"), 256, num_warps=8, num_stages=2)
report()
"""


def test_only_accesses_that_rely_on_a_barrier_are_reported(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    result = python(tmp_path, "script.py")
    assert result.returncode == 0, result.stderr
    clean, faulty, staggered = map(json.loads, result.stdout.splitlines())
    assert (clean, faulty) == ([], [["missing-wait", 11]])
    # Triton 3.8's ping-pong schedule lacks a wait, which later releases have.
    assert staggered in ([], [["missing-wait", 18]])
