"""The pass manager's switches, and that no pass goes untested."""

import importlib
from pathlib import Path

import pytest

import softwave
from softwave.ir.ops import Op
from softwave.ir.passes.manager import PASSES, Pass, ir_pass
from softwave.ir.passes.pipeline import optimise
from softwave.ir.verifier import InvalidIr
from tests.ir.marks import FIRING, SPARING
from tests.ir.text import assert_becomes, parse


def import_those_that_mention(word: str, package: Path) -> None:
    for path in package.rglob("*.py"):
        if word in path.read_text():
            importlib.import_module(
                ".".join(path.relative_to(package.parent).with_suffix("").parts)
            )


def test_every_pass_has_a_test_that_it_fires_and_one_that_it_holds_back():
    import_those_that_mention("@ir_pass(", Path(softwave.__file__).parent)
    import_those_that_mention("tests.ir.marks", Path(__file__).parent.parent)
    assert PASSES.keys() - FIRING == set()
    assert PASSES.keys() - SPARING == set()


def test_two_passes_cannot_share_a_name():
    with pytest.raises(ValueError, match="two passes are named simplify"):
        ir_pass("simplify")(lambda function: None)


def test_the_edits_of_a_pass_are_carried_through():
    def replace_product(function):
        [product] = (node for node in function.nodes() if node.op is Op.MUL)
        function.edit(product, Op.COPY, product.lhs)

    assert_becomes(Pass("edit", replace_product), "use((x * n) - x)", "use(i32(0))")


def _drop_first_node(function):
    del function.blocks[0].nodes[0]


def test_the_verifier_names_the_pass_that_broke_a_function(monkeypatch):
    monkeypatch.setenv("SOFTWAVE_VERIFY_IR", "1")
    with pytest.raises(InvalidIr, match=r"test, after careless: .* is not listed before it"):
        Pass("careless", _drop_first_node)(parse("use(n)"))


@pytest.mark.parametrize(
    ("switch", "headings"),
    [
        ("", []),
        ("uniformity", ["uniformity"]),
        ("known-bits,fuse-halves", ["fuse-halves", "fuse-halves", "known-bits"]),
    ],
)
def test_the_named_passes_are_dumped(switch, headings, monkeypatch, capsys):
    monkeypatch.setenv("SOFTWAVE_DUMP_IR", switch)
    optimise(parse("use(n)"))
    lines = capsys.readouterr().err.splitlines()
    assert [line.removeprefix("; after ") for line in lines if line.startswith(";")] == headings


def test_a_dump_shows_blocks_types_uniformity_and_attributes(monkeypatch, capsys):
    monkeypatch.setenv("SOFTWAVE_DUMP_IR", "all")
    Pass("idle", lambda function: None)(parse("store.lds(lane(), true, 7)\ndone:"))
    assert capsys.readouterr().err.strip().splitlines() == [
        "; after idle",
        "function test, wave32",
        "block 0 at 0x0:",
        "  %1 = lane varying i32 ; bits 0x1f",
        "  %2 = const i1 [0x1]",
        "  %3 = const i32 [0x7]",
        "  %4 = store void %1, %2, %3 [lds, 4 bytes, at 0x0]",
        "  jump to 1",
        "block 1 at 0x0, from 0:",
        "  end",
    ]
