"""Our headers declare what AMD's do, and refuse what they refuse."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from softwave.toolchain.sdk.overlay import overlay

pytestmark = pytest.mark.compiler

HEADERS = ["runtime", "ext", "fp16", "bf16", "bfloat16", "fp8", "fp6", "complex", "math_constants"]
SOURCE = "#include <hip/hiprtc.h>\n" + "".join(f"#include <hip/hip_{h}.h>\n" for h in HEADERS)
DEVICE_PASS = ("cc", "--offload-arch=gfx942", "--offload-device-only")

# A function or typedef at file scope or in `extern "C"`, or an enumerator.
DECLARATION = re.compile(
    r"^(?:[| ] )?[|`]-(?:Function|Typedef)Decl .*? (\w+) '([^'\n]*)'"
    r"|-EnumConstantDecl .* ((?:__)?(?i:hip)\w+) '",
    re.MULTILINE,
)
# The templates are left out, as their types hold their parameters' names.
PUBLIC = re.compile(
    r"hip(?!ExtLaunchKernelGGL|OccupancyAvailable)[A-Zr]|make_|h2|__(?!amd_|builtin_|is_)"
)


def test_the_same_names_and_types_are_declared(softwave_cli, amd_headers):
    def declared(state):
        dump = ("-fsyntax-only", "-Xclang", "-ast-dump", "-fno-color-diagnostics", "-xhip", "-")
        tree = softwave_cli(*DEVICE_PASS, *dump, stdin=SOURCE, env=state)
        macros = softwave_cli(*DEVICE_PASS, "-E", "-dM", "-xhip", "-", stdin=SOURCE, env=state)
        names = set(re.findall(r"#define (hip\w+|HIP(?!_INCLUDE|_ENABLE)\w+)", macros.stdout))
        for name, kind, enumerator in DECLARATION.findall(tree.stdout + tree.stderr):
            if enumerator or PUBLIC.match(name):
                kind = re.sub(r"const |enum |Float(?=Complex)", "", kind) if "(" in kind else ""
                names.add(enumerator or f"{name}: {kind}")
        return names

    ours, amds = declared({}), declared({"SOFTWAVE_DATA_DIR": str(amd_headers)})
    assert len(amds) > 3000
    assert not ours ^ amds, "\n".join(sorted(ours ^ amds))


def test_the_same_code_is_refused(softwave_cli, either_headers):
    source = Path(__file__).with_name("refused.hip")
    flags = ("-fsyntax-only", "-w", "-ferror-limit=0", source)
    errors = softwave_cli(*DEVICE_PASS, *flags, check=False).stderr
    lines = enumerate(source.read_text().splitlines(), 1)
    marked = {number for number, line in lines if line.endswith("// refused")}
    assert set(map(int, re.findall(r"refused.hip:(\d+):\d+: error", errors))) == marked, errors


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_other_compilers_can_convert_halves(either_headers, tmp_path):
    source = """
        #include <hip/hip_fp16.h>
        #include <cstdio>
        int main() {
          for (float x : {-1e-9f, 1.00049f, -65520.f})
            for (__half_raw each : {__half(x), __float2half_rd(x), __float2half_ru(x)})
              printf("%04x %g ", each.x, __half2float(each));
        }
    """
    include = overlay().header("hip/hip_fp16.h").parent.parent
    build = ["g++", "-D__HIP_PLATFORM_AMD__", f"-I{include}", "-xc++", "-", "-o", tmp_path / "a"]
    subprocess.run(build, input=source, text=True, check=True)
    assert subprocess.check_output(tmp_path / "a", text=True) == (
        "8000 -0 8001 -5.96046e-08 8000 -0 3c01 1.00098 3c00 1 3c01 1.00098 "
        "fc00 -inf fc00 -inf fbff -65504 "
    )
