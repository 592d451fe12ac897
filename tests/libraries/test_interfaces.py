"""A binary may name anything that AMD's libraries export. What is not there fails by name."""

import os
import shutil
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile

from softwave.native import built_path

needs_gcc = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
LIBRARIES = built_path("lib")
TABLE = "rocrand_h_sobol32_direction_vectors"


@pytest.fixture
def python(softwave_cli):
    return lambda script: softwave_cli("run", sys.executable, "-c", f"import ctypes\n{script}")


def build(output, text, *flags):
    command = ["g++", "-x", "c++", "-", "-o", output, "-Wl,-z,now", *map(str, flags)]
    subprocess.run(command, input=text, text=True, check=True)


@pytest.mark.parametrize(
    ("soname", "name", "status", "remedy"),
    [  # The statuses are from each library's header.
        ("libhipblas.so.3", "hipblasDsbmv", 7, "`softwave install rocblas` brings"),
        ("libhipblas.so.2", "hipblasCgbmv_v2", 7, "AMD's libhipblas.so.2 first in LD_LIBRARY_PATH"),
        ("librocsolver.so.0", "rocsolver_sgetrf", 2, "`softwave install rocsolver`"),
        ("libhiprand.so.1", "hiprandGeneratePoisson", 1000, "`softwave install rocrand`"),
        ("libMIOpen.so.1", "miopenRNNForward", 6, "`softwave install miopen`"),
        ("librccl.so.1", "ncclAllReduce", 5, "does not offer AMD's RCCL"),
    ],
)
def test_a_missing_call_fails_by_name_once(python, soname, name, status, remedy):
    result = python(f"call = ctypes.CDLL('{soname}').{name}\nprint(call(), call())")
    assert result.stdout == f"{status} {status}\n"
    (line,) = result.stderr.splitlines()
    assert name in line and remedy in line


@pytest.mark.parametrize(
    ("soname", "name", "version"),
    [  # As CuPy's and JAX's wheels import them.
        ("libroctx64.so.4", "roctxMarkA", "ROCTX_4.1"),
        ("libroctracer64.so.4", "roctracer_start", "ROCTRACER_4.0"),
        ("libMIOpen.so.1", "miopenCreate", "MIOPEN_HIP_1"),
        ("libMIOpen.so.1", "miopenRNNForward", "MIOPEN_HIP_1"),
    ],
)
def test_symbol_versions(soname, name, version):
    with (LIBRARIES / soname).open("rb") as file:
        section = ELFFile(file).get_section_by_name
        names = [symbol.name for symbol in section(".dynsym").iter_symbols()]
        index = section(".gnu.version").get_symbol(names.index(name))["ndx"]
        assert next(section(".gnu.version_d").get_version(index)[1]).name == version


def test_a_library_brings_those_that_amds_does(python):
    """JAX's solver module calls both of these, and is linked to neither."""
    python(
        "solver = ctypes.CDLL('libhipsolver.so.1')\nsolver.hipMalloc, solver.rocblas_set_workspace"
    )


def test_a_handle_of_another_library_is_named(python):
    result = python("""foreign = ctypes.create_string_buffer(64)
print(ctypes.CDLL("librocblas.so.5").rocblas_set_stream(foreign, None))""")
    assert result.stdout == "1\n"
    assert "rocblas_set_stream is softwave's" in result.stderr
    assert "`softwave install rocblas`" in result.stderr


@needs_gcc
def test_a_missing_constructor_throws_and_data_is_named(softwave_cli, tmp_path):
    program = f"""#include <cstdio>
        #include <stdexcept>
        namespace hipblaslt_ext {{ struct GemmInputs {{ GemmInputs(); ~GemmInputs(); }}; }}
        extern "C" const unsigned {TABLE}[];
        int main() try {{
          hipblaslt_ext::GemmInputs inputs;
          return {TABLE}[0];
        }} catch (const std::runtime_error &error) {{
          puts(error.what());
        }}"""
    build(tmp_path / "a", program, f"-L{LIBRARIES}", "-lhipblaslt", "-lrocrand")
    result = softwave_cli("run", tmp_path / "a")
    assert "`softwave install hipblaslt`" in result.stdout
    assert "hipblaslt_ext::GemmInputs::GemmInputs is not supported" in result.stderr
    assert f"the program names {TABLE}" in result.stderr


@needs_gcc
@pytest.mark.parametrize("by_runpath", [True, False])
def test_a_library_elsewhere_on_the_path_takes_the_calls(softwave_cli, tmp_path, by_runpath):
    declarations = f"""extern "C" {{
        extern unsigned {TABLE}[640000];
        int rocrand_get_version(int *), rocrand_generate_poisson(int, double);
    }}"""
    library = f"""{declarations}
        unsigned {TABLE}[640000] = {{3}};
        int rocrand_get_version(int *version) {{ return *version = {TABLE}[0], 0; }}
        int rocrand_generate_poisson(int a, double b) {{ return a * b; }}"""
    build(tmp_path / "librocrand.so.1", library, "-shared", "-fPIC", "-Wl,-soname,librocrand.so.1")
    program = f"""#include <cstdio>
        {declarations}
        int main() {{
          int version, status = rocrand_get_version(&version);
          printf("%d %d %d %d", status, version, rocrand_generate_poisson(4, 2.5), {TABLE}[0]);
        }}"""
    flags = [f"-Wl,-rpath,{tmp_path},--enable-new-dtags"] if by_runpath else []
    build(tmp_path / "a", program, f"-L{tmp_path}", "-l:librocrand.so.1", *flags)
    env = {} if by_runpath else {"LD_LIBRARY_PATH": str(tmp_path)}
    result = softwave_cli("run", tmp_path / "a", env=env)
    assert (result.stdout, result.stderr) == ("0 3 10 3", "")


@pytest.mark.parametrize("place", [os.symlink, shutil.copy])
def test_our_own_library_elsewhere_on_the_path_does_not(softwave_cli, tmp_path, place):
    place(LIBRARIES / "librocsolver.so.0", tmp_path / "librocsolver.so.0")
    script = "import ctypes; print(ctypes.CDLL('librocsolver.so.0').rocsolver_sgetrf())"
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    result = softwave_cli("run", sys.executable, "-c", script, env=env)
    assert result.stdout == "2\n"  # rocblas_status_not_implemented
