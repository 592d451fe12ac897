"""NVIDIA's assembler accepts what the NVIDIA back end writes, which needs no card."""

import importlib.util
import re
import subprocess
from pathlib import Path

import pytest

import softwave
from softwave.backends.cuda import accesses, translation
from softwave.backends.cuda.translation import Recipe, translate
from softwave.backends.tiers import Tier
from softwave.codeobject.bundle import find_code_objects
from softwave.lift.variant import variant_for
from tests.instructions.cases import captures
from tests.instructions.cases.plan import Plan
from tests.instructions.harness import runner
from tests.instructions.harness.target import TARGETS
from tests.kernels.harness import code_object, source_text
from tests.programs.generator import generate
from tests.programs.runner import compile_programs
from tests.programs.variants import THOROUGH, Variant

# Each file in a variant that its own tests build, so that it is compiled once.
SOURCES = {
    "atomics": "O3",
    "calls": "O3",
    "control": "O3-wave64",
    "floats": "O3",
    "lanes": "O3-wave64",
    "lds": "O3",
    "loops": "O3",
    "memory": "O3",
    "progress": "O3",
    "shortcuts": "O0",
    "threads": "O3-gfx942",
}
SAMPLED = ("calls", "shortcuts")  # their kernels are large
NARROW_SUMS = [each for each in TARGETS if str(each).startswith(("gfx1151-wave32", "gfx1201"))]
STACK_BYTES = 1024
MISCOMPILED = (  # by ptxas
    r"mov\.b\d+\s+\{|(neg|abs)\.s16|neg\.s(32|64)\s+%"
    r"|st\.\S+[bu](8|16)\s.*\], \{?%rd?\d"
)


def ptx_for(*recipe, tier=Tier.OPTIMISED):
    return translate(Recipe(*recipe), tier).ptx


@pytest.fixture(scope="module")
def ptxas():
    package = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.cuda_nvcc")
    if not package:
        pytest.skip("nvidia-cuda-nvcc-cu12 is not installed")
    return Path(*package.submodule_search_locations, "bin", "ptxas")


@pytest.mark.parametrize("name", SOURCES)
def test_kernels_assemble(ptxas, name, tmp_path):
    variant = Variant.named(SOURCES[name])
    (compiled,) = find_code_objects(code_object(variant, source_text(name)), variant.gpu)
    kernels = list(compiled.kernels.values())
    for number, kernel in enumerate(kernels[:: 3 if name in SAMPLED and not THOROUGH else 1]):
        # Kernels take turns at what else a translation depends on.
        block = ((64, 1, 1), (16, 8, 2), None)[number % 3]
        capability = ((9, 0), (7, 0), (9, 0), (8, 0))[number % 4]
        launch = variant_for(kernel, block, kernel.descriptor.kernarg_bytes)
        stack = STACK_BYTES * kernel.descriptor.dynamic_stack
        path = tmp_path / f"{number}.ptx"
        path.write_bytes(ptx_for(kernel, variant.gpu, launch, capability, stack))
        assert not re.search(MISCOMPILED, path.read_text())
        options = ["-arch=sm_{}{}".format(*capability), f"-O{3 * THOROUGH}"]
        command = [ptxas, *options, path, "-o", path.with_suffix(".cubin")]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, f"{kernel.display_name}: {result.stderr}"


@pytest.mark.parametrize("name", ["atomics", "calls", "lanes"])
def test_an_interpreter_assembles(ptxas, name, tmp_path):
    variant = Variant.named(SOURCES[name])
    (compiled,) = find_code_objects(code_object(variant, source_text(name)), variant.gpu)
    kernel = next(iter(compiled.kernels.values()))
    launch = variant_for(kernel, None, kernel.descriptor.kernarg_bytes)
    path = tmp_path / "interpreter.ptx"
    path.write_bytes(ptx_for(kernel, variant.gpu, launch, (7, 0), STACK_BYTES, tier=Tier.BASELINE))
    subprocess.run([ptxas, "-arch=sm_70", "-O0", path, "-o", tmp_path / "cubin"], check=True)
    assert "bytecode" in path.read_text()


