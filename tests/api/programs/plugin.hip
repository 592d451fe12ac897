#include <hip/hip_runtime.h>

static __global__ void write_answer(int *out) { *out = ANSWER; }

extern "C" int answer() {
  int *out;
  hipHostMalloc(&out, sizeof *out);
  write_answer<<<1, 1>>>(out);
  return hipDeviceSynchronize() ? -1 : *out;
}
