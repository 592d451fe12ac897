// Each argument names a scene, which is played in turn.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

static hipDeviceProp_t gpu;

template <class T>
T* on_device(int count, const T* values = nullptr) {
  T* pointer;
  hipMalloc(&pointer, count * sizeof(T));
  if (values) hipMemcpy(pointer, values, count * sizeof(T), hipMemcpyDefault);
  return pointer;
}

template <class T>
T fetch(const T* pointer) {
  T value;
  hipMemcpy(&value, pointer, sizeof value, hipMemcpyDefault);
  return value;
}

__global__ void count_up(int* out, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) out[i] = i;
}

// Right for waves of 32 only.
__global__ void broadcast(const int* in, int* out) {
  out[threadIdx.x] = __shfl(in[threadIdx.x], 0);
}

__global__ void partial_sums(const int* in, int n, int* sums) {
  for (int i = blockIdx.x; i < n; i += gridDim.x) sums[blockIdx.x] += in[i];
}

__global__ void total(const int* sums, int n, int* out, bool assumes_32) {
  for (int i = 0; i < n; i++) *out += sums[i];
  if (assumes_32) *out += warpSize - 32;
}

struct Node {
  char tag;  // padding follows
  Node* next;
  const void* host;
  int* values;
};
__managed__ int last_width[4];

__global__ void link(const Node* in, Node* out, bool leak) {
  __builtin_memcpy(out, in, sizeof *in);
  out->next = out + 1;
  in->values[2] = leak ? warpSize : 7;
}

__global__ void note_width(int at) { last_width[at] = warpSize; }

__global__ void in_steps(volatile int* out) {
  *out = 5;
  *out += warpSize;
  *out *= 2;
}

__global__ void nearly_one(float4* out) { out[1].z = 1 + warpSize * 1e-8f; }

__global__ void store_far(int* out, long stride) { out[warpSize / 64 * stride] = 1; }

static int* numbers(int count) {
  int* out = on_device<int>(count);
  count_up<<<1, 64>>>(out, count);
  return out;
}

static void shuffle() {
  int* arena = numbers(256);
  broadcast<<<1, 128>>>(arena, arena + 128);
}

static void reduce(bool assumes_32) {
  int blocks = gpu.multiProcessorCount, *in = on_device<int>(1000), *out = on_device<int>(1);
  int* sums = on_device<int>(512);
  count_up<<<blocks, 64>>>(in, 1000);
  if (gpu.warpSize == 64) numbers(10);
  partial_sums<<<blocks, 1>>>(in, 1000, sums);
  total<<<1, 1>>>(sums, 512, out, assumes_32);
  printf("%d\n", fetch(out));
}

static void pointers(bool leak) {
  Node node;
  int garbage[4] = {getpid(), getpid(), getpid(), getpid()};
  memcpy(&node, garbage, sizeof garbage);
  node.tag = 1, node.host = &node, node.values = on_device(4, garbage);
  link<<<1, 1>>>(on_device(1, &node), on_device<Node>(2), leak);
}

static void streams() {
  int* out = on_device<int>(1 << 18);
  for (int part = 0; part < 4; part++) {
    hipStream_t stream;
    hipStreamCreateWithFlags(&stream, hipStreamNonBlocking);
    hipMemsetAsync(out + (part << 16), 1, 4 << 16, stream);
    count_up<<<1, 64, 0, stream>>>(out + (part << 16), 1 << 16);
  }
}

// As when host threads race.
static void reordered() {
  for (int turn = 0; turn < 2; turn++) {
    int value = 1 + (turn + gpu.warpSize / 32) % 2;
    total<<<1, 1>>>(on_device(1, &value), 1, on_device<int>(1), false);
  }
}

static void waiting() {
  unsigned* flag;
  hipHostMalloc(&flag, sizeof *flag);
  int* arena = numbers(256);
  hipStreamWaitValue32(nullptr, flag, 1, hipStreamWaitValueEq, ~0u);
  broadcast<<<1, 128>>>(arena, arena + 128);
  *flag = 1;
}

static void input() {
  int count = 0;
  scanf("%d", &count);
  printf("read %d\n", count);
  numbers(count);
}

static void seeded() {
  int values[64] = {getpid()};
  broadcast<<<1, 1>>>(on_device(64, values), on_device<int>(64));
}

int main(int count, char** words) {
  hipGetDeviceProperties(&gpu, 0);
  for (int index = 1; index < count; index++) {
    auto is = [&](const char* scene) { return !strcmp(words[index], scene); };
    if (is("shuffle")) shuffle();
    if (is("reduce") || is("bad-reduce")) reduce(is("bad-reduce"));
    if (is("pointers") || is("bad-pointers")) pointers(is("bad-pointers"));
    if (is("variable")) note_width<<<1, 1>>>(3);
    if (is("steps")) in_steps<<<1, 1>>>(on_device<int>(1));
    if (is("rounding")) nearly_one<<<1, 1>>>(on_device<float4>(2));
    if (is("fault")) store_far<<<1, 1>>>(on_device<int>(1), 1l << 40);
    if (is("streams")) streams();
    if (is("reordered")) reordered();
    if (is("waiting")) waiting();
    if (is("input")) input();
    if (is("seeded")) seeded();
    if (is("large")) numbers(1 << 19);
    if (is("exit")) return gpu.warpSize / 64;
    hipDeviceSynchronize();
  }
}
