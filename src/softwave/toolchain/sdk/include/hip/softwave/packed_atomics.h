// Atomic addition for the 16-bit floats, which the hardware adds only in pairs.
#pragma once

namespace __softwave {

template <typename Vector> __device__ inline Vector add_by_exchange(void* address, Vector value) {
  unsigned* cell = static_cast<unsigned*>(address);
  unsigned seen = __hip_atomic_load(cell, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  while (!__hip_atomic_compare_exchange_strong(
      cell, &seen, __builtin_bit_cast(unsigned, __builtin_bit_cast(Vector, seen) + value),
      __ATOMIC_RELAXED, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)) {
  }
  return __builtin_bit_cast(Vector, seen);
}

// Adds zero to the neighbour, which turns its -0 into +0.
template <typename Pair, typename T>
__device__ inline T add_within_pair(T* address, T value, T zero) {
  const unsigned long place = reinterpret_cast<unsigned long>(address);
  const bool is_first = place % 4 == 0;
  const Pair old = unsafeAtomicAdd(reinterpret_cast<Pair*>(place & ~3ul),
                                   is_first ? Pair(value, zero) : Pair(zero, value));
  return is_first ? old.x : old.y;
}

}  // namespace __softwave
