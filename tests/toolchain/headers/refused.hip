// ROCm 7.2 refuses each line that is marked, when it compiles for gfx942, and no other.
#include <hip/hip_runtime.h>

#include <hip/hip_cooperative_groups.h>
#include <hip/hip_fp8.h>

namespace cg = cooperative_groups;

__global__ void kernel(float4* vector, int* out) {
  __shared__ int lanes[warpSize];                    // refused
  *out = __AMDGCN_WAVEFRONT_SIZE;                    // refused
  *out = vector->data[0];                            // refused
  *out = __reduce_add_sync(~0ull, 1.0);              // refused
  *out = __hip_fp8_e5m2(1.0f).__x;                   // refused
  *out = __hip_fp8_e4m3(1.0f).__x;
  *out = __hip_fp8_e4m3_fnuz(1ll).__x;               // refused
  *out = __hip_fp8_e4m3_fnuz(1l).__x;
  *out = __hip_bfloat16(1l);                         // refused
  __shfl(__hip_bfloat162(), 0);                      // refused
  __shfl_sync(~0ull, __hip_bfloat162(), 0);
  const auto block = cg::this_thread_block();
  block.group_dim();                                 // refused
  cg::this_grid().block_rank();                      // refused
  cg::reduce(block, 1, [](int a, int) { return a; }); // refused
}

void host(__half half, char* text) {
  HIP_MEMSET_NODE_PARAMS* fill;                      // refused
  __half2int_rn(half);                               // refused
  __hfma(half, half, half);                          // refused
  __hadd(half, __int2half_rn(1));
  __hip_fp8_e4m3(1.0f);
}
