// Shared memory and barriers.
extern __shared__ int dynamic[];

__global__ void tree_sum(float *sums, const float *in, int count) {
  float *partial = (float *)dynamic;
  const int t = threadIdx.x, i = blockIdx.x * blockDim.x * 2 + t;
  partial[t] = (i < count ? in[i] : 0) + (i + blockDim.x < count ? in[i + blockDim.x] : 0);
  __syncthreads();
  for (int half = blockDim.x / 2; half; half /= 2) {
    if (t < half) partial[t] += partial[t + half];
    __syncthreads();
  }
  if (t == 0) sums[blockIdx.x] = partial[0];
}

// The last steps rely on a wave's lanes moving together.
__global__ void lockstep_sum(int *sums, const int *in) {
  __shared__ volatile int partial[128];
  const int t = threadIdx.x;
  partial[t] = in[blockIdx.x * 128 + t];
  __syncthreads();
  if (t >= 32) return;
  partial[t] = partial[t] + partial[t + 32] + partial[t + 64] + partial[t + 96];
  for (int half = 16; half; half /= 2) partial[t] = partial[t] + partial[t + half];
  if (t == 0) sums[blockIdx.x] = partial[0];
}

__global__ void tiled_product(float *c, const float *a, const float *b, int rows, int inner,
                              int columns) {
  __shared__ float left[16][16], right[16][16];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int start = 0; start < inner; start += 16) {
    left[y][x] = row < rows && start + x < inner ? a[row * inner + start + x] : 0;
    right[y][x] = column < columns && start + y < inner ? b[(start + y) * columns + column] : 0;
    __syncthreads();
    for (int k = 0; k < 16; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  if (row < rows && column < columns) c[row * columns + column] = sum;
}

template <int bytes> struct alignas(bytes & -bytes) Element {
  char data[bytes];
};

template <int bytes> __global__ void transpose(void *out, const void *in, int rows, int columns) {
  using T = Element<bytes>;
  __shared__ T tile[32][33];
  const int x = threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int y = threadIdx.y; y < 32; y += blockDim.y)
    if (top + y < rows && left + x < columns) tile[y][x] = ((T *)in)[(top + y) * columns + left + x];
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += blockDim.y)
    if (left + y < columns && top + x < rows) ((T *)out)[(left + y) * rows + top + x] = tile[x][y];
}
#define TRANSPOSE(bytes) template __global__ void transpose<bytes>(void *, const void *, int, int);
TRANSPOSE(1) TRANSPOSE(2) TRANSPOSE(3) TRANSPOSE(8) TRANSPOSE(12) TRANSPOSE(16)

__device__ __noinline__ int running_sum(int value, int *space) {
  const int t = threadIdx.x;
  for (int step = 1; step < blockDim.x; step *= 2) {
    space[t] = value;
    __syncthreads();
    if (t >= step) value += space[t - step];
    __syncthreads();
  }
  return value;
}

__global__ void scan_twice(int *data) {
  int &mine = data[blockIdx.x * blockDim.x + threadIdx.x];
  const int first = mine;
  mine = running_sum(running_sum(first, dynamic), dynamic) - first;
}

__global__ void bitonic_sort(int *data) {
  const int t = threadIdx.x;
  dynamic[t] = data[blockIdx.x * blockDim.x + t];
  for (int run = 2; run <= blockDim.x; run *= 2) {
    for (int gap = run / 2; gap; gap /= 2) {
      __syncthreads();
      const int other = t ^ gap;
      if (other > t && (dynamic[t] > dynamic[other]) == !(t & run)) {
        const int held = dynamic[t];
        dynamic[t] = dynamic[other], dynamic[other] = held;
      }
    }
  }
  __syncthreads();
  data[blockIdx.x * blockDim.x + t] = dynamic[t];
}

__global__ void reverse(int *data, int count) {
  __shared__ int head[256];
  auto cell = [&](int i) -> int & { return i < 256 ? head[i] : dynamic[i - 256]; };
  data += blockIdx.x * count;
  for (int i = threadIdx.x; i < count; i += blockDim.x) cell(i) = data[i];
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += blockDim.x) data[i] = cell(count - 1 - i);
}

