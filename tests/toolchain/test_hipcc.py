"""hipcc's habits. Each program prints what its kernels computed."""

import shutil
from pathlib import Path

import pytest

from softwave.codeobject.bundle import find_containers, read_container

needs_gxx = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")

LIBRARY = """
#include <hip/hip_runtime.h>
#include "factor.h"
__global__ void scale(int* value) { *value *= FACTOR; }
extern "C" int scaled(int value) {
  int* cell;
  if (hipMallocManaged(&cell, sizeof value)) return -1;
  *cell = value;
  scale<<<1, 1>>>(cell);
  return hipDeviceSynchronize() ? -1 : *cell;
}
"""
MAIN = '#include <stdio.h>\nint scaled(int);\nint main() { printf("%d\\n", scaled(6)); }\n'
KERNEL = '#include <hip/hip_runtime.h>\nextern "C" __global__ void store(int* p) { *p = 42; }\n'


@pytest.fixture(autouse=True)
def sources(project):
    project.write(
        {"scale.cu": LIBRARY, "factor.h": "#define FACTOR 7\n", "main.c": MAIN, "k.cpp": KERNEL}
    )


def targets_in(path):
    return [sorted(read_container(each)) for each in find_containers(path.read_bytes())]


def test_one_object_serves_programs_archives_and_shared_libraries(project):
    output = project.succeeds("""
        hipcc -fPIC -MD -c scale.cu
        hipcc -c main.c
        hipcc main.o scale.o -lhsa-runtime64 -lamd_comgr && ./a.out
        hipcc --emit-static-lib scale.o -o libstatic.a
        hipcc main.o -L. -lstatic -o static && ./static
        hipcc -shared scale.o -o libshared.so
        hipcc main.o -L. -lshared '-Wl,-rpath,$ORIGIN' -o shared && env -i ./shared
    """)
    assert output == "42\n" * 3
    rule = project.read("scale.d")
    assert rule.startswith("scale.o:")
    assert {"scale.cu", "factor.h"} <= set(rule.split())


def test_several_targets_in_one_program(project):
    command = "hipcc --offload-arch=gfx90a,native main.c scale.cu -o app && ./app"
    assert project.succeeds(command) == "42\n"
    assert targets_in(project.folder / "app") == [["gfx1151", "gfx90a"]]


def test_device_code_calls_across_files_and_archives(project):
    helper = "#include <hip/hip_runtime.h>\n__device__ int base = 3;\n"
    helper += "__device__ int factor() { return base + 5; }\n"
    project.write({"helper.cpp": helper, "factor.h": "__device__ int factor();\n"})
    output = project.succeeds("""
        hipcc -fgpu-rdc '-DFACTOR=factor()' -c scale.cu helper.cpp
        "$HIP_CLANG_PATH/llvm-ar" rcs libhelper.a helper.o
        hipcc -fgpu-rdc --hip-link main.c scale.o -L. -lhelper && ./a.out
    """)
    assert output == "48\n"


def test_genco_with_temporaries_and_resource_remarks(project):
    flags = "--genco -MMD -save-temps -Rpass-analysis=kernel-resource-usage"
    remarks = project.succeeds(f"hipcc {flags} k.cpp -o k.co 2>&1")
    assert remarks.count("Function Name: store") == 1
    assert "VGPRs: 2" in remarks
    assert project.read("k.d") == "k.co: k.cpp\n"
    assert targets_in(project.folder / "k.co") == [["gfx1151"]]
    assert "s_endpgm" in project.read("k-hip-amdgcn-amd-amdhsa-gfx1151.s")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("-S", "global_store_b32"), ("-S -emit-llvm -O0", "define protected amdgpu_kernel")],
)
def test_text_output_has_bundle_markers(project, flags, expected):
    marker = "__CLANG_OFFLOAD_BUNDLE____{}__ hip-amdgcn"
    device = project.succeeds(f"""
        hipcc --offload-arch=gfx1151 {flags} k.cpp -o out
        sed -n '/{marker.format("START")}/,/{marker.format("END")}/p' out
    """)
    assert expected in device
    assert "__device_stub__" not in device
    assert "__device_stub__store" in project.read("out")


