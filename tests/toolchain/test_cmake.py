import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("cmake", "make", "g++"))), reason="needs cmake, make and g++"
)

EXAMPLES = Path(__file__).parents[2] / "examples"
PROGRAM = """
#include <hip/hip_runtime.h>
__managed__ int answer;
__global__ void store() { answer = ANSWER; }
int main() {
  store<<<1, 1>>>();
  if (!hipDeviceSynchronize()) printf("answer: %d\\n", answer);
}
"""
BUILD = "cmake -B build {} && cmake --build build && build/app"


def test_enable_language_and_ctest(project):
    shutil.copytree(EXAMPLES, project.folder / "examples")
    output = project.succeeds("""
        echo 'message(STATUS "HIP ${hip-lang_VERSION}")' >>examples/cmake_project/CMakeLists.txt
        cmake -S examples/cmake_project -B build
        cmake --build build
        ctest --test-dir build
    """)
    assert "-- HIP 7.2." in output
    assert "100% tests passed, 0 tests failed out of 1" in output
    assert "CMAKE_HIP_ARCHITECTURES:STRING=gfx1151" in project.read("build/CMakeCache.txt")


def test_find_package_with_hipcc_as_the_cxx_compiler(project):
    lists = """
        cmake_minimum_required(VERSION 3.16)
        project(app CXX)
        find_package(hip 7.0 REQUIRED)
        find_package(hiprtc REQUIRED)
        add_executable(app app.cpp)
        target_compile_definitions(app PRIVATE ANSWER=${hip_VERSION_MAJOR})
        target_link_libraries(app hip::device hiprtc::hiprtc)
    """
    project.write({"CMakeLists.txt": lists, "app.cpp": PROGRAM})
    output = project.succeeds(BUILD.format("-DCMAKE_CXX_COMPILER=hipcc -DGPU_TARGETS=gfx1151"))
    assert output.endswith("answer: 7\n")


def test_the_older_module_with_gxx_as_the_cxx_compiler(project):
    lists = """
        cmake_minimum_required(VERSION 3.16)
        project(app CXX)
        list(APPEND CMAKE_MODULE_PATH "$ENV{HIP_PATH}/lib/cmake/hip")
        find_package(HIP MODULE REQUIRED)
        set_source_files_properties(app.cpp PROPERTIES HIP_SOURCE_PROPERTY_FORMAT 1)
        hip_add_executable(app app.cpp HIPCC_OPTIONS -DANSWER=42)
    """
    project.write({"CMakeLists.txt": lists, "app.cpp": PROGRAM})
    assert project.succeeds(BUILD.format("")).endswith("answer: 42\n")


# From the CMake files of ROCm 7.2.4: each package's version and targets.
RUNTIME_PACKAGES = {
    "hip": "7.2.53211 hip::host hip::device hip::amdhip64 Threads::Threads",
    "hiprtc": "7.2.53211 hiprtc::hiprtc",
    "hsa-runtime64": "1.18.0 hsa-runtime64::hsa-runtime64",
    "amd_comgr": "3.0.0 amd_comgr",
    "rocm-core": "7.2.4 rocm-core",
    "rocblas": "5.2.0 roc::rocblas",
    "hipblas": "3.2.0 roc::hipblas roc::hipblas-common",
    "hipsparse": "4.2.0 roc::hipsparse",
    "hipfft": "1.0.22 hip::hipfft",
    "hiprand": "3.1.0 hip::hiprand",
    "miopen": "3.5.1 MIOpen",
}
HEADER_PACKAGES = {
    "rocprim": "4.2.0 roc::rocprim roc::rocprim_hip",
    "hipcub": "4.2.0 hip::hipcub",
    "rocthrust": "4.2.0 roc::rocthrust roc::hipstdpar",
    "rocwmma": "2.2.0 roc::rocwmma",
    "rocrand": "4.2.0 roc::rocrand",
    "rocsparse": "4.2.0 roc::rocsparse",
    "rocsolver": "3.32.0 roc::rocsolver",
    "hipsolver": "3.2.0 roc::hipsolver",
    "rocfft": "1.0.36 roc::rocfft",
    "hipblaslt": "1.2.2 roc::hipblaslt",
    "rccl": "2.27.7 roc::rccl",
}
START = "cmake_minimum_required(VERSION 3.21)\nproject(app CXX)\n"


def requiring(packages):
    """Returns lines that fail unless each package has its targets. Only the minor version must
    agree, since the installed packages may be of another patch release."""
    lines = []
    for package, facts in packages.items():
        version, *targets = facts.split()
        lines += [f"find_package({package} {version.rpartition('.')[0]} CONFIG REQUIRED)"]
        lines += [f"get_target_property(kind {target} TYPE)" for target in targets]
    return "\n".join([*lines, ""])


def test_pip_alone_has_the_packages_of_its_libraries_and_names_the_command_for_others(project):
    optional = "".join(
        f"find_package({name} QUIET)\nif({name}_FOUND)\nmessage(SEND_ERROR {name})\nendif()\n"
        for name in (*HEADER_PACKAGES, "ROCmCMakeBuildTools", "ROCM")
    )
    project.write({"CMakeLists.txt": START + requiring(RUNTIME_PACKAGES) + optional})
    assert "Warning" not in project.succeeds("cmake -B build 2>&1")
    assert "GPU_TARGETS:STRING=gfx1151" in project.read("build/CMakeCache.txt")
    project.write({"CMakeLists.txt": START + "find_package(rocthrust REQUIRED)"})
    assert "softwave install headers" in " ".join(project.fails("cmake -B build").split())


def test_a_missing_package_does_not_hide_the_users_own(project):
    project.write(
        {
            "CMakeLists.txt": "project(app NONE)\nfind_package(rocprim REQUIRED)",
            "own/lib/cmake/rocprim/rocprim-config.cmake": "message(STATUS mine)",
        }
    )
    assert "-- mine" in project.succeeds("CMAKE_PREFIX_PATH+=:$PWD/own cmake -B build")


def test_a_request_must_be_for_the_same_major_version(project):
    requests = {"7": 1, "7.2": 1, "7.3": 0, "6.0": 0, "7.0...<8": 1, "7...7.1": 0, "6...8": 0}
    lines = [f"find_package(hiprtc {each} QUIET)\nmessage(${{hiprtc_FOUND}})" for each in requests]
    start = "cmake_minimum_required(VERSION 3.21)\nproject(app NONE)\n"
    project.write({"CMakeLists.txt": start + "\n".join(lines)})
    found = project.succeeds("cmake -B build 2>&1 >/dev/null").split()
    assert found == [str(each) for each in requests.values()]


def test_amds_headers_bring_every_package(project, amd_headers):
    project.use_data_folder(amd_headers)
    lists = requiring(RUNTIME_PACKAGES | HEADER_PACKAGES)
    lists += """
        find_package(ROCmCMakeBuildTools REQUIRED)
        include(ROCMSetupVersion)
        add_executable(app app.cpp)
        target_link_libraries(app hip::hiprand)
    """
    # As with AMD's, hip::hiprand brings rocRAND, and the folder of each one's headers.
    main = "#include <rocrand.h>\nint main() { int v; return rocrand_get_version(&v); }"
    project.write({"CMakeLists.txt": START + lists, "app.cpp": main})
    project.succeeds(BUILD.format(""))
