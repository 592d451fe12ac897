// Reductions over a tile or a coalesced group.
#pragma once
#include <hip/hip_cooperative_groups.h>

namespace cooperative_groups {

#define SOFTWAVE_OPERATION(name, result)                                       \
  template <typename T> struct name {                                          \
    __device__ T operator()(T a, T b) const { return result; }                 \
  };
SOFTWAVE_OPERATION(plus, a + b)
SOFTWAVE_OPERATION(less, b < a ? b : a)
SOFTWAVE_OPERATION(greater, a < b ? b : a)
SOFTWAVE_OPERATION(bit_and, a & b)
SOFTWAVE_OPERATION(bit_or, a | b)
SOFTWAVE_OPERATION(bit_xor, a ^ b)
#undef SOFTWAVE_OPERATION

template <typename Group, typename T, typename Operation>
__device__ inline T reduce(const Group& group, T value, Operation operation) {
  const unsigned size = group.size(), rank = group.thread_rank();
  for (unsigned step = 1; step < size; step *= 2) {
    const bool has_partner = rank + step < size;
    const T later = group.shfl(value, has_partner ? rank + step : rank);
    if (has_partner) value = operation(value, later);
  }
  return group.shfl(value, 0);
}

}  // namespace cooperative_groups