// The upper half of the threads leaves in each round.
__global__ void shrinking_sum(int *sums, const int *in) {
  const int t = threadIdx.x;
  int value = in[blockIdx.x * blockDim.x + t];
  for (int half = blockDim.x / 2; half; half /= 2) {
    if (t >= half) {
      dynamic[t] = value;
      __threadfence_block();
      return;
    }
    __syncthreads();
    value += dynamic[t + half];
    if (half == warpSize) break;
  }
  sums[blockIdx.x * warpSize + t] = value;
}

// The hardware counts arrivals, whichever barrier instruction each wave is at.
__global__ void two_roles(int *out, int rounds) {
  const int t = threadIdx.x % 64;
  if (__builtin_amdgcn_readfirstlane(threadIdx.x) >= 64) {
    for (int round = 0; round < rounds; ++round) {
      dynamic[round % 2 * 64 + t] = round * t;
      __syncthreads();
    }
  } else {
    int sum = 0;
    for (int round = 0; round < rounds; ++round) {
      __syncthreads();
      sum += dynamic[round % 2 * 64 + 63 - t];
    }
    out[t] = sum;
  }
}

__global__ void group_votes(int3 *out, const int *flags) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = {__syncthreads_count(flags[i]), __syncthreads_and(flags[i]), __syncthreads_or(flags[i])};
}

__global__ void rotate_in_global_memory(int *data, int rounds) {
  data += blockIdx.x * blockDim.x;
  for (int round = 0; round < rounds; ++round) {
    const int next = data[(threadIdx.x + 37) % blockDim.x];
    __syncthreads();
    data[threadIdx.x] = next + data[threadIdx.x] % 2;
    __syncthreads();
  }
}

// No barrier parts the read of a pivot from its replacement, as in rocSOLVER's Cholesky kernel.
__global__ void replace_pivots(int *sums, const int *values, int count) {
  __shared__ int pivots[64];
  if (threadIdx.x < count) pivots[threadIdx.x] = values[threadIdx.x];
  int sum = 0;
  for (int k = 0; k < count; ++k) {
    __syncthreads();
    const int pivot = pivots[k];
    if (threadIdx.x == 0) pivots[k] = -pivot;
    sum += pivot;
  }
  __syncthreads();
  sums[threadIdx.x] = sum - pivots[threadIdx.x % count];
}

// Nor does one part the read of a result from the next round's stores, as in its `stein`.
__global__ void reuse_results(int *sums, const int *values, int count) {
  __shared__ int terms[256];
  int sum = 0;
  for (int k = 0; k < count; ++k) {
    terms[threadIdx.x] = values[k] + threadIdx.x;
    __syncthreads();
    sum += terms[0];
  }
  sums[threadIdx.x] = sum;
}

// Lanes find a variable by separate ways. So they do in rocSOLVER's `steqr`, which is not inlined
// and reads the addresses of its shared variables from a table.
__global__ void count_through_table(int *sums, const int *table, int count) {
  __shared__ int counters[64];
  int &counter = counters[threadIdx.x ? table[0] : table[1] + table[2]];
  if (threadIdx.x == 0) counter = 0;
  int sum = 0;
  for (int k = 0; k < count; ++k) {
    __syncthreads();
    const int seen = counter;
    if (threadIdx.x == 0) counter = seen + 1;
    sum += seen;
  }
  sums[threadIdx.x] = sum;
}

// The value is replaced within a loop that has no barrier.
__global__ void replace_in_loop(int *sums, const int *values, int count) {
  __shared__ int row[64];
  if (threadIdx.x < count) row[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  const int first = row[0];
  if (threadIdx.x == 0)
    for (int k = 0; k < count; ++k) row[k] -= first;
  __syncthreads();
  sums[threadIdx.x] = first + row[threadIdx.x % count];
}

// The loop ends on a value in LDS, as a spin loop does, so time slices end within it.
__global__ void count_for_long(int *sums, int count) {
  __shared__ int counter;
  if (threadIdx.x == 0) counter = 0;
  int sum = 0, seen;
  __syncthreads();
  do {
    seen = counter;
    if (threadIdx.x == 0) counter = seen + 1;
    sum += seen;
    __syncthreads();
  } while (seen < count);
  sums[threadIdx.x] = sum;
}
