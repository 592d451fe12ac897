// Device functions of ROCm 7 that the 6.2 headers lack.
#pragma once
#if defined(__cplusplus) && defined(__HIP__)

__device__ inline int __fns(unsigned mask, unsigned base, int offset) {
  return __fns32(mask, base, offset);
}

#define SOFTWAVE_SHORT_CAS(name, scope)                                                       \
  __device__ inline unsigned short name(unsigned short* cell, unsigned short expected,        \
                                        unsigned short value) {                               \
    __hip_atomic_compare_exchange_strong(cell, &expected, value, __ATOMIC_RELAXED,            \
                                         __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_##scope);       \
    return expected;                                                                          \
  }
SOFTWAVE_SHORT_CAS(atomicCAS, AGENT)
SOFTWAVE_SHORT_CAS(atomicCAS_system, SYSTEM)
#undef SOFTWAVE_SHORT_CAS

#ifdef HIP_ENABLE_WARP_SYNC_BUILTINS
namespace __softwave {

// Lanes with different masks may arrive together, so each walks the members of its own.
template <typename Mask, typename T, typename Combine>
__device__ inline T reduce_lanes(Mask mask, T value, Combine combine) {
  static_assert(sizeof(Mask) == 8, "The mask must be a 64-bit integer.");
  const unsigned long long wave = ~0ull >> (64 - warpSize);
  unsigned long long left = mask & wave;
  if (left == wave) {
    for (int step = 1; step < warpSize; step *= 2) value = combine(value, __shfl_xor(value, step));
    return value;
  }
  T total = __shfl(value, __builtin_ctzll(left));
  while (left &= left - 1) total = combine(total, __shfl(value, __builtin_ctzll(left)));
  return total;
}

}  // namespace __softwave

__device__ inline void __syncwarp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

template <typename Mask> __device__ inline void __syncwarp(Mask) {
  static_assert(sizeof(Mask) == 8, "The mask must be a 64-bit integer.");
  __syncwarp();
}

#define SOFTWAVE_REDUCTION(name, T, expression)                                           \
  template <typename Mask> __device__ inline T __reduce_##name##_sync(Mask mask, T value) { \
    return __softwave::reduce_lanes(mask, value, [](T a, T b) -> T { return expression; }); \
  }
#define SOFTWAVE_NUMBER_REDUCTIONS(T)     \
  SOFTWAVE_REDUCTION(add, T, a + b)       \
  SOFTWAVE_REDUCTION(min, T, b < a ? b : a) \
  SOFTWAVE_REDUCTION(max, T, a < b ? b : a)
#define SOFTWAVE_INTEGER_REDUCTIONS(T) \
  SOFTWAVE_NUMBER_REDUCTIONS(T)        \
  SOFTWAVE_REDUCTION(and, T, a & b)    \
  SOFTWAVE_REDUCTION(or, T, a | b)     \
  SOFTWAVE_REDUCTION(xor, T, a ^ b)

SOFTWAVE_INTEGER_REDUCTIONS(int)
SOFTWAVE_INTEGER_REDUCTIONS(unsigned)
SOFTWAVE_INTEGER_REDUCTIONS(long long)
SOFTWAVE_INTEGER_REDUCTIONS(unsigned long long)
SOFTWAVE_NUMBER_REDUCTIONS(float)
SOFTWAVE_NUMBER_REDUCTIONS(double)

#undef SOFTWAVE_INTEGER_REDUCTIONS
#undef SOFTWAVE_NUMBER_REDUCTIONS
#undef SOFTWAVE_REDUCTION
#endif
#endif
