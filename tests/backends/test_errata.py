"""LLVM's known faults do not reach a kernel's results."""

from softwave.backends.llvm.compiler import CompileRequest, compile_module
from softwave.backends.llvm.errata import may_be_miscompiled

CONDITIONAL_SIGN = """
define <16 x i32> @f(<16 x i32> %a, <16 x i32> %b, <16 x float> %x) {
  %magnitude = and <16 x i32> %a, splat (i32 2147483647)
  %sign = and <16 x i32> %b, splat (i32 2147483648)
  %both = or <16 x i32> %magnitude, %sign
  %keep = fcmp uno <16 x float> %x, %x
  %result = select <16 x i1> %keep, <16 x i32> %a, <16 x i32> %both
  ret <16 x i32> %result
}
"""


def test_no_masked_ternary_logic_reads_memory():
    assert may_be_miscompiled(bytes.fromhex("62f37559250500000000b8"))
    request = CompileRequest(CONDITIONAL_SIGN, "x86_64-unknown-linux-gnu", "x86-64-v4", 2, 2)
    code = compile_module(request)
    assert not may_be_miscompiled(code)
    assert code != compile_module(request._replace(codegen_level=0))
