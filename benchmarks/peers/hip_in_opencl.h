// What the kernels use of HIP, in OpenCL C. A wave is a sub-group of 32.
typedef long int64_t;
typedef ulong uint64_t;

#define __device__ static
#define __noinline__ __attribute__((noinline))
#define __shared__ __local
#define __syncthreads() barrier(CLK_LOCAL_MEM_FENCE)
#define assert(condition) ((condition) ? (void)0 : __builtin_trap())

#define warpSize 32
#define __shfl_down(x, offset) sub_group_shuffle(x, get_sub_group_local_id() + (offset))
#define __shfl_xor(x, mask, ...) sub_group_shuffle_xor(x, mask)

#define atomicAdd(address, x) __atomic_fetch_add(address, x, __ATOMIC_RELAXED)
#define atomicMax(address, x) __atomic_fetch_max(address, x, __ATOMIC_RELAXED)

#define __float_as_int as_int
#define expf exp
#define fabsf fabs
#define fmaxf fmax
#define fminf fmin
#define rsqrtf rsqrt
#define sqrtf sqrt
