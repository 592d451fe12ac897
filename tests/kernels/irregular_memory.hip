// Accesses whose addresses are known only at run time. One workgroup takes each row of `places`.
template <int Size> struct __attribute__((aligned(Size % 4 ? Size : 4))) Item {
  unsigned char bytes[Size];
};

template <int Size, class Index>
__global__ void fetch(Item<Size> *out, const Item<Size> *items, const Index *places, const bool *on) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (on[i]) out[i] = items[places[i]];
}

// The table is so small that it fits in registers. Each thread also looks in a copy in LDS.
template <class T, int Entries> __global__ void look_up(T *out, const T *table, const unsigned *keys) {
  __shared__ T copy[Entries];
  for (int at = threadIdx.x; at < Entries; at += blockDim.x) copy[at] = table[at];
  __syncthreads();
  const unsigned key = keys[threadIdx.x];
  out[threadIdx.x] = table[key % Entries] ^ copy[(key >> 16) % Entries];
}

// Each pass reads rows that the one before has changed.
template <class T, class Index>
__global__ void walk(unsigned *out, T *rows, int length, int passes) {
  const Index start = Index(threadIdx.x) * length;
  unsigned hash = 0;
  for (int pass = 0; pass < passes; ++pass) {
#pragma nounroll
    for (int k = 0; k < length; ++k) {
      const unsigned long value = rows[start + k];
      hash = hash * 31 + (value ^ value >> 32);
    }
    rows[start + pass % length] += 1;
  }
  out[threadIdx.x] = hash;
}

// The old values show the order in which a wave's lanes took effect.
__global__ void collide(int *olds, int *counts, float *sums, int *peaks, const int *places, const int *x) {
  __shared__ int local[64];
  const int i = threadIdx.x, place = places[i];
  for (int at = i; at < 64; at += blockDim.x) local[at] = 0;
  __syncthreads();
  if (place < 0) return;
  olds[4 * i] = atomicAdd(&counts[place], x[i]);
  olds[4 * i + 1] = __float_as_int(unsafeAtomicAdd(&sums[place], x[i]));
  olds[4 * i + 2] = atomicMax(&peaks[place], x[i]);
  olds[4 * i + 3] = atomicExch(&local[place], x[i]);
}

#define FETCH(Size, Index) \
  template __global__ void fetch(Item<Size> *, const Item<Size> *, const Index *, const bool *);
FETCH(1, int) FETCH(2, int) FETCH(4, int) FETCH(8, int) FETCH(12, int) FETCH(16, int)
FETCH(4, unsigned) FETCH(8, long)
template __global__ void look_up<char, 256>(char *, const char *, const unsigned *);
template __global__ void look_up<short, 4>(short *, const short *, const unsigned *);
template __global__ void look_up<int, 32>(int *, const int *, const unsigned *);
template __global__ void walk<unsigned char, long>(unsigned *, unsigned char *, int, int);
template __global__ void walk<unsigned short, int>(unsigned *, unsigned short *, int, int);
template __global__ void walk<unsigned, int>(unsigned *, unsigned *, int, int);
template __global__ void walk<unsigned long, long>(unsigned *, unsigned long *, int, int);
