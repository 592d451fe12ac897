// Waves that wait for others by spinning. All of these finish on the card.
#include <hip/hip_cooperative_groups.h>

constexpr int GROUP = __HIP_MEMORY_SCOPE_WORKGROUP, AGENT = __HIP_MEMORY_SCOPE_AGENT,
              SYSTEM = __HIP_MEMORY_SCOPE_SYSTEM;

template <int scope> __device__ int peek(int *flag) {
  return __hip_atomic_load(flag, __ATOMIC_ACQUIRE, scope);
}

template <int scope> __device__ void post(int *flag, int value) {
  __hip_atomic_store(flag, value, __ATOMIC_RELEASE, scope);
}

__device__ __noinline__ int peek_in_a_call(int *flag) { return peek<AGENT>(flag); }

__device__ __noinline__ void await_in_a_call(int *flag, int value) {
  while (peek<AGENT>(flag) != value) continue;
}

// A baton goes from the last wave to the first, lap after lap, and each notes its turn.
#define RELAY(name, baton, wait)                                             \
  __global__ void relay_##name(int *order, int *batons, int laps) {          \
    __shared__ int in_lds;                                                   \
    int *const in_memory = batons + blockIdx.x, *const flag = baton;         \
    const int waves = blockDim.x / warpSize, wave = threadIdx.x / warpSize;  \
    if (threadIdx.x == 0) in_lds = 0;                                        \
    __syncthreads();                                                         \
    for (int turn = waves - 1 - wave; turn < laps * waves; turn += waves) {  \
      wait;                                                                  \
      order[blockIdx.x * laps * waves + turn] = wave;                        \
      if (threadIdx.x % warpSize == 0) post<AGENT>(flag, turn + 1);          \
      __builtin_amdgcn_wave_barrier();                                       \
    }                                                                        \
  }
RELAY(volatile_lds, &in_lds, while (*(volatile int *)flag != turn))
RELAY(atomic_lds, &in_lds, while (peek<GROUP>(flag) != turn))
RELAY(volatile_global, in_memory, while (*(volatile int *)flag != turn))
RELAY(workgroup_scope, in_memory, while (peek<GROUP>(flag) != turn))
RELAY(compare_and_swap, in_memory, while (atomicCAS(flag, -1, -1) != turn))
RELAY(atomic_in_lds, &in_lds, while (atomicCAS(flag, -1, -1) != turn))
RELAY(sleep, in_memory, while (peek<AGENT>(flag) != turn) __builtin_amdgcn_s_sleep(1))
RELAY(flat, blockIdx.x % 2 ? in_memory : &in_lds, while (peek<GROUP>(flag) != turn))
RELAY(loop_in_a_call, in_memory, await_in_a_call(flag, turn))
RELAY(call_in_a_loop, in_memory, while (peek_in_a_call(flag) != turn))
RELAY(vote, in_memory, while (__any(peek<AGENT>(flag) != turn)))

__device__ int glance(int *flag) { return __hip_atomic_load(flag, __ATOMIC_RELAXED, GROUP); }

// The first wave sets its flag once all the others have.
#define AWAIT_ALL(name, ...)                                  \
  __global__ void await_all_##name(int *flags, int n) {       \
    const int wave = threadIdx.x / warpSize;                  \
    if (threadIdx.x % warpSize) return;                       \
    if (!wave) __VA_ARGS__;                                   \
    post<GROUP>(flags + wave, 1);                             \
  }
