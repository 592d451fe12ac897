// A file of cases is one program. Its argument names the case to run.
// Expected statuses are from HIP's API reference, and from ROCm 7.2.4's own runtime.
#pragma once
#include <hip/hip_runtime.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
  if (!(condition)) printf("%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)

inline void expect(hipError_t got, hipError_t wanted, const char *call, int line) {
  if (got == wanted) return;
  printf("line %d: %s gave %s, not %s\n", line, call, hipGetErrorName(got), hipGetErrorName(wanted));
  exit(1);
}
#define OK(call) expect(call, hipSuccess, #call, __LINE__)
#define GIVES(status, call) expect(call, hipError##status, #call, __LINE__)

struct Case {
  static inline Case *first;
  const char *name;
  void (*run)();
  Case *next;
  Case(const char *name, void (*run)()) : name(name), run(run), next(first) { first = this; }
};
#define CASE(name)                              \
  static void run_##name();                     \
  static Case case_##name(#name, run_##name);   \
  static void run_##name()

int main(int, char **arguments) {
  for (Case *each = Case::first; each; each = each->next)
    if (!strcmp(each->name, arguments[1])) return each->run(), 0;
  return 2;
}

template <class T = int> T *on_device(size_t count = 1) {
  T *memory;
  OK(hipMalloc(&memory, count * sizeof(T)));
  OK(hipMemset(memory, 0, count * sizeof(T)));
  return memory;
}

template <class T = int> T *pinned(size_t count = 1) {
  T *memory;
  OK(hipHostMalloc(&memory, count * sizeof(T)));
  return (T *)memset(memory, 0, count * sizeof(T));
}

template <class T> T fetch(const T *address) {
  T value;
  OK(hipMemcpy(&value, address, sizeof value, hipMemcpyDefault));
  return value;
}

inline hipStream_t new_stream(unsigned flags = hipStreamDefault) {
  hipStream_t stream;
  OK(hipStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline hipEvent_t new_event() {
  hipEvent_t event;
  OK(hipEventCreate(&event));
  return event;
}

// The digits of the result tell in which order the launches ran.
__global__ void append(int *number, int digit) { *number = *number * 10 + digit; }

__global__ void spin_until(volatile int *flag) {
  while (!*flag) {}
}

// Holds a stream up until it is opened.
struct Gate {
  volatile int *flag = pinned();
  explicit Gate(hipStream_t stream) {
    spin_until<<<1, 1, 0, stream>>>(flag);
  }
  void open() { *flag = 1; }
};
