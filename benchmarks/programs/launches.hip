// Prints the best microseconds per empty launch: queued in batches, then waited for one by one.
#include <hip/hip_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

__global__ void empty() {}

double best_microseconds(bool wait_for_each) {
  constexpr int BATCHES = 30, LAUNCHES = 200;
  double best = 1e9;
  for (int batch = 0; batch < BATCHES; batch++) {
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < LAUNCHES; i++) {
      empty<<<1, 64>>>();
      if (wait_for_each) hipDeviceSynchronize();
    }
    hipDeviceSynchronize();
    std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    best = std::min(best, took.count() / LAUNCHES);
  }
  return best;
}

int main() {
  double queued = best_microseconds(false), waited = best_microseconds(true);
  std::printf("%f %f\n", queued, waited);
  return hipGetLastError() != hipSuccess;
}
