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
    assert "-- HIP 7.0." in output
    assert "100% tests passed, 0 tests failed out of 1" in output
    assert "CMAKE_HIP_ARCHITECTURES:STRING=gfx1151" in project.read("build/CMakeCache.txt")


def test_find_package_with_hipcc_as_the_cxx_compiler(project):
    lists = """
        cmake_minimum_required(VERSION 3.16)
        project(app CXX)
        find_package(hip 6.0 REQUIRED)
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
