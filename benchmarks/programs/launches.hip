// Prints the best microseconds for an iteration of each loop that programs put round short
// kernels. nvcc compiles it too.
#ifdef __NVCC__
#define API(name) cuda##name
#else
#include <hip/hip_runtime.h>
#define API(name) hip##name
#endif

#include <algorithm>
#include <chrono>
#include <cstdio>

constexpr int BATCHES = 20, ITERATIONS = 200, GROUPS = 16, THREADS = 64;

__global__ void empty() {}

__global__ void add(int *values, int step) {
  values[blockIdx.x * blockDim.x + threadIdx.x] += step;
}

template <typename Body>
void time_loop(const char *name, Body body, int iterations = ITERATIONS) {
  double best = 1e9;
  for (int batch = 0; batch < BATCHES; batch++) {
    auto start = std::chrono::steady_clock::now();
    for (int index = 0; index < iterations; index++) body(index);
    (void)API(DeviceSynchronize)();
    std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    best = std::min(best, took.count() / iterations);
  }
  std::printf("%s: %f\n", name, best);
}

int main() {
  int *values, flag = 0;
  API(Stream_t) stream;
  API(Event_t) start, stop;
  (void)API(Malloc)(&values, GROUPS * THREADS * sizeof *values);
  (void)API(StreamCreate)(&stream);
  (void)API(EventCreate)(&start);
  (void)API(EventCreate)(&stop);

  time_loop("queued", [](int) { empty<<<1, THREADS>>>(); });
  time_loop("queued by the thousand", [](int) { empty<<<1, THREADS>>>(); }, 10000);
  time_loop("queued, changing, in a stream", [&](int index) {
    add<<<1 + index % GROUPS, THREADS, 0, stream>>>(values, index);
    (void)API(GetLastError)();
  });
  time_loop("waited for", [](int) {
    empty<<<1, THREADS>>>();
    (void)API(DeviceSynchronize)();
  });
  time_loop("between a fill and a copy", [&](int index) {
    (void)API(Memset)(values, 0, sizeof flag);
    add<<<1, THREADS>>>(values, index);
    (void)API(Memcpy)(&flag, values, sizeof flag, API(MemcpyDeviceToHost));
  });

  float readings[ITERATIONS];
  time_loop("between events", [&](int index) {
    (void)API(EventRecord)(start);
    add<<<1, THREADS>>>(values, index);
    (void)API(EventRecord)(stop);
    (void)API(EventSynchronize)(stop);
    (void)API(EventElapsedTime)(&readings[index], start, stop);
  });
  std::sort(readings, readings + ITERATIONS);
  std::printf("as those events read it: %f\n", readings[ITERATIONS / 2] * 1e3);
  return API(GetLastError)() != API(Success) || flag != ITERATIONS - 1;
}
