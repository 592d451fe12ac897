// Prints what its kernel has stored, and whether Python has served the launch.
#include <hip/hip_runtime.h>

#include <stdio.h>

// The bridge calls these around every call that Python serves.
static int python_calls;
extern "C" void softwave_clock_enter() { python_calls++; }
extern "C" void softwave_clock_leave() {}

__global__ void store(int *to) { *to = VALUE; }

__attribute__((weak)) int *destination(int *memory) { return memory; }

int main() {
  int *memory, value;
  hipMalloc(&memory, sizeof *memory);
  memory = destination(memory);
  int before = python_calls;
  store<<<1, 1>>>(memory);
  bool is_pythons = python_calls > before;
  hipMemcpy(&value, memory, sizeof value, hipMemcpyDefault);
  printf("%d %s\n", value, is_pythons ? "Python" : "C");
}