AWAIT_ALL(at_once, for (int all = 0, j; !all;) for (all = j = 1; j < n; j++) all &= peek<GROUP>(flags + j))
AWAIT_ALL(in_turn, for (int j = 1; !glance(flags + j);) j = j % (n - 1) + 1)
AWAIT_ALL(one_by_one, for (int j = 1; j < n;) j += glance(flags + j))
AWAIT_ALL(by_counting, for (int set = 0, j; set < n - 1;) for (set = 0, j = 1; j < n; j++) set += glance(flags + j))
AWAIT_ALL(behind_a_fence, for (int all = 0, j; !all; __threadfence_block()) for (all = j = 1; j < n; j++) all &= flags[j])
AWAIT_ALL(fenced_one_by_one, for (int j = 1; j < n; __threadfence_block()) j += flags[j])
AWAIT_ALL(fenced_in_turn, for (int j = 1; __threadfence_block(), !flags[j];) j = j % (n - 1) + 1)
AWAIT_ALL(acquiring, for (int j = 1; j < n; __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")) j += flags[j])
AWAIT_ALL(clobbering, for (int j = 1; j < n; j += flags[j]) asm volatile("" ::: "memory"))

__global__ void await_groups(int *flags, int n) {
  for (int j = 1; !blockIdx.x && j < n; __threadfence()) j += flags[j];
  post<AGENT>(flags + blockIdx.x, 1);
}

// The value goes through plain memory, and the flag says that it is there.
__global__ void chain(int *sums, int *ready, const int *values, int step) {
  const int me = blockIdx.x, other = me + step, t = threadIdx.x;
  int sum = values[me * blockDim.x + t];
  if (other >= 0 && other < gridDim.x) {
    if (t == 0)
      while (!peek<AGENT>(&ready[other])) continue;
    __syncthreads();
    sum += sums[other * blockDim.x + t];
  }
  sums[me * blockDim.x + t] = sum;
  __threadfence();
  __syncthreads();
  if (t == 0) post<AGENT>(&ready[me], 1);
}

// Each lane watches one earlier group, as single-pass scans do.
__global__ void look_back(int *sums, int *states, const int *values) {
  constexpr int OWN = 1, TOTAL = 2;
  const int me = blockIdx.x, lane = threadIdx.x;
  post<AGENT>(&states[me], values[me] << 2 | OWN);
  int sum = values[me];
  for (int nearest = me - 1;; nearest -= warpSize) {
    int state;
    do state = nearest < lane ? TOTAL : peek<AGENT>(&states[nearest - lane]);
    while (__any(state == 0));
    const unsigned long long totals = __ballot(state & TOTAL);
    int part = totals && lane >= __ffsll(totals) ? 0 : state >> 2;
    for (int by = warpSize / 2; by; by /= 2) part += __shfl_xor(part, by);
    sum += part;
    if (totals) break;
  }
  post<AGENT>(&states[me], sum << 2 | TOTAL);
  sums[me] = sum;
}

template <class Barrier> __device__ void rotate(int *data, int rounds, Barrier barrier) {
  const int count = gridDim.x * blockDim.x, i = blockIdx.x * blockDim.x + threadIdx.x;
  for (int round = 0; round < rounds; ++round) {
    const int next = data[(i + count / 2 + 1) % count];
    barrier();
    data[i] = next + i;
    barrier();
  }
}

__global__ void rotate_by_hand(int *data, int rounds, int *arrivals) {
  int wanted = 0;
  rotate(data, rounds, [&] {
    wanted += gridDim.x;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
      atomicAdd(arrivals, 1);
      while (peek<AGENT>(arrivals) < wanted) continue;
    }
    __syncthreads();
  });
}

__global__ void rotate_with_grid_sync(int *data, int rounds) {
  rotate(data, rounds, [] { cooperative_groups::this_grid().sync(); });
}

// The loop that polls has barriers in it, and leaves on a value passed through LDS.
__global__ void await_last_group(int *out, int *flag) {
  __shared__ int seen;
  if (blockIdx.x == gridDim.x - 1) post<AGENT>(flag, 42);
  do {
    __syncthreads();
    if (threadIdx.x == 0) seen = peek<AGENT>(flag);
    __syncthreads();
  } while (!seen);
  out[blockIdx.x * blockDim.x + threadIdx.x] = seen;
}

// One lane of each wave contends: lanes of one wave would deadlock on the card too.
__global__ void locked_count(long *count, int *lock) {
  if (threadIdx.x % warpSize) return;
  while (atomicExch(lock, 1)) continue;
  __threadfence();
  *count += blockIdx.x;
  post<AGENT>(lock, 0);
}

// flags[0] counts questions, and flags[1] answers.
__global__ void answer(int *flags, int *mailbox, int rounds) {
  for (int round = 1; round <= rounds; ++round) {
    while (peek<SYSTEM>(&flags[0]) != round) continue;
    mailbox[threadIdx.x] = mailbox[threadIdx.x] * 2 + 1;
    __threadfence_system();
    __syncthreads();
    post<SYSTEM>(&flags[1], round);
  }
}

__global__ void await_flag(int *out, int *flag) {
  while (!*(volatile int *)flag) continue;
  out[blockIdx.x] = *(volatile int *)flag;
}

__global__ void raise_flag(int *flag, int value) { post<AGENT>(flag, value); }

__global__ void await_clock(long *elapsed, long ticks) {
  const long start = wall_clock64();
  while (wall_clock64() - start < ticks) continue;
  if (threadIdx.x == 0) elapsed[blockIdx.x] = wall_clock64() - start;
}
