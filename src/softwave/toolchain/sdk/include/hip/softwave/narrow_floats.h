// What the additions for __half and __hip_bfloat16 share.
#pragma once

#ifdef __HIPCC_RTC__
#define __SOFTWAVE_EVERYWHERE __device__
#else
#define __SOFTWAVE_EVERYWHERE __host__ __device__
#endif

namespace __softwave {

template <typename To, typename From> __SOFTWAVE_EVERYWHERE inline To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From), "");
  To to;
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

#ifdef __HIP__
template <typename Bits, typename T, typename Change>
__device__ inline T change_atomically(T* address, Change change) {
  Bits* cell = reinterpret_cast<Bits*>(address);
  Bits seen = __hip_atomic_load(cell, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  while (!__hip_atomic_compare_exchange_weak(cell, &seen, same_bits<Bits>(change(same_bits<T>(seen))),
                                             __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                             __HIP_MEMORY_SCOPE_AGENT)) {
  }
  return same_bits<T>(seen);
}
#endif

}  // namespace __softwave
