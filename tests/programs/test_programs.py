"""A slice of the random programs. sweep.py runs thousands."""

import pytest

from tests.programs.generator import FIRST_SEEDS, generate
from tests.programs.runner import compile_programs, difference, host_outputs
from tests.programs.variants import THOROUGH, Variant

VARIANTS = """
    O0 O1 O2 O3 O3-wave64 O3-cumode O1-avx2 O2-avx2 O3-avx2 O0-wave64-avx2 O3-sse2
    O3-gfx1030 O3-gfx1100 O3-gfx1201 O3-gfx90a O3-gfx942 O0-gfx1201 O0-gfx90a
    O3-baseline O1-wave64-baseline O3-osr
"""
*OTHER_KINDS, ROWS = FIRST_SEEDS  # those with rows are slow to translate, and have their own test
SEEDS = [first + n for first in FIRST_SEEDS for n in range(12)] if THOROUGH else [1, *OTHER_KINDS]


@pytest.fixture(scope="module")
def device(variant, backend):
    return variant.device(backend)


@pytest.fixture(params=SEEDS)
def built(request, variant, device):
    """Each variant has programs of its own, so that together they cover more."""
    names = VARIANTS.split()
    # A build that is listed only with a host's choices keeps that entry's programs.
    names += [str(Variant.named(name).build) for name in names]
    first = 100 * (names.index(str(variant)) % (len(names) // 2)) if str(variant) in names else 0
    program = generate(first + request.param)
    module = compile_programs(device, [program], variant.flags)
    return module, program, host_outputs([program])[program.name]


def test_program_matches_the_host(variant, device, built):
    module, program, expected = built
    with variant.launching():
        wrong = difference(device, module, program, expected)
    assert not wrong, f"{program.name}: {wrong}"


@pytest.mark.parametrize(
    ("seed", "name"), [(0, "O3"), (2, "O3-gfx942"), (3, "O3-avx2"), (8, "O3"), (10, "O3-gfx942")]
)
def test_a_program_with_rows_matches_the_host(seed, name, backend):
    program, variant = generate(ROWS + seed), Variant.named(name)
    device = variant.device(backend)
    module = compile_programs(device, [program], variant.flags)
    assert not difference(device, module, program, host_outputs([program])[program.name])


@pytest.mark.parametrize(("seed", "name"), [(54, "O0"), (1513, "O3")])
def test_a_program_that_plain_clang_miscompiles(seed, name, backend):
    program, variant = (
        generate(seed),
        Variant.named(f"{name}-baseline" if backend == "cpu" else name),
    )
    device = variant.device(backend)
    module = compile_programs(device, [program], variant.flags)
    assert not difference(device, module, program, host_outputs([program])[program.name])


@pytest.mark.parametrize(
    ("seed", "name"), [(1_000_153, "O3"), (2_000_016, "O3-gfx942")], ids=["mask", "vpternlog"]
)
def test_a_program_that_llvm_miscompiles_for_avx512(seed, name):
    program, variant = generate(seed), Variant.named(name)
    device = variant.device("cpu")
    module = compile_programs(device, [program], variant.flags)
    assert not difference(device, module, program, host_outputs([program])[program.name])
