import numpy as np
import pytest
from numpy.testing import assert_array_equal

from softwave import KernelFault
from softwave.codeobject.bundle import find_code_objects
from softwave.ir.attributes import Space
from softwave.ir.graph import Exit
from softwave.ir.ops import ACCESSES, Op
from softwave.lift.control import find_code
from softwave.lift.lifter import lift
from softwave.lift.variant import variant_for
from tests.kernels.harness import Kernels, random_integers, source_text

VARIANTS = "O3 O3-gfx90a-baseline"
COUNT = 150


def kernel_named(kernels, name):
    (code_object,) = find_code_objects(kernels.code_object, kernels.gpu)
    return next(kernel for mangled, kernel in code_object.kernels.items() if name in mangled)


def lifted(kernels, name):
    kernel = kernel_named(kernels, name)
    return lift(kernel, kernels.gpu, variant_for(kernel, None, kernel.descriptor.kernarg_bytes))


@pytest.fixture
def world(kernels):
    world = kernels.device.zeros(16, np.uint64)
    kernels.run("make_world", 1, 1, world)
    return world


def test_callees_that_are_shared_return_to_their_own_callers(kernels):
    def tower(level, x):
        if not level:
            return x * 5 + 1
        first = tower(level - 1, x + level)
        second = tower(level - 1, np.where(first & 8, first, x))
        return np.where(first & 8, second * 3, second + 7) ^ x

    xs = random_integers(COUNT)
    expected = tower(7, xs) + tower(7, np.arange(COUNT, dtype=np.uint32))
    assert_array_equal(kernels.map("towers", np.uint32, xs), expected)
    assert any(block.exit is Exit.SWITCH for block in lifted(kernels, "towers").blocks)


def test_registers_pass_through_memory_where_phis_would_be_too_many(kernels):
    data = random_integers(96)
    kept = [data + k for k in range(64)]
    for step in range(192):
        x = kept[(step - 1) % 64]
        for k in range(60):
            x = (x ^ x >> 7) * 3 + k
        kept[step % 64] = kept[step % 64] + x[::-1]
    kernels.run("many_sites", 1, 96, data)
    assert_array_equal(data, kept[63])
    assert any(node.op is Op.GET for node in lifted(kernels, "many_sites").nodes())


def test_references_to_each_address_space(kernels):
    def expected(x):
        pair, places = [1, 2], [0, 0]
        for k in range(x % 5):
            pair[not x & 8] += k + 1
            places[bool(x & 16)] += pair[0]
        return places[0] + places[1] * 100 + pair[1] * 10000

    xs = random_integers(COUNT, np.int32, 1000)
    assert kernels.map("references", np.int32, xs).tolist() == [*map(expected, xs.tolist())]


def test_a_local_whose_address_comes_back_from_memory(kernels):
    out, pointers = np.zeros(COUNT, np.int32), kernels.device.zeros(COUNT, np.uint64)
    kernels.run("escapes", 2, 96, out, COUNT, pointers, pointers)
    assert_array_equal(out, np.arange(COUNT) + 5)


@pytest.mark.parametrize("choices", [[0], [1, 4], [4], [0, 1], [2], [0, 1, 2, 4]])
def test_a_flat_pointer_to_one_variable_or_to_several(kernels, choices):
    def expected(i, way):
        records = [[i, 1, 2, 4], [i, 5, 6, 8], [i, 5, 6, 8]]
        if way < 4:
            a, b, c, d = records[way]
            records[way] = [b << 33, a, d, c]
        return sum(x * 3**k for k, x in enumerate(np.ravel(records)[::-1]))

    ways = np.array(choices, np.int32)[random_integers(COUNT, np.int32, len(choices))]
    spare, pointers = (kernels.device.zeros(COUNT * n, np.uint64) for n in (4, 1))
    out = kernels.map("records", np.int64, ways, spare, pointers, pointers)
    assert out.tolist() == [*map(expected, range(COUNT), ways)]


def test_a_call_through_a_slot_reaches_virtual_and_plain_functions(kernels, world):
    xs = random_integers(COUNT, np.int32, 1000)
    expected = xs * (2 + np.arange(COUNT) % 2) + xs * xs
    assert_array_equal(kernels.map("by_slot", np.int32, xs, world), expected)
    spaces = {x.access.space for x in lifted(kernels, "by_slot").nodes() if x.op in ACCESSES}
    assert spaces == {Space.GLOBAL}


def test_a_call_through_a_slot_leaves_out_what_it_cannot_reach(kernels):
    kernel = kernel_named(kernels, "by_slot")
    names = {address: name for address, _, name in kernel.code_object.functions}
    targets = find_code(kernel, kernels.gpu).indirect_targets.values()
    found = {names[address] for each in targets for address in each}
    assert "_ZNK7Derived6secondEi" in found
    assert found.isdisjoint({"_ZNK4Base5firstEi", "_Z4bumpPii"})


def test_a_pointer_to_a_member_reaches_every_slot(kernels, world):
    xs, i = random_integers(COUNT, np.int32, 1000), np.arange(COUNT)
    expected = np.where(i // 2 % 2, xs * (2 + i % 2), xs + 1)
    assert_array_equal(kernels.map("by_member", np.int32, xs, world), expected)


@pytest.mark.parametrize("choice", [0, 1])
def test_a_choice_between_functions_whose_addresses_go_nowhere_else(kernels, choice):
    xs = random_integers(COUNT, np.int32, 1000)
    assert_array_equal(
        kernels.map("by_choice", np.int32, xs, choice), xs // 2 if choice else xs * 2
    )


def test_a_function_whose_address_is_kept_after_it_was_called(kernels):
    out, kept = np.array([7], np.int32), np.zeros(1, np.uint64)
    kernels.run("call_and_keep", 1, 1, out, kept)
    kernels.run("by_argument", 1, 1, out, kept[0])
    assert out[0] == 63


@pytest.mark.parametrize("name", ["aperture_of_queue", "aperture_as_constant"])
def test_a_pointer_to_lds_that_is_made_by_hand(kernels, name):
    out, pointer = np.array([7], np.int32), kernels.device.zeros(1, np.uint64)
    kernels.run(name, 1, 1, out, pointer, pointer)
    assert out[0] == 12


def test_a_wild_pointer_to_a_function_is_a_fault_at_its_call(variant, backend):
    if backend != "cpu":
        pytest.skip("only the CPU back end goes on after a fault")
    kernels = Kernels(variant.device(backend, 1), variant, source_text("shared_calls"))
    with pytest.raises(KernelFault, match=r"by_argument.* 0x1234"):
        kernels.run("by_argument", 1, 1, np.zeros(1, np.int32), np.uint64(0x1234))


def test_assembly_whose_calls_are_also_returns(kernels):
    out = np.zeros(1, np.int32)
    kernels.run("coroutines", 1, 1, out, 10)
    assert out[0] == ((10 + 1) * 3 + 2) * 5


def test_calls_that_never_return_share_their_callee_and_are_cold(kernels):
    xs = random_integers(COUNT, np.int32, 1000)
    assert_array_equal(kernels.map("with_checks", np.int32, xs), xs + 2)
    blocks = lifted(kernels, "with_checks").blocks
    assert [block.is_cold for block in blocks if block.exit is Exit.TRAP] == [True]
    assert all(block.exit is not Exit.SWITCH for block in blocks)
