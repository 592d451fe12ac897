"""Our headers, prototypes and exports, against AMD's headers."""

import re
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from softwave.api.maths.building import header_of, maths_libraries
from softwave.native import built_path
from softwave.release import LIBRARY_VERSIONS

pytestmark = pytest.mark.compiler

LIBRARIES = maths_libraries()
OUR_HEADERS = built_path("include")
WITH_HEADER = [each for each in LIBRARIES if (OUR_HEADERS / header_of(each)).exists()]
INCLUDES = "".join(f"#include <{header_of(each)}>\n" for each in LIBRARIES)
LAYOUTS = (Path(__file__).with_name("programs") / "layouts.h").read_text()


@pytest.fixture
def compile_cxx(softwave_cli, tmp_path):
    def run(text, *flags, data=None):
        (tmp_path / "a.cpp").write_text(text)
        env = {"SOFTWAVE_DATA_DIR": str(data)} if data else {}
        words = (
            "cc",
            "-x",
            "c++",
            "-D__HIP_PLATFORM_AMD__",
            "-w",
            "-ferror-limit=0",
            *flags,
            "a.cpp",
        )
        return softwave_cli(*words, cwd=tmp_path, env=env).stdout

    return run


def assertions_about(library):
    """Yields C++ that compiles only after a header that has all of ours, with the same meaning."""
    yield 'extern "C" {'
    yield from library.prototypes.values()  # a second declaration must agree with the first
    yield "}"
    for name, value in re.findall(r"(\w+) = (\d+),", "".join(library.definitions)):
        yield f"static_assert({name} == {value});"
    if library in WITH_HEADER:
        files = (OUR_HEADERS / header_of(library)).parent.glob("*.h")
        header = "".join(file.read_text() for file in files if "kernel" not in file.name)
        for name, value in re.findall(r"(?m)^#define (\w+) ([-(\dA-Z].*)", header):
            yield f"static_assert({name} == {value});"
        for typedef in re.findall(r"(?m)^typedef [^{;]*;", header):
            if not re.search("(?i)half|bfloat|miopenConv(Solution|AlgoPerf)", typedef):
                yield typedef  # as must a second typedef


def test_what_we_declare_is_what_amd_declares(compile_cxx, amd_headers):
    lines = [line for library in LIBRARIES for line in assertions_about(library)]
    compile_cxx(
        "\n".join([INCLUDES, "#include <miopen/version.h>", LAYOUTS, *lines]),
        "-fsyntax-only",
        data=amd_headers,
    )


def test_our_structures_have_amds_layouts(compile_cxx):
    includes = "".join(f"#include <{header_of(each)}>\n" for each in WITH_HEADER)
    compile_cxx(includes + LAYOUTS, "-fsyntax-only")


def test_we_have_no_header_that_amd_lacks(amd_headers):
    folders = [Path(header_of(each)).parent.name for each in WITH_HEADER]
    ours = [path for name in folders for path in OUR_HEADERS.glob(f"{name}*/**/*.h")]
    ours += [path for name in folders for path in OUR_HEADERS.glob(f"{name}*.h")]
    for path in ours:
        assert any(amd_headers.glob(f"*/packages/*/include/{path.relative_to(OUR_HEADERS)}")), path


def test_whatever_amd_declares_is_exported(compile_cxx, amd_headers):
    options = "#define MIOPEN_BETA_API\n#define ROCBLAS_BETA_FEATURES_API\n"
    extras = "#include <hipfft/hipfftXt.h>\n#include <hipblaslt/hipblaslt-ext-op.h>\n"
    text = compile_cxx(options + INCLUDES + extras, "-E", "-P", data=amd_headers)
    declared = set(re.findall(r"(?<!return)[\w*)]\s+(\w+)\s*\([^(){};]*\)\s*;", text))
    exported = set()
    for library in LIBRARIES:
        with built_path(f"lib/lib{library.name}.so").open("rb") as file:
            symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
            exported |= {symbol.name for symbol in symbols}
    prefixes = re.compile("|".join([*LIBRARY_VERSIONS, "nccl"]), re.IGNORECASE)
    wanted = {name for name in declared if prefixes.match(name)}
    assert len(wanted) > 5000
    assert wanted - exported == {"hipsparseBfloat16"}  # a constructor
