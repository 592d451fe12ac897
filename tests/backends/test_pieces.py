"""A huge kernel is compiled in pieces, wherever the cuts fall."""

import pytest
from numpy.testing import assert_array_equal

from softwave.backends import apart
from softwave.backends.cpu import pieces, translation
from softwave.backends.cpu.host import find_host
from softwave.backends.cpu.kernel import write_kernel
from softwave.backends.llvm import compiler
from softwave.errors import SetupError
from tests.backends import test_osr as cases
from tests.backends.harness import GPU, lifted


@pytest.fixture
def small_pieces(tmp_path, monkeypatch):
    """Returns what runs a kernel of osr.hip, in a cache that nothing else sees."""
    codes = {target: cases.code_for(target) for target in ("gfx1151", "gfx942")}
    monkeypatch.setenv("SOFTWAVE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("SOFTWAVE_HOST_TIER", "optimised")
    monkeypatch.setattr(pieces, "_PIECE_WEIGHT", 24)
    monkeypatch.setattr(apart, "_is_apart", True)

    def run(reference, threads, target="gfx1151"):
        out = cases.launched(codes[target], target, reference.__name__, threads)
        assert_array_equal(out, reference(threads))
        assert len(list(tmp_path.glob("cpu-pieces/*.sum"))) > 3

    return run


@pytest.mark.parametrize("target", ["gfx1151", "gfx942"])
@pytest.mark.parametrize(
    "case", [(cases.nest, 80), (cases.turns, 256), (cases.relay, 192), (cases.recursive, 64)]
)
def test_cuts_may_cross_loops_barriers_and_calls(small_pieces, case, target):
    small_pieces(*case, target)


def test_an_interrupted_translation_goes_on_where_it_was(small_pieces, monkeypatch):
    compile_module, compiled = compiler.compile_module, []

    def interrupted_once(request):
        compiled.append(request)
        if len(compiled) == 3:
            raise SetupError("the program has ended")
        return compile_module(request)

    monkeypatch.setattr(compiler, "compile_module", interrupted_once)
    with pytest.raises(SetupError):
        small_pieces(cases.turns, 256)
    monkeypatch.delattr(translation, "_write")
    small_pieces(cases.turns, 256)
    assert len(compiled) == len(set(compiled)) + 1


def test_a_kernel_of_ordinary_size_is_left_whole():
    assert not write_kernel(lifted("tiles"), GPU, find_host()).pieces
