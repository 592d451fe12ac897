// What the kernels use of HIP, in CUDA.
#include <stdint.h>

#define __shfl_down(...) __shfl_down_sync(~0u, __VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_sync(~0u, __VA_ARGS__)
// A constant, as it is on AMD's GPUs, so that loops over it unroll.
#define warpSize 32
