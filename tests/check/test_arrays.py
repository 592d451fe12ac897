"""Each array has its own bounds, wherever the compiler has put it."""

import pytest

import softwave
from tests.check.twins import line_with, marked, twin_tests

TestTwins = twin_tests(
    [("arrays.hip", "gfx1151"), ("arrays.hip", "gfx942"), ("heap.hip", "gfx942")]
)
CASES = marked("arrays.hip", "gfx1151")


def test_unoptimised_code_has_the_same_bounds(check):
    # This GPU's stack pointer counts the whole wave's bytes.
    _, findings = check("arrays.hip", "gfx90a", "faulty", *CASES, cflags="-O0")
    assert {(each["kind"], each["sites"][0]["line"]) for each in findings} == {
        (kind, *lines) for kind, lines in CASES.values()
    }
    assert check("arrays.hip", "gfx90a", "clean", *CASES, cflags="-O0")[1] == []


def test_bounds_need_no_line_table(check):
    _, findings = check("arrays.hip", "gfx1030", "faulty", *CASES, cflags="-g0")
    assert {each["kernel"].split()[1].partition("<")[0] for each in findings} == set(CASES)
    assert {each["sites"][0]["line"] for each in findings} == {None}


@pytest.mark.parametrize("target", ["gfx1151", "gfx942"])
def test_what_the_compiler_does_ahead_of_its_guard_is_no_fault(check, target):
    assert check("arrays.hip", target, "clean", "guarded")[1] == []


def test_hoisted_indices_are_no_fault_without_a_line_table(check):
    """With one, what LLVM hoists loses its position, and is spared for that alone."""
    assert check("arrays.hip", "gfx942", "clean", "guarded", cflags="-g0")[1] == []


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("into_previous_local", "at second[-1] starts 4 bytes before the local array second[100]"),
        ("register_read", "index -1 is outside a local array of 5 elements"),
        ("shared_in_call", "at first[64] starts right at the end of the __shared__ array first"),
        ("double_buffer", "at even[64] starts right at the end of the __shared__ array even[64]"),
        ("constant_array", "starts right at the end of the variable weights (20 bytes)"),
    ],
)
def test_a_finding_names_the_array_and_the_element(check, case, words):
    _, findings = check("arrays.hip", "gfx1151", "faulty", *CASES)
    line = line_with("arrays.hip", f"BUG {case} ")
    [message] = [each["message"] for each in findings if each["sites"][0]["line"] == line]
    assert words in message


@pytest.mark.parametrize(("address", "kinds"), [("0xF00000", []), ("0x400", ["out-of-bounds"])])
def test_assembly_may_read_zeros_from_far_past_the_end_of_lds(address, kinds):
    device = softwave.Device("gfx942", check=True)
    module = device.compile(f"""
        __global__ void clear(int* out) {{
          __shared__ int tile[64];
          tile[threadIdx.x] = out[threadIdx.x];
          __syncthreads();
          int zero;
          asm volatile("ds_read_b32 %0, %1\\ns_waitcnt lgkmcnt(0)" : "=v"(zero) : "v"({address}));
          out[threadIdx.x] = tile[63 - threadIdx.x] + zero;
        }}""")
    module["clear"][1, 64](device.zeros(64, "int32"))
    assert [each.kind for each in device.findings()] == kinds
