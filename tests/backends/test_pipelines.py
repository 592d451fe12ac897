"""Each pass is in its back end's pipeline, and fires on what clang really makes of a kernel."""

import pytest

from softwave.backends.cpu import lowering as cpu
from softwave.backends.cpu.coroutines import insert_suspension_points
from softwave.backends.cpu.host import find_host
from softwave.backends.cpu.interpreter import write_baseline
from softwave.backends.cpu.kernel import write_kernel
from softwave.backends.cpu.pipeline import choose_widths, outline_regions
from softwave.backends.cpu.prefetches import prefetch_for_later_groups, prefetch_for_next_iterations
from softwave.backends.cuda import lowering as cuda
from softwave.ir.flow import loops
from softwave.ir.ops import Op
from tests.backends.harness import GPU, lifted, nodes_of
from tests.ir.marks import fires


def for_host(name):
    function = lifted(name)
    cpu.lower(function, GPU.max_lds_bytes, find_host())
    return function


def for_nvidia(name):
    function = lifted(name)
    cuda.lower(function)
    return function


@fires(cpu.find_affine_addresses)
def test_a_vector_sum_moves_whole_vectors():
    function = for_host("add")
    accesses = [x for x in nodes_of(function, Op.LOAD) if x.varying] + nodes_of(function, Op.STORE)
    assert [node.affine.offsets for node in accesses] == [tuple(range(0, 128, 4))] * 3


@fires(cpu.scalarise)
def test_a_loop_over_the_waves_number_is_scalar_code():
    assert not any(phi.varying for phi in for_host("by_wave").phis())


@fires(prefetch_for_later_groups)
def test_a_vector_sum_prefetches_each_array():
    assert len(nodes_of(for_host("add"), Op.PREFETCH)) == 3


@fires(prefetch_for_next_iterations)
def test_a_tiled_loop_prefetches():
    assert len(nodes_of(for_host("tiles"), Op.PREFETCH)) == 1


@fires(outline_regions)
def test_sparse_rows_are_walked_lane_by_lane():
    function = lifted("sparse_rows")
    choose_widths(function, find_host())
    [region] = nodes_of(function, Op.REGION)
    assert region.region.function.wave_size == 1
    assert not loops(function.blocks)


@fires(insert_suspension_points)
@pytest.mark.parametrize("write", [write_kernel, write_baseline])
def test_only_a_kernel_that_polls_may_spin(write):
    assert write(lifted("volatile_reads"), GPU, find_host()).may_spin
    assert not write(lifted("tiles"), GPU, find_host()).may_spin


@fires(cuda.drop_needless_quieting)
def test_a_minimum_is_one_instruction_for_nvidia():
    [minimum] = nodes_of(for_nvidia("least"), Op.FMIN)
    assert [arg.op for arg in minimum.args] == [Op.BITCAST] * 2


def test_the_baseline_tier_has_no_operation_that_llvm_lacks():
    assert "minimumnum" in write_baseline(lifted("least"), GPU, find_host()).text
