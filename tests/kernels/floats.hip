// Arithmetic whose every bit is specified, in each floating-point type.
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#pragma clang fp contract(off)

#define ELEMENT                                          \
  const int i = blockIdx.x * blockDim.x + threadIdx.x; \
  if (i >= count) return

__device__ __half root(__half x) { return hsqrt(x); }
__device__ float root(float x) { return __builtin_sqrtf(x); }
__device__ double root(double x) { return sqrt(x); }
__device__ __hip_bfloat16 root(__hip_bfloat16 x) { return __builtin_sqrtf(x); }
__device__ __bf16 root(__bf16 x) { return __builtin_sqrtf(x); }

template <class T> __device__ void arithmetic(void *results, int count, void *as, void *bs) {
  ELEMENT;
  const T a = ((T *)as)[i], b = ((T *)bs)[i];
  T *out = (T *)results + 6 * i;
  out[0] = a + b, out[1] = a - b, out[2] = a * b, out[3] = a / b, out[4] = root(a);
  out[5] = a < b ? a : -b;
}

#define ARITHMETIC(name, T)                                                     \
  __global__ void name##_arithmetic(void *out, int count, void *as, void *bs) { \
    arithmetic<T>(out, count, as, bs);                                          \
  }
ARITHMETIC(float16, __half)
ARITHMETIC(float32, float)
ARITHMETIC(float64, double)
ARITHMETIC(hip_bfloat16, __hip_bfloat16)
ARITHMETIC(builtin_bfloat16, __bf16)

__global__ void pairs(__half2 *out, int count, const __half2 *as, const __half2 *bs) {
  ELEMENT;
  const __half2 a = as[i], b = bs[i];
  out += 4 * i;
  out[0] = __hadd2(a, __lowhigh2highlow(b));
  out[1] = __hmul2(__hneg2(a), __high2half2(b));
  out[2] = __h2div(a, b);
  out[3] = __hfma2(a, b, __lows2half2(a, b));
}

__global__ void widen_halves(float *out, int count, const __half *in) {
  ELEMENT;
  out[i] = in[i];
}

__global__ void narrow_to_halves(__half *out, int count, const float *in) {
  ELEMENT;
  out += 4 * i;
  out[0] = __float2half_rn(in[i]), out[1] = __float2half_rd(in[i]);
  out[2] = __float2half_ru(in[i]), out[3] = __float2half_rz(in[i]);
}

template <class To, class From> __global__ void convert(To *out, int count, const From *in) {
  ELEMENT;
  out[i] = in[i];
}
#define CONVERT(To, From) template __global__ void convert(To *, int, const From *);
CONVERT(_Float16, double) CONVERT(float, double) CONVERT(float, long) CONVERT(double, unsigned long)
CONVERT(long, float) CONVERT(unsigned long, double)

__global__ void mixed_dot(float *out, int count, const __half2 *as, const __half2 *bs) {
  ELEMENT;
  out[i] = amd_mixed_dot(as[i], bs[i], i, false) + __builtin_fmaf(as[i].x, bs[i].y, 0.5f);
}

__global__ void fast_functions(float *out, int count, const float *in) {
  ELEMENT;
  const float x = in[i];
  out += 7 * i;
  out[0] = __sinf(x), out[1] = __cosf(x), out[2] = __expf(x), out[3] = __logf(x);
  out[4] = __fdividef(3, x), out[5] = __frsqrt_rn(x), out[6] = __saturatef(x - 1);
}

// With its divisor in an argument, a division stays the sequence that clang made.
__global__ void divisions(uint4 *out, int count, const unsigned *as, const unsigned *bs, unsigned n) {
  ELEMENT;
  out[i] = {as[i] / bs[i], as[i] % bs[i], as[i] / n, as[i] % n};
}

__global__ void approximations(float2 *out, int count, const float *x) {
  ELEMENT;
  out[i] = {__builtin_amdgcn_rcpf(x[i]), __builtin_amdgcn_sqrtf(x[i])};
}