def test_a_scaling_whose_first_steps_are_by_one_assembles(ptxas, tmp_path):
    variant = Variant.named("O3")
    source = "__global__ void k(float *a, double *b) { *a = expm1f(*a), *b = expm1(*b); }"
    (compiled,) = find_code_objects(code_object(variant, source), variant.gpu)
    (kernel,) = compiled.kernels.values()
    path = tmp_path / "scaling.ptx"
    path.write_bytes(ptx_for(kernel, variant.gpu, variant_for(kernel, (64, 1, 1), 16), (9, 0)))
    subprocess.run([ptxas, "-arch=sm_90", path, "-o", path.with_suffix(".cubin")], check=True)


def test_a_product_of_doubles_on_matrix_cores_assembles(ptxas, tmp_path):
    variant = Variant.named("O3-gfx90a")
    source = """
        typedef double quad __attribute__((ext_vector_type(4)));
        __global__ void product(quad *d, const double *a) {
          const int i = threadIdx.x;
          d[i] = __builtin_amdgcn_mfma_f64_16x16x4f64(a[i], a[i + 64], d[i], 0, 0, 0);
        }"""
    (compiled,) = find_code_objects(code_object(variant, source), variant.gpu)
    (kernel,) = compiled.kernels.values()
    path = tmp_path / "product.ptx"
    path.write_bytes(ptx_for(kernel, variant.gpu, variant_for(kernel, (64, 1, 1), 16), (9, 0)))
    subprocess.run([ptxas, "-arch=sm_90", path, "-o", path.with_suffix(".cubin")], check=True)
    assert "fma.rn.f64" in path.read_text()


@pytest.mark.parametrize("target", NARROW_SUMS, ids=str)
def test_sums_that_round_as_on_the_card_assemble(ptxas, target, tmp_path):
    cases = [case for case in captures.products(Plan(target)) if not case.approximate]
    for number, batch in enumerate(runner.kernels(target, cases)):
        (compiled,) = find_code_objects(runner.code_object(batch), target.gpu)
        (kernel,) = compiled.kernels.values()
        launch = variant_for(kernel, (target.wave_size, 1, 1), 8)
        path = tmp_path / f"{number}.ptx"
        path.write_bytes(ptx_for(kernel, target.gpu, launch, (9, 0)))
        assert not re.search(MISCOMPILED, path.read_text())
        options = ["-arch=sm_90", "-O0", "-o", path.with_suffix(".cubin")]
        subprocess.run([ptxas, *options, path], check=True)


def test_a_debug_build_too_large_to_optimise_assembles(ptxas, tmp_path, monkeypatch):
    """Its stores are calls that return nothing, and no optimiser tidies those."""
    program, device = generate(902), softwave.Device(backend="cpu")
    module = compile_programs(device, [program], ["-O0", "-mwavefrontsize64"])
    kernel = module[program.name]._function.kernel
    launch = variant_for(kernel, None, kernel.descriptor.kernarg_bytes)
    path = tmp_path / "debug.ptx"
    # The passes leave this one too little on its stack to count as such.
    monkeypatch.setattr(accesses, "is_debug_build", lambda nodes: True)
    monkeypatch.setattr(accesses, "_MOST_INLINED_CHECKS", 0)
    monkeypatch.setattr(translation, "_MOST_OPTIMISED_LINES", 0)
    recipe = Recipe(kernel, Variant("O0").gpu, launch, (9, 0), STACK_BYTES)
    path.write_bytes(translation._optimised(recipe).ptx)
    assert "called_access_store" in path.read_text()
    subprocess.run([ptxas, "-arch=sm_90", "-O0", path, "-o", tmp_path / "debug.cubin"], check=True)
