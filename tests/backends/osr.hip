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

// These race as rocSOLVER does, in ways that only the passes bring to light. Here the address is in
// a register that holds the thread's number in the lanes that have returned.
extern "C" __global__ void masked_pivot(unsigned *out, const unsigned *table, unsigned rounds) {
  __shared__ unsigned pivots[64];
  unsigned id = threadIdx.x, place = id, sum = 0;
  if (id >= 64 * rounds) return;
  asm volatile("v_mov_b32 %0, 0" : "+v"(place));
  for (unsigned round = 0; round < rounds; round++) {
    __syncthreads();
    if (id == 0) pivots[0] = table[round];
    __syncthreads();
    if (table[id % 64]) {
      asm volatile("" : "+v"(place));
      sum += pivots[place];
      if (id == 0) pivots[0] = 0;
    }
  }
  out[blockIdx.x * blockDim.x + id] = sum;
}

__device__ __noinline__ unsigned take(unsigned *pivot, bool clears) {
  unsigned value = *pivot;
  if (clears) *pivot = 0;
  return value;
}

// And here the accesses are flat.
extern "C" __global__ void flat_pivot(unsigned *out, const unsigned *table, unsigned rounds) {
  __shared__ unsigned pivot;
  unsigned id = threadIdx.x, sum = rounds ? 0 : take(out, false);
  for (unsigned round = 0; round < rounds; round++) {
    __syncthreads();
    if (id == 0) pivot = table[round];
    __syncthreads();
    sum += take(&pivot, id == 0);
  }
  out[blockIdx.x * blockDim.x + id] = sum;
}
