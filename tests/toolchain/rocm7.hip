// Device code whose meaning is ROCm 7.2's. Each kernel runs as one wave of 32.
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_fp8.h>

namespace cg = cooperative_groups;

extern "C" __global__ void reductions(const int* in, int* out) {
  const int lane = threadIdx.x, value = in[lane];
  const unsigned long long same_parity = 0x55555555ull << lane % 2;
  __syncwarp();
  out[lane] = __reduce_add_sync(__activemask(), value);
  out[32 + lane] = __reduce_min_sync(same_parity, value);
  out[64 + lane] = __reduce_xor_sync(__activemask(), unsigned(value));
  out[96 + lane] = __shfl_down_sync(__activemask(), value, 1);
}

extern "C" __global__ void groups(const int* in, int* out) {
  const int lane = threadIdx.x, value = in[lane];
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  auto side = cg::binary_partition(tile, value < 0);
  out[lane] = tile.ballot(value < 0);
  out[32 + lane] = tile.match_any(value & 3);
  out[64 + lane] = side.num_threads();
  out[96 + lane] = side.thread_rank();
}

extern "C" __global__ void broadcast(int* counter, int* out) {
  int ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(counter, 1);
  out[threadIdx.x] = __shfl(ticket, 0);
}

extern "C" __global__ void integers(const int* in, long long* out, unsigned short* cells) {
  const int lane = threadIdx.x, a = in[lane], b = in[31 - lane];
  out[lane] = __hadd(a, b);
  out[32 + lane] = __rhadd(a, b);
  out[64 + lane] = __uhadd(a, b);
  out[96 + lane] = __urhadd(a, b);
  out[128 + lane] = __ffs(a & 6) - 1;
  atomicCAS(&cells[lane], 3, 1000);
}

extern "C" __global__ void narrow_floats(float* out) {
  __shared__ __half half_sums[2];
  __shared__ __hip_bfloat16 bfloat_sums[2];
  const int lane = threadIdx.x;
  half_sums[lane % 2] = HIPRT_ZERO_FP16;
  bfloat_sums[lane % 2] = __int2bfloat16_rn(0);
  __syncthreads();
  unsafeAtomicAdd(&half_sums[lane % 2], __hmul_rn(HIPRT_ONE_FP16, __int2half_rn(lane)));
  unsafeAtomicAdd(&bfloat_sums[lane % 2], __shfl_xor(__int2bfloat16_rn(lane), 1));
  __syncthreads();
  out[lane] = lane < 2 ? float(half_sums[lane]) : float(bfloat_sums[lane % 2]);
}

extern "C" __global__ void fp8(int format, const float* in, unsigned char* codes, float* decoded) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const auto kind = __hip_fp8_interpretation_t(format);
  codes[i] = __hip_cvt_float_to_fp8(in[i], __HIP_SATFINITE, kind);
  decoded[i] = __half2float(__hip_cvt_fp8_to_halfraw(i % 256, kind));
}

extern "C" __global__ void fp8_types(float4* values) {
  values[0] = __hip_fp8x4_e4m3(values[0]);
  values[1] = __hip_fp8x4_e5m2_fnuz(values[1]);
  const __half2 pair = __hip_fp8x2_e5m2(__floats2half2_rn(values[2].x, values[2].y));
  values[2] = float4(__low2float(pair), __high2float(pair), int(__hip_fp8_e4m3(values[2].z)), 0);
}
