"""The programs in the SDK's bin folders. Each launcher runs this with the prefix and its name."""

import sys
from pathlib import Path

from softwave.cli.reporting import reporting_errors
from softwave.toolchain.sdk.prefixes import refresh_sdk

_HIPCC_NAMES = ("hipcc", "hipcxx")
_CLANG_NAMES = ("clang", "clang++", "amdclang", "amdclang++")


def run_sdk_tool(sdk: Path, tool: str, arguments: list[str]) -> int:
    refresh_sdk(sdk)
    if tool.endswith("-cpp"):
        tool, arguments = "clang", ["-E", *arguments]
    if tool in _HIPCC_NAMES or tool in _CLANG_NAMES:
        from softwave.cli.compiler import compile_command

        return compile_command(sdk, arguments, hipcc=tool in _HIPCC_NAMES)
    if tool == "hipify-perl":
        from softwave.cli.hipify_tool import hipify_command

        hipify_command(arguments)
        return 0
    if tool.startswith("rocprof"):
        from softwave.cli import rocprof

        return rocprof.TOOLS[tool](arguments)
    from softwave.cli import llvm_tools, rocm_tools

    if tool in llvm_tools.TOOLS:
        llvm_tools.TOOLS[tool](arguments)
    else:
        rocm_tools.TOOLS[tool](sdk, arguments)
    return 0


if __name__ == "__main__":
    _, prefix, name, *rest = sys.argv
    sys.exit(reporting_errors(name, lambda: run_sdk_tool(Path(prefix), name, rest)))
