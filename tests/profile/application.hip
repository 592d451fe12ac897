// A program with streams, copies and ranges. An argument chooses a longer run, or a bad end.
#include <hip/hip_runtime.h>
#include <roctracer/roctx.h>

#include <cstdio>
#include <string>
#include <vector>

template <int STRIDE>
__global__ void scale(float *data, int rounds) {
  int i = (blockIdx.x * blockDim.x + threadIdx.x) * STRIDE;
  for (int round = 0; round < rounds; round++) {
    data[i] *= 2.0f;  // </script><img src=x onerror="document.title='taken'"> /*DATA*/
    asm volatile("" ::: "memory");
  }
}

__global__ void columns(float *data) {
  __shared__ float words[32 * 32];
  words[threadIdx.x * 32] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = words[(31 - threadIdx.x) * 32];
}

#define CHECK(call) \
  if (call) return 1

int main(int count, char **words) {
  const std::string way = count > 1 ? words[1] : "";
  const int number = count > 2 ? std::stoi(words[2]) : 1;
  std::vector<float> host(1 << 20);
  float *data;
  hipStream_t stream;
  hipEvent_t event;
  CHECK(hipMalloc(&data, 4 * host.size()) || hipStreamCreate(&stream) || hipEventCreate(&event));
  roctxRangePush("=upload \"é\", </script><b>");
  CHECK(hipMemcpy(data, host.data(), 4 * host.size(), hipMemcpyHostToDevice));
  roctxRangePop();
  scale<16><<<256, 256>>>(data, way == "rounds" ? number : 1);
  CHECK(hipEventRecord(event, 0) || hipStreamWaitEvent(stream, event, 0));
  for (int n = 0; n < (way == "launches" ? number : 1); n++)
    scale<1><<<1 + n % 40, 64, 0, stream>>>(data, 1);
  columns<<<1, 32, 0, stream>>>(data);
  CHECK(hipStreamSynchronize(stream));
  if (way == "fault") scale<1><<<1, 64>>>(nullptr, 1);
  CHECK(hipMemcpy(host.data(), data, 4 * host.size(), hipMemcpyDeviceToHost));
  if (way == "abort") abort();
  std::puts("done");
  return way == "exit" ? number : 0;
}
