// Atomics and fences, contended by every worker thread.
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

constexpr int BINS = 8;

template <class T> __device__ void combine(T (*cells)[BINS], int bin, const T (&values)[6]) {
  atomicAdd(&cells[0][bin], values[0]);
  atomicMin(&cells[1][bin], values[1]);
  atomicMax(&cells[2][bin], values[2]);
  if constexpr (T(0.5) == 0) {
    atomicAnd(&cells[3][bin], values[3]);
    atomicOr(&cells[4][bin], values[4]);
    atomicXor(&cells[5][bin], values[5]);
  }
}

// Half of the threads go straight to the totals, and half by way of LDS.
template <class T> __global__ void fold(T *totals, const T *neutral, const T *in, const int *bins) {
  __shared__ T local[6][BINS];
  const int t = threadIdx.x, i = INDEX;
  if (t < 6 * BINS) local[t / BINS][t % BINS] = neutral[t / BINS];
  __syncthreads();
  const auto &mine = ((const T(*)[6])in)[i];
  if (i % 2) combine(local, bins[i], mine);
  __syncthreads();
  if (i % 2 == 0) combine((T(*)[BINS])totals, bins[i], mine);
  if (t < BINS)
    combine((T(*)[BINS])totals, t,
            {local[0][t], local[1][t], local[2][t], local[3][t], local[4][t], local[5][t]});
}
#define FOLD(T) template __global__ void fold(T *, const T *, const T *, const int *);
FOLD(int) FOLD(unsigned) FOLD(unsigned long long) FOLD(float) FOLD(double)

__global__ void take_tickets(unsigned *out, unsigned *counters, unsigned limit) {
  const int i = INDEX;
  out += 5 * i;
  out[0] = atomicAdd(&counters[0], 1);
  out[1] = -atomicSub(&counters[1], 1);
  out[2] = atomicExch(&counters[2], i + 1);
  out[3] = atomicInc(&counters[3], limit);
  out[4] = atomicDec(&counters[4], limit);
}

// The compiler turns these into a scan over the wave and one atomic.
__global__ void reserve(unsigned *starts, unsigned *end, const unsigned *lengths) {
  const int i = INDEX;
  if (lengths[i]) starts[i] = atomicAdd(end, lengths[i]);
}

__global__ void multiply(unsigned long long *product, const unsigned long long *factors) {
  const unsigned long long factor = factors[INDEX];
  unsigned long long seen = 0, assumed;
  do {
    assumed = seen;
    seen = atomicCAS(product, assumed, assumed * factor);
  } while (seen != assumed);
}

__global__ void narrow_counts(unsigned char *bytes, unsigned short *shorts, const int *bins) {
  __atomic_fetch_add(&bytes[bins[INDEX]], 1, __ATOMIC_RELAXED);
  __atomic_fetch_add(&shorts[bins[INDEX]], 3, __ATOMIC_RELAXED);
}

__global__ void either_space(int *total, int *of_group, const int *choices) {
  __shared__ int local;
  local = 0;
  __syncthreads();
  int *volatile target = choices[INDEX] ? total : &local;
  atomicAdd(target, threadIdx.x);
  __syncthreads();
  of_group[blockIdx.x] = local;
}

__global__ void insert(unsigned *table, unsigned size, const unsigned *keys) {
  const unsigned key = keys[INDEX];
  for (unsigned slot = key % size;; slot = (slot + 1) % size) {
    const unsigned found = atomicCAS(&table[slot], 0u, key);
    if (found == 0 || found == key) return;
  }
}

// Neighbouring bytes belong to different workgroups, so a store must touch no byte but its own.
__global__ void interleaved_counts(volatile unsigned char *bytes, int rounds) {
  for (int round = 0; round < rounds; ++round)
    if (threadIdx.x % gridDim.x == blockIdx.x) bytes[threadIdx.x] = bytes[threadIdx.x] + 1;
}

__global__ void last_group_sums(long *total, int *partial, unsigned *finished, const int *in) {
  __shared__ int sum;
  __shared__ bool last;
  sum = 0;
  __syncthreads();
  atomicAdd(&sum, in[INDEX]);
  __syncthreads();
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = sum;
    __threadfence();
    last = atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (!last) return;
  for (int group = threadIdx.x; group < gridDim.x; group += blockDim.x)
    atomicAdd((unsigned long long *)total, partial[group]);
}

// Two groups each raise a flag and then look at the other's. With fences, one must see it.
__global__ void raise_and_look(int *saw, int *flags, int *arrivals, int rounds) {
  const int me = blockIdx.x;
  for (int round = 0; round < rounds; ++round) {
    if (round % 64 == 0) {
      atomicAdd(arrivals, 1);
      while (__atomic_load_n(arrivals, __ATOMIC_RELAXED) < round / 32 + 2) continue;
    }
    __atomic_store_n(&flags[me * rounds + round], 1, __ATOMIC_RELAXED);
    __threadfence();
    saw[me * rounds + round] = __atomic_load_n(&flags[!me * rounds + round], __ATOMIC_RELAXED);
  }
}
