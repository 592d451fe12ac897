// A kernel of any length: a loop around STEPS copies of one KIND of step, which first_launch.py also
// has in NumPy. steps.s has the other kinds.
#define STEP __device__ __forceinline__ unsigned

STEP arithmetic(unsigned x, const unsigned *, unsigned n) { return (x ^ x >> 7) * 2654435761u + n; }

STEP branches(unsigned x, const unsigned *table, unsigned n) {
  if (x >> n % 8 & 1) x += table[(threadIdx.x + n) % 256];
  return arithmetic(x, table, n);
}

STEP prints(unsigned x, const unsigned *table, unsigned n) {
  if (x == 0xbad) printf("step %u of thread %u\n", n, threadIdx.x);
  return arithmetic(x, table, n);
}

STEP pointers(unsigned x, const unsigned *table, unsigned n) {
  unsigned (*volatile step)(unsigned, const unsigned *, unsigned) = n % 2 ? arithmetic : branches;
  return branches(step(x, table, n), table, n);
}

template <unsigned First, unsigned Count> STEP take(unsigned x, const unsigned *table) {
  if constexpr (Count == 1)
    return KIND(x, table, First);
  else
    return take<First + Count / 2, Count - Count / 2>(take<First, Count / 2>(x, table), table);
}

extern "C" __global__ void steps(unsigned *out, const unsigned *table, unsigned rounds) {
  unsigned x = table[threadIdx.x];
#pragma nounroll
  while (rounds--) x = take<0, STEPS>(x, table);
  out[blockIdx.x * 64 + threadIdx.x] = x;
}
