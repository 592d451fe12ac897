// Kernels that the CPU back end runs with fewer lanes than a wave has, or with several workgroups
// in one wave; and kernels that look alike, but whose lanes exchange data in lockstep.
#define THREAD (threadIdx.y * blockDim.x + threadIdx.x)
#define GROUP (blockIdx.y * gridDim.x + blockIdx.x)
#define INDEX int(GROUP * blockDim.x * blockDim.y + THREAD)

__global__ void numbers(int *out, int count) {
  if (INDEX < count) out[INDEX] += 1000 * GROUP + THREAD;
}

__global__ void by_group(int *out, const int *__restrict__ values, int groups) {
  if (GROUP >= groups) return;
  int digest = values[GROUP];
  for (int turn = 0; turn < groups % 7; turn++) digest = digest * 3 + values[GROUP + turn];
  out[INDEX] = digest + THREAD;
}

__global__ void chase(int *out, const int *next) {
  int hops = 0, at = INDEX;
  for (; next[at] >= 0; at = next[at]) hops++;
  out[INDEX] = 1000 * hops + at;
}

__global__ void sorted(int *out, const int *values, int count) {
  int own[80];
  for (int taken = 0; taken < count; taken++) {
    int value = values[INDEX * count + taken], place = taken;
    for (; place > 0 && own[place - 1] > value; place--) own[place] = own[place - 1];
    own[place] = value;
  }
  out[INDEX] = own[INDEX % count];
}

__global__ void counted(int *out, int *total, const int *values) {
  __shared__ int shared[64];
  shared[THREAD] = values[INDEX];
  __syncthreads();
  int odd = __popcll(__ballot(values[INDEX] & 1));
  out[INDEX] = shared[blockDim.x * blockDim.y - 1 - THREAD] * 100 + odd;
  atomicAdd(total, values[INDEX]);
}

__global__ void common(int *out, const int *starts, const int *items, int count) {
  if (INDEX >= count) return;
  int found = 0;
  for (int edge = starts[INDEX]; edge < starts[INDEX + 1]; edge++) {
    int other = items[edge], mine = starts[INDEX], theirs = starts[other];
    while (mine < starts[INDEX + 1] && theirs < starts[other + 1]) {
      int a = items[mine], b = items[theirs];
      found += a == b, mine += a <= b, theirs += b <= a;
    }
  }
  out[INDEX] = found;
}

__global__ void words(unsigned *out, const unsigned char *text, const int *starts) {
  const unsigned char *at = text + starts[INDEX], *end = text + starts[INDEX + 1];
  unsigned total = 0;
  for (; at < end; at++) {
    unsigned word = 1;
    for (; at < end && *at; at++) word *= *at;
    total += word;
  }
  out[INDEX] = total;
}

// The store keeps the lanes together while they dwindle.
template <typename T>
__global__ void follow(T *out, const T *items, const int *starts, const int *to) {
  for (int edge = starts[INDEX]; edge < starts[INDEX + 1]; edge++) out[edge] = items[to[edge]];
}
template <typename T, int N> struct alignas(N == 2 ? 8 : sizeof(T)) Item {
  T fields[N];
};
#define FOLLOW(...) \
  template __global__ void follow(__VA_ARGS__ *, const __VA_ARGS__ *, const int *, const int *)
FOLLOW(Item<char, 1>);
FOLLOW(Item<int, 2>);
FOLLOW(Item<int, 3>);

__global__ void lone_scan(int *out, int *total, const int *values, int lane, int count) {
  __shared__ int sums[96];
  int sum = values[INDEX];
  sums[THREAD] = sum;
  __syncthreads();
  if (threadIdx.x == lane)
    for (int at = 0; at < count; at++) {
      sums[at] = sum = sum / 2 + sums[at];
      if (sum % 5 == 0) atomicAdd(&total[sum & 1], 1);
    }
  __syncthreads();
  out[INDEX] = sums[THREAD];
}

// No barrier: in each turn all lanes read their neighbours, and then all write.
__global__ void relay(int *cells, const int *turns) {
  for (int turn = 0; turn < turns[threadIdx.x]; turn++) {
    int left = cells[(threadIdx.x + blockDim.x - 1) % blockDim.x];
    __builtin_amdgcn_wave_barrier();
    cells[threadIdx.x] = left + turn + 1;
    __builtin_amdgcn_wave_barrier();
  }
}

// Rows may overlap, and then a lane sees what the others have stored in earlier turns.
__global__ void running_sums(int *totals, int *cells, int from, int from_pitch, int to,
                             int to_pitch, int length) {
  const int *in = cells + from + long(INDEX) * from_pitch;
  int *out = cells + to + long(INDEX) * to_pitch, sum = 0;
#pragma nounroll
  for (int at = 0; at < length; at++) out[at] = sum += in[at];
  totals[INDEX] = sum;
}

// Many independent sums, which want sub-waves, from the place that a neighbour then overwrites.
__global__ void moments(double *cells, const int *places, int turns) {
  double x = cells[places[INDEX]], sums[12] = {};
  for (int turn = 0; turn < turns; turn++)
    for (int k = 0; k < 12; k++) sums[k] = sums[k] * x + (turn + k);
  double total = 0;
  for (int k = 0; k < 12; k++) total += sums[k];
  cells[INDEX] = total;
}

struct Line {
  unsigned words[16];
};

__global__ void lone_lines(unsigned *out, const Line *__restrict__ lines, int count) {
  if (threadIdx.x) return;
  unsigned digest = 0;
#pragma nounroll
  for (int at = 0; at < count; at++) {
    Line line = lines[at];
    for (unsigned word : line.words) digest = digest * 3 + word;
  }
  *out = digest;
}