def test_a_fat_binary_made_by_hand(project):
    embed = '.globl __hip_fatbin\n.section .hip_fatbin,"a"\n.p2align 12\n__hip_fatbin:\n'
    project.write({"embed.s": embed + '.incbin "bundle"\n'})
    output = project.succeeds("""
        PATH=$HIP_CLANG_PATH:$PATH
        hipcc --cuda-host-only -c scale.cu -o host.o
        hipcc --cuda-device-only -c -emit-llvm scale.cu -o device.bc
        llvm-dis device.bc && llvm-as device.ll -o again.bc
        clang -target amdgcn-amd-amdhsa -mcpu=gfx1151 again.bc -o device.co
        clang-offload-bundler -type=o -bundle-align=4096 -input=/dev/null -input=device.co \\
          -targets=host-x86_64-unknown-linux,hipv4-amdgcn-amd-amdhsa--gfx1151 -output=bundle
        llvm-mc embed.s --filetype=obj -o embed.o
        hipcc main.c host.o embed.o 2>&1 && ./a.out
        sed 's/__hip_fatbin/&_/' embed.s | llvm-mc --filetype=obj -o older_name.o
        hipcc main.c host.o older_name.o && ./a.out
    """)
    assert output == "42\n" * 2


@needs_gxx
def test_openmp_on_the_host(project):
    main = """
        #include <omp.h>
        int main() {
          int total = 0;
          #pragma omp parallel num_threads(3) reduction(+ : total)
          total += scaled(omp_get_thread_num() + 1);
          printf("%d\\n", total);
        }
    """
    project.write({"both.cpp": LIBRARY + main})
    assert project.succeeds("hipcc -fopenmp both.cpp && ./a.out") == "42\n"


@needs_gxx
@pytest.mark.parametrize("library", ["libomp", "libgomp"])
def test_openmp_constructs(project, library):
    shutil.copy(Path(__file__).with_name("openmp.cpp"), project.folder)
    build = f"amdclang++ -fopenmp={library} openmp.cpp"
    assert project.succeeds(f"{build} && ./a.out") == "121 checks\n"


@needs_gxx
def test_an_openmp_construct_that_libgomp_cannot_serve_is_named(project):
    project.write({"task.c": "int main() {\n#pragma omp task\n{}\n}"})
    assert "install libomp-dev" in project.fails("hipcc -fopenmp=libgomp task.c")


@needs_gxx
def test_gxx_compiles_host_code_against_the_headers(project):
    """hip_bf16.h and hip_fp8.h need clang, as ROCm 7.2's do."""
    headers = ("runtime", "runtime_api", "fp16", "bfloat16", "complex")
    text = "".join(f"#include <hip/hip_{name}.h>\n" for name in headers)
    text += '#include <cstdio>\nint main() { int n; if (!hipGetDeviceCount(&n)) printf("%d", n); }'
    project.write({"host.cpp": text})
    build = 'g++ $(hipconfig --cpp_config) host.cpp -L"$ROCM_PATH/lib" -lamdhip64'
    assert project.succeeds(f"{build} && SOFTWAVE_DEVICES=3 ./a.out") == "3"


def test_the_wave_size_has_no_macro_since_rocm_7_2(project):
    assert "WAVEFRONT_SIZE" not in project.succeeds("hipcc -E -dM -x hip /dev/null")


def test_a_compile_error_is_clangs_message_once_and_spares_the_old_output(project):
    project.write({"bad.cpp": "\nint f() { return missing; }\n", "bad.o": "old"})
    message = project.fails("hipcc -c bad.cpp")
    assert message.count("bad.cpp:2:18: error: use of undeclared identifier 'missing'") == 1
    assert project.read("bad.o") == "old"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "no input files"),
        ("absent.cpp", "absent.cpp"),
        ("main.c", "scaled"),
        ("main.c -o main.c", "would overwrite the source"),
        ("-c main.c k.cpp -o one.o", "-o names one file"),
        ("-c main.c -o absent/main.o", "cannot write absent/main.o"),
        ("-c main.c --no-such-flag", "--no-such-flag"),
        ("--genco k.cpp --offload-arch=gfx9999", "gfx9999"),
        ("main.c --coverage", "--coverage is not supported"),
        ("-c main.c -include hip/hip_runtime_api.h", "__HIP_PLATFORM_AMD__"),
        ("main.c -lrocalution", "softwave has no librocalution"),
        ("main.c -include rocprim/rocprim.hpp", "`softwave install headers`"),
        ("main.c -fopenmp -fopenmp-targets=nvptx64", "nvptx64 is not supported"),
    ],
)
def test_mistakes_are_named(project, arguments, message):
    assert message in project.fails(f"hipcc {arguments}")
    assert project.read("main.c") == MAIN
