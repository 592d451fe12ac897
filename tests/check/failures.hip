// Ways in which a kernel never runs, or never ends. The argument chooses.
#include <hip/hip_runtime.h>

#include <assert.h>
#include <unistd.h>

#include <string>
#include <thread>

__global__ void __launch_bounds__(64) fill(int *out) {
  out[threadIdx.x] = 1;  // overrun peer
}

__global__ void insist(int value) {
  assert(value == 1);  // assertion
}

__global__ void give_up() {
  __builtin_trap();  // trap
}

__global__ void unmodelled() { asm volatile("s_rfe_b64 s[0:1]"); }

__global__ void await(volatile int *flag) {
  while (!*flag) {}  // joined
}

__global__ void release(volatile int *flag) { *flag = 1; }

__global__ void await_all(int *flags, int count) {
  for (int all = 0, j; !all;)
    for (all = 1, j = 0; j < count; j++)
      all &= __hip_atomic_load(flags + j, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);  // flags
}

// In each of these finite loops, what is polled stays the same for a long time.
__global__ void count_down(int *level) {
  __shared__ int changed;
  for (bool again = true; again;) {
    if (!threadIdx.x) changed = 0;
    __syncthreads();
    int old = level[threadIdx.x];
    level[threadIdx.x] = max(old - 1, 0);
    atomicOr(&changed, old != 0);
    __syncthreads();
    again = changed;
    __syncthreads();
  }
}

__global__ void wait_often(volatile int *flag, int rounds) {
  for (int round = 0; round < rounds; round++)
    while (*flag) {}
}

int main(int, char **words) {
  std::string what = words[1];
  int *memory;
  hipMalloc(&memory, 256);
  hipMemset(memory, 0, 256);
  hipDeviceSynchronize();
  if (what == "bounds") fill<<<1, 128>>>(memory);  // bounds
  if (what == "empty") fill<<<0, 64>>>(memory);  // empty
  if (what == "instruction") unmodelled<<<1, 1>>>();  // instruction
  if (what == "target") fill<<<1, 64>>>(memory);  // target
  if (what == "call") hipDestroyTextureObject(0);  // call
  if (what == "assertion") insist<<<1, 1>>>(2);
  if (what == "trap") give_up<<<1, 1>>>();
  if (what == "flags") await_all<<<1, 1>>>(memory, 3);
  if (what == "peer") hipSetDevice(1), fill<<<1, 64>>>(memory);
  if (what == "joined") std::thread([&] { await<<<1, 1>>>(memory), hipDeviceSynchronize(); }).join();
  if (what == "overrun") {  // it aborts as soon as the kernel has written
    volatile int *seen;
    hipHostMalloc((void **)&seen, 4);
    seen[1] = 0;
    fill<<<1, 2>>>((int *)seen);
    while (!seen[1]) {}
    abort();
  }
  if (what == "finite") {
    hipMemsetD32(memory, 150000, 64);
    count_down<<<1, 64>>>(memory);
    wait_often<<<1, 1>>>(memory, 5000000);
  }
  if (what == "released") {
    await<<<1, 1>>>(memory);
    std::thread late([&] {
      sleep(3);
      hipStream_t stream;
      hipStreamCreateWithFlags(&stream, hipStreamNonBlocking);
      release<<<1, 1, 0, stream>>>(memory);
    });
    hipDeviceSynchronize();
    late.join();
  }
}
