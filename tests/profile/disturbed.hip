// A program that is unkind to its profiler. The first argument chooses how.
#include <dirent.h>
#include <fcntl.h>
#include <hip/hip_runtime.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <string>

__global__ void add(int* data) { data[threadIdx.x] += 1; }

// Each workgroup waits for the one before it, which dawdles.
template <bool fenced> __global__ void relay(int* turn) {
  if (threadIdx.x) return;
  if (fenced)
    while (*turn != int(blockIdx.x)) __threadfence();
  else
    while (__hip_atomic_load(turn, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) != int(blockIdx.x)) {}
  for (int i = 0; i < 1000; i++) asm volatile("v_nop");
  *(volatile int*)turn = blockIdx.x + 1;
}

// No load is looked up in the first cache.
__global__ void reread(volatile int* data) {
  int sum = 0;
  for (int i = 0; i < 256; i++) sum += data[threadIdx.x];
  if (sum == 7) data[0] = sum;
}

// Rounded to the mean dispatch, what only one of many does is nothing.
__global__ void seldom(int* data, int stride, int turns) {
  __shared__ volatile int words[1024];
  for (int i = 0; i < turns; i++) asm volatile("v_nop");
  if (stride) words[threadIdx.x * stride] = data[threadIdx.x * stride] + 1;
}

static int open_descriptors() {
  int count = 0;
  DIR* folder = opendir("/proc/self/fd");
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

int main(int, char** argv) {
  std::string part = argv[1];
  int *data, before = open_descriptors();
  if (hipMalloc(&data, 1 << 16) || hipMemset(data, 0, 1 << 16)) return 1;
  add<<<1, 32>>>(data);
  if (hipDeviceSynchronize()) return 1;
  if (part == "closes") {
    int kept = open_descriptors() - before, own = fileno(tmpfile());
    for (int number = 3; number < 64; number++) dup2(own, number);
    add<<<1, 32>>>(data);
    struct stat status;
    if (hipDeviceSynchronize() || fstat(own, &status)) return 1;
    std::printf("%d descriptors, %ld bytes\n", kept, long(status.st_size));
  } else if (part == "exits") {
    for (int i = 0; i < 3; i++) (void)hipMemsetAsync(data, 0, 4);
    _exit(0);
  } else if (part == "overflows") {
    add<<<2, 32>>>(data);
    rlimit none = {0, 0};
    setrlimit(RLIMIT_FSIZE, &none);
    for (int i = 0; i < 3000; i++) add<<<1 + i % 2, 32>>>(data);
  } else if (part == "polls") {
    relay<false><<<400, 32>>>(data + 64);
    relay<true><<<400, 32>>>(data + 128);
    reread<<<64, 64>>>(data);
  } else {
    for (int i = 0; i < 40; i++) seldom<<<1, 32>>>(data, i == 39 ? 32 : 0, i);
  }
  return hipDeviceSynchronize();
}
