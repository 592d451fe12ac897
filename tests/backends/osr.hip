// Kernels whose waves are stopped at each kind of point, and resumed in optimised code.

// Loops three deep, of which the innermost is divergent, and two variables that swap.
extern "C" __global__ void nest(unsigned *out, const unsigned *table, unsigned rounds) {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x, a = table[id % 64], b = id;
  for (unsigned round = 0; round < rounds; round++) {
    unsigned key = table[round];
#pragma nounroll
    for (unsigned step = 0; step < rounds; step++) {
#pragma nounroll
      for (unsigned left = a & 3; left; left--) a = a * 3 + table[a >> 26];
      unsigned old = a;
      a = b;
      b = old ^ key;
    }
    out[id] += a;
  }
  out[id] ^= b;
}

// While one wave loops alone, the others have ended, wait at a barrier or have yet to pass one.
extern "C" __global__ void turns(unsigned *out, const unsigned *table, unsigned rounds) {
  __shared__ unsigned shared[256];
  unsigned id = threadIdx.x, x = table[id % 64];
  if (id >= 192) return;
  for (unsigned round = 0; round < rounds; round++) {
    shared[id] = x;
    __syncthreads();
    x += shared[191 - id];
    if (id / 64 == round % 3)
#pragma nounroll
      for (unsigned step = 0; step < rounds; step++) x = x * 5 + shared[(id + step) % 192];
    __syncthreads();
  }
  out[blockIdx.x * blockDim.x + id] = x;
}

// A wave waits for a later one.
extern "C" __global__ void relay(unsigned *out, const unsigned *table, unsigned rounds) {
  __shared__ unsigned done;
  unsigned id = threadIdx.x, x = table[id % 64];
  if (id == 0) done = 0;
  __syncthreads();
  if (id >= 64) {
#pragma nounroll
    for (unsigned step = 0; step < rounds * rounds; step++) x = x * 5 + table[step % 64];
    atomicAdd(&done, 1);
  }
  while (__hip_atomic_load(&done, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_WORKGROUP) < blockDim.x - 64) {}
  out[blockIdx.x * blockDim.x + id] = x;
}

__device__ __noinline__ unsigned descend(unsigned x, const unsigned *table, unsigned depth) {
  if (!depth) return x;
#pragma nounroll
  for (unsigned step = 0; step < depth; step++) x = x * 7 + table[step];
  return descend(x ^ depth, table, depth - 1) * 3 + (x ^ descend(x, table, depth / 4));
}

// A loop in a recursive function: control flow that is irreducible, and values on the stack.
extern "C" __global__ void recursive(unsigned *out, const unsigned *table, unsigned rounds) {
  unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  out[id] = descend(id, table, rounds);
}
