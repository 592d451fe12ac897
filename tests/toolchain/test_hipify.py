import shutil

import pytest

from softwave.toolchain.sdk.hipify import hipify

CUDA = """\
#include <cstdio>
__global__ void store(int* cell) { *cell = 42; }
int main() {
  int* cell;
  cudaError_t status = cudaMallocHost(&cell, sizeof(int));
  store<<<1, 1>>>(cell);
  if (status == cudaSuccess && !cudaDeviceSynchronize()) printf("%d\\n", *cell);
}
"""


@pytest.mark.parametrize(
    ("cuda", "hip"),
    [
        ("cudaMemcpyAsync", "hipMemcpyAsync"),
        ("cudaDeviceProp", "hipDeviceProp_t"),
        ("cudaDevAttrMultiProcessorCount", "hipDeviceAttributeMultiprocessorCount"),
        ("CU_DEVICE_ATTRIBUTE_WARP_SIZE", "hipDeviceAttributeWarpSize"),
        ("CUDA_ERROR_OUT_OF_MEMORY", "hipErrorOutOfMemory"),
        ("CUdeviceptr", "hipDeviceptr_t"),
        ("cuModuleGetFunction", "hipModuleGetFunction"),
        ("CU_LAUNCH_PARAM_END", "HIP_LAUNCH_PARAM_END"),
        ("make_cuDoubleComplex", "make_hipDoubleComplex"),
        ("cuCmulf", "hipCmulf"),
        ("cuConj", "hipConj"),
        ("__nv_fp8x2_e4m3", "__hip_fp8x2_e4m3"),
        ("__nv_cvt_float2_to_fp8x2", "__hip_cvt_float2_to_fp8x2"),
        ("nvrtcCompileProgram", "hiprtcCompileProgram"),
        ("__nv_bfloat162", "__hip_bfloat162"),
        ("CUDART_PI_F", "HIP_PI_F"),
        ("#include <cuda_fp16.h>", "#include <hip/hip_fp16.h>"),
        *((own, own) for own in ("CUDA_CHECK", "CUDA_FREE", "cuDevice", "current", "my_cudaFree")),
    ],
)
def test_names(cuda, hip):
    assert hipify(cuda).text.splitlines()[-1] == hip


def test_a_translated_program_runs(project):
    project.write({"a.cu": CUDA})
    perl = "perl" if shutil.which("perl") else ""
    script = f'{perl} "$ROCM_PATH/bin/hipify-perl" a.cu -o a.hip && hipcc a.hip && ./a.out'
    assert project.succeeds(script) == "42\n"


def test_in_place_keeps_the_original_and_warns_of_what_is_left(project):
    project.write({"a.cu": "\ncudaNoSuchCall(); cudaFree(0);\n"})
    warnings = project.succeeds("hipify-perl -inplace a.cu 2>&1; hipify-perl -inplace a.cu")
    assert warnings == "a.cu:2: warning: no HIP name for cudaNoSuchCall\n"
    assert project.read("a.cu").endswith("cudaNoSuchCall(); hipFree(0);\n")
    assert project.read("a.cu.prehip") == "\ncudaNoSuchCall(); cudaFree(0);\n"
