"""The host is a target: nothing outside `Host` knows the architecture."""

import re
import subprocess
import sys

import pytest

from softwave.backends.cpu.host import Host, find_host
from softwave.backends.cpu.host.x86 import HOSTS
from softwave.backends.cpu.interpreter import write_baseline
from softwave.backends.cpu.kernel import write_kernel
from softwave.backends.llvm.compiler import CompileRequest, compile_module
from softwave.errors import SetupError
from tests.backends.harness import GPU, lifted

X86 = {host.isa: host for host in HOSTS}
TIERS = pytest.mark.parametrize("write", [write_kernel, write_baseline])


class Arm(Host):
    """An architecture with weak memory ordering, for which nothing but its names is given."""

    isa, triple, cpu, vector_bits = "neon", "aarch64-unknown-linux-gnu", "generic", 128

    @classmethod
    def detect(cls, isa_limit):
        return cls()


def assembly(name, host, write=write_kernel):
    text = write(lifted(name), GPU, host).text
    request = CompileRequest(text, host.triple, host.cpu, 0, 2, as_assembly=True)
    return compile_module(request).decode()


@TIERS
@pytest.mark.parametrize("name", ["medley", "tiles", "sparse_rows"])
def test_another_architecture_is_one_subclass(name, write):
    code = assembly(name, Arm(), write)
    assert "run_group:" in code
    assert "x86" not in code


@TIERS
@pytest.mark.parametrize(("name", "barrier"), [("publish", "ish"), ("volatile_reads", "ishld")])
def test_fences_are_instructions_only_where_the_host_reorders(name, barrier, write):
    assert re.search(rf"\bdmb\s+{barrier}\b", assembly(name, Arm(), write))
    assert not re.search(r"\b(mfence|lock)\b", assembly(name, X86["avx2"], write))


def test_the_waves_of_a_workgroup_need_no_fence_between_them():
    assert "dmb" not in assembly("tiles", Arm())


@pytest.mark.parametrize(
    ("isa", "wanted", "unwanted"),
    [
        ("sse2", "xmm", "ymm"),
        ("avx2", r"vpermd|vpermps", "zmm"),
        ("avx512", r"vperm[it]2", "scatter"),
        ("avx512fp16", "scatter", None),
    ],
)
def test_each_instruction_set_gets_its_own_instructions(isa, wanted, unwanted):
    code = assembly("medley", X86[isa])
    assert re.search(wanted, code)
    assert not (unwanted and unwanted in code)


def test_a_limit_lowers_the_instruction_set_and_never_raises_it():
    own = HOSTS.index(find_host())
    assert [find_host(host.isa) for host in HOSTS] == [
        HOSTS[min(own, level)] for level in range(len(HOSTS))
    ]


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(SetupError, match="SOFTWAVE_HOST_ISA is 'mmx': choose from sse2, sse4"):
        find_host("mmx")


def test_long_basic_blocks_are_split_as_they_are_written():
    text = write_kernel(lifted("straight_line"), GPU, find_host()).text
    lengths = [block.count("\n") for block in re.split(r"(?m)^\w+:$", text)]
    assert sum(lengths) > 4000  # four operations for each of 1000 rounds
    assert max(lengths) < 1100


# It sets FTZ and DAZ in MXCSR, as linking with -ffast-math does, before any worker has started.
FLUSHING_PROGRAM = """
import ctypes, numpy, softwave
libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
libm.fegetenv(environment)
environment[7] |= 0x8040
libm.fesetenv(environment)
denormal = numpy.uint32([3]).view(numpy.float32)
device = softwave.Device(backend="cpu")
array = device.array(denormal)
device.compile("__global__ void twice(float *x) { *x += *x; }")["twice"][1, 1](array)
print(*(denormal + denormal).view(numpy.uint32), *array.numpy().view(numpy.uint32))
"""


def test_kernels_keep_denormals_in_a_program_that_flushes_them():
    printed = subprocess.check_output([sys.executable, "-c", FLUSHING_PROGRAM], text=True)
    assert printed.split() == ["0", "6"]
