"""AMD's own libraries, as Debian ships them, against references that owe them nothing.

scripts/fetch_amd_libraries unpacks rocRAND and rocSPARSE, and CI runs that. Where
SOFTWAVE_TEST_ROCM_PREFIX names their folder, as it does there, a missing library fails its tests
and does not skip them. rocPRIM comes from `softwave install headers`.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from tests.targets.generators import philox, xorwow

pytestmark = pytest.mark.compiler

BUILT_FOR = ["gfx1030", "gfx90a"]  # of the targets in Debian 12's binaries
NAMED_PREFIX = os.environ.get("SOFTWAVE_TEST_ROCM_PREFIX")
PREFIX = Path(NAMED_PREFIX or Path(__file__).parents[2] / "build/rocm/usr").absolute()
LIBRARIES = PREFIX / "lib" / f"{os.uname().machine}-linux-gnu"
XORWOW_STREAMS = 512 * 256


@pytest.fixture
def run(run_hip, target, backend, tmp_path):
    """Runs a program on the arrays given by name. Returns a reader of what it wrote."""

    def run(program, flags, *arguments, env=None, **arrays):
        for name, array in arrays.items():
            array.tofile(tmp_path / name)
        source = Path(__file__).with_name("libraries") / program
        words = map(str, (tmp_path, *arguments))
        run_hip(source, *words, backend=backend, cflags=flags, options=["--gpu", target], env=env)
        return lambda name, kind: np.fromfile(tmp_path / name, kind)

    return run


def linking(library):
    """Returns flags with which only the program's RUNPATH leads to AMD's library."""
    if not (PREFIX / "include" / library).is_dir():
        give_up = pytest.fail if NAMED_PREFIX else pytest.skip
        give_up(f"{PREFIX} lacks {library}: run scripts/fetch_amd_libraries")
    return f"-idirafter {PREFIX}/include -L{LIBRARIES} -Wl,-rpath,{LIBRARIES} -l{library}"


@pytest.mark.parametrize("target", BUILT_FOR)
def test_rocrand(run):
    seed, steps = 0x1234_5678_9ABC_DEF0, 3
    read = run("random.hip", linking("rocrand"), seed, steps * XORWOW_STREAMS)
    # The known answer for a zero key and counter, from the Random123 library.
    assert philox(0, 1).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    np.testing.assert_array_equal(
        read("philox", np.uint32), philox(seed, steps * XORWOW_STREAMS // 4)
    )
    expected = xorwow(seed, XORWOW_STREAMS, steps).ravel()
    np.testing.assert_array_equal(read("xorwow", np.uint32), expected)


@pytest.mark.parametrize("target", BUILT_FOR)
def test_rocsparse(run):
    rng = np.random.default_rng(0)
    # Rows of every length, from empty to more than one workgroup's share.
    density = rng.choice([0, 0.001, 0.02, 0.9], (1000, 1), p=[0.1, 0.5, 0.39, 0.01])
    matrix = sparse.csr_array(rng.normal(size=(1000, 6000)) * (rng.random((1000, 6000)) < density))
    x, y = rng.normal(size=6000), rng.normal(size=1000)
    parts = {"starts": np.int32(matrix.indptr), "columns": np.int32(matrix.indices)}
    read = run("sparse.hip", linking("rocsparse"), values=matrix.data, x=x, y=y, **parts)
    for name in ("general", "adaptive"):
        np.testing.assert_allclose(read(name, np.float64), 2 * (matrix @ x) - y / 2, atol=1e-11)


@pytest.mark.parametrize("target", [*BUILT_FOR, "gfx1151"])
@pytest.mark.parametrize("count", [5000, 1_500_000])
def test_rocprim(run, amd_headers, count):
    numbers = np.random.default_rng(0).integers(0, 2**32, count, np.uint32)
    env = {"SOFTWAVE_DATA_DIR": str(amd_headers)}
    read = run("primitives.hip", "", env=env, **{"in": numbers})
    np.testing.assert_array_equal(read("sorted", np.uint32), np.sort(numbers))
    np.testing.assert_array_equal(read("scanned", np.uint32), numbers.cumsum(dtype=np.uint32))
    assert read("reduced", np.uint32) == numbers.sum(dtype=np.uint32)
